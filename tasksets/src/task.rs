//! A validated task.

use std::collections::BTreeMap;
use std::time::Duration;

use retro_containers::Blueprint;
use retro_store::{Changes, Digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use crate::fairness::Evidence;
use crate::git::Snapshot;

/// How long an agent may work on a task, unless it or the user says otherwise.
pub const WALL_TIME: Duration = Duration::from_secs(1800);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub task_id: String,
    pub source_id: String,
    pub repo_id: String,
    pub assignment: Assignment,
    pub outcome_sha: String,
    pub solution: Changes,
    /// A stored [`crate::Scorer`], or with an `authorship`, a [`crate::authored::ScorerPackage`].
    pub scorer: Digest,
    pub evidence: Evidence,
    /// Its prompt comes from a session, so nothing made with it goes to the shared cache unasked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authorship: Option<Authorship>,
}

/// What agents wrote for a task. The digests are of stored JSON files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Authorship {
    pub kind: TaskKind,
    pub pass_threshold: f64,
    pub package_sha256: Digest,
    pub definition: Digest,
    pub validation: Digest,
    pub audit: Digest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// The work that was really done.
    #[default]
    Replay,
    /// Work like it, on the same base.
    Adjacent,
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

impl Task {
    pub fn kind(&self) -> TaskKind {
        self.authorship.as_ref().map(|it| it.kind).unwrap_or_default()
    }

    pub fn pass_threshold(&self) -> f64 {
        self.authorship.as_ref().map_or(1.0, |it| it.pass_threshold)
    }

    pub fn package_sha256(&self) -> Digest {
        self.authorship.as_ref().map_or(self.scorer, |it| it.package_sha256)
    }

    /// The public `task.json`.
    pub fn record(&self) -> Value {
        let mut record = self.assignment.record(&self.task_id, &self.repo_id, self.kind());
        record["scoring"] = json!({"score_range": [0, 1], "pass_threshold": self.pass_threshold()});
        record
    }
}

impl Assignment {
    pub fn task_id(&self, source_id: &str, kind: TaskKind) -> String {
        let prompt = self.prompt.nfc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
        Digest::of(format!("{source_id}{}{}{prompt}", self.base.git_tree, crate::stored_name(kind))).prefix(20)
    }

    /// All of the public `task.json` that is known before there is a scorer.
    pub fn record(&self, task_id: &str, repo_id: &str, kind: TaskKind) -> Value {
        let Self { prompt, base, blueprint, env, .. } = self;
        json!({
            "schema_version": "retro-benchmark-task-v1",
            "task_id": task_id,
            "kind": kind,
            "prompt": prompt,
            "repository": {"repo_id": repo_id, "base_sha": base.sha, "base_tree": base.git_tree, "subdir": ""},
            "environment": {
                "image": blueprint.image.id,
                "platform": blueprint.image.platform,
                "setup_command": blueprint.setup,
                "network": "disabled",
                "limits": blueprint.limits,
                "env": BTreeMap::from_iter(blueprint.env.iter().chain(env)),
            },
            "limits": {"wall_time_seconds": WALL_TIME.as_secs()},
        })
    }
}
