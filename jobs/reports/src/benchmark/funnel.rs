use std::collections::HashSet;

use retro_benchmark::{Build, Selection};
use retro_tasksets::mining::{Rejected, Source};
use retro_tasksets::{Code, count, tally};
use serde::Serialize;

use crate::Table;
use crate::figures::shortened;

/// How many sources each gate turned away.
pub struct Funnel<'a> {
    /// One for each source that was not kept.
    rejections: Vec<&'a Rejected>,
    kept: usize,
    kept_as: String,
    /// A commit, or if some are sessions, a source.
    pub noun: &'static str,
    labels: String,
}

impl<'a> Funnel<'a> {
    pub fn of_selection(selection: &'a Selection) -> Self {
        let Selection { selected, rejections, .. } = selection;
        let labels = tally(selected.iter().map(|it| it.outcome_labels.label))
            .into_iter()
            .map(|(label, count)| format!("{count} {}", label.name()));
        let labels = Vec::from_iter(labels.filter(|_| selected.iter().any(Source::is_from_session))).join(", ");
        Self {
            rejections: rejections.iter().collect(),
            kept: selected.len(),
            kept_as: "selected".into(),
            noun: noun(rejections, selected.iter().map(Source::id)),
            labels,
        }
    }

    pub fn of_build(build: &'a Build) -> Self {
        let noun = noun(&build.rejections, build.tasks.iter().map(|task| &*task.source_id));
        let mut seen = HashSet::<_>::from_iter(build.tasks.iter().map(|task| &task.source_id));
        let (kept, tasks) = (seen.len(), build.tasks.len());
        let rejections = build.rejections.iter().filter(|it| seen.insert(&it.name.source_id)).collect();
        let kept_as = if kept == tasks {
            if tasks == 1 { "task" } else { "tasks" }.into()
        } else {
            format!("with {tasks} tasks in all")
        };
        Self { rejections, kept, kept_as, noun, labels: String::new() }
    }

    /// What to do about the commonest rejection, and about a broken environment, which loses real tasks.
    pub fn advice(&self) -> Vec<String> {
        let counts = tally(self.rejections.iter().map(|it| it.why.code));
        let commonest = counts.iter().max_by_key(|(_, count)| **count).map(|(code, _)| *code);
        // With nothing kept, the last gate is the one that mattered.
        let last = counts.keys().next_back().copied().filter(|_| self.kept == 0);
        let is_notable = |code: Code| [commonest, last, Some(Code::EnvironmentUnavailable)].contains(&Some(code));
        let advise = |(code, commits): (Code, usize)| {
            let mut advice = format!("hint: {} ({}): {}", code.name(), count(commits, self.noun), code.explanation().1);
            let example = self.rejections.iter().find(|it| it.why.code == code);
            if let Some(example) = example.filter(|_| last == Some(code) || code == Code::EnvironmentUnavailable) {
                advice += &format!("\n      for example, {}", shortened(&example.why.detail, 300));
            }
            advice
        };
        counts.into_iter().filter(|(code, _)| is_notable(*code)).map(advise).collect()
    }
}

fn noun<'a>(rejections: &'a [Rejected], kept: impl Iterator<Item = &'a str>) -> &'static str {
    let mut ids = rejections.iter().map(|it| &*it.name.source_id).chain(kept).peekable();
    if ids.peek().is_some() && ids.all(|id| id.starts_with("commit__")) { "commit" } else { "source" }
}

#[derive(Serialize)]
pub struct Step {
    pub number: usize,
    pub label: String,
    /// Of a gate.
    pub code: Option<String>,
}

impl Funnel<'_> {
    /// How many were looked at, how many each gate turned away, and how many were kept.
    pub fn steps(&self) -> Vec<Step> {
        let gate = |(code, number): (Code, usize)| Step {
            number,
            label: code.explanation().0.into(),
            code: Some(code.name()),
        };
        let end = |number, label: &str| [Step { number, label: label.into(), code: None }];
        let gates = tally(self.rejections.iter().map(|it| it.why.code)).into_iter().map(gate);
        end(self.rejections.len() + self.kept, "looked at")
            .into_iter()
            .chain(gates)
            .chain(end(self.kept, &self.kept_as))
            .collect()
    }

    pub fn table(&self) -> Table {
        let row = |Step { number, label, code }| {
            [format!("{}{number}", code.as_ref().map_or("", |_| "-")), label, code.unwrap_or_default()]
        };
        let mut rows = Vec::from_iter(self.steps().into_iter().map(row));
        rows.last_mut().into_iter().for_each(|kept| kept[2] = self.labels.clone());
        Table::new([&format!(">{}S", self.noun.to_uppercase()), "", "CODE"], rows)
    }
}
