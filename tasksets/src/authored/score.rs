//! From what a scorer reports to a score.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Manifest;
use super::manifest::Kind;

const REPORT: &str = "retro-score-report-v1";
/// With more of the weight unknown, there is no score.
const MOST_UNSCORED: f64 = 0.2;
const EPSILON: f64 = 1e-9;

pub type Scoring<T> = Result<T, Fault>;

/// Why there is no score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub status: FaultKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    ScorerError,
    ScorerTimeout,
    JudgeUnavailable,
    InvalidResult,
}

/// Of one component.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reading {
    pub id: String,
    pub value: Option<f64>,
    pub gate_passed: Option<bool>,
    #[serde(default)]
    pub evidence: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    pub reading: Reading,
    pub weight: f64,
    pub hard_gate: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Score {
    pub score_total: f64,
    pub passed: bool,
    pub pass_threshold: f64,
    pub unscored_weight: f64,
    pub components: Vec<Part>,
    pub hard_gate_failures: Vec<String>,
}

impl FaultKind {
    pub fn because(self, detail: impl Into<String>) -> Fault {
        Fault { status: self, detail: detail.into() }
    }
}

impl Reading {
    /// `None` if it is not known.
    fn passes(&self) -> Option<bool> {
        self.gate_passed.or(self.value.map(|value| value >= 1.0 - EPSILON))
    }
}

impl Score {
    pub fn value_of(&self, component: &str) -> Option<f64> {
        self.components.iter().find(|it| it.reading.id == component)?.reading.value
    }

    /// Why it did not pass.
    pub fn shortfall(&self) -> Option<String> {
        (!self.passed).then(|| match &self.hard_gate_failures[..] {
            [] => format!("it scored {:.2}, and {:.2} passes", self.score_total, self.pass_threshold),
            gates => format!("it did not pass {}", crate::some_of(gates)),
        })
    }
}

impl Manifest {
    /// Takes a `score-report.json`. An entrypoint has no say in what is the judge's.
    pub fn readings(&self, report: &Value) -> Scoring<Vec<Reading>> {
        let wrong = |detail: String| FaultKind::ScorerError.because(format!("the scorer's report {detail}"));
        for (key, expected) in [("schema_version", REPORT), ("task_id", &self.task_id), ("status", "scored")] {
            if report[key] != expected {
                return Err(wrong(format!("has the `{key}` {}, and not {expected:?}", report[key])));
            }
        }
        let mut readings = Vec::<Reading>::deserialize(&report["components"])
            .map_err(|error| wrong(format!("has bad `components`: {error}")))?;
        let kind_of = |reading: &Reading| self.components.iter().find(|it| it.id == reading.id).map(|it| it.kind);
        let is_bad =
            |it: &&Reading| kind_of(it).is_none() || it.value.is_some_and(|value| !(0.0..=1.0).contains(&value));
        if let Some(bad) = readings.iter().find(is_bad) {
            return Err(wrong(format!("has {}, which is not declared or not from 0 to 1", bad.id)));
        }
        readings.retain(|it| kind_of(it) != Some(Kind::Judge));
        Ok(readings)
    }

    /// Whether the score is 0 whatever else is found.
    pub fn is_settled_by(&self, readings: &[Reading]) -> bool {
        readings.iter().any(|it| it.passes() == Some(false) && self.gates().any(|gate| gate == it.id))
    }

    pub fn score(&self, readings: &[Reading]) -> Scoring<Score> {
        let components = Vec::from_iter(self.components.iter().map(|declared| {
            let found = readings.iter().rfind(|it| it.id == declared.id).cloned().unwrap_or_default();
            let gate_passed = found.passes().filter(|_| declared.hard_gate);
            Part {
                reading: Reading { id: declared.id.clone(), gate_passed, ..found },
                weight: declared.weight,
                hard_gate: declared.hard_gate,
            }
        }));
        let gates = |outcome| {
            components
                .iter()
                .filter(move |it| it.hard_gate && it.reading.gate_passed == outcome)
                .map(|it| it.reading.id.clone())
        };
        let (hard_gate_failures, unknown_gate) = (Vec::from_iter(gates(Some(false))), gates(None).next());
        let sum = |share: fn(Option<f64>) -> f64| {
            let sum: f64 = components.iter().map(|it| it.weight * share(it.reading.value)).sum();
            (sum * 1e6).round() / 1e6
        };
        let (unscored_weight, total) = (sum(|value| value.is_none().into()), sum(|value| value.unwrap_or(0.0)));
        let score_total = match unknown_gate {
            _ if !hard_gate_failures.is_empty() => 0.0,
            Some(gate) => return Err(FaultKind::InvalidResult.because(format!("the hard gate {gate} has no value"))),
            None if unscored_weight > MOST_UNSCORED => {
                return Err(FaultKind::InvalidResult.because(format!("{unscored_weight} of the weight has no value")));
            }
            None => total,
        };
        let (pass_threshold, passed) = (self.pass_threshold, score_total + EPSILON >= self.pass_threshold);
        Ok(Score { score_total, passed, pass_threshold, unscored_weight, components, hard_gate_failures })
    }
}
