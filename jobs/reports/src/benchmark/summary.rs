//! The tables and sentences that every format shows.

use std::collections::BTreeMap;

use retro_benchmark::{AgentResults, Attempt, AttemptStatus, Dimension, Halt, Results, TaskResults};
use retro_tasksets::count;
use retro_tasksets::statistics::Interval;
use serde::Serialize;

use crate::Table;
use crate::figures::{UNKNOWN, dollars, duration, flag_names, or_unknown, score, short_sha, shortened, tokens};

const TITLE_WIDTH: usize = 60;
const MOST_WARNINGS: usize = 20;

#[derive(Serialize)]
pub struct Summary {
    pub heading: String,
    pub scores: Table,
    /// `None` if no agent has a score.
    pub resources: Option<Table>,
    pub budgets: Option<Table>,
    /// A row for each task.
    pub grid: Table,
    /// The rows of the grid in which compared agents differ.
    pub differing: Table,
    pub verdicts: Vec<String>,
    pub rulings: Vec<String>,
    pub is_gate_met: bool,
    /// Why attempts have no score.
    pub gaps: Vec<String>,
    pub warnings: Vec<String>,
}

impl Summary {
    pub fn of(results: &Results) -> Self {
        let differing = results.comparisons.iter().flat_map(|it| &it.differing_tasks).map(|it| &it.task_id);
        let differing = std::collections::HashSet::<_>::from_iter(differing);
        let flagged = results.tasks.iter().filter(|task| !task.flags.is_empty()).count();
        let of_which = if flagged > 0 { format!(", {flagged} of them flagged") } else { String::new() };
        Self {
            heading: format!("{}, {}: {}{of_which}", results.name, results.eval_id, count(results.tasks.len(), "task")),
            scores: scores(&results.agents, flagged > 0),
            resources: Some(resources(&results.agents)).filter(|table| table.columns.len() > 1),
            budgets: budgets(&results.agents),
            grid: grid(results, |_| true),
            differing: grid(results, |task_id| differing.contains(task_id)),
            verdicts: results.comparisons.iter().map(|it| it.verdict.clone()).collect(),
            rulings: results.rulings().map(|it| it.reason.clone()).collect(),
            is_gate_met: results.rulings().all(|it| it.is_met),
            gaps: gaps(results),
            warnings: warnings(&results.agents),
        }
    }
}

/// How an attempt came out, in a line.
pub fn outcome(attempt: &Attempt) -> String {
    match (attempt.passed, &attempt.fault, &attempt.error) {
        (Some(true), ..) if attempt.score < Some(1.0) => format!("solved, with {}", or_unknown(attempt.score, score)),
        (Some(true), ..) => "solved".into(),
        (_, Some(fault), _) => format!("failed: {fault}"),
        (_, _, Some(error)) => format!("no score: {}", error.lines().next().unwrap_or_default()),
        _ => "no score: stopped by --max-cost".into(),
    }
}

fn scores(agents: &[AgentResults], has_flags: bool) -> Table {
    let seeds = agents.iter().map(|agent| agent.pass_at_k.len()).max().unwrap_or(0);
    let row = |agent: &AgentResults| {
        let with_seeds = |figure: Option<f64>| or_unknown(figure.filter(|_| agent.pass_at_k.len() > 1), score);
        [
            agent.agent_id.clone(),
            or_unknown(agent.benchmark_score, score),
            or_unknown(agent.interval, range),
            format!("{}/{}", agent.scored_attempts, agent.requested_attempts),
            with_seeds(agent.pass_at_k.get(&seeds).copied().flatten()),
            with_seeds(agent.solved_on_every_seed),
            or_unknown(
                agent.unflagged_score.zip(agent.unflagged_interval).filter(|_| has_flags),
                |(mean, interval)| format!("{} ({})", score(mean), range(interval)),
            ),
        ]
    };
    let headings =
        ["AGENT", ">SCORE", ">95% INTERVAL", ">COVERAGE", &format!(">PASS@{seeds}"), ">EVERY SEED", ">WITHOUT FLAGGED"];
    Table::new(headings, agents.iter().map(row)).without_blanks()
}

fn range(interval: Interval) -> String {
    format!("{:.2} to {:.2}", interval.low, interval.high)
}

