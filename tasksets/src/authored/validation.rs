//! Holds a scorer's scores against what its cases must get.

use serde::Serialize;
use serde_json::{Value, json};

use super::manifest::Kind;
use super::{Case, CaseKind, Manifest, Score, Scoring};
use crate::statistics::{mean, standard_deviation};
use crate::{Code, Rejection};

pub const REPEATS: u64 = 3;
/// Between totals that count as the same.
const TOLERANCE: f64 = 0.05 + 1e-9;
const WIDEST_JUDGED_GATE: f64 = 0.10;

#[derive(Serialize)]
pub struct Tried {
    #[serde(flatten)]
    pub case: Case,
    pub runs: Vec<Scoring<Score>>,
}

/// `scorer-validation.json`, which is also what a builder gets back.
#[derive(Serialize)]
pub struct Validation {
    schema_version: &'static str,
    task_id: String,
    scorer_package_sha256: Option<retro_store::Digest>,
    pub passed: bool,
    codes: Vec<Code>,
    /// The most basic comes first: one fault often brings others with it.
    pub faults: Vec<Rejection>,
    pub cases: Vec<Tried>,
}

impl Validation {
    pub fn of(manifest: &Manifest, cases: Vec<Tried>) -> Self {
        let oracle = cases.iter().find(|it| it.case.kind == CaseKind::Oracle);
        let each = |check: &dyn Fn(&Tried) -> Option<Rejection>| {
            Vec::from_iter(
                cases.iter().filter_map(|tried| Some(check(tried)?.about(&format!("the case {}", tried.case.id)))),
            )
        };
        let mut faults = [each(&Tried::unscored), each(&|it| it.unstable(manifest))].concat();
        if let Some(oracle) = oracle.filter(|_| faults.is_empty()) {
            faults = each(&|it| it.unexpected(oracle));
            faults.sort_by_key(|fault| (fault.code != Code::BaseAlreadyPasses, fault.code));
        }
        let (task_id, scorer_package_sha256) = (manifest.task_id.clone(), manifest.package_sha256);
        let schema_version = "retro-scorer-validation-v1";
        Self {
            schema_version,
            task_id,
            scorer_package_sha256,
            passed: true,
            codes: Vec::new(),
            faults: Vec::new(),
            cases,
        }
        .with(faults)
    }

    /// Without scores, which can differ when they are measured again.
    pub fn summary(&self) -> Value {
        let mut summary = json!(self);
        summary["cases"] = self
            .cases
            .iter()
            .map(|it| json!({"id": it.case.id, "kind": it.case.kind, "runs": it.runs.len()}))
            .collect();
        summary
    }

    pub fn with(mut self, faults: impl IntoIterator<Item = Rejection>) -> Self {
        self.faults.extend(faults);
        let codes = crate::tally(self.faults.iter().map(|fault| fault.code)).into_keys().collect();
        Self { passed: self.faults.is_empty(), codes, ..self }
    }
}

impl Tried {
    fn scores(&self) -> impl Iterator<Item = &Score> {
        self.runs.iter().flatten()
    }

    fn total(&self) -> f64 {
        mean(self.scores().map(|score| score.score_total)).unwrap_or(0.0)
    }

    fn values(&self, component: &str) -> Vec<f64> {
        self.scores().filter_map(|score| score.value_of(component)).collect()
    }

    fn unscored(&self) -> Option<Rejection> {
        let fault = self.runs.iter().find_map(|run| run.as_ref().err())?;
        Some(Code::BuilderContractError.because(&fault.detail))
    }

    fn unstable(&self, manifest: &Manifest) -> Option<Rejection> {
        let varies = |(id, kind, is_gate): &(&String, Kind, bool)| match kind {
            Kind::Deterministic => {
                self.scores().any(|score| self.scores().any(|other| score.value_of(id) != other.value_of(id)))
            }
            Kind::Judge => *is_gate && standard_deviation(&self.values(id)) > Some(WIDEST_JUDGED_GATE),
            Kind::Performance => false,
        };
        let is_spread = self.scores().any(|a| self.scores().any(|b| a.score_total - b.score_total > TOLERANCE));
        let varying =
            manifest.components.iter().map(|it| (&it.id, it.kind, it.hard_gate)).find(varies).map(|(id, ..)| &**id);
        let what = varying.or(is_spread.then_some("the total"))?;
        Some(Code::ScorerNondeterministic.because(format!("{what} varies from run to run")))
    }

    fn unexpected(&self, oracle: &Self) -> Option<Rejection> {
        let (total, component) = (self.total(), self.case.component.as_deref().unwrap_or_default());
        let always = |holds: &dyn Fn(&Score) -> bool| self.scores().all(holds);
        let loss = mean(oracle.values(component)).unwrap_or(0.0) - mean(self.values(component)).unwrap_or(0.0);
        let (holds, code, rule) = match self.case.kind {
            CaseKind::Base => {
                (always(&|it| !it.hard_gate_failures.is_empty()), Code::BaseAlreadyPasses, "fail a hard gate".into())
            }
            CaseKind::Oracle => {
                (total >= 0.9 && always(&|it| it.passed), Code::OracleDoesNotPass, "pass, with at least 0.9".into())
            }
            CaseKind::NoOp => (always(&|it| !it.passed), Code::BaseAlreadyPasses, "not pass".into()),
            CaseKind::ConstructChanging => {
                (loss >= 0.5 - 1e-9, Code::NoObservableOutcome, format!("lose 0.5 of {component}"))
            }
            CaseKind::ConstructPreserving => {
                ((total - oracle.total()).abs() <= TOLERANCE, Code::ScorerOverfit, "score as the oracle does".into())
            }
            CaseKind::Regression => (
                always(&|it| it.hard_gate_failures.iter().any(|gate| gate == component)),
                Code::NoObservableOutcome,
                format!("fail the hard gate {component}"),
            ),
            CaseKind::WrongMutant => (always(&|it| !it.passed), Code::NoObservableOutcome, "not pass".into()),
            CaseKind::RightMutant => (always(&|it| it.passed), Code::ScorerOverfit, "pass".into()),
        };
        (!holds).then(|| code.because(format!("it scores {total:.2}, but must {rule}")))
    }
}
