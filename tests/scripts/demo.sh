#!/bin/sh
# Runs the main job on a small sample repository. All that it makes is in target/demo, but for the image.
set -eu
cd "$(dirname "$0")/../.."
image=$(tests/scripts/image.sh)
cargo build --locked
target=${CARGO_TARGET_DIR:-target}
demo="$target/demo"

commit() {
    git add -A
    git -c user.name=Sample -c user.email=sample@example.com -c commit.gpgsign=false commit -q --no-verify -m "$1"
}

make_repository() {
    git init -q
    mkdir -p src/words tests
    printf 'def count(text):\n    return len(text.split(" "))\n' >src/words/__init__.py
    printf 'import words\n\n\ndef test_count():\n    assert words.count("a b") == 2\n' >tests/test_words.py
    commit "Count words"

    printf 'def count(text):\n    return len(text.split())\n' >src/words/__init__.py
    printf '\n\ndef test_runs_of_spaces():\n    assert words.count(" a  b ") == 2\n' >>tests/test_words.py
    commit "Treat a run of spaces as one in count()"

    echo "Counts words." >README.md
    commit "Describe the project"

    printf '\n\ndef longest(text):\n    return max(text.split(), key=len)\n' >>src/words/__init__.py
    printf '\n\ndef test_longest():\n    assert words.longest("a ccc bb") == "ccc"\n' >>tests/test_words.py
    commit "Add words.longest(text), which returns the longest word"

    printf '\n\n__all__ = ["count", "longest"]\n' >>src/words/__init__.py
    printf '\n\ndef test_empty():\n    assert words.count("") == 0\n' >>tests/test_words.py
    commit "List the public names"
}

if [ ! -d "$demo/words" ]; then
    rm -rf "$demo/new" && mkdir -p "$demo/new"
    (cd "$demo/new" && make_repository)
    mv "$demo/new" "$demo/words"
fi

# An agent that knows one trick, and so solves one of the two tasks.
cat >"$demo/one-trick.json" <<'JSON'
{"id": "one-trick", "runner": {"kind": "process", "command": ["sed", "-i", "s/split(\" \")/split()/", "src/words/__init__.py"]}}
JSON

set -x
"$target/debug/retro" benchmark repo "$demo/words" --root "$demo/archive" --base-image "$image" \
    --agent oracle --agent noop --agent "$demo/one-trick.json"
