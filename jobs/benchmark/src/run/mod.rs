//! `taskset run`: every agent on every task and seed.

mod contestant;
mod forecast;
mod options;
mod pending;
mod scoring;
mod session;
mod teaching;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use retro_agents::Endpoint;
use retro_containers::Engine;
use retro_orchestrator::{Job, Plan};
use retro_store::Digest;

use crate::evaluation::Evaluation;
use crate::grading::Grader;
use crate::launching::{Equipped, Governor, Halt, Means};
use crate::{Build, Results, Taskset};
use contestant::Contestant;
pub use forecast::{AgentForecast, Basis, Forecast, forecast};
pub use options::{Lineup, RunOptions};
use pending::Pending;
pub(crate) use session::RunAgent;
pub use teaching::{Role, Shelf, Teaching};

/// In the shared cache.
const LOOKUPS_AT_ONCE: usize = 16;

pub async fn run(
    plan: &Plan,
    engine: &Engine,
    taskset: &Taskset,
    build: &Build,
    options: &RunOptions,
) -> Result<Results> {
    let (supplies, grounds) = (&options.supplies, options.supplies.grounds(plan, engine).await?);
    let contestants = Contestant::all(plan, &grounds, taskset, build, options).await?;
    if plan.is_repairing() {
        build.repair(plan, taskset).await?;
    }
    build.recheck(taskset, &supplies.host)?;
    let attempts = Contestant::attempts(&contestants, build, options);
    // First, so that a missing key or a broken CLI leaves no evaluation behind.
    let provisions = provide(plan, engine, &attempts, options).await?;
    let entrants: Vec<_> = contestants.iter().map(|it| &it.entrant).collect();
    let evaluation = Evaluation::update(taskset, || Evaluation::next(taskset, build, &entrants))?;

    let journal = taskset.path(&evaluation.file(Governor::JOURNAL));
    let governor = Arc::new(Governor::open(plan, RunAgent::KIND, &journal, supplies)?);
    let grader = Grader { plan, grounds: &grounds, host: &supplies.host, budget: &governor.budget };
    let add = |(mut job, provision): (RunAgent, Option<Provision>)| {
        job.means = provision.map(|Provision { equipped, endpoint }| Means {
            grounds: grounds.clone(),
            governor: governor.clone(),
            equipped,
            endpoint,
        });
        Pending::add(&grader, job).publish(&grader, taskset, &evaluation, &supplies.prices)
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
    for Contestant { entrant, lessons, .. } in contestants.iter().map(|it| &**it) {
        let theirs = results.agents.iter().find(|agent| agent.agent_id == entrant.agent_id);
        lessons
            .as_ref()
            .zip(theirs)
            .map(|(lessons, theirs)| teaching::reward_memories(taskset, lessons, theirs))
            .transpose()?;
    }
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
    for agent in due.iter().flatten().map(|job| &job.contestant.hired.agent) {
        if let Entry::Vacant(entry) = endpoints.entry(&agent.id) {
            entry.insert(options.supplies.endpoint(agent, options.lineup.terms.max_attempt_cost)?);
        }
    }
    let (mut known, mut provisions) = (HashMap::new(), vec![None; due.len()]);
    for (index, job) in due.iter().enumerate().filter_map(|(index, job)| Some((index, (*job)?))) {
        let (hired, blueprint) = (&job.contestant.hired, &job.task.assignment.blueprint);
        let equipped = match known.entry((&hired.agent.id, Digest::of_json(blueprint))) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(hired.equip(plan, engine, blueprint).await?),
        };
        provisions[index] =
            Some(Provision { equipped: equipped.clone(), endpoint: endpoints[&hired.agent.id].clone() });
    }
    Ok(provisions)
}
