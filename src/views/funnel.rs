use std::collections::HashSet;
use std::fmt;

use retro_benchmark::{Build, Selection};
use retro_reports::Table;
use retro_reports::figures::shortened;
use retro_tasksets::mining::{Rejected, Source};
use retro_tasksets::{Code, count, tally};

use crate::output::table;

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

impl fmt::Display for Funnel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![[(self.rejections.len() + self.kept).to_string(), "looked at".into(), String::new()]];
        for (code, commits) in tally(self.rejections.iter().map(|it| it.why.code)) {
            rows.push([format!("-{commits}"), code.explanation().0.into(), code.name()]);
        }
        rows.push([self.kept.to_string(), self.kept_as.clone(), self.labels.clone()]);
        f.write_str(&table(&Table::new([&format!(">{}S", self.noun.to_uppercase()), "", "CODE"], rows)))
    }
}
