//! JUnit XML: a suite for each agent with a case for each attempt, and a suite for the gate.

use anyhow::Result;
use retro_benchmark::{AgentResults, Comparison, Outcome, Results};
use serde::Serialize;

use super::outcome;
use crate::templates;

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    suites: Vec<Suite<'a>>,
}

#[derive(Serialize)]
struct Suite<'a> {
    name: &'a str,
    cases: Vec<Case>,
}

#[derive(Serialize)]
struct Case {
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`, as JUnit names them. `None` for a pass.
    mark: Option<&'static str>,
    message: String,
}

pub fn junit(results: &Results) -> Result<String> {
    let gate = Suite { name: "gate", cases: results.comparisons.iter().filter_map(ruling).collect() };
    let agents = results.agents.iter().map(|agent| Suite { name: &agent.agent_id, cases: attempts(results, agent) });
    let suites = agents.chain([gate]).filter(|suite| !suite.cases.is_empty()).collect();
    templates::render("junit.xml", Report { name: &results.name, suites })
}

fn attempts(results: &Results, agent: &AgentResults) -> Vec<Case> {
    let mut cases = Vec::new();
    for (task, scored) in results.tasks.iter().zip(&agent.tasks) {
        for seed in agent.seeds() {
            let attempt = scored.attempts.iter().find(|attempt| attempt.seed == seed);
            cases.push(Case {
                name: format!("{} seed {seed}: {}", task.task_id, task.title),
                seconds: attempt.and_then(|it| it.wall_time_ms).unwrap_or(0) as f64 / 1000.0,
                mark: match attempt.map(|it| (it.passed, &it.error)) {
                    Some((Some(passed), _)) => (!passed).then_some("failure"),
                    Some((None, Some(_))) => Some("error"),
                    _ => Some("skipped"),
                },
                message: attempt.map_or("not run".into(), outcome),
            });
        }
    }
    cases
}

fn ruling(comparison: &Comparison) -> Option<Case> {
    let ruling = comparison.gate.as_ref()?;
    Some(Case {
        name: format!("{} against {}", comparison.candidate, comparison.baseline),
        seconds: 0.0,
        mark: if ruling.is_met {
            (ruling.outcome == Outcome::Inconclusive).then_some("skipped")
        } else {
            Some("failure")
        },
        message: format!("{} {}", ruling.reason, comparison.verdict),
    })
}
