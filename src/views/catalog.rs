use std::cmp::Reverse;

use retro_archive::Key;
use retro_archive::analysis::{Analysis, Row};
use retro_archive::catalog::{ProjectSummary, Record, Rule};
use retro_reports::Table;
use retro_reports::figures::{duration, or_unknown, shortened};
use retro_tasksets::count;
use serde::Serialize;
use serde_json::json;

use super::archive::inline;
use super::{local_time, paragraphs};
use crate::output::{one_line, table};

const EMPTY: &str = "There are no such sessions. `retro sync` brings in new ones.";

#[derive(Serialize)]
pub struct Trial<'a> {
    #[serde(flatten)]
    pub rule: &'a Rule,
    pub matched: usize,
    pub total: usize,
    pub samples: Vec<Sample>,
}

#[derive(Serialize)]
pub struct Sample {
    pub key: Key,
    pub title: Option<String>,
}

pub fn sessions(records: &[Record]) -> String {
    let row = |it: &Record| {
        [
            it.key.to_string(),
            or_unknown(it.started_at, local_time),
            shortened(&it.project.name, 20),
            it.counts.user_messages.to_string(),
            inline(&json!(it.tags)),
            or_unknown(it.title.as_deref(), |title| shortened(title, 50)),
        ]
    };
    let headings = ["SESSION", "STARTED", "PROJECT", ">TURNS", "TAGS", "TITLE"];
    if records.is_empty() { EMPTY.into() } else { table(&Table::new(headings, records.iter().map(row))) }
}

pub fn standing(it: &Record) -> String {
    let state = if it.excluded { "excluded" } else { "included" };
    one_line(&format!("{} is {state}, in {}. Tags: {}", it.key, it.project.id, inline(&json!(it.tags))))
}

pub fn rules(rules: &[Rule]) -> String {
    let row = |it: &Rule| {
        let when = it.description.clone().unwrap_or_else(|| json!(it.conditions).to_string());
        [it.id.clone(), if it.enabled { "on" } else { "off" }.into(), it.tags.join(", "), when]
    };
    table(&Table::new(["RULE", "STATE", "TAGS", "WHEN"], rules.iter().map(row)))
}

pub fn trials(trials: &[Trial]) -> String {
    paragraphs(trials.iter().map(|Trial { rule, matched, total, samples }| {
        let state = if rule.enabled { "" } else { ", which is off," };
        let sample =
            |it: &Sample| format!("\n  {}  {}", it.key, shortened(it.title.as_deref().unwrap_or_default(), 60));
        format!("{}{state} matches {matched} of {total}{}", rule.id, samples.iter().map(sample).collect::<String>())
    }))
}

pub fn projects(projects: &[ProjectSummary]) -> String {
    let row = |it: &ProjectSummary| {
        let (sessions, excluded) = (it.sessions.to_string(), it.excluded.to_string());
        let last = or_unknown(it.last_active_at, local_time);
        [it.name.clone(), sessions, excluded, duration(it.active_s * 1e3), last, it.id.clone()]
    };
    let headings = ["PROJECT", ">SESSIONS", ">EXCLUDED", ">ACTIVE", "LAST ACTIVE", "ID"];
    if projects.is_empty() { EMPTY.into() } else { table(&Table::new(headings, projects.iter().map(row))) }
}

pub fn analysis(analysis: &Analysis, limit: usize) -> String {
    let row = |it: &&Row| {
        let rate = format!("{:.0}%", 100.0 * it.failures as f64 / it.calls as f64);
        [it.name.clone(), it.calls.to_string(), it.failures.to_string(), rate, it.sessions.to_string()]
    };
    let ranked = |heading: &str, rows: Vec<&Row>| match rows.is_empty() {
        true => String::new(),
        false => {
            table(&Table::new([heading, ">CALLS", ">FAILED", ">RATE", ">SESSIONS"], rows.iter().take(limit).map(row)))
        }
    };
    let mut failing = Vec::from_iter(analysis.commands.iter().filter(|it| it.failures > 0));
    failing.sort_by_key(|it| Reverse(it.failures));
    paragraphs([
        format!("In {}:", count(analysis.sessions, "session")),
        ranked("TOOL", analysis.tools.iter().collect()),
        ranked("COMMAND", analysis.commands.iter().collect()),
        ranked("FAILS MOST", failing),
    ])
}
