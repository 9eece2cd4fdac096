use std::collections::BTreeMap;

use jiff::Timestamp;
use retro_orchestrator::{Counts, Run, RunState};
use retro_reports::Table;
use retro_reports::figures::{duration, shortened};
use retro_tasksets::some_of;

use super::local_time;
use crate::output::{first_line, table};

pub fn runs(runs: &[Run]) -> String {
    if runs.is_empty() {
        return "Nothing has run in this archive.".into();
    }
    let headings =
        [">RUN", "STATE", "STARTED", ">TOOK", ">RAN", ">CACHED", ">FAILED", ">RUNNING", ">PENDING", "COMMAND"];
    let details: String = runs.iter().flat_map(details).map(|line| format!("\n{line}")).collect();
    [table(&Table::new(headings, runs.iter().map(row))), details].join("\n").trim_end().into()
}

fn row(run: &Run) -> Vec<String> {
    let Counts { ran, cached, failed, running, pending, .. } = run.counts;
    let until = if run.state == RunState::Running { Timestamp::now() } else { run.updated_at };
    let mut row = vec![
        run.id.clone(),
        run.state.name().into(),
        local_time(run.started_at),
        duration(until.duration_since(run.started_at).abs().as_millis_f64()),
    ];
    row.extend([ran, cached, failed, running, pending].map(|count| count.to_string()));
    row.push(shortened(&run.command, 80));
    row
}

fn details(run: &Run) -> Vec<String> {
    let mut jobs_by_cause = BTreeMap::<_, Vec<_>>::new();
    run.failures.iter().for_each(|it| jobs_by_cause.entry(first_line(&it.cause)).or_default().push(&it.job));
    let ended = run.error.as_deref().map(first_line).filter(|error| !jobs_by_cause.contains_key(error));

    let mut lines = Vec::from_iter(ended.map(|error| format!("Run {} ended early: {error}", run.id)));
    lines.extend((!run.active.is_empty()).then(|| format!("Run {} is running {}", run.id, some_of(&run.active))));
    lines
        .extend(jobs_by_cause.iter().map(|(cause, jobs)| format!("Run {}: {} failed: {cause}", run.id, some_of(jobs))));
    lines
}
