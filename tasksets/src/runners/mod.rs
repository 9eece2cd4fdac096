//! What differs between test frameworks. A new one is a module here and a line in [`FRAMEWORKS`].

mod pytest;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use retro_containers::{Command, Files};
use retro_store::{Store, Tree};
use serde::{Deserialize, Serialize};

/// The toolchain image of a project that names none.
pub const DEFAULT_IMAGE: &str = "python:3.13";

/// The first that recognises a tree is used.
pub(crate) const FRAMEWORKS: [Framework; 1] = [pytest::FRAMEWORK];

pub(crate) type Runner = Box<dyn TestRunner>;

pub(crate) struct Framework {
    pub name: &'static str,
    /// The runner for a reference tree, if that has tests of this framework.
    pub detect: fn(&Store, &Tree) -> Result<Option<Runner>>,
    /// Checks that an image has the framework, and reports its copies of these modules.
    pub probe: fn(&BTreeSet<String>) -> Command,
    /// Names of folders that tools leave behind. New ones are not part of a candidate.
    pub by_products: &'static [&'static str],
}

impl Framework {
    pub fn named(name: &str) -> Result<&'static Self> {
        let found = FRAMEWORKS.iter().find(|framework| framework.name == name);
        found.with_context(|| format!("this retro has no test runner named {name}\nhint: upgrade retro"))
    }
}

/// Runs the tests of one reference tree.
pub(crate) trait TestRunner: Send + Sync {
    /// `path` may be a candidate's, and absent from the reference.
    fn role(&self, path: &str) -> Role;

    /// The names under which an image could hold a copy of the project.
    fn modules(&self) -> BTreeSet<String>;

    /// Makes the project resolve to the workspace.
    fn env(&self) -> BTreeMap<String, String>;

    /// Runner settings that the reference keeps in files which are a candidate's to edit.
    fn settings(&self) -> Tree;

    /// Whether a file at `path` can change how tests run.
    fn may_hook(&self, path: &str) -> bool;

    /// The part of such a file that does.
    fn hooks_in(&self, path: &str, content: &str) -> String;

    /// Adds the runner's own files, and returns its command. Reports must carry `nonce`.
    fn prepare(&self, files: &mut Files, selection: &Selection, nonce: &str) -> Command;

    fn steps(&self, report: &[u8], nonce: &str) -> Vec<(Duration, Step)>;

    fn file_of<'a>(&self, test: &'a str) -> &'a str;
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

/// Every test of `files`, and `tests`, but nothing in `except`, which holds both kinds.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Selection {
    pub files: BTreeSet<String>,
    pub tests: BTreeSet<String>,
    pub except: BTreeSet<String>,
}

/// One thing that a test process reports.
#[derive(Debug, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(crate) enum Step {
    /// A file is being collected, or a test run.
    Began {
        subject: String,
    },
    Collected {
        subject: String,
    },
    /// A test ended, or a file could not be collected.
    Ended {
        subject: String,
        status: Status,
        message: String,
    },
    /// The process ran to its end. `altered` names the parts of the runner that were replaced.
    Finished {
        altered: BTreeSet<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    /// Expected failures too.
    Skipped,
    Hung,
    /// The process died or exited.
    Crashed,
    /// It was not collected.
    Missing,
    /// The run was given up before it got there.
    NotReached,
}

impl Status {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "was skipped",
            Self::Hung => "hung",
            Self::Crashed => "crashed",
            Self::Missing => "was not collected",
            Self::NotReached => "was not reached",
        }
    }
}

impl Selection {
    pub fn files(files: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { files: files.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn tests(tests: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tests: tests.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.tests.is_empty()
    }
}
