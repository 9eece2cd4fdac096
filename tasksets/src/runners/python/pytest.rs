//! pytest, run through `run_pytest.py`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retro_containers::{Command, Files};
use retro_store::{Entry, Store, Tree};
use serde_json::json;

use super::{Layout, add_driver, add_version_file};
use crate::package::{Package, file_name, folders_above};
use crate::runners::{Batch, Framework, Role, Runner, TestRunner};

pub const PYTEST: Framework = Framework { name: "pytest", detect };

/// Where pytest looks for its settings, in its order, and the text that shows they are there.
const SETTINGS: [(&str, &str); 7] = [
    ("pytest.toml", ""),
    (".pytest.toml", ""),
    ("pytest.ini", ""),
    (".pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("tox.ini", "[pytest]"),
    ("setup.cfg", "[tool:pytest]"),
];

struct Pytest {
    layout: Layout,
    settings: (String, Entry),
}

fn detect(package: Package) -> Result<Option<Runner>> {
    let Some(layout) = Layout::of(package.tree, package.folder) else { return Ok(None) };
    let settings = settings(package, &layout)?;
    Ok(Some(Box::new(Pytest { layout, settings })))
}

/// The file that pytest is pointed at. Of one that candidates may edit, it is a copy.
fn settings(package: Package, layout: &Layout) -> Result<(String, Entry)> {
    for (folder, (name, section)) in folders_above(package.folder).flat_map(|folder| SETTINGS.map(|it| (folder, it))) {
        let path = format!("{folder}{name}");
        let Some(entry) = package.tree.get(&path) else { continue };
        if package.text(&path)?.is_some_and(|text| text.contains(section)) {
            let editable = layout.role(&path) == Role::Source;
            return Ok((if editable { format!("{folder}.retro-{name}") } else { path }, entry));
        }
    }
    Ok((".retro-pytest.ini".into(), Entry::file(package.store.put(b"[pytest]\n")?)))
}

fn section_of(path: &str) -> Option<&'static str> {
    SETTINGS.iter().find(|(name, _)| *name == file_name(path)).map(|(_, section)| *section)
}

impl TestRunner for Pytest {
    fn role(&self, path: &str) -> Role {
        if path == self.settings.0 { Role::Runner } else { self.layout.role(path) }
    }

    fn modules(&self) -> BTreeSet<String> {
        self.layout.modules.clone()
    }

    fn units(&self) -> &BTreeSet<String> {
        &self.layout.units
    }

    fn env(&self) -> BTreeMap<String, String> {
        self.layout.env()
    }

    fn restore(&self, reference: Package, candidate: &mut Tree) -> Result<()> {
        candidate.insert(&self.settings.0, self.settings.1);
        add_version_file(reference, candidate)
    }

    fn may_hook(&self, path: &str) -> bool {
        self.role(path) == Role::Runner || path.ends_with("conftest.py") || section_of(path).is_some()
    }

    fn hooks_in(&self, path: &str, content: &str) -> String {
        let Some(section) = section_of(path).filter(|section| !section.is_empty()) else {
            return content.to_owned();
        };
        let mut inside = false;
        let in_section = |line: &&str| {
            inside = if line.starts_with('[') { line.starts_with(section) } else { inside };
            inside && !line.trim().is_empty()
        };
        content.lines().filter(in_section).collect()
    }

    fn equip(&self, _: &Store, files: &mut Files, _: &str) -> Result<()> {
        add_driver(files, include_str!("run_pytest.py"));
        Ok(())
    }

    fn command(&self, batch: &Batch, nonce: &str) -> Command {
        Command { resident: true, ..self.layout.command(batch, nonce, json!({"settings": self.settings.0})) }
    }
}
