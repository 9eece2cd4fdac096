//! The files of `.retro/hypoGen`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use retro_archive::Pushback;
use retro_tasksets::count;
use serde::Serialize;
use serde_json::Value;

use super::{Finding, Predicate, Subject, Tallied, Test, Verdict};
use crate::Project;

#[derive(Serialize)]
pub struct Findings {
    pub sessions: usize,
    pub rounds: usize,
    pub rejected: usize,
    /// The surest first.
    pub hypotheses: Vec<Finding>,
}

/// An entry of `results.json`, which is a bare list.
#[derive(Serialize)]
struct Versioned<'a> {
    schema_version: u32,
    #[serde(flatten)]
    finding: &'a Finding,
}

#[derive(Serialize)]
struct Label {
    reward: f64,
    reason: Option<Pushback>,
}

pub(super) fn path(project: &Project, name: &str) -> PathBuf {
    project.own("hypoGen").join(name)
}

/// The last results. RetroCode's have no predicates, and are passed over.
pub fn load(project: &Project) -> Result<Vec<Finding>> {
    let entries: Vec<Value> = project.read_json(&path(project, "results.json"))?.unwrap_or_default();
    let findings = entries.into_iter().filter_map(|entry| serde_json::from_value::<Finding>(entry).ok());
    Ok(findings.filter(|finding| super::propose::is_id(&finding.hypothesis.id)).collect())
}

impl Test {
    pub fn in_words(&self) -> &'static str {
        match self.verdict {
            Verdict::MoreRejection => "more rejection",
            Verdict::LessRejection => "less rejection",
            Verdict::WithinNoise => "within noise",
            Verdict::TooFew => "too few rounds",
        }
    }

    /// With the signal, and without.
    pub fn fractions(&self) -> [String; 2] {
        [(self.n_rejected_signal, self.n_pos), (self.n_rejected_no_signal, self.n_neg)].map(|(a, b)| format!("{a}/{b}"))
    }

    pub fn odds(&self) -> String {
        format!("{:.2} ({:.2} to {:.2})", self.odds_ratio, self.or_ci[0], self.or_ci[1])
    }
}

impl Findings {
    pub(super) fn of(subjects: &[Subject], tallies: &[Arc<Tallied>], mut hypotheses: Vec<Finding>) -> Self {
        let rank = |it: &Finding| (it.test.verdict == Verdict::TooFew, it.test.p_value);
        hypotheses.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        let labels = || tallies.iter().flat_map(|tallied| &tallied.labels);
        Self { sessions: subjects.len(), rounds: labels().count(), rejected: labels().flatten().count(), hypotheses }
    }

    pub fn summary(&self) -> String {
        let found = self.hypotheses.iter().filter(|it| it.test.significant).count();
        let (rounds, sessions) = (count(self.rounds, "round"), count(self.sessions, "session"));
        format!(
            "{} of {rounds} in {sessions} were rejected. Beyond noise: {found} of {} hypotheses.",
            self.rejected,
            self.hypotheses.len()
        )
    }

    pub(super) fn publish(&self, project: &Project, subjects: &[Subject], tallies: &[Arc<Tallied>]) -> Result<()> {
        let labels = subjects.iter().zip(tallies).flat_map(|(Subject(key, _), tallied)| {
            let label = |reason: &Option<Pushback>| Label { reward: reason.map_or(1.0, |_| 0.0), reason: *reason };
            tallied
                .labels
                .iter()
                .enumerate()
                .map(move |(round, reason)| (format!("{}:{round}", key.id()), label(reason)))
        });
        let functions =
            self.hypotheses.iter().map(|it| format!("\n\n{}", it.hypothesis.predicate.as_python(&it.hypothesis.id)));
        let results = Vec::from_iter(self.hypotheses.iter().map(|finding| Versioned { schema_version: 1, finding }));
        project.write_json(&path(project, "results.json"), &results)?;
        project.write_json(&path(project, "labeled_traces.json"), &std::collections::BTreeMap::from_iter(labels))?;
        project.write(
            &path(project, "results_features.py"),
            Predicate::PYTHON_HELPERS.to_owned() + &functions.collect::<String>(),
        )?;
        project.write(&path(project, "HYPOTHESES.md"), self.markdown()).map(drop)
    }

    fn markdown(&self) -> String {
        let row = |Finding { hypothesis: it, test, .. }: &Finding| {
            let ([with, without], mark) = (test.fractions(), if it.is_proposed { " (proposed)" } else { "" });
            let (description, predicate) = (as_code(&it.description), as_code(it.predicate.text()));
            let figures = format!("{} | {with} | {without} | {} | {:.4}", test.in_words(), test.odds(), test.q_value);
            format!("| `{}`{mark} | {figures} | {description} | {predicate} |\n", it.id)
        };
        format!(
            "# Hypotheses\n\n{}\n\nThe odds are of rejection. A finding shows that two things go together, not that one causes the other.\n\n\
             | Hypothesis | Verdict | Rejected with it | Without | Odds ratio | q | The agent | Predicate |\n\
             |---|---|---:|---:|---:|---:|---|---|\n{}",
            self.summary(),
            self.hypotheses.iter().map(row).collect::<String>()
        )
    }
}

/// A model's words stay text.
fn as_code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace('|', "\\|"))
}
