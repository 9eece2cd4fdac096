#!/bin/sh
# Makes the image that the demo, the tests and the benchmark use, and prints its name:
# Debian with Python, pytest and git. Extra Debian packages make an image of their own.
#
#   tests/scripts/image.sh [PACKAGE]...
set -eu

packages="python3 python3-pytest git ${*:-}"
image="retro-pytest:$(echo "$packages" | cksum | cut -d' ' -f1)"
label="retro.archive=none"

from_registry() {
    docker pull -q debian:bookworm-slim >/dev/null 2>&1 || return 1
    docker build -q --label "$label" -t "$image" - >/dev/null <<DOCKERFILE
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends $packages && rm -rf /var/lib/apt/lists
DOCKERFILE
}

# Uses this machine's apt sources with a private, empty package database, so it needs no root.
from_packages() {
    command -v apt-get >/dev/null || {
        echo "error: no image registry answers, and there is no apt-get to fetch Debian packages with" >&2
        exit 1
    }
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/context/root"
    : >"$work/status"
    apt() {
        apt-get -qq -o "Dir::State::lists=$work/lists" -o "Dir::State::status=$work/status" \
            -o "Dir::Cache=$work/cache" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" "$@" >&2
    }
    apt update 2>/dev/null || true # One unreachable source must not hide the others.
    # shellcheck disable=SC2086
    apt install -y --download-only --no-install-recommends \
        base-files bash coreutils dash diffutils findutils grep libc-bin procps sed $packages

    root="$work/context/root"
    for folder in bin sbin lib lib64; do
        mkdir -p "$root/usr/$folder"
        ln -s "usr/$folder" "$root/$folder"
    done
    for package in "$work"/cache/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
    done
    rm -rf "$root/usr/share/doc" "$root/usr/share/man" "$root/usr/share/locale"
    echo 'root:x:0:0:root:/root:/bin/sh' >"$root/etc/passwd"
    echo 'root:x:0:' >"$root/etc/group"
    cat >"$work/context/Dockerfile" <<'DOCKERFILE'
FROM scratch
COPY root /
ENV PATH=/usr/local/bin:/usr/bin:/bin
RUN chmod 1777 /tmp && /sbin/ldconfig && (python3 -m compileall -q -j 0 /usr/lib/python3* >/dev/null || true)
DOCKERFILE
    docker build -q --network none --label "$label" -t "$image" "$work/context" >/dev/null 2>"$work/log" || {
        cat "$work/log" >&2
        exit 1
    }
}

docker version >/dev/null || {
    echo "error: Docker does not answer. Start it, or set DOCKER_HOST." >&2
    exit 1
}
if ! docker image inspect "$image" >/dev/null 2>&1; then
    echo "Making the image $image (once)" >&2
    from_registry || from_packages
fi
echo "$image"
