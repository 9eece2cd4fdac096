//! The files of the community's repository.

use jiff::civil::Date;
use serde_json::{Value, json};

use crate::front_matter::{Document, entry};
use crate::hypotheses::{Finding, Hypothesis, Predicate, Test, built_in};
use crate::text::brief;

const COUNTS: [&str; 4] = ["n_rounds_signal", "n_rejected_signal", "n_rounds_no_signal", "n_rejected_no_signal"];

/// The front matter of a `hypotheses/ID.md`.
#[derive(Default)]
pub(super) struct Shared {
    pub id: String,
    pub description: String,
    toxic: bool,
    predicate: Option<Predicate>,
    /// From its counts, since the files do not agree on what their own is the odds of.
    pub odds_ratio: Option<f64>,
}

impl Shared {
    pub fn read(id: String, text: &str) -> Self {
        let Ok(document) = Document::parse(text) else { return Self { id, ..Self::default() } };
        let odds_ratio = match COUNTS.map(|key| document.text(key)?.parse::<u32>().ok().map(f64::from)) {
            [Some(with), Some(a), Some(without), Some(c)] if a <= with && c <= without => {
                Some((a + 0.5) * (without - c + 0.5) / ((with - a + 0.5) * (c + 0.5)))
            }
            _ => None,
        };
        Self {
            id,
            description: brief(&document.text("description").unwrap_or_default(), 200),
            toxic: document.text("toxic").is_none_or(|it| !it.eq_ignore_ascii_case("false")),
            predicate: document.text("predicate").and_then(|text| text.try_into().ok()),
            odds_ratio,
        }
    }

    pub fn predicts_rejection(&self) -> bool {
        self.odds_ratio.map_or(self.toxic, |odds| odds > 1.0)
    }

    /// By its predicate, or else by its id.
    pub fn hypothesis(&self) -> Option<Hypothesis> {
        let same_id = || built_in().into_iter().find(|it| it.id == self.id).map(|it| it.predicate);
        let (predicate, description) = (self.predicate.clone().or_else(same_id)?, self.description.clone());
        Some(Hypothesis { id: self.id.clone(), description, toxic: self.toxic, predicate, is_proposed: false })
    }
}

fn figures(test: &Test) -> impl Iterator<Item = (&'static str, Value)> {
    let rounded = |value: f64, scale: f64| (value * scale).round() / scale;
    let counts = [test.n_pos, test.n_rejected_signal, test.n_neg, test.n_rejected_no_signal].map(Value::from);
    COUNTS.into_iter().zip(counts).chain([
        ("odds_ratio", rounded(test.odds_ratio, 1e4).into()),
        ("or_ci", json!(test.or_ci.map(|end| rounded(end, 1e4)))),
        ("p_value", rounded(test.p_value, 1e6).into()),
    ])
}

pub(super) fn hypothesis_files(Finding { hypothesis, test, .. }: &Finding) -> [(String, String); 2] {
    let Hypothesis { id, predicate, .. } = hypothesis;
    // No fence may come before the function's, which RetroCode finds by a pattern and runs.
    let (description, toxic) = (brief(&hypothesis.description.replace('`', "'"), 200), test.odds_ratio > 1.0);
    let named = [entry("description", &*description), entry("toxic", toxic)].concat();
    let counted: String =
        figures(test).chain([("predicate", predicate.text().into())]).map(|(key, it)| entry(key, it)).collect();
    let ([with, without], odds) = (test.fractions(), test.odds());
    let code = format!("{}\n\n{}", Predicate::PYTHON_HELPERS, predicate.as_python(id));
    let page = format!(
        "---\nid: {id}\n{named}{counted}---\n\n## Description\n\n{description}\n\n## Statistics\n\n| Metric | Value |\n|---|---|\n\
         | Rejected with the signal | {with} |\n| Rejected without it | {without} |\n| Odds ratio of rejection | {odds} |\n\
         | p-value | {:.6} |\n\n## Feature function\n\n```python\n{code}```\n",
        test.p_value
    );
    let verifier = format!("{code}\n\nif __name__ == \"__main__\":\n    verify(feat_{id})\n");
    [(format!("hypotheses/{id}.md"), page), (format!("hypotheses/{id}.py"), verifier)]
}

pub(super) fn verification(id: &str, test: &Test, today: Date) -> String {
    let rest = [
        ("significant", test.significant.into()),
        ("total_rounds", json!(test.n_pos + test.n_neg)),
        ("verified_at", json!(today)),
    ];
    format!("{:#}\n", Value::from_iter([("hypothesis_id", id.into())].into_iter().chain(figures(test)).chain(rest)))
}
