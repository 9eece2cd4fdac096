//! A validated task.

use std::collections::BTreeMap;
use std::time::Duration;

use retro_containers::Blueprint;
use retro_store::{Changes, Digest};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::fairness::Evidence;
use crate::git::Snapshot;

/// How long an agent may work on a task, unless it or the user says otherwise.
pub const WALL_TIME: Duration = Duration::from_secs(1800);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub task_id: String,
    pub source_id: String,
    pub repo_id: String,
    pub assignment: Assignment,
    pub outcome_sha: String,
    pub solution: Changes,
    /// A stored [`crate::Scorer`].
    pub scorer: Digest,
    pub evidence: Evidence,
    /// Its prompt comes from a session, so nothing made with it goes to the shared cache unasked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

/// All of a task that an agent gets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub prompt: String,
    pub base: Snapshot,
    pub blueprint: Blueprint,
    pub env: BTreeMap<String, String>,
    /// Names of new folders that are not part of the agent's work.
    pub by_products: Vec<String>,
}

impl Assignment {
    pub fn task_id(&self, source_id: &str) -> String {
        let prompt = self.prompt.nfc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
        Digest::of(format!("{source_id}{}replay{prompt}", self.base.git_tree)).prefix(20)
    }
}
