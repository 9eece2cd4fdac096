//! Runs, their retros, and why their jobs ran.

use std::collections::BTreeMap;

use jiff::Timestamp;
use retro_orchestrator::Counts;
use retro_orchestrator::history::{Change, Explanation, Reason, Run, RunState};
use retro_reports::Table;
use retro_reports::figures::{UNKNOWN, dollars, duration, or_unknown, shortened};
use retro_reports::runs::{Retro, Stage, Status};
use retro_store::Digest;
use retro_tasksets::{count, some_of};
use serde_json::Value;

use super::{local_time, paragraphs};
use crate::output::{first_line, table};

pub(super) const MOST_ROWS: usize = 50;
const MOST_LIVE_ROWS: usize = 10;
const MOST_CAUSES: usize = 5;

pub fn runs(runs: &[Run]) -> String {
    if runs.is_empty() {
        return "Nothing has run in this archive.".into();
    }
    let headings = [
        ">RUN", "STATE", "STARTED", ">TOOK", ">LEFT", ">SPENT", ">RAN", ">CACHED", ">FAILED", ">RUNNING", ">PENDING",
        "COMMAND",
    ];
    paragraphs([
        table(&Table::new(headings, runs.iter().map(row))),
        Vec::from_iter(runs.iter().flat_map(details)).join("\n"),
    ])
}

pub fn run(run: &Run) -> String {
    let heading = [format!("Run {}: {}", run.id, run.command), standing(run)].into_iter().chain(activity(run));
    let failures = run.failures.iter().take(MOST_ROWS).map(|it| format!("{} failed: {}", it.job, it.cause));
    let ended = run.error.iter().map(|error| format!("It ended early: {error}"));
    paragraphs([Vec::from_iter(heading).join("\n")].into_iter().chain(failures).chain(ended))
}

/// One screen of `jobs watch`.
pub fn live(run: &Run, retro: &Retro, latest: &[String]) -> String {
    const WIDTH: u64 = 30;
    let done = (WIDTH * run.counts.settled()).checked_div(run.counts.total()).unwrap_or(0) as usize;
    let bar = format!("[{:width$}] {}", "=".repeat(done), standing(run), width = WIDTH as usize);
    let heading = [format!("Run {}: {}", run.id, run.command), bar].into_iter().chain(activity(run));
    let latest = Vec::from_iter(latest.iter().map(|line| first_line(line))).join("\n");
    paragraphs([Vec::from_iter(heading).join("\n"), stages(&retro.stages, MOST_LIVE_ROWS), latest])
}

pub fn retro(retro: &Retro) -> String {
    let Retro { run_id, goal, state, stats, narrative, narration_error, .. } = retro;
    let mut figures = vec![format!("{} completed", count(stats.stages_completed, "stage"))];
    figures.extend((stats.stages_failed > 0).then(|| format!("{} failed", stats.stages_failed)));
    figures.extend(
        (stats.total_retries > 0).then(|| format!("tried again {}", count(stats.total_retries as usize, "time"))),
    );
    figures.extend(stats.total_billing_usd_micros.map(|micros| format!("{} spent", dollars(micros as f64 / 1e6))));
    let heading =
        format!("Run {run_id}: {goal}\n{state}, {}; {}", duration(stats.total_duration_ms as f64), figures.join(", "));
    let failures =
        retro.stages.iter().filter_map(|it| Some(format!("{} failed: {}", it.stage_id, it.failure_reason.as_ref()?)));
    let files = (!stats.files_touched.is_empty()).then(|| format!("Files touched: {}", some_of(&stats.files_touched)));
    let unnarrated = narration_error.iter().map(|error| format!("The last narration failed: {error}"));
    let parts = [heading, stages(&retro.stages, MOST_ROWS)].into_iter().chain(failures.take(MOST_ROWS)).chain(files);
    paragraphs(parts.chain(narrative.iter().map(|it| it.markdown())).chain(unnarrated))
}

pub fn explanation(Explanation { job, run, reason }: &Explanation) -> String {
    let why = match reason {
        Reason::FirstRun => " for the first time.".into(),
        Reason::Forgotten => ". What it was asked has been cleaned up since.".into(),
        Reason::ResultLost { since_run } => {
            format!(". It was asked the same in run {since_run}, but that result was lost, cleaned up or out of date.")
        }
        Reason::Changed { since_run, changes, more_changes } => {
            let more = (*more_changes > 0).then(|| format!("and {more_changes} more"));
            let lines = Vec::from_iter(changes.iter().map(change).chain(more)).join("\n");
            format!(", because since run {since_run}:\n  {}", lines.replace('\n', "\n  "))
        }
    };
    format!("{job} ran in run {run}{why}")
}

