//! Rust: Cargo packages and workspaces. Dependencies are vendored, and compiled against empty crates.

pub(crate) mod workspace;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Language, Needs, Pinning, Skeleton, version_file};
use crate::package::{Package, entries, file_name, folder_of};
use crate::runners::cargo::CARGO;
use workspace::Workspace;

pub const LANGUAGE: Language = Language {
    name: "rust",
    extensions: &["rs"],
    manifests: &["Cargo.toml"],
    frameworks: &[CARGO],
    by_products: &["target"],
    script: include_str!("script.sh"),
    helpers: &[],
    setup: None,
    warms_up: false,
    needs_tools: false,
    detect,
    outline: |_| Ok(Default::default()),
    mirror_variables: &["CARGO_REGISTRIES_"],
    mirror_files: &[
        ("~/.cargo/config", ".cargo/config.toml"),
        ("~/.cargo/config.toml", ".cargo/config.toml"),
        ("$CARGO_HOME/config.toml", ".cargo/config.toml"),
    ],
};

/// No real crate has it, so nothing that is built from a skeleton can be taken for the project's own.
const SKELETON_VERSION: &str = "0.0.0-skeleton";
const DEPENDENCY_TABLES: [&str; 5] =
    ["dependencies", "dev-dependencies", "dev_dependencies", "build-dependencies", "build_dependencies"];

fn detect(outcome: Package, base: Package) -> Result<Needs> {
    let (store, workspace) = (outcome.store, Workspace::around(outcome)?);
    let lock = format!("{}Cargo.lock", workspace.root);
    let is_locked = outcome.tree.contains(&lock);
    let mut needs = Needs { pinning: if is_locked { Pinning::Locked } else { Pinning::Open }, ..Needs::default() };
    let pinned = version_file(outcome, &["rust-toolchain.toml", "rust-toolchain"], "rust")?;
    // The date of a nightly is no version.
    needs.choose_toolchain("rust", pinned.filter(|(version, _)| version.starts_with("1.")), "1");
    needs.reasons.push(format!("dependencies from {}Cargo.toml", workspace.root));
    needs.reasons.extend(is_locked.then(|| format!("versions from {lock}")));

    needs.add_sides(store, skeleton(outcome, &workspace.root)?, skeleton(base, &workspace.root)?)?;
    needs.add(store, "root.txt", &workspace.root)?;
    needs.add(
        store,
        "members.txt",
        String::from_iter(workspace.members.iter().map(|it| format!("{}\n", it.folder))),
    )?;
    let released = Workspace::around(base)?.members;
    needs.add(
        store,
        "own.txt",
        String::from_iter(released.iter().map(|it| format!("{} {}\n", it.name, it.version))),
    )?;
    Ok(needs)
}

/// Every manifest, cut down to what decides dependencies.
fn skeleton(package: Package, root: &str) -> Result<Skeleton> {
    let mut files = Skeleton::new();
    for path in package.tree.paths() {
        if path == format!("{root}Cargo.lock")
            || path.ends_with(".cargo/config.toml")
            || path.ends_with(".cargo/config")
        {
            files.extend(package.text(path)?.map(|text| (path.to_owned(), text)));
        } else if file_name(path) == "Cargo.toml" {
            let manifest = bare_manifest(&package.data(path)?);
            files.insert(path.into(), toml::to_string(&manifest)?);
            files.insert(format!("{}src/lib.rs", folder_of(path)), String::new());
            if ["build-dependencies", "build_dependencies"].iter().any(|it| manifest.to_string().contains(it)) {
                files.insert(format!("{}build.rs", folder_of(path)), "fn main() {}\n".into());
            }
        }
    }
    Ok(files)
}

fn bare_manifest(manifest: &Value) -> Value {
    let only = |table: &Value, keys: &[&str]| -> Value {
        entries(table)
            .filter(|(key, _)| keys.contains(&key.as_str()))
            .map(|(key, it)| (key.clone(), it.clone()))
            .collect()
    };
    let mut bare = only(manifest, &[&DEPENDENCY_TABLES[..], &["features", "patch", "profile", "target"]].concat());
    if manifest["package"].is_object() {
        bare["package"] = only(&manifest["package"], &["name", "edition", "resolver", "workspace"]);
        bare["package"]["version"] = json!(SKELETON_VERSION);
        bare["lib"] = only(&manifest["lib"], &["name", "proc-macro"]);
    }
    if manifest["workspace"].is_object() {
        bare["workspace"] = only(&manifest["workspace"], &["members", "exclude", "resolver", "dependencies"]);
        bare["workspace"]["package"] = only(&manifest["workspace"]["package"], &["edition"]);
    }
    forget_own_versions(&mut bare);
    bare
}

fn forget_own_versions(value: &mut Value) {
    let Some(table) = value.as_object_mut() else { return };
    if table.get("path").is_some_and(Value::is_string) {
        table.shift_remove("version");
    }
    table.values_mut().for_each(forget_own_versions);
}
