//! The targets that `cargo test` builds, found by Cargo's own rules.

use std::collections::BTreeMap;

use retro_store::Tree;
use serde_json::Value;

use crate::languages::cargo_workspace::{Member, Workspace};
use crate::package::join;

pub struct Target {
    /// An index into the workspace's members.
    pub member: usize,
    /// `--lib`, `--bin` or `--test`.
    flag: &'static str,
    name: Option<String>,
}

impl Target {
    pub fn is_test(&self) -> bool {
        self.flag == "--test"
    }

    pub fn flags(&self) -> impl Iterator<Item = &str> {
        [self.flag].into_iter().chain(self.name.as_deref())
    }
}

/// By the path of their root file. A target with a harness of its own reports nothing that could be read.
pub fn of(tree: &Tree, workspace: &Workspace) -> BTreeMap<String, Target> {
    let mut targets = BTreeMap::new();
    let is_tested = |declared: &Value| declared["test"] != false && declared["harness"] != false;
    for (member, Member { folder, name, manifest, .. }) in workspace.members.iter().enumerate() {
        let library = &manifest["lib"];
        // A macro's tests need the compiler's own libraries to start.
        if is_tested(library) && library["proc-macro"] != true {
            let path = join(folder, library["path"].as_str().unwrap_or("src/lib.rs"));
            targets.insert(path, Target { member, flag: "--lib", name: None });
        }
        for (flag, key, home, switch) in
            [("--bin", "bin", "src/bin", "autobins"), ("--test", "test", "tests", "autotests")]
        {
            let home = join(folder, home);
            let mut found: BTreeMap<_, _> = tree
                .below(&home)
                .filter_map(|path| Some((name_by_place(&path[home.len() + 1..])?, path.to_owned())))
                .collect();
            found.extend((key == "bin").then(|| (name.as_str(), join(folder, "src/main.rs"))));
            let mut chosen = if manifest["package"][switch] == false { BTreeMap::new() } else { found.clone() };
            for declared in manifest[key].as_array().into_iter().flatten() {
                let name = declared["name"].as_str().unwrap_or_default();
                let path = declared["path"].as_str().map(|path| join(folder, path)).or(found.get(name).cloned());
                chosen.retain(|_, other| Some(&*other) != path.as_ref());
                chosen.extend(path.filter(|_| is_tested(declared)).map(|path| (name, path)));
            }
            targets.extend(
                chosen.into_iter().map(|(name, path)| (path, Target { member, flag, name: Some(name.into()) })),
            );
        }
    }
    targets.retain(|path, _| tree.contains(path));
    targets
}

fn name_by_place(path: &str) -> Option<&str> {
    path.strip_suffix("/main.rs").or(path.strip_suffix(".rs")).filter(|name| !name.contains('/'))
}
