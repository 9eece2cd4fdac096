#!/bin/sh
# run-candidate COMMAND...: runs it in a writable copy of the candidate, which lasts from call to call.
# There it can neither read the scorer nor write the report. It is killed after $RUN_SECONDS, and all calls
# share most of the scorer's time, so that code which hangs is scored.
set -eu
root=@ROOT@
[ -f "$root-deadline" ] || echo $(($(date +%s) + @SECONDS@)) >"$root-deadline"
left=$(($(cat "$root-deadline") - $(date +%s)))
[ "$left" -gt 0 ] || exit 137
[ "$left" -lt "${RUN_SECONDS:-120}" ] || left=${RUN_SECONDS:-120}

confined() {
    "$GHOSTLAB_SECURE_EXEC" @CONFINEMENT@ \
        env HOME="$root/home" TMPDIR="$root/tmp" @VARIABLES@ "$@"
}

link() {
    confined sh -c '[ -e "$1" ] || { mkdir -p "${1%/*}" && ln -s "$2" "$1"; }' sh "$@" || true
}

if [ ! -d "$root/repo" ]; then
    mkdir -p "$root/home" "$root/tmp" "$root/cache"
    cp -R "$GHOSTLAB_CANDIDATE_ROOT/repo/." "$root/repo"
    [ ! -d @SEED@ ] || cp -Rp @SEED@/. "$root/cache"
    cd "$root/repo"
    @PREPARATION@
fi </dev/null >&2
cd "$root/repo"
confined timeout -s KILL "$left" "$@"
