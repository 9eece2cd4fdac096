//! `retro cache`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use indicatif::{DecimalBytes, ProgressBar};
use jiff::Timestamp;
use retro_batch::parse_duration;
use retro_batch::upkeep::{self, Survey};
use retro_orchestrator::Owner;
use retro_store::{Lease, Store};
use retro_tasksets::count;
use serde_json::json;

use crate::cli::Global;
use crate::cli::jobs::{Cache, Gc, USUAL_AGE};
use crate::session::engine_of;
use crate::settings::{self, Settings};
use crate::views::cache as views;
use crate::{Exit, output, progress};

pub async fn run(global: &Global, command: Cache) -> Result<Exit> {
    let settings = Settings::load(global, Path::new("."))?;
    let store = Store::open(&settings.root)?;
    match command {
        Cache::Verify => verify(global, &store),
        Cache::Gc(flags) => gc(global, &store, flags).await,
        Cache::Stats => {
            let (_lease, engine) = (store.lease()?, engine_of(&Owner::register(&store)?)?);
            let survey =
                Survey::take(&store, &engine, ago(parse_duration(USUAL_AGE).map_err(|it| anyhow!(it))?), None).await?;
            warn(&survey);
            global.print(&survey, |survey| views::survey(survey, "`retro cache gc` would remove"))
        }
    }
}

async fn gc(global: &Global, store: &Store, Gc { dry_run, max_size, max_age, wait }: Gc) -> Result<Exit> {
    let lease = if dry_run { Some(store.lease()?) } else { sole_lease(store, wait).await? };
    let Some(lease) = lease else {
        return global.print(&json!({"is_skipped": true}), |_| {
            "A run is live, so nothing was removed. --wait waits for it.".into()
        });
    };
    let owner = Owner::register(store)?;
    let engine = engine_of(&owner)?;
    let mut survey = Survey::take(store, &engine, ago(max_age), max_size).await?;
    if !dry_run {
        let _ = engine.reap(|other| owner.sees_alive(other)).await;
        survey.clean_up(store, &engine, &lease).await?;
    }
    let data: u64 = survey.data.values().map(|tally| tally.bytes).sum();
    if max_size.is_some_and(|most| data > most) {
        survey.warnings.push(format!("{} is data, which stays although it is over --max-size", DecimalBytes(data)));
    }
    warn(&survey);
    global.print(&survey, |survey| views::survey(survey, if dry_run { "This would remove" } else { "Removed" }))
}

async fn sole_lease(store: &Store, wait: bool) -> Result<Option<Lease>> {
    let mut lease = store.sole_lease()?;
    if wait && lease.is_none() {
        let is_a_step = settings::host().variable("RETRO_RUN").is_some();
        ensure!(!is_a_step, "a step cannot wait for its own batch to end\nhint: run `retro cache gc` after the batch");
        output::note("Waiting for the live runs to end.");
    }
    while wait && lease.is_none() {
        tokio::time::sleep(Duration::from_millis(200)).await;
        lease = store.sole_lease()?;
    }
    Ok(lease)
}

fn verify(global: &Global, store: &Store) -> Result<Exit> {
    let (_lease, bar) = (
        store.lease()?,
        ProgressBar::no_length().with_style(progress::style("[{bar:30}] {decimal_bytes}/{decimal_total_bytes}")),
    );
    let verified =
        upkeep::verify(store, |done, total| bar.update(|state| (state.set_len(total), state.set_pos(done)).1))?;
    bar.finish_and_clear();
    global.print(&verified, |it| {
        let (objects, results) = (count(it.objects, "object"), count(it.results, "result"));
        let verdict = if it.problems.is_empty() { "all whole".into() } else { count(it.problems.len(), "problem") };
        let problems: String = it.problems.iter().map(|problem| format!("{problem}\n")).collect();
        format!("{problems}Checked {objects} ({}) and {results}: {verdict}.", DecimalBytes(it.bytes))
    })?;
    if !verified.problems.is_empty() {
        output::note("hint: the next run that needs one of these makes it again, or fetches it from the shared cache");
    }
    Ok(Exit::done_if(verified.problems.is_empty()))
}

fn ago(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)
}

fn warn(survey: &Survey) {
    survey.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
}
