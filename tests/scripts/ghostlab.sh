#!/bin/sh
# Installs Ghostlab, and prints a folder that has it and the stand-in for OpenShell.
set -eu
cd "$(dirname "$0")/../.."

package="ghostlab==0.4.0"
folder="$PWD/target/ghostlab-$(echo "$package" | cksum | cut -d' ' -f1)"

if [ ! -L "$folder/bin/openshell" ]; then
    echo "Installing $package (once)" >&2
    rm -rf "$folder"
    python3 -m venv "$folder/python"
    "$folder/python/bin/pip" install -q "$package" >&2
    mkdir "$folder/bin"
    ln -s ../python/bin/ghostlab "$folder/bin"
    ln -s "$PWD/tests/scripts/openshell" "$folder/bin"
fi
echo "$folder/bin"
