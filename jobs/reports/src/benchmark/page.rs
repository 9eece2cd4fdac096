//! One HTML page that needs no script and makes no request.

use anyhow::Result;
use retro_benchmark::{AgentResults, Attempt, Results, TaskTitle};
use retro_tasksets::statistics::{Interval, round_up};
use serde::Serialize;

use super::summary::{Summary, cell, outcome};
use crate::figures::{dollars, duration, short_sha, shortened};
use crate::templates;

/// These keep the page small enough to open and to mail.
const MOST_DIFF_LINES: usize = 400;
const LONGEST_LINE: usize = 400;
const MOST_DIFF_BYTES: usize = 3 << 20;

#[derive(Serialize)]
pub(crate) struct Page<'a> {
    name: &'a str,
    eval_id: &'a str,
    summary: Summary,
    points: Vec<Point<'a>>,
    /// The labels of the cost axis, evenly spaced. Empty if no cost is known.
    cost_ticks: Vec<String>,
    rows: Vec<Row<'a>>,
}

/// An agent, as the plots place it.
#[derive(Serialize)]
struct Point<'a> {
    agent: &'a str,
    score: Option<f64>,
    interval: Option<Interval>,
    /// From 0 to 1 along the cost axis.
    cost: Option<f64>,
}

#[derive(Serialize)]
struct Row<'a> {
    task: &'a TaskTitle,
    commit: String,
    /// Each with its score, and the seed of its first attempt.
    cells: Vec<(String, Option<f64>, Option<u64>)>,
    attempts: Vec<Shown<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    agent: &'a str,
    facts: String,
    outcome: String,
    /// `None` if the page has no room for it.
    diff: Option<String>,
}

pub fn html(results: &Results) -> Result<String> {
    let (mut page, mut room) = (Page::with_links(results), 0);
    // Each task has an equal share of the room, and leaves what it does not use to the later ones.
    for (index, row) in page.rows.iter_mut().enumerate() {
        room += MOST_DIFF_BYTES / results.tasks.len();
        let attempts =
            results.agents.iter().flat_map(|agent| agent.tasks[index].attempts.iter().map(move |it| (agent, it)));
        let mut attempts = Vec::from_iter(attempts);
        attempts.sort_by_key(|(_, attempt)| attempt.seed);
        row.attempts =
            attempts.into_iter().map(|(agent, it)| Shown::of(agent, it, &mut room)).collect::<Result<_>>()?;
    }
    templates::render("benchmark.html", page)
}

impl<'a> Page<'a> {
    /// Without the attempts, for a site that has a page for each task.
    pub fn with_links(results: &'a Results) -> Self {
        let dearest = results.agents.iter().filter_map(|agent| agent.resources.cost_usd_mean).fold(0.0, f64::max);
        let step = round_up(dearest / 4.0);
        let steps = if dearest > 0.0 { (dearest / step).floor() as u32 + 1 } else { 0 };
        let points = results.agents.iter().map(|agent| Point {
            agent: &agent.agent_id,
            score: agent.benchmark_score,
            interval: agent.interval,
            cost: agent.resources.cost_usd_mean.map(|cost| cost / (step * f64::from(steps))),
        });
        let cost_ticks = (0..=steps).filter(|_| steps > 0).map(|tick| dollars(step * f64::from(tick))).collect();
        let row = |(index, task): (usize, &'a TaskTitle)| {
            let cells = results
                .agents
                .iter()
                .map(|agent| &agent.tasks[index])
                .map(|it| (cell(it), it.mean_score, it.attempts.first().map(|it| it.seed)));
            Row { task, commit: short_sha(&task.outcome_sha), cells: cells.collect(), attempts: Vec::new() }
        };
        let (summary, rows) = (Summary::of(results), results.tasks.iter().enumerate().map(row).collect());
        Self { name: &results.name, eval_id: &results.eval_id, summary, points: points.collect(), cost_ticks, rows }
    }
}

impl<'a> Shown<'a> {
    fn of(agent: &'a AgentResults, attempt: &Attempt, room: &mut usize) -> Result<Self> {
        let diff = (*room > 0).then(|| attempt.diff()).transpose()?.map(|diff| abridged(&diff));
        *room = room.saturating_sub(diff.as_ref().map_or(0, String::len));
        let facts = [
            Some(format!("seed {}", attempt.seed)),
            attempt.wall_time_ms.map(|it| duration(it as f64)),
            attempt.cost_usd.map(dollars),
        ];
        Ok(Self {
            agent: &agent.agent_id,
            facts: Vec::from_iter(facts.into_iter().flatten()).join(", "),
            outcome: outcome(attempt),
            diff,
        })
    }
}

/// Its first lines, each cut if it is long.
pub(crate) fn abridged(text: &str) -> String {
    let mut lines = text.lines();
    let kept: String = lines.by_ref().take(MOST_DIFF_LINES).map(|line| shortened(line, LONGEST_LINE) + "\n").collect();
    match lines.count() {
        0 => kept,
        more => format!("{kept}and {more} more lines"),
    }
}
