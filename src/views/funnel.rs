use std::fmt;

use retro_benchmark::{Build, Selection};
use retro_reports::Table;
use retro_reports::figures::shortened;
use retro_tasksets::mining::Rejected;
use retro_tasksets::{Code, count, tally};

use crate::output::table;

/// How many commits each gate turned away.
pub struct Funnel<'a> {
    rejections: &'a [Rejected],
    kept: usize,
    kept_as: &'static str,
}

impl<'a> Funnel<'a> {
    pub fn of_selection(selection: &'a Selection) -> Self {
        Self { rejections: &selection.rejections, kept: selection.selected.len(), kept_as: "selected" }
    }

    pub fn of_build(build: &'a Build) -> Self {
        Self { rejections: &build.rejections, kept: build.tasks.len(), kept_as: "tasks" }
    }

    /// What to do about the commonest rejection, and about a broken environment, which loses real tasks.
    pub fn advice(&self) -> Vec<String> {
        let counts = tally(self.rejections.iter().map(|it| it.why.code));
        let commonest = counts.iter().max_by_key(|(_, count)| **count).map(|(code, _)| *code);
        // With nothing kept, the last gate is the one that mattered.
        let last = counts.keys().next_back().copied().filter(|_| self.kept == 0);
        let is_notable = |code: Code| [commonest, last, Some(Code::EnvironmentUnavailable)].contains(&Some(code));
        let advise = |(code, commits): (Code, usize)| {
            let mut advice = format!("hint: {} ({}): {}", code.name(), count(commits, "commit"), code.explanation().1);
            let example = self.rejections.iter().find(|it| it.why.code == code);
            if let Some(example) = example.filter(|_| last == Some(code) || code == Code::EnvironmentUnavailable) {
                advice += &format!("\n      for example, {}", shortened(&example.why.detail, 300));
            }
            advice
        };
        counts.into_iter().filter(|(code, _)| is_notable(*code)).map(advise).collect()
    }
}

impl fmt::Display for Funnel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![[(self.rejections.len() + self.kept).to_string(), "looked at".into(), String::new()]];
        for (code, commits) in tally(self.rejections.iter().map(|it| it.why.code)) {
            rows.push([format!("-{commits}"), code.explanation().0.into(), code.name()]);
        }
        rows.push([self.kept.to_string(), self.kept_as.into(), String::new()]);
        f.write_str(&table(&Table::new([">COMMITS", "", "CODE"], rows)))
    }
}
