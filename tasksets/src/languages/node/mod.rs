//! JavaScript and TypeScript: npm, pnpm and Yarn, with their workspaces.

use anyhow::Result;
use serde_json::Value;

use super::{Language, Needs, Pinning, version_file, versions_in};
use crate::package::{Package, entries, file_name, folder_of, folders_above};
use crate::runners::node::{JEST, MOCHA, NODE_TEST, VITEST};

pub const LANGUAGE: Language = Language {
    name: "node",
    extensions: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"],
    manifests: &["package.json"],
    frameworks: &[VITEST, JEST, MOCHA, NODE_TEST],
    by_products: &["node_modules", ".nyc_output", "coverage"],
    script: include_str!("script.sh"),
    helpers: &[],
    setup: None,
    warms_up: false,
    needs_tools: false,
    detect,
    outline: |package| {
        let name = package.data(&package.path("package.json"))?["name"].take();
        Ok(super::Outline::of(name.as_str().map(|name| format!("{name}={}", package.folder))))
    },
    mirror_variables: &["NPM_CONFIG_REGISTRY", "NPM_CONFIG_@", "NPM_CONFIG_//", "YARN_REGISTRY", "YARN_NPM_"],
    mirror_files: &[
        ("~/.npmrc", ".npmrc"),
        ("$NPM_CONFIG_USERCONFIG", ".npmrc"),
        ("~/.yarnrc", ".yarnrc"),
        ("~/.yarnrc.yml", ".yarnrc.yml"),
    ],
};

const LOCKS: [(&str, &str); 4] =
    [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("package-lock.json", "npm"), ("npm-shrinkwrap.json", "npm")];
/// Files and folders that an installer reads besides.
const SETTINGS: [&str; 8] = [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".yarn/patches/",
    ".yarn/plugins/",
    ".yarn/releases/",
    "patches/",
    "pnpm-workspace.yaml",
];
const KEPT_KEYS: &str = "name dependencies devDependencies optionalDependencies peerDependencies peerDependenciesMeta \
                         overrides resolutions pnpm private workspaces";
const DEFAULT_MAJOR: u32 = 24;
/// The oldest that the test drivers run on.
const OLDEST_MAJOR: u32 = 18;

fn detect(outcome: Package, _: Package) -> Result<Needs> {
    let store = outcome.store;
    let root = Package { folder: root_of(outcome)?, ..outcome };
    let manifest = root.data(&root.path("package.json"))?;
    let declared = manifest["packageManager"].as_str().and_then(|it| it.split('+').next()?.split_once('@'));
    let locks = || LOCKS.into_iter().filter(|(name, _)| root.tree.contains(&root.path(name)));
    let lock = locks().find(|(_, manager)| declared.is_some_and(|(it, _)| it == *manager)).or(locks().next());

    let mut needs = Needs { pinning: if lock.is_some() { Pinning::Pinned } else { Pinning::Open }, ..Needs::default() };
    needs.choose_toolchain("node", version(outcome, &manifest, root.path("package.json"))?, &DEFAULT_MAJOR.to_string());
    let manager = lock.map_or("npm", |(_, manager)| manager);
    needs.reasons.push(format!("dependencies from {}, with {manager}", root.path("package.json")));
    needs.reasons.extend(lock.map(|(name, _)| format!("versions from {}", root.path(name))));
    needs.add(store, "manager.txt", format!("{manager} {}\n", declared.map_or("", |(_, version)| version)))?;
    needs.add(store, "folder.txt", root.folder)?;

    let has_members = is_workspace(root)?;
    for (path, entry) in root.tree.iter() {
        let Some(inside) = path.strip_prefix(root.folder) else { continue };
        let is_setting = |name: &&str| inside == *name || (name.ends_with('/') && inside.starts_with(name));
        if file_name(path) == "package.json" && (inside == "package.json" || has_members) {
            needs.add(
                store,
                format!("project/{path}"),
                bare_manifest(&root.data(path)?, !folder_of(inside).is_empty()),
            )?;
        } else if inside == "package-lock.json" && manager == "npm" {
            needs.add(store, format!("project/{path}"), without_own_version(root.data(path)?))?;
        } else if lock.is_some_and(|(name, _)| name == inside) || SETTINGS.iter().any(is_setting) {
            needs.files.0.insert(format!("project/{path}"), Some(entry));
        }
    }
    Ok(needs)
}

/// The workspace that the package is in, or else the package itself.
fn root_of<'a>(package: Package<'a>) -> Result<&'a str> {
    for folder in folders_above(package.folder) {
        let here = Package { folder, ..package };
        if is_workspace(here)?
            || (folder == package.folder && LOCKS.iter().any(|(it, _)| here.tree.contains(&here.path(it))))
        {
            return Ok(folder);
        }
    }
    Ok(package.folder)
}

fn is_workspace(package: Package) -> Result<bool> {
    let manifest = package.data(&package.path("package.json"))?;
    Ok(!manifest["workspaces"].is_null() || package.tree.contains(&package.path("pnpm-workspace.yaml")))
}

/// It has no scripts, since those would need the source. Only a member's version decides anything.
fn bare_manifest(manifest: &Value, is_member: bool) -> String {
    let is_kept = |key: &str| KEPT_KEYS.split(' ').any(|kept| kept == key) || (is_member && key == "version");
    Value::from_iter(entries(manifest).filter(|(key, _)| is_kept(key)).map(|(key, it)| (key.clone(), it.clone())))
        .to_string()
}

fn without_own_version(mut lock: Value) -> String {
    for pointer in ["", "/packages/"] {
        lock.pointer_mut(pointer).and_then(Value::as_object_mut).map(|it| it.shift_remove("version"));
    }
    lock.to_string()
}

/// The pinned version, or else the one that `engines` asks for, if that is not a mere minimum.
fn version(package: Package, manifest: &Value, path: String) -> Result<Option<(String, String)>> {
    let range = manifest["volta"]["node"].as_str().or(manifest["engines"]["node"].as_str()).unwrap_or_default();
    let major = versions_in(range).filter_map(|it| it.split('.').next()?.parse::<u32>().ok());
    let allowed = match (range.contains('<'), range.contains('>')) {
        (true, _) => major.min(),
        (_, true) => major.max().map(|least| least.max(DEFAULT_MAJOR)),
        _ => major.max(),
    };
    let pinned = version_file(package, &[".nvmrc", ".node-version"], "node")?;
    Ok(pinned.or(allowed.map(|major| (major.max(OLDEST_MAJOR).to_string(), path))))
}
