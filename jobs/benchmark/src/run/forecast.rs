//! `taskset run --dry-run`: what would run, and what it is likely to take.

use std::num::NonZeroUsize;

use anyhow::Result;
use retro_agents::{Account, Prices, Usage};
use retro_containers::Engine;
use retro_orchestrator::Plan;
use retro_tasksets::statistics::mean;
use serde::Serialize;

use super::RunOptions;
use super::contestant::Contestant;
use super::session::RunAgent;
use crate::evaluation::Evaluation;
use crate::launching::Governor;
use crate::{Attempt, Build, Taskset};

/// These guess at an attempt of an agent that has made none.
const USUAL_TURN: Usage = Usage { input: 500, output: 400, cache_read: 40_000, cache_write: 1500, cache_write_1h: 0 };
const USUAL_TURNS: f64 = 40.0;
const USUAL_MILLIS: f64 = 300_000.0;

#[derive(Serialize)]
pub struct Forecast {
    pub name: String,
    pub eval_id: String,
    pub agents: Vec<AgentForecast>,
    /// Of the attempts that would run. `None` if any agent's is unknown.
    pub cost_usd: Option<f64>,
    /// With the agents running side by side. Scoring is not in it.
    pub wall_time_ms: Option<f64>,
    /// What the evaluation has spent towards `max_cost`.
    pub spent_usd: f64,
    pub max_cost: Option<f64>,
}

#[derive(Serialize)]
pub struct AgentForecast {
    pub agent_id: String,
    pub cached: Vec<Slot>,
    pub to_run: Vec<Slot>,
    pub cost_usd: Option<f64>,
    pub wall_time_ms: Option<f64>,
    pub basis: Basis,
}

#[derive(Serialize)]
pub struct Slot {
    pub task_id: String,
    pub seed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The mean of the latest attempts under this id.
    History,
    Guess,
    /// It calls no model, and has not been timed.
    Nothing,
}

pub async fn forecast(
    plan: &Plan,
    engine: &Engine,
    taskset: &Taskset,
    build: &Build,
    options: &RunOptions,
    slots: NonZeroUsize,
) -> Result<Forecast> {
    let contestants =
        Contestant::all(plan, &options.supplies.grounds(plan, engine).await?, taskset, build, options).await?;
    let evaluation = Evaluation::next(taskset, build, &Vec::from_iter(contestants.iter().map(|it| &it.entrant)))?;
    let mut agents = Vec::new();
    for contestant in &contestants {
        let attempts = Contestant::attempts(std::slice::from_ref(contestant), build, options);
        let (mut cached, mut to_run) = (Vec::new(), Vec::new());
        for job @ RunAgent { task, seed, .. } in &attempts {
            let is_due = match contestant.hired.agent.process() {
                Some(_) => job.is_due(plan).await?,
                None => Attempt::load(
                    taskset,
                    &evaluation.attempt_folder(&task.task_id, &contestant.hired.agent.id, *seed),
                )?
                .is_none(),
            };
            if is_due { &mut to_run } else { &mut cached }.push(Slot { task_id: task.task_id.clone(), seed: *seed });
        }
        if !to_run.is_empty() {
            options.supplies.ensure_caps_hold(&contestant.hired.agent, options.lineup.terms.max_attempt_cost)?;
        }
        let (cost, millis, basis) = per_attempt(taskset, contestant, &options.supplies.prices)?;
        let cost = cost.map(|cost| cost.min(options.lineup.terms.max_attempt_cost.unwrap_or(f64::MAX)));
        let times =
            |each: Option<f64>| if to_run.is_empty() { Some(0.0) } else { each.map(|each| each * to_run.len() as f64) };
        let (cost_usd, wall_time_ms) = (times(cost), times(millis));
        agents.push(AgentForecast {
            agent_id: contestant.hired.agent.id.clone(),
            cached,
            to_run,
            cost_usd,
            wall_time_ms,
            basis,
        });
    }
    let at_once = slots.get().min(agents.iter().map(|agent| agent.to_run.len()).sum()).max(1);
    Ok(Forecast {
        name: taskset.name().into(),
        cost_usd: agents.iter().map(|agent| agent.cost_usd).sum(),
        wall_time_ms: agents.iter().map(|agent| Some(agent.wall_time_ms? / at_once as f64)).sum(),
        spent_usd: Account::spent_in(&taskset.path(&evaluation.file(Governor::JOURNAL)))?,
        max_cost: options.supplies.max_cost,
        eval_id: evaluation.eval_id,
        agents,
    })
}

/// Dollars and milliseconds.
fn per_attempt(
    taskset: &Taskset,
    contestant: &Contestant,
    prices: &Prices,
) -> Result<(Option<f64>, Option<f64>, Basis)> {
    let (agent, model) =
        (&contestant.hired.agent, contestant.hired.agent.access().and_then(|access| access.models.first()));
    for evaluation in Evaluation::all(taskset)? {
        let Some(entrant) = evaluation.agents.iter().find(|it| it.agent_id == agent.id) else { continue };
        let build = Build::load(taskset, &evaluation.build_id)?;
        let attempts = evaluation.attempts(taskset, &build, entrant)?;
        let scored = || attempts.iter().flatten().filter(|attempt| attempt.score.is_some());
        if let Some(millis) = mean(scored().filter_map(|it| Some(it.wall_time_ms? as f64))) {
            return Ok((
                if model.is_some() { mean(scored().filter_map(|it| it.cost_usd)) } else { Some(0.0) },
                Some(millis),
                Basis::History,
            ));
        }
    }
    let Some(model) = model else { return Ok((Some(0.0), agent.process().is_none().then_some(0.0), Basis::Nothing)) };
    Ok((prices.cost(model, &USUAL_TURN).map(|cost| cost * USUAL_TURNS), Some(USUAL_MILLIS), Basis::Guess))
}
