//! Which tools and commands are used, and fail, most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::Survey;
use crate::catalog::Record;
use crate::signals::{Profile, Use};

#[derive(Serialize)]
pub struct Analysis {
    pub sessions: usize,
    pub tools: Vec<Row>,
    pub commands: Vec<Row>,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    pub calls: u64,
    pub failures: u64,
    pub sessions: u64,
}

/// The most used come first.
pub fn analyze(survey: &Survey, records: &[Record]) -> Result<Analysis> {
    let facts = records.iter().map(|record| survey.sessions.facts(&record.key)).collect::<Result<Vec<_>>>()?;
    let rows = |uses: fn(&Profile) -> &BTreeMap<String, Use>| {
        let mut by_name = BTreeMap::<&str, Row>::new();
        for (name, Use(calls, failures)) in facts.iter().flat_map(|facts| uses(&facts.profile)) {
            let row = by_name.entry(name).or_insert_with(|| Row { name: name.clone(), ..Row::default() });
            (row.calls, row.failures, row.sessions) = (row.calls + calls, row.failures + failures, row.sessions + 1);
        }
        let mut rows = Vec::from_iter(by_name.into_values());
        rows.sort_by_key(|row| Reverse(row.calls));
        rows
    };
    Ok(Analysis { sessions: facts.len(), tools: rows(|it| &it.tools), commands: rows(|it| &it.programs) })
}
