# With rustup out of the way, a rust-toolchain file starts no download.
use_toolchain() {
    require cargo
    PATH="$(cd / && rustc --print sysroot)/bin:$PATH"
}

# The same when dependencies are compiled and when they are used. A newer compiler's lints fail nothing.
settings="CARGO_BUILD_RUSTFLAGS=--cap-lints=warn CARGO_PROFILE_DEV_DEBUG=0 CARGO_PROFILE_TEST_DEBUG=0"

probe() {
    use_toolchain
    say env PATH "$PATH"
    for setting in $settings CARGO_NET_OFFLINE=true CARGO_TARGET_DIR=/sandbox/cache/target; do
        say env "${setting%%=*}" "${setting#*=}"
    done
    [ -n "${CARGO_HOME:-}" ] || [ ! -d /root/.cargo ] || say env CARGO_HOME /root/.cargo
    shift
    for name; do
        hide_packages_named Cargo.toml '^name *=.*' "$name"
        search -name "$name-[0-9]*.crate" -print | hide_each
    done
}

prepare() {
    use_toolchain
    # shellcheck disable=SC2086,SC2163
    export $settings CARGO_HOME="$HOME/.cargo" CARGO_TARGET_DIR=/opt/retro/seed/target
    export CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback CARGO_TERM_COLOR=never CARGO_NET_RETRY=1
    root=$(cat root.txt)
    # The default registry keeps its files on a second host, which the user must allow too.
    grep -qs replace-with "$CARGO_HOME/config.toml" || echo 'index. static.' >&3
}

resolve() {
    prepare
    (cd "outcome/$root" && lock)
    [ ! -d base ] || (cd "base/$root" && lock) || rm -r base
    rm own.txt
}

lock() {
    if [ -f Cargo.lock ]; then
        cargo update --workspace
    elif [ -n "${AS_OF:-}" ]; then
        RUSTC_BOOTSTRAP=1 cargo generate-lockfile -Zunstable-options --publish-time "$AS_OF" && refuse_later_releases
    else
        cargo generate-lockfile && refuse_later_releases
    fi
}

# A test tool may depend on a published release of the project, which must be from before the base.
refuse_later_releases() {
    while read -r name ours; do
        for theirs in $(grep -A2 -x "name = \"$name\"" Cargo.lock | grep -B1 '^source' | sed -n 's/^version = "\(.*\)"/\1/p'); do
            [ "$theirs" != "$(printf '%s\n' "$ours" "$theirs" | sort -V | tail -n 1)" ] && continue
            [ "$theirs" = "$ours" ] && [ -n "${AS_OF:-}" ] && continue
            echo "error: a dependency needs the published $name $theirs, which may hold the fix" >&2
            return 1
        done
    done </sandbox/repo/own.txt
}

install() {
    prepare
    [ ! -d base ] || set -- --sync "base/${root}Cargo.toml"
    mkdir -p /.cargo /opt/retro/vendor
    cargo vendor --respect-source-config --versioned-dirs --manifest-path "outcome/${root}Cargo.toml" "$@" \
        /opt/retro/vendor >"$TMPDIR/config.toml"
    mv "$TMPDIR/config.toml" /.cargo/config.toml
    rm -f "$CARGO_HOME/config.toml"
    # Cargo needs the manifests of crates for Windows, but not their hundreds of megabytes.
    rm -rf /opt/retro/vendor/windows*/lib /opt/retro/vendor/windows*/src/Windows /opt/retro/vendor/winapi-*-windows-*/lib
    # Each package by itself, as its tests are built. One that fails here fails there, and says why.
    while read -r folder; do
        (cd "outcome/$folder" && cargo test --offline --no-run --lib) || true
    done <members.txt
}
