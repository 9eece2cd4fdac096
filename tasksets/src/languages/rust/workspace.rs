//! The packages that Cargo builds together.

use anyhow::Result;
use globset::GlobBuilder;
use serde_json::Value;

use crate::package::{Package, entries, file_name, folder_of, folders_above, join, strings};

pub struct Workspace {
    /// Empty, or ending in `/`.
    pub root: String,
    pub members: Vec<Member>,
}

pub struct Member {
    pub folder: String,
    pub name: String,
    pub version: String,
    pub manifest: Value,
}

impl Workspace {
    pub fn around(package: Package) -> Result<Self> {
        for root in folders_above(package.folder) {
            let workspace = Self::at(package, root)?;
            let is_declared = package.data(&format!("{root}Cargo.toml"))?["workspace"].is_object();
            if is_declared && (root == package.folder || workspace.members.iter().any(|it| it.folder == package.folder))
            {
                return Ok(workspace);
            }
        }
        Self::at(package, package.folder)
    }

    fn at(package: Package, root: &str) -> Result<Self> {
        let top = package.data(&format!("{root}Cargo.toml"))?;
        let workspace = &top["workspace"];
        let local = entries(&top["dependencies"]).chain(entries(&workspace["dependencies"]));
        let implied = local.filter_map(|(_, it)| it["path"].as_str()).filter(|_| workspace.is_object());
        let glob = |pattern| GlobBuilder::new(&join(root, pattern)).literal_separator(true).build().ok();
        let globs: Vec<_> =
            strings(&workspace["members"]).chain(implied).filter_map(glob).map(|it| it.compile_matcher()).collect();

        let mut members = Vec::new();
        for path in package.tree.paths().filter(|path| file_name(path) == "Cargo.toml") {
            let (folder, bare) = (folder_of(path), join(folder_of(path), ""));
            let is_excluded = strings(&workspace["exclude"]).any(|it| join(root, it) == bare);
            if folder != root && (is_excluded || !globs.iter().any(|glob| glob.is_match(&bare))) {
                continue;
            }
            let manifest = package.data(path)?;
            let Some(name) = manifest["package"]["name"].as_str().map(str::to_owned) else { continue };
            let version = manifest["package"]["version"].as_str().or(workspace["package"]["version"].as_str());
            members.push(Member { folder: folder.into(), name, version: version.unwrap_or("0.0.0").into(), manifest });
        }
        Ok(Self { root: root.into(), members })
    }
}
