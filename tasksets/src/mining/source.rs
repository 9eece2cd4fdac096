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
    Session,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    pub prompt_provenance: PromptProvenance,
    /// The turns that ask for the work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub user_event_ids: Vec<String>,
    /// When the session reached the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout_until: Option<Timestamp>,
    /// The first turn of a session that is linked only by time and files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linked_prompt: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    FailedThenFixed,
    Corrected,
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

impl PromptProvenance {
    pub const LINKED_SESSION: &str = "linked_session";
}

impl Label {
    /// The lower is sampled first.
    pub(super) fn priority(self) -> Self {
        self.max(Self::Corrected)
    }

    pub fn name(self) -> String {
        crate::stored_name(self)
    }
}

impl SourceName {
    pub fn of_session(host: &str, id: &str) -> Self {
        Self { source_id: format!("{host}__{id}"), host: host.into(), session_id: id.into() }
    }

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

    /// Whether its prompt is a user's turns, which are private, rather than a commit's message.
    pub fn is_from_session(&self) -> bool {
        self.provenance.prompt_provenance.mode == PromptProvenance::LINKED_SESSION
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
