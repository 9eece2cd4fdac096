installed=/opt/retro/node

probe() {
    require node
    search_path=/sandbox/own
    for global in "$(dirname "$(command -v node)")/../lib/node_modules" /usr/local/lib/node_modules /usr/share/nodejs; do
        [ ! -d "$global" ] || { search_path="$search_path:$global" && say link /sandbox/node_modules "$global"; }
    done
    say env NODE_PATH "$search_path${NODE_PATH:+:$NODE_PATH}"
    [ ! -d $installed ] || find $installed -name node_modules -prune -print | while IFS= read -r modules; do
        say link "/sandbox/repo${modules#"$installed"}" "$modules"
    done
    say env PATH "/sandbox/repo/node_modules/.bin:/opt/retro/tools/bin:$PATH"
    shift
    # Each is a name and its folder. A dependency that needs one of these gets the workspace's.
    for module; do
        hide_packages_named package.json '"name" *: *"[^"]*"' "${module%%=*}"
        say link "/sandbox/own/${module%%=*}" "/sandbox/repo/${module#*=}"
    done
}

prepare() {
    require node
    export CI=true PATH="/opt/retro/tools/bin:$PATH" npm_config_cache="$TMPDIR/npm" npm_config_fetch_retries=0
    export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
    export npm_config_omit_lockfile_registry_resolved=true
    read -r manager version <manager.txt
    folder=$(cat folder.txt)
}

resolve() {
    prepare
    require npm
    cd "project/$folder"
    set -- install --package-lock-only --ignore-scripts ${AS_OF:+"--before=$AS_OF"}
    npm "$@" || npm "$@" --legacy-peer-deps
}

install() {
    prepare
    cp -R project $installed
    cd "$installed/$folder"
    "with_$manager"
    rm -f .npmrc
    # A package of the repository is a link to its skeleton here, and must lead to the workspace.
    find . -type l -path '*/node_modules/*' | while IFS= read -r link; do
        target=$(readlink -m "$link")
        case $target in
        */node_modules/*) ;;
        "$installed" | "$installed"/*) ln -sfn "/sandbox/repo${target#"$installed"}" "$link" ;;
        esac
    done
}

with_npm() {
    require npm
    npm ci || npm install --legacy-peer-deps
}

with_pnpm() {
    command -v pnpm >/dev/null || npm install --global --prefix /opt/retro/tools "pnpm@${version:-latest}"
    pnpm install --no-frozen-lockfile --store-dir "$TMPDIR/pnpm" --config.manage-package-manager-versions=false
}

with_yarn() {
    yarn=$(command -v yarn || command -v yarnpkg) || {
        npm install --global --prefix /opt/retro/tools yarn@1 && yarn=yarn
    }
    registry=${YARN_REGISTRY:-$(npm config get registry)}
    if grep -q '^__metadata:' yarn.lock; then
        YARN_NODE_LINKER=node-modules YARN_ENABLE_IMMUTABLE_INSTALLS=false YARN_NPM_REGISTRY_SERVER="$registry" \
            YARN_HTTP_PROXY="$http_proxy" YARN_HTTPS_PROXY="$https_proxy" YARN_ENABLE_TELEMETRY=false "$yarn" install
    else
        # The first Yarn fetches from the addresses in its lock file, whatever mirror is set.
        sed -i -E "s#resolved \"https://registry\.(yarnpkg|npmjs)[^/]*/#resolved \"${registry%/}/#" yarn.lock
        YARN_REGISTRY="$registry" "$yarn" install --non-interactive --ignore-engines --cache-folder "$TMPDIR/yarn"
        rm yarn.lock
        find . -name .yarn-integrity -delete
    fi
}
