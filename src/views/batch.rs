use retro_batch::{Batch, Prospect, StepOutcome, StepPreview};
use retro_orchestrator::{RunId, StageEnd};
use retro_reports::Table;
use retro_reports::figures::{dollars, duration, shortened};
use retro_tasksets::{count, tally};

use super::runs::{MOST_ROWS, rest_of};
use super::{local_time, paragraphs, results};
use crate::output::table;

pub fn conclusion(run: RunId, steps: &[StepOutcome], spent: f64) -> String {
    let status = |step: &StepOutcome| match step.status {
        StageEnd::Completed => "completed",
        StageEnd::Failed => "failed",
        StageEnd::Blocked => "blocked",
    };
    let listed =
        steps.iter().filter(|step| steps.len() <= MOST_ROWS || step.status != StageEnd::Completed).take(MOST_ROWS);
    let row = |step: &StepOutcome| {
        [step.name.clone(), status(step).into(), duration(step.duration_ms as f64), shortened(&step.detail, 70)]
    };
    let rows = Table::new(["STEP", "STATUS", ">TOOK", "RESULT"], listed.clone().map(row));
    let failures = listed
        .filter(|step| step.status == StageEnd::Failed)
        .map(|step| format!("{} failed: {}", step.name, step.detail));

    // A report shows what its run steps did.
    let mut evaluations = Vec::from_iter(steps.iter().filter_map(|step| step.results.as_ref()));
    evaluations.sort_by_key(|it| (&it.name, &it.eval_id, std::cmp::Reverse((it.rulings().count(), it.agents.len()))));
    evaluations.dedup_by_key(|it| (&it.name, &it.eval_id));
    let counts =
        Vec::from_iter(tally(steps.iter().map(status)).iter().map(|(status, count)| format!("{count} {status}")))
            .join(", ");
    let spent = if spent > 0.0 { format!(" It has spent {}.", dollars(spent)) } else { String::new() };
    let (rows, summary) = (
        (!rows.rows.is_empty()).then(|| table(&rows)),
        format!("Run {run}, {}: {counts}.{spent}", count(steps.len(), "step")),
    );
    paragraphs(evaluations.into_iter().map(results).chain(rows).chain(failures).chain([summary]))
}

pub fn preview(batch: &Batch, steps: &[StepPreview], spent: f64) -> String {
    let prospect = |step: &StepPreview| match step.prospect {
        Prospect::Cached => "cached",
        Prospect::WouldRun => "would run",
        Prospect::MayRun => "may run",
    };
    let row = |step: &StepPreview| {
        let attempts = step.forecast.iter().map(|it| {
            let due = count(it.agents.iter().map(|agent| agent.to_run.len()).sum(), "attempt");
            format!(": {due}, {}", it.cost_usd.map_or("cost unknown".into(), dollars))
        });
        [
            step.name.clone(),
            prospect(step).to_owned() + &attempts.collect::<String>(),
            shortened(&step.needs.join(", "), 30),
            shortened(&step.label, 50),
        ]
    };
    let rows = table(&Table::new(["STEP", "PROSPECT", "AFTER", "DOES"], steps.iter().take(MOST_ROWS).map(row)))
        + &rest_of(steps.len(), MOST_ROWS);
    let counts =
        Vec::from_iter(tally(steps.iter().map(prospect)).iter().map(|(prospect, count)| format!("{count} {prospect}")))
            .join(", ");
    let mut lines = vec![format!("A dry run of {}: {counts}.", count(steps.len(), "step"))];
    let forecasts = || steps.iter().filter_map(|step| step.forecast.as_ref());
    if forecasts().next().is_some() {
        let cost = forecasts().map(|it| it.cost_usd).sum::<Option<f64>>().map_or("unknown".into(), dollars);
        lines.push(format!("Likely cost, on the tasks that are built now: {cost}."));
    }
    lines.extend(
        batch.max_cost.map(|cap| format!("The cap is {}, of which {} is spent.", dollars(cap), dollars(spent))),
    );
    lines.extend(batch.deadline.map(|deadline| format!("The deadline is {}.", local_time(deadline))));
    paragraphs([rows, lines.join("\n")])
}
