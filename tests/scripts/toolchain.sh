#!/bin/sh
# Makes a toolchain image for `cargo test --test languages` and the benchmarks, and prints its name.
# It is the image of image.sh with more of Debian's packages, and what Debian lacks or has too old in /opt/toolchain.
#
#   tests/scripts/toolchain.sh pip|uv|rust|go|node|jest
set -eu
cd "$(dirname "$0")"

conda=
case $1 in
pip) exec ./image.sh python3-pip ;;
uv) packages=python3-pip conda=uv ;;
rust) packages="gcc libc6-dev" ;;
go) packages= conda="go-nocgo=1.26" ;;
# Debian's Jest runs only on Debian's Node.
jest) exec ./image.sh nodejs npm mocha jest ts-jest node-typescript ;;
node) packages="mocha yarnpkg" conda="nodejs=24 pnpm=10" ;;
*) echo "usage: $0 pip|uv|rust|go|node|jest" >&2 && exit 2 ;;
esac

image="retro-$1:$(echo "$packages $conda" | cksum | cut -d' ' -f1)"
if ! docker image inspect "$image" >/dev/null 2>&1; then
    # shellcheck disable=SC2086
    base=$(./image.sh $packages)
    echo "Making the image $image (once)" >&2
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    if [ -n "$conda" ]; then
        # shellcheck disable=SC2086
        micromamba create -q -y -p "$work/toolchain" --relocate-prefix /opt/toolchain -c conda-forge $conda >&2
    else
        mkdir "$work/toolchain"
        cp -R "$(rustc --print sysroot)/bin" "$(rustc --print sysroot)/lib" "$work/toolchain"
    fi
    cat >"$work/Dockerfile" <<DOCKERFILE
FROM $base
COPY toolchain /opt/toolchain
ENV PATH=/opt/toolchain/bin:/usr/local/bin:/usr/bin:/bin
RUN [ ! -e /usr/bin/gcc ] || ln -sf gcc /usr/bin/cc
DOCKERFILE
    docker build -q --network none --label retro.archive=none -t "$image" "$work" >/dev/null 2>"$work/log" ||
        { cat "$work/log" >&2 && exit 1; }
fi
echo "$image"
