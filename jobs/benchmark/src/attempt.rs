//! `attempt.json`: one agent on one task with one seed.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::{Ending, Prices, Traffic, Usage, Work};
use retro_store::{At, Digest};
use retro_tasksets::authored::{FaultKind, Score};
use retro_tasksets::{Grade, Tally, Task, count, some_of};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Taskset;
use crate::evaluation::Entrant;
use crate::taskset::Record;

pub(crate) const FILE: &str = "attempt.json";
pub(crate) const TESTS_FILE: &str = "tests.json";
pub(crate) const REPORT_FILE: &str = "score-report.json";
pub(crate) const DIFF_FILE: &str = "diff.patch";
pub(crate) const LESSON_FILE: &str = "lesson.md";
pub(crate) const STDOUT_FILE: &str = "stdout.txt";
pub(crate) const STDERR_FILE: &str = "stderr.txt";

#[derive(Clone, Serialize, Deserialize)]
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
    /// Why it did not pass.
    pub fault: Option<String>,
    pub components: Vec<Component>,
    pub cli: Option<CliVersion>,
    /// `None` if it had no gateway, or its provider gave no count.
    pub tokens: Option<Usage>,
    pub wall_time_ms: Option<u64>,
    /// `None` if it is not known.
    pub cost_usd: Option<f64>,
    /// Why there is no score.
    pub error: Option<String>,
    pub warnings: Vec<String>,
    pub artifact_run: Option<Ending>,
    pub score_report: Option<String>,
    pub created_at: Timestamp,
    /// Where it was loaded from.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    Scored,
    /// The agent could not be run.
    HarnessError,
    /// The agent's work is kept, but could not be scored.
    ScorerError,
    ScorerTimeout,
    JudgeUnavailable,
    /// Too much of it was left without a value.
    InvalidResult,
    ModelUnavailable,
    /// The provider ran a hosted tool, which may have fetched the answer.
    Contaminated,
    /// By the evaluation's cap.
    CutShort,
    NotRun,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CliVersion {
    pub name: String,
    pub version: String,
}

/// A scorer package's, or the share of one group of tests that passed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Component {
    pub id: String,
    pub value: f64,
    pub gate_passed: bool,
}

impl From<FaultKind> for AttemptStatus {
    fn from(kind: FaultKind) -> Self {
        match kind {
            FaultKind::ScorerError => Self::ScorerError,
            FaultKind::ScorerTimeout => Self::ScorerTimeout,
            FaultKind::JudgeUnavailable => Self::JudgeUnavailable,
            FaultKind::InvalidResult => Self::InvalidResult,
        }
    }
}

impl Record for Attempt {
    const SCHEMA: &str = "retro-benchmark-attempt-v1";
}

pub(crate) fn name(task_id: &str, agent_id: &str, seed: u64) -> String {
    format!("{task_id}/{}/seed-{seed}", agent_id.replace('%', "%25").replace('/', "%2F"))
}

impl Attempt {
    pub(crate) fn load(taskset: &Taskset, folder: &str) -> Result<Option<Self>> {
        Ok(taskset.read(&format!("{folder}/{FILE}"))?.map(|attempt| Self { folder: taskset.path(folder), ..attempt }))
    }

    pub fn diff(&self) -> Result<String> {
        self.text_of(DIFF_FILE)
    }

    /// What a variant was given.
    pub fn lesson(&self) -> Result<String> {
        self.text_of(LESSON_FILE)
    }

    /// Empty if the attempt did not get far enough to have that file.
    pub(crate) fn text_of(&self, file: &str) -> Result<String> {
        let path = self.folder.join(file);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            read => Ok(String::from_utf8_lossy(&read.at(path)?).into_owned()),
        }
    }

    pub(crate) fn begun(task: &Task, entrant: &Entrant, config: Digest, seed: u64) -> Self {
        let input_sha256 = Digest::of_json(&(&task.assignment, (config, entrant.sample.begun_at)));
        Self {
            attempt_id: Digest::of_json(&(input_sha256, seed)).prefix(20),
            task_id: task.task_id.clone(),
            source_id: task.source_id.clone(),
            agent_id: entrant.agent_id.clone(),
            seed,
            status: AttemptStatus::NotRun,
            input_sha256,
            agent_config_sha256: entrant.agent_config_sha256,
            base_bundle_sha256: task.assignment.base.tree.digest(),
            candidate_state_sha256: None,
            scorer_package_sha256: task.package_sha256(),
            score: None,
            passed: None,
            pass_threshold: task.pass_threshold(),
            fault: None,
            components: Vec::new(),
            cli: None,
            tokens: None,
            wall_time_ms: None,
            cost_usd: None,
            error: None,
            warnings: Vec::new(),
            artifact_run: None,
            score_report: None,
            created_at: Timestamp::now(),
            folder: PathBuf::new(),
        }
    }

    pub(crate) fn worked(&mut self, work: &Work, ended_at: Timestamp, prices: &Prices) {
        self.warnings.extend(work.ending.complaint());
        self.artifact_run = Some(work.ending.clone());
        self.wall_time_ms = Some(work.wall_time_ms);
        self.created_at = ended_at;
        if let Some(traffic) = &work.traffic {
            self.metered(traffic, prices);
        }
    }

    pub(crate) fn invalid(&mut self, status: AttemptStatus, cause: impl ToString) {
        (self.status, self.error) = (status, Some(cause.to_string()));
    }

    fn metered(&mut self, traffic: &Traffic, prices: &Prices) {
        (self.tokens, self.cost_usd) = (traffic.usage(), traffic.cost(prices));
        self.warnings.extend(traffic.refusals.keys().map(|cause| format!("a request was refused: {cause}")));
        if traffic.unmetered > 0 {
            let requests = count(traffic.unmetered as usize, "request");
            self.warnings.push(format!("the tokens and cost leave out {requests}, cut off before any count"));
        }
        if let Some(call) = traffic.calls.iter().find(|call| !prices.knows(&call.model)) {
            self.warnings.push(format!("{} has no known price; give it one under [prices] in config.toml", call.model));
        }
        if let Some(tool) = &traffic.contaminated_by {
            let cause = format!("the provider ran its own {tool}, which could fetch the answer");
            self.invalid(
                AttemptStatus::Contaminated,
                format!("{cause}\nhint: switch that off at the provider, then --resample"),
            );
        }
    }

    pub(crate) fn scored(&mut self, score: &Score) {
        (self.status, self.score, self.passed) = (AttemptStatus::Scored, Some(score.score_total), Some(score.passed));
        (self.fault, self.score_report) = (score.shortfall(), Some(REPORT_FILE.into()));
        let parts = score.components.iter().map(|part| &part.reading);
        let known = parts.filter_map(|it| {
            Some(Component { id: it.id.clone(), value: it.value?, gate_passed: it.gate_passed != Some(false) })
        });
        self.components = known.collect();
    }

    pub(crate) fn report(&self, score: &Score) -> Value {
        let mut report = json!({
            "schema_version": "retro-score-report-v1",
            "task_id": self.task_id,
            "attempt_id": self.attempt_id,
            "status": self.status,
            "valid": true,
            "scorer_package_sha256": self.scorer_package_sha256,
        });
        json!(score).as_object().into_iter().flatten().for_each(|(key, value)| report[key] = value.clone());
        report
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
