//! `taskset run`: every agent on every task and seed.

mod contestant;
mod forecast;
mod governor;
mod options;
mod pending;
mod scoring;
mod session;
mod toolbox;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use retro_agents::{Allowance, Endpoint};
use retro_containers::Engine;
use retro_orchestrator::{Job, Plan};
use retro_store::Digest;

use crate::evaluation::Evaluation;
use crate::{Build, Results, Taskset};
use contestant::{Contestant, cannot_run};
pub use forecast::{AgentForecast, Basis, Forecast, forecast};
use governor::Governor;
pub use governor::Halt;
pub use options::{Lineup, RunOptions};
use pending::Pending;
use session::{Means, RunAgent};
use toolbox::Equipped;

/// The kind of job whose outputs were paid for.
pub const PAID_KIND: &str = RunAgent::KIND;
/// In the shared cache.
const LOOKUPS_AT_ONCE: usize = 16;

pub async fn run(
    plan: &Plan,
    engine: &Engine,
    taskset: &Taskset,
    build: &Build,
    options: &RunOptions,
) -> Result<Results> {
    let contestants = Contestant::all(plan, taskset, build, options).await?;
    if plan.is_repairing() {
        build.repair(plan, taskset).await?;
    }
    let attempts = Contestant::attempts(&contestants, build, options);
    // First, so that a missing key or a broken CLI leaves no evaluation behind.
    let provisions = provide(plan, engine, &attempts, options).await?;
    let entrants: Vec<_> = contestants.iter().map(|it| &it.entrant).collect();
    let evaluation = Evaluation::update(taskset, || Evaluation::next(taskset, build, &entrants))?;

    let journal = taskset.path(&evaluation.file(governor::JOURNAL));
    let governor = Arc::new(Governor::open(plan, &journal, options)?);
    let add = |(mut job, provision): (RunAgent, Option<Provision>)| {
        job.means = provision.map(|Provision { equipped, endpoint }| {
            let allowance = endpoint.zip(job.contestant.agent.access()).map(|(endpoint, access)| Allowance {
                endpoint,
                models: access.models.clone(),
                budget: governor.budget.clone(),
                max_cost: options.lineup.terms.max_attempt_cost,
            });
            Means { engine: engine.clone(), governor: governor.clone(), equipped, allowance }
        });
        Pending::add(plan, engine, job).publish(taskset, &evaluation, &options.prices)
    };
    let pending: FuturesUnordered<_> = attempts.into_iter().zip(provisions).map(add).collect();
    let any_left = pending.try_fold(false, async |any, is_left| Ok(any || is_left)).await?;

    let halt = governor.halt().filter(|halt| any_left || matches!(halt, Halt::Paused { .. }));
    let evaluation = Evaluation::update(taskset, || {
        let mut evaluation = Evaluation::load(taskset, &evaluation.eval_id)?;
        let ours = evaluation.agents.iter_mut().filter(|it| entrants.iter().any(|our| our.identity() == it.identity()));
        ours.for_each(|entrant| entrant.sample.is_open &= halt.is_some());
        Ok(evaluation)
    })?;
    let results = Results::of_evaluation(taskset, &evaluation, build, &options.budgets)?;
    taskset.write(&evaluation.file("results.json"), &results)?;
    Ok(Results { halt, outage: governor.last_outage(), ..results })
}

#[derive(Clone)]
struct Provision {
    equipped: Arc<Equipped>,
    endpoint: Option<Endpoint>,
}

/// For each attempt that is due. One that is cached needs no key, image or engine.
async fn provide(
    plan: &Plan,
    engine: &Engine,
    attempts: &[RunAgent],
    options: &RunOptions,
) -> Result<Vec<Option<Provision>>> {
    let due = attempts.iter().map(async |job| anyhow::Ok(job.is_due(plan).await?.then_some(job)));
    let due: Vec<_> = stream::iter(due).buffered(LOOKUPS_AT_ONCE).try_collect().await?;
    let mut endpoints = HashMap::new();
    for RunAgent { contestant, .. } in due.iter().flatten() {
        if let Entry::Vacant(entry) = endpoints.entry(&contestant.agent.id) {
            entry.insert(options.endpoint(&contestant.agent)?);
        }
    }
    let (mut known, mut provisions) = (HashMap::new(), vec![None; due.len()]);
    for (index, job) in due.iter().enumerate().filter_map(|(index, job)| Some((index, (*job)?))) {
        let (Contestant { agent, tools, .. }, blueprint) = (&*job.contestant, &job.task.assignment.blueprint);
        let equipped = match known.entry((&agent.id, Digest::of_json(blueprint))) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let equipped = toolbox::equip(plan, engine, agent, tools.as_ref(), blueprint).await;
                entry.insert(Arc::new(equipped.with_context(|| cannot_run(agent))?))
            }
        };
        provisions[index] = Some(Provision { equipped: equipped.clone(), endpoint: endpoints[&agent.id].clone() });
    }
    Ok(provisions)
}
