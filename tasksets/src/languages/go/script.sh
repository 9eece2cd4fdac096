probe() {
    require go
    say env GOCACHE /sandbox/cache/go-build
    say env GOPROXY off
    say env GOSUMDB off
    say env GOTOOLCHAIN local
    say env GOPATH /sandbox/home/go
    for modules in /opt/retro/gomod "$(HOME=/root go env GOMODCACHE)"; do
        [ ! -d "$modules" ] || { say env GOMODCACHE "$modules" && break; }
    done
    shift
    for name; do
        hide_packages_named go.mod '^module.*' "$name"
        search -ipath "*/$name/@v/*.zip" -print | hide_each
    done
}

export GOCACHE=/opt/retro/seed/go-build GOTOOLCHAIN=local

# Go ships its standard library uncompiled, and every sandbox would compile it again.
warm_up() {
    require go
    go build std
}

install() {
    require go
    export GOMODCACHE=/opt/retro/gomod GOFLAGS=-mod=mod
    folder=$(cat folder.txt)
    # Go sends nothing for a loopback address to a proxy.
    GOPROXY=$(go env GOPROXY | sed -E "s#(//|@)(localhost|127\.0\.0\.1)#\1$HOST_LOOPBACK#g")
    export GOPROXY
    [ -z "$(cd "outcome/$folder" && go env GOWORK)" ] || unset GOFLAGS
    (cd "outcome/$folder" && go mod download)
    [ ! -d base ] || (cd "base/$folder" && go mod download) || true
    # One that fails here fails in the tests too, which say why.
    while read -r package; do
        (cd "outcome/$folder" && go build "$package") || true
    done <imports.txt
}
