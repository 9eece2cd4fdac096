//! One agent's attempts, summed up.
//!
//! A figure is the mean over seeds, then over a source's tasks, then over sources. Attempts with no
//! score are left out of it and counted in the coverage.

use std::collections::{BTreeMap, HashSet};

use retro_tasksets::statistics::{Interval, mean, pass_at_k, score_interval, standard_deviation};
use retro_tasksets::{Task, tally};
use serde::Serialize;

use super::resources::{BudgetConditional, Resources};
use crate::evaluation::Entrant;
use crate::{Attempt, AttemptStatus, TaskTitle};

#[derive(Serialize)]
pub struct AgentResults {
    pub agent_id: String,
    pub benchmark_score: Option<f64>,
    /// 95%, with each source as one observation.
    pub interval: Option<Interval>,
    /// The same two over the tasks that have no flag.
    pub unflagged_score: Option<f64>,
    pub unflagged_interval: Option<Interval>,
    pub pass_rate: Option<f64>,
    /// By k, up to the number of seeds: the chance that at least one of k attempts passes.
    pub pass_at_k: BTreeMap<usize, Option<f64>>,
    /// Of the tasks that have a score for every seed.
    pub solved_on_every_seed: Option<f64>,
    pub valid_coverage: f64,
    pub requested_attempts: usize,
    pub scored_attempts: usize,
    /// Those on which a variant would see no lesson. They count in none of the figures.
    pub left_out_tasks: usize,
    pub status_counts: BTreeMap<AttemptStatus, usize>,
    /// The statuses other than `scored`.
    pub error_counts: BTreeMap<AttemptStatus, usize>,
    /// How many attempts each cause left without a score.
    pub errors: BTreeMap<String, usize>,
    pub component_means: BTreeMap<String, Option<f64>>,
    pub resources: Resources,
    pub budget_conditionals: Vec<BudgetConditional>,
    pub sources: Vec<SourceResults>,
    /// In the order of [`crate::Results::tasks`].
    pub tasks: Vec<TaskResults>,
    #[serde(skip)]
    pub(super) entrant: Entrant,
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
    #[serde(skip)]
    pub attempts: Vec<Attempt>,
}

impl AgentResults {
    pub(super) fn of(agent_id: String, entrant: &Entrant, tasks: &[Task], by_task: Vec<Vec<Attempt>>) -> Self {
        let seeds = entrant.seeds.len();
        let asked = |task: &Task| if entrant.left_out.contains(&task.task_id) { 0 } else { seeds };
        let tasks = Vec::from_iter(
            tasks.iter().zip(by_task).map(|(task, attempts)| TaskResults::of(task, attempts, asked(task))),
        );
        let (scores, pass_rates) = (by_source(&tasks, |it| it.mean_score), by_source(&tasks, |it| it.pass_rate));

        let attempts = || tasks.iter().flat_map(|task| &task.attempts);
        let requested_attempts = tasks.iter().map(|task| task.requested_attempts).sum::<usize>();
        let not_run = std::iter::repeat_n(AttemptStatus::NotRun, requested_attempts.saturating_sub(attempts().count()));
        let status_counts = tally(attempts().map(|attempt| attempt.status).chain(not_run));
        let mut error_counts = status_counts.clone();
        let scored_attempts = error_counts.remove(&AttemptStatus::Scored).unwrap_or(0);

        let mut components = BTreeMap::<_, Vec<_>>::new();
        for component in attempts().flat_map(|attempt| &attempt.components) {
            components.entry(&component.id).or_default().push(component.value);
        }
        let source = |(id, mean_score): (&&str, &f64)| SourceResults {
            source_id: id.to_string(),
            mean_score: *mean_score,
            pass_rate: pass_rates.get(id).copied(),
        };
        Self {
            agent_id,
            benchmark_score: mean(scores.values().copied()),
            interval: score_interval(&Vec::from_iter(scores.values().copied())),
            unflagged_score: None,
            unflagged_interval: None,
            pass_rate: mean(pass_rates.values().copied()),
            pass_at_k: (1..=seeds)
                .map(|k| (k, overall(&tasks, |it| pass_at_k(it.scores.len(), it.passes(), k))))
                .collect(),
            solved_on_every_seed: overall(&tasks, |it| {
                (it.scores.len() == seeds).then(|| f64::from(it.passes() == seeds))
            }),
            valid_coverage: scored_attempts as f64 / requested_attempts.max(1) as f64,
            requested_attempts,
            scored_attempts,
            left_out_tasks: entrant.left_out.len(),
            status_counts,
            error_counts,
            errors: tally(attempts().filter_map(|attempt| attempt.error.clone())),
            component_means: components.into_iter().map(|(id, values)| (id.clone(), mean(values))).collect(),
            resources: Resources::of(&tasks),
            budget_conditionals: Vec::new(),
            sources: scores.iter().map(source).collect(),
            tasks,
            entrant: entrant.clone(),
        }
    }

    pub(super) fn with_flags(self, titles: &[TaskTitle]) -> Self {
        let flagged: HashSet<_> = titles.iter().filter(|it| !it.flags.is_empty()).map(|it| &it.task_id).collect();
        let scores = by_source(&self.tasks, |it| it.mean_score.filter(|_| !flagged.contains(&it.task_id)));
        let scores = Vec::from_iter(scores.into_values());
        Self { unflagged_interval: score_interval(&scores), unflagged_score: mean(scores), ..self }
    }

    pub fn seeds(&self) -> impl Iterator<Item = u64> {
        self.entrant.seeds.iter().copied()
    }
}

impl TaskResults {
    fn of(task: &Task, attempts: Vec<Attempt>, requested_attempts: usize) -> Self {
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
            attempts,
        }
    }

    pub(super) fn scored(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.score.is_some())
    }

    pub(super) fn passes(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.passed == Some(true)).count()
    }
}

/// Each source's mean of `figure`, leaving out the sources that have none.
pub(super) fn by_source<'a>(
    tasks: &'a [TaskResults],
    mut figure: impl FnMut(&'a TaskResults) -> Option<f64>,
) -> BTreeMap<&'a str, f64> {
    let mut sums = BTreeMap::<_, (f64, f64)>::new();
    for (task, value) in tasks.iter().filter_map(|task| Some((task, figure(task)?))) {
        let (sum, count) = sums.entry(task.source_id.as_str()).or_default();
        (*sum, *count) = (*sum + value, *count + 1.0);
    }
    sums.into_iter().map(|(source, (sum, count))| (source, sum / count)).collect()
}

pub(super) fn overall(tasks: &[TaskResults], figure: impl Fn(&TaskResults) -> Option<f64>) -> Option<f64> {
    mean(by_source(tasks, figure).into_values())
}
