//! Puts any tree under the reference's tests.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use retro_containers::Files;
use retro_store::{Changes, Entry, Store, Tree, TreeId};

use crate::Project;
use crate::package::Package;
use crate::runners::{Role, Runner};

pub(crate) struct Harness {
    pub runner: Runner,
    pub reference: Tree,
    folder: String,
}

impl Harness {
    pub fn new(store: &Store, project: &Project, reference: TreeId) -> Result<Self> {
        let reference = reference.load(store)?;
        let runner = project.runner_for(store, &reference)?;
        let runner = runner.context("the task's tests were not found\nhint: build the taskset again")?;
        Ok(Self { runner, reference, folder: project.folder.clone() })
    }

    /// The candidate's source with the reference's tests and runner settings, and nothing else. Those
    /// replace whatever is in their way, and code under test cannot rewrite them.
    pub fn workspace(&self, store: &Store, candidate: &Tree) -> Result<Files> {
        let mut tree = candidate.filtered(|path| self.is_source(path));
        tree.extend(self.reference.iter().filter(|(path, _)| !self.is_source(path)));
        self.runner.restore(Package { store, tree: &self.reference, folder: &self.folder }, &mut tree)?;
        Ok(Files::workspace(&tree, |path| matches!(self.runner.role(path), Role::Test | Role::Runner)))
    }

    /// The changed files whose hooks or runner settings are neither the base's nor the reference's.
    pub fn changed_hooks(&self, store: &Store, base: &Tree, changes: &Changes) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for (path, entry) in changes.0.iter().filter(|(path, _)| self.runner.may_hook(path)) {
            let hooks = |entry: Option<Entry>| -> Result<_> {
                let content = entry.map(|entry| store.get(entry.digest)).transpose()?;
                Ok(content.map(|it| self.runner.hooks_in(path, &String::from_utf8_lossy(&it))).unwrap_or_default())
            };
            if ![hooks(base.get(path))?, hooks(self.reference.get(path))?].contains(&hooks(*entry)?) {
                changed.push(path.clone());
            }
        }
        Ok(changed)
    }

    /// The parts of the runner that the candidate's source replaces, and neither the base's nor the reference's.
    pub fn new_overrides(&self, store: &Store, base: &Tree, changes: &Changes) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        for (path, entry) in changes.0.iter().filter(|(path, _)| self.is_source(path)) {
            let overrides = |entry: Option<Entry>| -> Result<_> {
                let content = entry.map(|entry| store.get(entry.digest)).transpose()?;
                Ok(self.runner.overrides(path, &content.unwrap_or_default()))
            };
            found.extend(&(&overrides(*entry)? - &overrides(base.get(path))?) - &overrides(self.reference.get(path))?);
        }
        Ok(found)
    }

    pub fn is_source(&self, path: &str) -> bool {
        self.runner.role(path) == Role::Source
    }
}
