//! `audit.json`.

use anyhow::Result;
use retro_store::{Store, Tree};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cases::{MOST_CASES, Recipe, State};
use super::{Case, CaseKind, Sides, breach, read, require, verdict};
use crate::{Code, Rejection, Verdict, some_of};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    decision: Decision,
    leakage: Vec<Value>,
    overfit_checks: Vec<Value>,
    missing_observables: Vec<Value>,
    mutants: Vec<Value>,
    evidence: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Accept,
    Revise,
    Reject,
}

impl Audit {
    /// With those of its mutants that it gives a tree for.
    pub fn read(store: &Store, output: &Tree, sides: &Sides) -> Result<Verdict<(Self, Vec<Case>)>> {
        verdict(read(store, output, "audit.json").and_then(|audit: Self| {
            require(audit.mutants.len() <= MOST_CASES, format!("it has more than {MOST_CASES} mutants"))?;
            let mut cases = Vec::new();
            for (number, mutant) in
                (1..).zip(&audit.mutants).filter(|(_, it)| it["patch"].is_string() || it["candidate"].is_string())
            {
                let recipe = Recipe::deserialize(mutant).map_err(|error| breach(format!("audit.json: {error}")))?;
                cases.push(Case {
                    id: mutant["id"].as_str().map_or(format!("mutant-{number}"), Into::into),
                    kind: if mutant["expect"] == "pass" { CaseKind::RightMutant } else { CaseKind::WrongMutant },
                    component: None,
                    changes: recipe.changes(store, output, sides, State::Base)?,
                });
            }
            Ok((audit, cases))
        }))
    }

    /// Whether no other scorer would do either.
    pub fn is_final(&self) -> bool {
        self.decision == Decision::Reject
    }

    pub fn objection(&self) -> Option<Rejection> {
        let (code, findings) = match self.decision {
            Decision::Accept if !self.leakage.is_empty() => (Code::ScorerUnsafe, self.leakage.clone()),
            Decision::Accept if !self.missing_observables.is_empty() => {
                (Code::NoObservableOutcome, self.missing_observables.clone())
            }
            Decision::Accept => return None,
            _ => (
                Code::ScorerOverfit,
                [&self.leakage[..], &self.missing_observables, &self.overfit_checks, &self.evidence].concat(),
            ),
        };
        let findings = findings.iter().map(|it| it.as_str().map_or(it.to_string(), Into::into));
        Some(code.because(format!("the auditor objects: {}", some_of(findings))))
    }
}
