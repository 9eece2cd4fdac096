use std::cmp::Reverse;

use retro_archive::signals::{SIGNALS, Signal, Summary};
use retro_reports::Table;
use retro_reports::figures::{UNKNOWN, dollars, duration, shortened};
use retro_tasksets::count;
use serde_json::Value;

use super::archive::inline;
use super::paragraphs;
use crate::output::table;

pub fn definitions(signals: &[&Signal], describe: bool) -> String {
    let row = |it: &&Signal| {
        let unit = if it.unit.is_empty() { it.kind } else { it.unit };
        [it.id, unit, it.method, if describe { it.description } else { it.title }].map(String::from)
    };
    table(&Table::new(
        ["SIGNAL", "UNIT", "METHOD", if describe { "MEANING" } else { "TITLE" }],
        signals.iter().map(row),
    ))
}

fn figure(signal: &Signal, value: f64) -> String {
    match signal.unit {
        "USD" => dollars(value),
        "seconds" => duration(value * 1e3),
        "ratio" => format!("{value:.2}"),
        _ if value.fract() == 0.0 || value >= 100.0 => format!("{value:.0}"),
        _ => format!("{value:.1}"),
    }
}

pub fn summary(summary: &Summary, signals: &[&Signal]) -> String {
    let (mut numbers, mut labels) = (Vec::new(), Vec::new());
    for (signal, distribution) in signals.iter().map(|signal| (signal, &summary.signals[signal.id])) {
        let start = [signal.id.to_owned(), distribution.count.to_string()];
        if let Some(it) = &distribution.numbers {
            let sum = if signal.unit == "ratio" { UNKNOWN.into() } else { figure(signal, it.sum) };
            let rest = [it.mean, it.median, it.p90, it.max].map(|value| figure(signal, value));
            numbers.push([&start[..], &[sum], &rest].concat());
        } else if distribution.count > 0 {
            let mut values = Vec::from_iter(&distribution.values);
            values.sort_by_key(|(_, count)| Reverse(**count));
            let values = Vec::from_iter(values.iter().map(|(value, count)| format!("{value} {count}"))).join(", ");
            labels.push([&start[..], &[values]].concat());
        }
    }
    let some = |headings: &[&str], rows: Vec<_>| {
        if rows.is_empty() { String::new() } else { table(&Table::new(headings, rows)) }
    };
    paragraphs([
        format!("Of {}:", count(summary.sessions, "session")),
        some(&["SIGNAL", ">SESSIONS", ">SUM", ">MEAN", ">MEDIAN", ">P90", ">MAX"], numbers),
        some(&["SIGNAL", ">SESSIONS", "VALUES"], labels),
    ])
}

pub fn session(line: &Value) -> String {
    let row = |signal: &Signal| {
        let value = line["values"].get(signal.id)?;
        let value = value.as_f64().map_or_else(|| inline(value), |value| figure(signal, value));
        Some([signal.id.into(), value, shortened(&inline(&line["evidence"][signal.id]), 90)])
    };
    let parent = line["usage_counted_in"].as_str().map(|key| format!("Its usage counts in {key}."));
    let all = table(&Table::new(["SIGNAL", ">VALUE", "EVIDENCE"], SIGNALS.iter().filter_map(row)));
    paragraphs([inline(&line["key"]), all, parent.unwrap_or_default()])
}
