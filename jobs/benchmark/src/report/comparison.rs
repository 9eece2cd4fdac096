//! Two agents on the tasks that both have a score for.

use retro_tasksets::count;
use retro_tasksets::statistics::{Differences, Interval, NEGLIGIBLE, mean};
use serde::Serialize;

use super::agent::by_source;
use super::gate::{Gate, Ruling};
use crate::{AgentResults, TaskResults};

#[derive(Serialize)]
pub struct Comparison {
    pub baseline: String,
    pub candidate: String,
    pub paired_tasks: usize,
    pub paired_sources: usize,
    /// The candidate's score less the baseline's.
    pub difference: Option<f64>,
    /// 95%, with each source as one observation.
    pub interval: Option<Interval>,
    pub is_beyond_noise: bool,
    /// The mean of an attempt on those tasks: the baseline's, and the candidate's.
    pub cost_usd: Option<[f64; 2]>,
    /// To settle a difference that is within noise.
    pub more_tasks_needed: Option<usize>,
    /// The above, in words.
    pub verdict: String,
    /// The candidate's greatest losses first.
    pub differing_tasks: Vec<DifferingTask>,
    pub gate: Option<Ruling>,
}

#[derive(Serialize)]
pub struct DifferingTask {
    pub task_id: String,
    pub baseline: f64,
    pub candidate: f64,
}

impl Comparison {
    pub(super) fn of(baseline: &AgentResults, candidate: &AgentResults, gate: Option<&Gate>) -> Self {
        let (mut theirs, mut pairs) = (baseline.tasks.iter(), Vec::new());
        let by_source = by_source(&candidate.tasks, |task| {
            let (baseline, candidate) = (theirs.next()?.mean_score?, task.mean_score?);
            pairs.push(DifferingTask { task_id: task.task_id.clone(), baseline, candidate });
            Some(candidate - baseline)
        });
        let (paired_tasks, differences) = (pairs.len(), Differences::of(&Vec::from_iter(by_source.values().copied())));
        let cost = |agent: &AgentResults, other: &AgentResults| {
            let paired =
                agent.tasks.iter().zip(&other.tasks).filter_map(|(task, theirs)| theirs.mean_score.and(Some(task)));
            mean(paired.flat_map(TaskResults::scored).map(|it| it.cost_usd).collect::<Option<Vec<_>>>()?)
        };
        let cost_usd = cost(baseline, candidate).zip(cost(candidate, baseline)).map(Into::into);
        pairs.retain(|pair| pair.baseline != pair.candidate);
        pairs.sort_by(|a, b| (a.candidate - a.baseline).total_cmp(&(b.candidate - b.baseline)));

        let interval = differences.map(|it| it.interval());
        let is_beyond_noise = interval.is_some_and(|it| it.low > 0.0 || it.high < 0.0);
        let growth = differences.filter(|_| !is_beyond_noise).map(|it| it.growth_to_settle());
        let mut comparison = Self {
            baseline: baseline.agent_id.clone(),
            candidate: candidate.agent_id.clone(),
            paired_tasks,
            paired_sources: by_source.len(),
            difference: differences.map(|it| it.mean()),
            interval,
            is_beyond_noise,
            cost_usd,
            more_tasks_needed: growth.map(|growth| roughly((growth - 1.0) * paired_tasks as f64)),
            verdict: String::new(),
            differing_tasks: pairs,
            gate: gate.map(|gate| gate.rule(baseline, candidate, interval)),
        };
        comparison.verdict = comparison.in_words();
        comparison
    }

    fn in_words(&self) -> String {
        let Self { baseline, candidate, .. } = self;
        let Some((difference, Interval { low, high })) = self.difference.zip(self.interval) else {
            return format!("{candidate} and {baseline} have no scored task in common.");
        };
        let is_level = Differences::is_level(difference) && !self.is_beyond_noise;
        let standing = match difference {
            _ if is_level => "the same as".into(),
            ..0.0 => format!("{:.2} lower than", -difference),
            _ => format!("{difference:.2} higher than"),
        };
        let more = |tasks| count(tasks, "more task");
        let meaning = match self.more_tasks_needed {
            None => "That is beyond noise.".into(),
            Some(0) => format!("That is within noise, and any real difference is under {NEGLIGIBLE}."),
            Some(tasks) if is_level => {
                format!("That is within noise; about {} would rule out a difference of {NEGLIGIBLE}.", more(tasks))
            }
            Some(tasks) => format!("That is within noise; about {} would settle it.", more(tasks)),
        };
        let sources =
            (self.paired_sources < self.paired_tasks).then(|| format!(" of {}", count(self.paired_sources, "source")));
        let tasks = count(self.paired_tasks, "task") + &sources.unwrap_or_default();
        format!("{candidate} scores {standing} {baseline} on {tasks} (95% interval {low:+.2} to {high:+.2}). {meaning}")
    }
}

/// Upwards, to two significant digits.
fn roughly(number: f64) -> usize {
    let number = number.ceil() as usize;
    number.next_multiple_of(10usize.pow(number.max(10).ilog10() - 1))
}