fn resources(agents: &[AgentResults]) -> Table {
    let row = |AgentResults { agent_id, resources: it, .. }: &AgentResults| {
        // An agent that calls no model has no cost to know.
        let cost = |cost: Option<f64>| match (it.tokens_total, it.cost_usd_total) {
            (Some(_), None) => "unknown".into(),
            _ => or_unknown(cost, dollars),
        };
        [
            agent_id.clone(),
            cost(it.cost_usd_total),
            cost(it.cost_usd_mean),
            cost(it.cost_usd_per_solved),
            or_unknown(it.tokens_total, |it| tokens(it.total() as f64)),
            or_unknown(it.wall_time_ms_mean, duration),
            or_unknown(it.wall_time_ms_per_solved, duration),
        ]
    };
    let headings = ["AGENT", ">COST", ">COST/ATTEMPT", ">COST/SOLVED", ">TOKENS", ">TIME/ATTEMPT", ">TIME/SOLVED"];
    Table::new(headings, agents.iter().map(row)).without_blanks()
}

fn budgets(agents: &[AgentResults]) -> Option<Table> {
    let conditionals = &agents.first().filter(|agent| !agent.budget_conditionals.is_empty())?.budget_conditionals;
    let rows = conditionals.iter().enumerate().map(|(index, it)| {
        let budget = match it.dimension {
            Dimension::CostUsd => dollars(it.budget),
            Dimension::Tokens => format!("{} tokens", tokens(it.budget)),
            Dimension::WallTimeMs => duration(it.budget),
        };
        [budget]
            .into_iter()
            .chain(agents.iter().map(move |agent| or_unknown(agent.budget_conditionals[index].score, score)))
    });
    Some(Table::new(["SCORE WITHIN".into()].into_iter().chain(agent_headings(agents)), rows).without_blanks())
}

fn grid(results: &Results, is_shown: impl Fn(&String) -> bool) -> Table {
    let has_flags = results.tasks.iter().any(|task| !task.flags.is_empty());
    let rows = results.tasks.iter().enumerate().filter(|(_, task)| is_shown(&task.task_id)).map(|(index, task)| {
        let cells = results.agents.iter().map(move |agent| cell(&agent.tasks[index]));
        [task.task_id.clone(), short_sha(&task.outcome_sha)]
            .into_iter()
            .chain(cells)
            .chain(has_flags.then(|| flag_names(&task.flags)))
            .chain([shortened(&task.title, TITLE_WIDTH)])
    });
    let agents = agent_headings(&results.agents).chain(has_flags.then(|| "FLAGS".into()));
    Table::new(["TASK".into(), "COMMIT".into()].into_iter().chain(agents).chain(["PROMPT".into()]), rows)
}

fn agent_headings(agents: &[AgentResults]) -> impl Iterator<Item = String> {
    agents.iter().map(|agent| format!(">{}", agent.agent_id))
}

/// With several seeds, the sum of the scores over how many there are.
pub(super) fn cell(task: &TaskResults) -> String {
    match task.scores.as_slice() {
        [] => UNKNOWN.into(),
        [score] if task.requested_attempts == 1 => score.to_string(),
        scores => format!("{}/{}", scores.iter().sum::<f64>(), scores.len()),
    }
}

fn gaps(results: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    for AgentResults { agent_id, errors, status_counts, left_out_tasks, .. } in &results.agents {
        let left_out = count(*left_out_tasks, "task");
        lines.extend(
            (*left_out_tasks > 0)
                .then(|| format!("{agent_id} leaves out {left_out}, whose work began before any lesson")),
        );
        lines.extend(errors.iter().map(|(cause, attempts)| {
            format!("{} of {agent_id} got no score: {}", count(*attempts, "attempt"), shortened(cause, 300))
        }));
        let left: usize =
            [AttemptStatus::CutShort, AttemptStatus::NotRun].iter().filter_map(|it| status_counts.get(it)).sum();
        lines.extend((left > 0).then(|| format!("{agent_id} has {} still to make", count(left, "attempt"))));
    }
    lines.extend(results.halt.iter().map(|halt| match halt {
        Halt::Paused { cause } => format!("The evaluation is paused: {}", shortened(cause, 200)),
        Halt::Capped { max_cost, spent } => {
            format!("The evaluation has spent {} of its {}", dollars(*spent), dollars(*max_cost))
        }
    }));
    lines
}

fn warnings(agents: &[AgentResults]) -> Vec<String> {
    let mut lines = Vec::new();
    for agent in agents {
        let mut tasks_by_warning = BTreeMap::<_, Vec<_>>::new();
        for task in &agent.tasks {
            task.warnings.iter().for_each(|warning| tasks_by_warning.entry(warning).or_default().push(&task.task_id));
        }
        lines.extend(tasks_by_warning.into_iter().map(|(warning, tasks)| {
            let place = if let [task] = tasks[..] { task.clone() } else { count(tasks.len(), "task") };
            format!("{} on {place}: {}", agent.agent_id, shortened(warning, 300))
        }));
    }
    if lines.len() > MOST_WARNINGS {
        let more = lines.split_off(MOST_WARNINGS).len();
        lines.push(format!("and {more} more, which --json lists"));
    }
    lines
}
