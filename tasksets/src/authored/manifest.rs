//! `scorer.json`.

use std::collections::HashSet;

use retro_store::Digest;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::require;
use crate::{Code, Verdict};

const SCHEMA: &str = "retro-scorer-v1";
const LONGEST_SECONDS: u64 = 7200;
const PERFORMANCE_KEYS: &str =
    "metric warmup_runs measured_runs statistic comparison full_credit_at zero_credit_at per_run_timeout_seconds";

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub(super) schema_version: String,
    #[serde(default)]
    pub task_id: String,
    pub mode: Mode,
    #[serde(default)]
    pub(super) entrypoint: Vec<String>,
    #[serde(default)]
    pub(super) runtime: Runtime,
    pub(super) components: Vec<Component>,
    #[serde(default = "usual_threshold")]
    pub pass_threshold: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<Judge>,
    #[serde(default)]
    pub(super) required_artifacts: Vec<String>,
    /// A builder's own is ignored.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "digest_if_any")]
    pub package_sha256: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Deterministic,
    Judge,
    Hybrid,
    /// The judge may read the candidate's files.
    Agentic,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Runtime {
    pub image: String,
    network: String,
    candidate_mount: String,
    pub timeout_seconds: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Component {
    pub id: String,
    pub kind: Kind,
    pub weight: f64,
    #[serde(default)]
    pub hard_gate: bool,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    performance: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Deterministic,
    #[serde(alias = "agentic")]
    Judge,
    Performance,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Judge {
    pub(super) enabled: bool,
    pub(super) agent_config: String,
    /// The path of the rubric.
    pub(super) prompt: String,
    pub(super) output_schema: String,
    pub criteria: Vec<String>,
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            image: String::new(),
            network: "disabled".into(),
            candidate_mount: "read_only".into(),
            timeout_seconds: 900,
        }
    }
}

fn digest_if_any<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Digest>, D::Error> {
    Value::deserialize(deserializer).map(|value| Digest::deserialize(value).ok())
}

fn usual_threshold() -> f64 {
    0.8
}

impl Manifest {
    /// Checks it, and fills in what a builder need not know.
    pub(super) fn complete(&mut self, task_id: &str, image: &str) -> Verdict<()> {
        self.check_safety()?;
        require(self.schema_version == SCHEMA, format!("`schema_version` must be {SCHEMA}"))?;
        require(["", task_id].contains(&&*self.task_id), format!("`task_id` must be {task_id}"))?;
        require(
            (1..=LONGEST_SECONDS).contains(&self.runtime.timeout_seconds),
            format!("`timeout_seconds` must be 1 to {LONGEST_SECONDS}"),
        )?;
        require(
            self.pass_threshold > 0.0 && self.pass_threshold <= 1.0,
            "`pass_threshold` must be above 0, and at most 1",
        )?;
        require(
            self.entrypoint.is_empty() == (self.mode == Mode::Judge),
            "every mode but judge needs an `entrypoint`, and that has none",
        )?;
        (self.task_id, self.runtime.image, self.package_sha256) = (task_id.into(), image.into(), None);

        let named = self.judge.as_ref().map(|judge| judge.criteria.clone()).unwrap_or_default();
        self.components.iter_mut().filter(|it| named.contains(&it.id)).for_each(|it| it.kind = Kind::Judge);
        let criteria =
            Vec::from_iter(self.components.iter().filter(|it| it.kind == Kind::Judge).map(|it| it.id.clone()));
        let fits_mode = match self.mode {
            Mode::Deterministic => criteria.is_empty(),
            Mode::Judge => criteria.len() == self.components.len(),
            Mode::Hybrid | Mode::Agentic => !criteria.is_empty(),
        };
        require(fits_mode, "the components' kinds do not fit the `mode`")?;
        self.judge =
            (!criteria.is_empty()).then(|| Judge { enabled: true, criteria, ..self.judge.take().unwrap_or_default() });
        self.check_components()
    }

    fn check_safety(&self) -> Verdict<()> {
        let Runtime { image, network, candidate_mount, .. } = &self.runtime;
        let is_pinned =
            image.rsplit_once("sha256:").is_some_and(|(_, hex)| Digest::all_in(hex.as_bytes()).count() == 1);
        let fault = if !image.is_empty() && !is_pinned {
            "its image is not pinned"
        } else if network != "disabled" || candidate_mount != "read_only" {
            "it asks for a network, or to write to the candidate"
        } else if self
            .entrypoint
            .iter()
            .take(2)
            .any(|word| word.starts_with("/candidate/") && word != "/candidate/repo")
        {
            "its entrypoint is the candidate's"
        } else {
            return Ok(());
        };
        Err(Code::ScorerUnsafe.because(fault))
    }

    fn check_components(&self) -> Verdict<()> {
        let (mut ids, weights) = (HashSet::new(), self.components.iter().map(|it| it.weight));
        require((weights.sum::<f64>() - 1.0).abs() <= 1e-9, "the weights must sum to 1")?;
        require(self.gates().next().is_some(), "one component must be a hard gate")?;
        self.components.iter().try_for_each(|Component { id, kind, weight, performance, .. }| {
            require(
                !id.is_empty() && ids.insert(id) && *weight >= 0.0,
                format!("{id:?} needs an id of its own, and a weight of 0 or more"),
            )?;
            let lacking =
                PERFORMANCE_KEYS.split(' ').find(|key| *kind == Kind::Performance && !performance.contains_key(*key));
            require(lacking.is_none(), format!("the `performance` of {id} lacks `{}`", lacking.unwrap_or_default()))
        })
    }

    /// The components with their weights, in a line.
    pub fn outline(&self) -> String {
        let each = self
            .components
            .iter()
            .map(|it| format!("{} {}{}", it.id, it.weight, if it.hard_gate { " (gate)" } else { "" }));
        Vec::from_iter(each).join(", ")
    }

    pub fn has_entrypoint(&self) -> bool {
        self.mode != Mode::Judge
    }

    pub(super) fn gates(&self) -> impl Iterator<Item = &str> {
        self.components.iter().filter(|it| it.hard_gate).map(|it| &*it.id)
    }

    /// The entrypoint's half of it, for Ghostlab.
    pub fn without_judge(&self) -> Self {
        let mut manifest = Self { mode: Mode::Deterministic, judge: None, package_sha256: None, ..self.clone() };
        let judged = manifest.components.iter_mut().filter(|it| it.kind == Kind::Judge);
        judged.for_each(|it| (it.kind, it.hard_gate) = (Kind::Deterministic, false));
        manifest
    }
}
