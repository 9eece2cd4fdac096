//! What differs between test frameworks. A new one is a module here and an entry in its language's list.
//!
//! A test's id is `UNIT::NAME`. A *unit* is the path of the smallest thing that loads or compiles by itself.

pub(crate) mod cargo;
pub(crate) mod go;
pub(crate) mod junit;
pub(crate) mod node;
pub(crate) mod python;
mod report;
mod selection;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retro_containers::{Command, Files, Finished};
use retro_store::{Store, Tree};

use crate::package::Package;
pub use report::Status;
pub(crate) use report::Step;
pub(crate) use selection::{Batch, Selection, unit_of};

pub(crate) type Runner = Box<dyn TestRunner>;

pub(crate) struct Framework {
    pub name: &'static str,
    /// The runner for a package of a reference tree, if that has tests of this framework.
    pub detect: fn(Package) -> Result<Option<Runner>>,
}

/// Runs the tests of one reference tree.
pub(crate) trait TestRunner: Send + Sync {
    /// `path` may be a candidate's, and absent from the reference.
    fn role(&self, path: &str) -> Role;

    /// The names under which an image could hold a copy of the project.
    fn modules(&self) -> BTreeSet<String>;

    /// Every unit of the suite.
    fn units(&self) -> &BTreeSet<String>;

    /// The unit that holds the tests in the file at `path`.
    fn unit_with(&self, path: &str) -> Option<&str> {
        self.units().get(path).map(String::as_str)
    }

    /// Makes the project resolve to the workspace.
    fn env(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Takes what applies, such as features, from the words of a configured test command.
    fn follow(&mut self, _command: &[String]) {}

    /// The tests that a source file holds, and the rest of it. `None` in a language that keeps them apart.
    fn divide(&self, _path: &str, _content: &str) -> Option<(String, String)> {
        None
    }

    /// Puts back the tests and runner settings that the reference keeps in files which are a candidate's to edit.
    fn restore(&self, _reference: Package, _candidate: &mut Tree) -> Result<()> {
        Ok(())
    }

    /// Whether a file at `path` can change how tests run.
    fn may_hook(&self, path: &str) -> bool {
        self.role(path) == Role::Runner
    }

    /// The part of such a file that does.
    fn hooks_in(&self, _path: &str, content: &str) -> String {
        content.to_owned()
    }

    /// The parts of the runner that a source file replaces, where no test process could notice that.
    fn overrides(&self, _path: &str, _content: &[u8]) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Adds the runner's own files.
    fn equip(&self, store: &Store, files: &mut Files, nonce: &str) -> Result<()>;

    /// Divides a selection among processes.
    fn batches(&self, selection: Selection) -> Vec<Batch> {
        vec![Batch::of(selection)]
    }

    /// Whether it reports nothing until the whole suite is over.
    fn is_silent(&self) -> bool {
        false
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        None
    }

    fn command(&self, batch: &Batch, nonce: &str) -> Command;

    /// A process has run to its end only if it shows that it knows `nonce`.
    fn steps(&self, _batch: &Batch, finished: &Finished, nonce: &str) -> Vec<Step> {
        report::signed_lines(&finished.report, nonce)
    }
}

pub(crate) trait Compiler: Sync {
    fn build(&self, batches: &[&Batch]) -> Command;

    /// The test program of `batch`, if the build got that far.
    fn program(&self, batch: &Batch, built: &Finished) -> Option<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A candidate's to write.
    Source,
    /// Test code, helpers included.
    Test,
    /// Test data, which tests may write to.
    Fixture,
    /// Configuration and hooks that change how tests run.
    Runner,
}

/// The options among `words` that are named in `with_value` or `flags`, with their values.
fn options_among(words: &[String], with_value: &[&str], flags: &[&str]) -> Vec<String> {
    let is_kept = |(index, word): &(usize, &String)| {
        let follows_option = *index > 0 && with_value.contains(&&*words[index - 1]);
        follows_option || flags.contains(&word.as_str()) || word.split('=').take(1).any(|it| with_value.contains(&it))
    };
    words.iter().enumerate().filter(is_kept).map(|(_, word)| word.clone()).collect()
}

pub(crate) fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
}
