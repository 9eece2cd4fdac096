# What every language's script may use. The first argument names the function to run.
set -eu
umask 022

# Reports one finding of a probe.
say() {
    printf '%s\0%s\0%s\0' "$1" "$2" "${3:-}" >&3
}

require() {
    command -v "$1" >/dev/null || { echo "error: the image has no $1" >&2 && exit 1; }
}

# Searches the image, less what retro has checked itself.
search() {
    find / -xdev \( -path /opt/retro/vendor -o -path /opt/retro/seed \) -prune -o "$@" 2>/dev/null || true
}

# What an install left of the project itself is only its manifests.
hide_each() {
    while IFS= read -r path; do
        case $path in
        */node_modules/*) say hide "$path" ;;
        /opt/retro/node | /opt/retro/node/*) ;;
        *) say hide "$path" ;;
        esac
    done
}

# Hides each folder whose manifest $1 has the name $3 in the first match of $2.
hide_packages_named() {
    search -name "$1" -type f -exec grep -m1 -H -o -E "$2" {} + | tr -d '\r' | sed 's/$/ /' |
        grep -F -e "\"$3\"" -e " $3 " | sed "s|/$1:.*||" | hide_each
}

run() {
    case $1 in
    probe)
        shift
        probe "$@"
        search -name .git -print -prune | hide_each
        ;;
    *)
        : >"$HOME/.started"
        mkdir -p /opt/retro/tmp
        export TMPDIR=/opt/retro/tmp
        "$@"
        rm -rf /opt/retro/tmp
        chmod -R go+rX,go-w /opt/retro
        [ ! -s "$HOME/.secrets" ] || refuse_secrets
        ;;
    esac
}

refuse_secrets() {
    leaks=$(find / /sandbox/repo -xdev -type f -cnewer "$HOME/.started" -exec grep -lFf "$HOME/.secrets" {} + || true)
    [ -z "$leaks" ] || { echo "error: the install wrote a credential to $leaks" >&2 && exit 1; }
}

# Runs a configuration's own install commands, each given as one line of shell.
custom() {
    for command; do sh -ec "$command"; done
}
