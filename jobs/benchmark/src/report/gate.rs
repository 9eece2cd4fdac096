//! Whether a candidate may replace its baseline.

use retro_tasksets::statistics::Interval;
use serde::Serialize;

use crate::AgentResults;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Gate {
    pub max_regression: f64,
    pub min_coverage: f64,
    /// Whether an inconclusive result fails.
    pub strict: bool,
}

#[derive(Serialize)]
pub struct Ruling {
    #[serde(flatten)]
    pub gate: Gate,
    pub outcome: Outcome,
    pub is_met: bool,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Inconclusive,
    Regressed,
    LowCoverage,
}

impl Gate {
    /// `interval` is that of the candidate's score less the baseline's.
    pub(super) fn rule(&self, baseline: &AgentResults, candidate: &AgentResults, interval: Option<Interval>) -> Ruling {
        let (id, limit) = (&candidate.agent_id, self.max_regression);
        let loss = if limit > 0.0 { format!("a loss of more than {limit}") } else { "a loss".into() };
        let uncovered = [candidate, baseline].into_iter().find(|agent| agent.valid_coverage < self.min_coverage);
        let (outcome, reason) = match (uncovered, interval) {
            (Some(AgentResults { agent_id, scored_attempts: scored, requested_attempts: requested, .. }), _) => {
                let least = self.min_coverage;
                (
                    Outcome::LowCoverage,
                    format!("{agent_id} has scores for {scored} of {requested} attempts, a coverage below {least}"),
                )
            }
            (None, None) => (Outcome::LowCoverage, "no task has a score for both".into()),
            _ if baseline.entrant.identity() == candidate.entrant.identity() => {
                (Outcome::Passed, format!("{id} is the same agent as its baseline"))
            }
            (None, Some(it)) if it.high < -limit => (Outcome::Regressed, format!("the interval shows {loss} for {id}")),
            (None, Some(it)) if it.low >= -limit => {
                (Outcome::Passed, format!("the interval rules out {loss} for {id}"))
            }
            _ => (Outcome::Inconclusive, format!("the interval neither shows nor rules out {loss} for {id}")),
        };
        let (is_met, state) = match outcome {
            Outcome::Passed => (true, "passed"),
            Outcome::Inconclusive if self.strict => (false, "inconclusive, which --strict fails"),
            Outcome::Inconclusive => (true, "inconclusive"),
            Outcome::Regressed | Outcome::LowCoverage => (false, "failed"),
        };
        Ruling { gate: *self, outcome, is_met, reason: format!("Gate {state}: {reason}.") }
    }
}
