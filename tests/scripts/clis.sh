#!/bin/sh
# Installs the agent CLIs that `cargo test --test clis` and the benchmarks drive, from their makers' Python
# packages, and prints the folder that has them. The Python retro, whose archives must open, comes with them.
set -eu
cd "$(dirname "$0")/../.."

packages="claude-agent-sdk==0.2.205 openai-codex-cli-bin==0.173.0 github-copilot-sdk==1.0.2"
upstream="retro-ai==0.3.0"
folder="$PWD/target/clis-$(echo "$packages $upstream" | cksum | cut -d' ' -f1)"

if [ ! -d "$folder/bin" ]; then
    echo "Installing $packages (once)" >&2
    rm -rf "$folder"
    # shellcheck disable=SC2086
    python3 -m pip install -q --no-deps --no-compile --target "$folder/packages" $packages >&2
    python3 -m pip install -q --no-compile --target "$folder/packages" "$upstream" >&2
    mkdir "$folder/links"
    for program in claude_agent_sdk/_bundled/claude codex_cli_bin/bin/codex copilot/bin/copilot; do
        chmod +x "$folder/packages/$program"
        ln -s "../packages/$program" "$folder/links"
    done
    mv "$folder/links" "$folder/bin"
fi
echo "$folder/bin"
