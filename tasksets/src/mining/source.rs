//! The records of `selection.json`.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Rejection;
use crate::git::{Commit, Repo};

const HOST: &str = "git";

/// A piece of real work that may become a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    #[serde(flatten)]
    pub name: SourceName,
    pub source_kind: SourceKind,
    pub repo_root: PathBuf,
    pub repo_name: String,
    pub repo_id: String,
    pub cwd: PathBuf,
    pub branch: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub base: State,
    pub outcome: State,
    pub provenance: Provenance,
    pub outcome_labels: Labels,
    pub work_kind: String,
    pub files_changed: usize,
    pub lines_changed: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceName {
    pub source_id: String,
    pub host: String,
    pub session_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    Commit,
}

/// A commit, and how it is known to be the right one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub sha: String,
    pub tree: String,
    pub resolution: String,
    pub state_confidence: String,
    pub evidence: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub prompt_provenance: PromptProvenance,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptProvenance {
    pub mode: String,
    pub prompt: String,
    pub session_key: Option<String>,
    pub event_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    pub label: Label,
    pub survived: bool,
    pub evidence: Vec<String>,
}

/// The more informative comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    SuccessfulSurviving,
    Unlabeled,
}

/// A source that will not become a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejected {
    #[serde(flatten)]
    pub name: SourceName,
    #[serde(flatten)]
    pub why: Rejection,
    pub evidence: Vec<String>,
}

impl SourceName {
    pub(super) fn of_commit(repo: &Repo, commit: &Commit) -> Self {
        let source_id = format!("commit__{}__{}", repo.name, &commit.sha[..12]);
        Self { source_id, host: HOST.into(), session_id: commit.sha.clone() }
    }
}

impl State {
    pub(super) fn exact(sha: &str, tree: &str, resolution: &str, evidence: String) -> Self {
        let (sha, tree, resolution) = (sha.into(), tree.into(), resolution.into());
        Self { sha, tree, resolution, state_confidence: "exact_clean_commit".into(), evidence: vec![evidence] }
    }
}

impl Source {
    pub fn id(&self) -> &str {
        &self.name.source_id
    }

    pub fn message(&self) -> &str {
        &self.provenance.prompt_provenance.prompt
    }

    pub fn subject(&self) -> &str {
        subject(self.message())
    }

    pub fn rejected(&self, why: Rejection) -> Rejected {
        Rejected { name: self.name.clone(), why, evidence: vec![self.subject().to_owned()] }
    }
}

pub(super) fn subject(message: &str) -> &str {
    message.trim().lines().next().unwrap_or_default().trim_end()
}