fn change(Change { path, before, after, source }: &Change) -> String {
    let brief = |value: &Value| match Digest::all_in(value.to_string().as_bytes()).next().filter(|_| value.is_string())
    {
        Some(digest) => digest.prefix(10),
        None => shortened(&value.to_string(), 60),
    };
    let what = match (before, after) {
        (Value::Null, _) => format!("is new: {}", brief(after)),
        (_, Value::Null) => "is gone".into(),
        _ => format!("changed from {} to {}", brief(before), brief(after)),
    };
    let source = source.iter().map(|source| format!("\n  {}", explanation(source).replace('\n', "\n  ")));
    format!("{} {what}{}", path.join(" > "), source.collect::<String>())
}

/// Of too many, those that need attention.
fn stages(stages: &[Stage], most: usize) -> String {
    let mut listed = Vec::from_iter(stages);
    if listed.len() > most {
        listed.sort_by_key(|stage| (stage.status as u8, std::cmp::Reverse(stage.duration_ms)));
    }
    let row = |stage: &&Stage| {
        let took = (!matches!(stage.status, Status::Pending | Status::Blocked)).then_some(stage.duration_ms as f64);
        let cost = or_unknown(stage.billing_usd_micros, |micros| dollars(micros as f64 / 1e6));
        let (name, status, notes) = (
            stage.stage_id.clone(),
            stage.status.name().into(),
            shortened(stage.notes.as_deref().unwrap_or_default(), 60),
        );
        [name, status, or_unknown(took, duration), stage.jobs_ran.to_string(), stage.retries.to_string(), cost, notes]
    };
    let headings = ["STAGE", "STATUS", ">TOOK", ">JOBS RAN", ">RETRIES", ">COST", "NOTES"];
    if stages.is_empty() {
        String::new()
    } else {
        table(&Table::new(headings, listed.iter().take(most).map(row))) + &rest_of(stages.len(), most)
    }
}

/// What follows a table of the first `most` of `all`.
pub(super) fn rest_of(all: usize, most: usize) -> String {
    if all > most { format!("\nand {} more", all - most) } else { String::new() }
}

fn took(run: &Run) -> String {
    let until = if run.state == RunState::Running { Timestamp::now() } else { run.updated_at };
    duration(until.duration_since(run.started_at).abs().as_millis_f64())
}

fn standing(run: &Run) -> String {
    let left = run.time_left_ms.map(|millis| format!(", about {} left", duration(millis as f64))).unwrap_or_default();
    let Counts { ran, cached, failed, blocked, running, pending } = run.counts;
    let counts = [
        (ran, "ran"),
        (cached, "cached"),
        (failed, "failed"),
        (blocked, "blocked"),
        (running, "running"),
        (pending, "pending"),
    ];
    let counts: String =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}")).collect();
    format!(
        "{}, {}{left}; {} spent{}",
        run.state.name(),
        took(run),
        dollars(run.spent_usd),
        counts.replacen(',', "; jobs:", 1)
    )
}

fn activity(run: &Run) -> impl Iterator<Item = String> {
    let paused = run.paused_by.iter().map(|cause| format!("Run {} waits out an outage: {}", run.id, first_line(cause)));
    paused.chain((!run.active.is_empty()).then(|| format!("Run {} is running {}", run.id, some_of(&run.active))))
}

fn row(run: &Run) -> Vec<String> {
    let Counts { ran, cached, failed, running, pending, .. } = run.counts;
    let mut row = vec![run.id.to_string(), run.state.name().into(), local_time(run.started_at), took(run)];
    row.push(or_unknown(run.time_left_ms, |millis| duration(millis as f64)));
    row.push(if run.spent_usd > 0.0 { dollars(run.spent_usd) } else { UNKNOWN.into() });
    row.extend([ran, cached, failed, running, pending].map(|count| count.to_string()));
    row.push(shortened(&run.command, 60));
    row
}

fn details(run: &Run) -> Vec<String> {
    let mut jobs_by_cause = BTreeMap::<_, Vec<_>>::new();
    run.failures.iter().for_each(|it| jobs_by_cause.entry(first_line(&it.cause)).or_default().push(&it.job));
    let ended = run.error.as_deref().map(first_line).filter(|error| !jobs_by_cause.contains_key(error));

    let mut lines = Vec::from_iter(
        ended.map(|error| format!("Run {} ended early: {error}", run.id)).into_iter().chain(activity(run)),
    );
    let failures =
        jobs_by_cause.iter().map(|(cause, jobs)| format!("Run {}: {} failed: {cause}", run.id, some_of(jobs)));
    lines.extend(failures.take(MOST_CAUSES));
    lines.extend((jobs_by_cause.len() > MOST_CAUSES).then(|| format!("`retro jobs status {}` has more.", run.id)));
    lines
}
