//! Puts any tree under the reference's tests.

use anyhow::{Context, Result};
use retro_containers::Files;
use retro_store::{Changes, Entry, Store, Tree, TreeId};

use crate::runners::{Framework, Role, Runner, Selection};

pub(crate) struct Harness {
    pub runner: Runner,
    pub reference: Tree,
}

impl Harness {
    pub fn new(store: &Store, framework: &str, reference: TreeId) -> Result<Self> {
        let reference = reference.load(store)?;
        let runner = (Framework::named(framework)?.detect)(store, &reference)?;
        let runner = runner.context("the task's tests were not found\nhint: build the taskset again")?;
        Ok(Self { runner, reference })
    }

    /// The candidate's source with the reference's tests and runner settings, and nothing else. Those
    /// replace whatever is in their way, and code under test cannot rewrite them.
    pub fn workspace(&self, candidate: &Tree) -> Files {
        let mut tree = candidate.filtered(|path| self.is_source(path));
        tree.extend(self.reference.iter().filter(|(path, _)| !self.is_source(path)));
        tree.extend(self.runner.settings().iter());
        Files::workspace(&tree, |path| matches!(self.runner.role(path), Role::Test | Role::Runner))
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

    pub fn is_source(&self, path: &str) -> bool {
        self.runner.role(path) == Role::Source
    }

    pub fn whole_suite(&self) -> Selection {
        Selection::files(self.reference.paths().filter(|path| self.runner.role(path) == Role::Test))
    }
}
