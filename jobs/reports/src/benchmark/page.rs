//! One HTML page that needs no script and makes no request.

use anyhow::Result;
use retro_benchmark::{AgentResults, Attempt, Results, TaskTitle};
use retro_tasksets::statistics::{Interval, round_up};
use serde::Serialize;

use super::summary::{Summary, cell, outcome};
use crate::figures::{dollars, duration, short_sha};
use crate::templates;

/// These keep the page small enough to open and to mail.
const MOST_DIFF_LINES: usize = 400;
const LONGEST_LINE: usize = 400;
const MOST_DIFF_BYTES: usize = 4 << 20;

#[derive(Serialize)]
struct Page<'a> {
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
    cells: Vec<(String, Option<f64>)>,
    attempts: Vec<Shown<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    agent: &'a str,
    facts: String,
    outcome: String,
    /// As HTML. `None` if the page has no room for it.
    diff: Option<String>,
}

pub fn html(results: &Results) -> Result<String> {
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

    // Each task has an equal share of the room, and leaves what it does not use to the later ones.
    let (mut rows, mut room) = (Vec::new(), 0);
    for (index, task) in results.tasks.iter().enumerate() {
        room += MOST_DIFF_BYTES / results.tasks.len();
        let of_task = || results.agents.iter().map(move |agent| (agent, &agent.tasks[index]));
        let mut attempts: Vec<_> =
            of_task().flat_map(|(agent, it)| it.attempts.iter().map(move |it| (agent, it))).collect();
        attempts.sort_by_key(|(_, attempt)| attempt.seed);
        rows.push(Row {
            task,
            commit: short_sha(&task.outcome_sha),
            cells: of_task().map(|(_, it)| (cell(it), it.mean_score)).collect(),
            attempts: attempts.into_iter().map(|(agent, it)| Shown::of(agent, it, &mut room)).collect::<Result<_>>()?,
        });
    }
    templates::render(
        "benchmark.html",
        Page { summary: Summary::of(results), points: points.collect(), cost_ticks, rows },
    )
}

impl<'a> Shown<'a> {
    fn of(agent: &'a AgentResults, attempt: &Attempt, room: &mut usize) -> Result<Self> {
        let diff = (*room > 0).then(|| attempt.diff()).transpose()?.map(|diff| coloured(&diff));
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

fn coloured(diff: &str) -> String {
    let mut lines = diff.lines();
    let mut html = String::new();
    for line in lines.by_ref().take(MOST_DIFF_LINES) {
        let tag = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@' | b'd' | b'i', ..] => "b",
            [b'+', ..] => "ins",
            [b'-', ..] => "del",
            _ => "span",
        };
        html += &format!("<{tag}>{}</{tag}>\n", minijinja::HtmlEscape(&crate::figures::shortened(line, LONGEST_LINE)));
    }
    match lines.count() {
        0 => html,
        more => format!("{html}<b>and {more} more lines</b>"),
    }
}
