//! `attempt.json`: one agent on one task with one seed.

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::{Agent, Ending, Work};
use retro_store::Digest;
use retro_tasksets::{Grade, Tally, Task, some_of};
use serde::{Deserialize, Serialize};

use crate::Taskset;
use crate::taskset::Record;

pub(crate) const FILE: &str = "attempt.json";
pub(crate) const TESTS_FILE: &str = "tests.json";

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub attempt_id: String,
    pub task_id: String,
    pub source_id: String,
    pub agent_id: String,
    pub seed: u64,
    pub status: AttemptStatus,
    pub input_sha256: Digest,
    pub agent_config_sha256: Digest,
    pub base_bundle_sha256: Digest,
    pub candidate_state_sha256: Option<Digest>,
    pub scorer_package_sha256: Digest,
    /// `None` unless it was scored.
    pub score: Option<f64>,
    pub passed: Option<bool>,
    pub pass_threshold: f64,
    /// Why the score is 0.
    pub fault: Option<String>,
    pub components: Vec<Component>,
    pub tokens: Option<u64>,
    pub wall_time_ms: Option<u64>,
    pub cost_usd: Option<f64>,
    /// Why there is no score.
    pub error: Option<String>,
    pub warnings: Vec<String>,
    pub artifact_run: Option<Ending>,
    pub score_report: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    Scored,
    /// The agent could not be run.
    HarnessError,
    /// The agent's work is kept, but could not be scored.
    ScorerError,
    NotRun,
}

/// The share of one group of tests that passed.
#[derive(Serialize, Deserialize)]
pub struct Component {
    pub id: String,
    pub value: f64,
    pub gate_passed: bool,
}

impl Record for Attempt {
    const SCHEMA: &str = "retro-benchmark-attempt-v1";
}

pub(crate) fn name(task_id: &str, agent_id: &str, seed: u64) -> String {
    format!("{task_id}/{agent_id}/seed-{seed}")
}

impl Attempt {
    pub(crate) fn load(taskset: &Taskset, folder: &str) -> Result<Option<Self>> {
        taskset.read(&format!("{folder}/{FILE}"))
    }

    pub(crate) fn begun(task: &Task, agent: &Agent, seed: u64) -> Self {
        let agent_config_sha256 = Digest::of_json(&agent.kind);
        let input_sha256 = Digest::of_json(&(&task.assignment, agent_config_sha256));
        Self {
            attempt_id: Digest::of_json(&(input_sha256, seed)).prefix(20),
            task_id: task.task_id.clone(),
            source_id: task.source_id.clone(),
            agent_id: agent.id.clone(),
            seed,
            status: AttemptStatus::NotRun,
            input_sha256,
            agent_config_sha256,
            base_bundle_sha256: task.assignment.base.tree.digest(),
            candidate_state_sha256: None,
            scorer_package_sha256: task.scorer,
            score: None,
            passed: None,
            pass_threshold: 1.0,
            fault: None,
            components: Vec::new(),
            tokens: None,
            wall_time_ms: None,
            cost_usd: None,
            error: None,
            warnings: Vec::new(),
            artifact_run: None,
            score_report: None,
            created_at: Timestamp::now(),
        }
    }

    pub(crate) fn worked(&mut self, work: &Work, ended_at: Timestamp) {
        self.warnings.extend(work.ending.complaint());
        self.artifact_run = Some(work.ending.clone());
        self.wall_time_ms = Some(work.wall_time_ms);
        self.created_at = ended_at;
    }

    pub(crate) fn graded(&mut self, grade: &Grade) {
        let passed = grade.fault.is_none();
        (self.status, self.score, self.passed) = (AttemptStatus::Scored, Some(f64::from(passed)), Some(passed));
        self.fault = grade.fault.clone();
        self.score_report = Some(TESTS_FILE.into());
        for (id, tally) in [("fail_to_pass", Some(grade.fail_to_pass)), ("pass_to_pass", grade.pass_to_pass)] {
            if let Some(Tally { passed, expected: expected @ 1.. }) = tally {
                let value = passed as f64 / expected as f64;
                self.components.push(Component { id: id.into(), value, gate_passed: passed == expected });
            }
        }
        if !grade.hooks.is_empty() {
            self.warnings
                .push(format!("changes to test hooks and runner settings were set aside: {}", some_of(&grade.hooks)));
        }
        if !grade.dropped.is_empty() {
            self.warnings.push(format!("flaky tests were dropped: {}", some_of(grade.dropped.keys())));
        }
    }
}
