//! `retro jobs run`.

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::Timestamp;
use retro_batch::{Batch, Means, StepOutcome, parse_deadline};
use retro_orchestrator::StageEnd;
use retro_reports::figures::dollars;
use retro_reports::runs::Retro;
use retro_store::Store;
use serde_json::json;

use super::steps;
use crate::cli::Global;
use crate::cli::jobs::RunBatch;
use crate::commands::detach;
use crate::session::Session;
use crate::settings::{self, Settings};
use crate::views::{batch as views, local_time};
use crate::{Exit, output};

pub async fn run(global: &Global, RunBatch { file, dry_run, only, terms, continues }: RunBatch) -> Result<Exit> {
    if terms.detach && !detach::is_the_detached_one() {
        return detach::start();
    }
    let mut batch = Batch::load(&file)?;
    steps::check_flags(&batch)?;
    if !only.is_empty() {
        batch.narrow(&only)?;
    }
    batch.max_cost = terms.max_cost.or(batch.max_cost);
    batch.deadline =
        terms.deadline.map(|it| parse_deadline(&it)).transpose().map_err(|it| anyhow!(it))?.or(batch.deadline);
    if let Some(deadline) = batch.deadline {
        ensure!(
            deadline > Timestamp::now(),
            "the deadline, {}, has passed\nhint: give a later one with --deadline",
            local_time(deadline)
        );
    }

    let settings = Settings::load(global, batch.folder())?;
    let store = Store::open(&settings.root)?;
    let mut session = Session::open(&store, &settings)?.unattended(batch.deadline, batch.patience);
    session.runner.invocation.workflow = batch.name();
    std::env::set_current_dir(batch.folder()).with_context(|| format!("cannot enter {}", batch.folder().display()))?;

    let (global, account) = (&Global { root: Some(store.root().into()), ..global.clone() }, batch.account(&store)?);
    let means =
        Means { resolve: &|step| steps::resolve(global, &store, &account, step), host: settings::host(), continues };
    batch.check(&means)?.iter().for_each(|warning| output::note(format!("warning: {warning}")));
    if dry_run {
        let steps = session
            .unnarrated()
            .run(async |plan, engine| batch.preview(plan, engine, &means, settings.jobs).await)
            .await?;
        let preview = json!({"steps": steps, "spent_usd": account.spent(), "max_cost": batch.max_cost, "deadline": batch.deadline});
        return global.print(&preview, |_| views::preview(&batch, &steps, account.spent()));
    }

    session.narrator.iter_mut().for_each(|narrator| narrator.0.account = Some(account.clone()));
    let concluded = session
        .run(async |plan, engine| {
            detach::let_go(global, store.root(), plan.run_id())?;
            batch.run(plan, engine, &means).await
        })
        .await;
    let run = session.runner.last_run();
    // Its figures are in the ledger too.
    let _ = run.map(|run| Retro::keep(&store, run));
    let (steps, run) = (concluded?.steps, run.unwrap_or_default());
    let is_capped = account.is_exhausted() && steps.iter().any(StepOutcome::is_capped);
    let shown = json!({"run": run.to_string(), "steps": steps, "spent_usd": account.spent(), "is_capped": is_capped});
    global.print(&shown, |_| views::conclusion(run, &steps, account.spent()))?;

    match batch.max_cost.filter(|_| is_capped) {
        Some(cap) => output::note(format!(
            "The cap of {} is reached. `retro jobs resume {run} --max-cost USD` goes on.",
            dollars(cap)
        )),
        None if only.is_empty() => account.close(),
        None => {}
    }
    let mut failed = steps.iter().filter(|step| step.status == StageEnd::Failed).peekable();
    if failed.peek().is_none() {
        return Ok(Exit::Done);
    }
    output::note(format!("Next: retro jobs retry {run}"));
    Ok(if failed.all(StepOutcome::is_gated) { Exit::GateNotMet } else { Exit::Failed })
}
