//! `results.json`: an evaluation's attempts, summed up and compared.
//!
//! Attempts are read as they stand, so this works on an evaluation that is running or was killed.

mod agent;
mod comparison;
mod gate;
mod resources;

use anyhow::{Result, ensure};
use retro_tasksets::Task;
use retro_tasksets::fairness::Flag;
use serde::Serialize;

use crate::evaluation::{Entrant, Evaluation};
use crate::taskset::Record;
use crate::{Build, Checks, Halt, Taskset};
pub use agent::{AgentResults, TaskResults};
pub use comparison::Comparison;
pub use gate::{Gate, Outcome, Ruling};
pub use resources::{Budgets, Dimension};

#[derive(Serialize)]
pub struct Results {
    pub name: String,
    pub eval_id: String,
    pub build_id: String,
    pub tasks: Vec<TaskTitle>,
    pub agents: Vec<AgentResults>,
    /// Each agent against the baseline, or with none, against the next best.
    pub comparisons: Vec<Comparison>,
    /// Why the run that has just ended left attempts for later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// The last outage that a provider had in that run.
    #[serde(skip)]
    pub outage: Option<String>,
}

#[derive(Serialize)]
pub struct TaskTitle {
    pub task_id: String,
    pub outcome_sha: String,
    pub title: String,
    pub flags: Vec<Flag>,
}

impl Record for Results {
    const SCHEMA: &str = "retro-benchmark-aggregate-v1";
}

pub fn report(taskset: &Taskset, eval: &str, budgets: &Budgets) -> Result<Results> {
    let evaluation = Evaluation::load(taskset, eval)?;
    Results::of_evaluation(taskset, &evaluation, &Build::load(taskset, &evaluation.build_id)?, budgets)
}

/// Of every evaluation, newest first, each with its build.
pub fn evaluations(taskset: &Taskset) -> Result<Vec<(Build, Results)>> {
    let with_build = |evaluation: Evaluation| {
        let build = Build::load(taskset, &evaluation.build_id)?;
        Results::of_evaluation(taskset, &evaluation, &build, &Budgets::new()).map(|results| (build, results))
    };
    Evaluation::all(taskset)?.into_iter().map(with_build).collect()
}

/// Two agents, each from `eval`, or else from the newest evaluation that has it.
pub fn compare(
    taskset: &Taskset,
    eval: Option<&str>,
    names: [&str; 2],
    budgets: &Budgets,
    gate: Option<&Gate>,
) -> Result<Results> {
    let [baseline, candidate] = names.map(|name| Evaluation::find(taskset, eval, name));
    let both = [baseline?, candidate?];
    let [(theirs, _), (ours, _)] = &both;
    ensure!(
        theirs.build_id == ours.build_id,
        "{} and {} were run on different tasks\nhint: run both again; unchanged attempts come from the cache",
        names[0],
        names[1]
    );
    let labelled = both.iter().map(|(evaluation, entrant)| match theirs.eval_id == ours.eval_id {
        true => (entrant.agent_id.clone(), evaluation, entrant),
        false => (format!("{}/{}", evaluation.eval_id, entrant.agent_id), evaluation, entrant),
    });
    let mut results = Results::of(taskset, &ours.eval_id, &Build::load(taskset, &ours.build_id)?, labelled, budgets)?;
    results.comparisons = vec![Comparison::of(&results.agents[0], &results.agents[1], gate)];
    Ok(results)
}

impl Results {
    /// Holds each of `candidates` against `baseline`, in place of the usual comparisons.
    pub fn judge<'a>(&mut self, baseline: &str, candidates: impl Iterator<Item = &'a str>, gate: &Gate) {
        let agent = |id: &str| self.agents.iter().find(|agent| agent.agent_id == id);
        let pairs = candidates.filter(|id| *id != baseline).filter_map(|id| agent(baseline).zip(agent(id)));
        self.comparisons = pairs.map(|(baseline, candidate)| Comparison::of(baseline, candidate, Some(gate))).collect();
    }

    pub fn comparison(&self, baseline: &str, candidate: &str) -> Option<Comparison> {
        let agent = |id: &str| self.agents.iter().find(|agent| agent.agent_id == id);
        Some(Comparison::of(agent(baseline)?, agent(candidate)?, None))
    }

    pub fn rulings(&self) -> impl Iterator<Item = &Ruling> {
        self.comparisons.iter().filter_map(|comparison| comparison.gate.as_ref())
    }

    pub(crate) fn of_evaluation(
        taskset: &Taskset,
        evaluation: &Evaluation,
        build: &Build,
        budgets: &Budgets,
    ) -> Result<Self> {
        let entrants = evaluation.agents.iter().map(|entrant| (entrant.agent_id.clone(), evaluation, entrant));
        let mut results = Self::of(taskset, &evaluation.eval_id, build, entrants, budgets)?;
        let mut ranked: Vec<_> =
            results.agents.iter().filter_map(|agent| Some((agent.benchmark_score?, agent))).collect();
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        results.comparisons =
            ranked.array_windows().map(|[(_, better), (_, next)]| Comparison::of(next, better, None)).collect();
        Ok(results)
    }

    fn of<'a>(
        taskset: &Taskset,
        eval_id: &str,
        build: &Build,
        entrants: impl Iterator<Item = (String, &'a Evaluation, &'a Entrant)>,
        budgets: &Budgets,
    ) -> Result<Self> {
        let (checks, mut agents) = (Checks::load(taskset)?, Vec::new());
        let tasks: Vec<_> = build.tasks.iter().map(|task| TaskTitle::of(task, &checks)).collect();
        for (label, evaluation, entrant) in entrants {
            let results = AgentResults::of(label, entrant, &build.tasks, evaluation.attempts(taskset, build, entrant)?);
            agents.push(results.with_flags(&tasks));
        }
        resources::add_conditionals(&mut agents, budgets);
        Ok(Self {
            name: taskset.name().into(),
            eval_id: eval_id.into(),
            build_id: build.build_id.clone(),
            tasks,
            agents,
            comparisons: Vec::new(),
            halt: None,
            outage: None,
        })
    }
}

impl TaskTitle {
    pub(crate) fn of(task: &Task, checks: &Checks) -> Self {
        Self {
            task_id: task.task_id.clone(),
            outcome_sha: task.outcome_sha.clone(),
            title: task.assignment.prompt.lines().next().unwrap_or_default().into(),
            flags: checks.flags(task),
        }
    }
}
