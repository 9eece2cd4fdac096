//! `results.json`: an evaluation's attempts, summed up.
//!
//! A score is the mean over seeds, then over a source's tasks, then over sources. Attempts with no
//! score are left out of it and counted in the coverage.

use std::collections::BTreeMap;

use anyhow::Result;
use retro_tasksets::statistics::{Interval, mean, score_interval, standard_deviation};
use retro_tasksets::{Task, tally};
use serde::Serialize;

use crate::evaluation::{Entrant, Evaluation};
use crate::taskset::Record;
use crate::{Attempt, AttemptStatus, Build, Taskset};

#[derive(Serialize)]
pub struct Results {
    pub name: String,
    pub eval_id: String,
    pub build_id: String,
    pub tasks: Vec<TaskTitle>,
    pub agents: Vec<AgentResults>,
}

#[derive(Serialize)]
pub struct TaskTitle {
    pub task_id: String,
    pub outcome_sha: String,
    pub title: String,
}

#[derive(Serialize)]
pub struct AgentResults {
    pub agent_id: String,
    pub benchmark_score: Option<f64>,
    /// 95%, with each source as one observation.
    pub interval: Option<Interval>,
    pub pass_rate: Option<f64>,
    pub valid_coverage: f64,
    pub requested_attempts: usize,
    pub scored_attempts: usize,
    pub status_counts: BTreeMap<AttemptStatus, usize>,
    /// The statuses other than `scored`.
    pub error_counts: BTreeMap<AttemptStatus, usize>,
    /// How many attempts each cause left without a score.
    pub errors: BTreeMap<String, usize>,
    pub component_means: BTreeMap<String, Option<f64>>,
    pub resources: Resources,
    pub sources: Vec<SourceResults>,
    /// In the order of [`Results::tasks`].
    pub tasks: Vec<TaskResults>,
}

#[derive(Serialize)]
pub struct Resources {
    pub mean_wall_time_ms: Option<f64>,
}

#[derive(Serialize)]
pub struct SourceResults {
    pub source_id: String,
    pub mean_score: f64,
    pub pass_rate: Option<f64>,
}

#[derive(Serialize)]
pub struct TaskResults {
    pub task_id: String,
    pub source_id: String,
    pub scores: Vec<f64>,
    pub mean_score: Option<f64>,
    pub std_score: Option<f64>,
    pub pass_rate: Option<f64>,
    pub requested_attempts: usize,
    pub warnings: Vec<String>,
}

impl Record for Results {
    const SCHEMA: &str = "retro-benchmark-aggregate-v1";
}

/// Reads the attempts as they stand, so it works on an evaluation that is running or was killed.
pub fn report(taskset: &Taskset, eval: &str) -> Result<Results> {
    let evaluation = Evaluation::load(taskset, eval)?;
    Results::of(taskset, &evaluation, &Build::load(taskset, &evaluation.build_id)?)
}

impl Results {
    pub(crate) fn of(taskset: &Taskset, evaluation: &Evaluation, build: &Build) -> Result<Self> {
        let mut agents = Vec::new();
        for entrant in &evaluation.agents {
            let attempts_on = |task: &Task| {
                let folders =
                    entrant.seeds.iter().map(|seed| evaluation.attempt_folder(&task.task_id, &entrant.agent_id, *seed));
                folders.filter_map(|folder| Attempt::load(taskset, &folder).transpose()).collect()
            };
            let attempts: Vec<_> = build.tasks.iter().map(attempts_on).collect::<Result<_>>()?;
            agents.push(AgentResults::of(entrant, &build.tasks, &attempts));
        }
        let title = |task: &Task| TaskTitle {
            task_id: task.task_id.clone(),
            outcome_sha: task.outcome_sha.clone(),
            title: task.assignment.prompt.lines().next().unwrap_or_default().into(),
        };
        Ok(Self {
            name: taskset.name().into(),
            eval_id: evaluation.eval_id.clone(),
            build_id: build.build_id.clone(),
            tasks: build.tasks.iter().map(title).collect(),
            agents,
        })
    }
}

impl AgentResults {
    fn of(entrant: &Entrant, tasks: &[Task], by_task: &[Vec<Attempt>]) -> Self {
        let seeds = entrant.seeds.len();
        let tasks: Vec<_> =
            tasks.iter().zip(by_task).map(|(task, attempts)| TaskResults::of(task, attempts, seeds)).collect();
        let sources = SourceResults::of(&tasks);
        let scores: Vec<_> = sources.iter().map(|source| source.mean_score).collect();

        let attempts = || by_task.iter().flatten();
        let requested_attempts = tasks.len() * seeds;
        let not_run = std::iter::repeat_n(AttemptStatus::NotRun, requested_attempts - attempts().count());
        let status_counts = tally(attempts().map(|attempt| attempt.status).chain(not_run));
        let mut error_counts = status_counts.clone();
        let scored_attempts = error_counts.remove(&AttemptStatus::Scored).unwrap_or(0);

        let mut components = BTreeMap::<_, Vec<_>>::new();
        for component in attempts().flat_map(|attempt| &attempt.components) {
            components.entry(component.id.clone()).or_default().push(component.value);
        }
        Self {
            agent_id: entrant.agent_id.clone(),
            benchmark_score: mean(scores.iter().copied()),
            interval: score_interval(&scores),
            pass_rate: mean(sources.iter().filter_map(|source| source.pass_rate)),
            valid_coverage: scored_attempts as f64 / requested_attempts.max(1) as f64,
            requested_attempts,
            scored_attempts,
            status_counts,
            error_counts,
            errors: tally(attempts().filter_map(|attempt| attempt.error.clone())),
            component_means: components.into_iter().map(|(id, values)| (id, mean(values))).collect(),
            resources: Resources { mean_wall_time_ms: mean(attempts().filter_map(|it| Some(it.wall_time_ms? as f64))) },
            sources,
            tasks,
        }
    }
}

impl SourceResults {
    /// Leaves out the sources that have no score.
    fn of(tasks: &[TaskResults]) -> Vec<Self> {
        let mut by_source = BTreeMap::<_, Vec<_>>::new();
        tasks.iter().for_each(|task| by_source.entry(&task.source_id).or_default().push(task));
        let sum_up = |(source_id, tasks): (&String, Vec<&TaskResults>)| {
            Some(Self {
                source_id: source_id.clone(),
                mean_score: mean(tasks.iter().filter_map(|task| task.mean_score))?,
                pass_rate: mean(tasks.iter().filter_map(|task| task.pass_rate)),
            })
        };
        by_source.into_iter().filter_map(sum_up).collect()
    }
}

impl TaskResults {
    fn of(task: &Task, attempts: &[Attempt], requested_attempts: usize) -> Self {
        let scores: Vec<_> = attempts.iter().filter_map(|attempt| attempt.score).collect();
        Self {
            task_id: task.task_id.clone(),
            source_id: task.source_id.clone(),
            mean_score: mean(scores.iter().copied()),
            std_score: standard_deviation(&scores),
            pass_rate: mean(attempts.iter().filter_map(|attempt| attempt.passed).map(f64::from)),
            scores,
            requested_attempts,
            warnings: tally(attempts.iter().flat_map(|attempt| attempt.warnings.clone())).into_keys().collect(),
        }
    }
}
