use retro_benchmark::{Environments, Group, Tried};
use retro_reports::figures::short_sha;
use retro_tasksets::{count, some_of};

use super::paragraphs;

const LOG_LINES: usize = 15;

/// A failing step's output is cut to its end, unless `in_full`.
pub fn environments(found: &Environments, in_full: bool) -> String {
    paragraphs(found.groups.iter().map(|group| describe(group, if in_full { usize::MAX } else { LOG_LINES })))
}

fn describe(Group { commits, images, trials }: &Group, log_lines: usize) -> String {
    let shas = some_of(commits.iter().map(|sha| short_sha(sha)));
    let fate = if *images == 0 { "no environment".into() } else { count(*images, "image") };
    let mut lines = vec![format!("{}, {fate}: {shas}", count(commits.len(), "commit"))];
    for Tried { trial, output } in trials {
        lines.push(format!("  {}  {}", if trial.failure.is_some() { "failed" } else { "works " }, trial.title()));
        let image = trial.image.iter().map(|id| format!("image {id}"));
        let failure = trial.failure.iter().flat_map(|why| why.detail.lines()).map(str::to_owned);
        let log = Vec::from_iter(output.iter().flat_map(|log| log.lines()));
        let log = log[log.len().saturating_sub(log_lines)..].iter().map(|line| format!("| {line}"));
        lines.extend(
            trial.reasons.iter().cloned().chain(image).chain(failure).chain(log).map(|it| format!("          {it}")),
        );
    }
    lines.join("\n")
}
