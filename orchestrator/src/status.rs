//! Runs as another process sees them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, Row};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ledger::Ledger;
use crate::{Counts, Event, owner};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Finished,
    Failed,
    /// Stopped cleanly by a signal.
    Interrupted,
    /// Its process died without a word.
    Killed,
}

impl RunState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Killed => "killed",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Run {
    pub id: String,
    pub command: String,
    pub state: RunState,
    pub started_at: Timestamp,
    /// When it ended, or was last heard from.
    pub updated_at: Timestamp,
    pub counts: Counts,
    /// The jobs that are running now.
    pub active: BTreeSet<Arc<str>>,
    pub failures: Vec<FailedJob>,
    /// What ended the run early.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FailedJob {
    pub job: Arc<str>,
    pub cause: Arc<str>,
}

/// The archive's last `limit` runs, newest first.
pub fn recent_runs(root: &Path, limit: u32) -> Result<Vec<Run>> {
    if !Ledger::path(root).exists() {
        return Ok(Vec::new());
    }
    Ledger::open(root)?.read(|db| {
        let mut newest = db.prepare("SELECT id, owner FROM runs ORDER BY id DESC LIMIT ?1")?;
        let newest: Vec<(i64, String)> = newest.query_map([limit], |row| row.try_into())?.collect::<Result<_, _>>()?;
        // Life is checked before the state is read, so that a run which ends in between is not
        // taken for killed.
        newest.iter().map(|(id, owner)| read_run(db, *id, owner::is_alive(root, owner))).collect()
    })
}

/// Checks the structure of the ledger, creating it if there is none.
pub fn check_ledger(root: &Path) -> Result<()> {
    let check = |db: &Connection| db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
    let verdict: String = Ledger::open(root)?.read(check)?;
    if verdict != "ok" {
        bail!(
            "the ledger {} is damaged: {verdict}\n\
             hint: remove that file; tasksets and finished attempts do not need it",
            Ledger::path(root).display()
        );
    }
    Ok(())
}

fn read_run(db: &Connection, id: i64, alive: bool) -> rusqlite::Result<Run> {
    let query = "SELECT command, json_quote(state), started_at, updated_at, counts, error FROM runs WHERE id = ?1";
    let mut run = db.query_row(query, [id], |row| {
        let time = |column| row.get(column).map(|it| Timestamp::from_millisecond(it).unwrap_or_default());
        Ok(Run {
            id: id.to_string(),
            command: row.get(0)?,
            state: parse(row, 1)?,
            started_at: time(2)?,
            updated_at: time(3)?,
            counts: parse(row, 4)?,
            active: BTreeSet::new(),
            failures: Vec::new(),
            error: row.get(5)?,
        })
    })?;
    if run.state == RunState::Running && !alive {
        run.state = RunState::Killed;
        run.counts.pending += std::mem::take(&mut run.counts.running);
    }
    if run.counts.running + run.counts.failed > 0 {
        let mut events = db.prepare_cached("SELECT event FROM events WHERE run = ?1 ORDER BY rowid")?;
        for event in events.query_map([id], |row| parse(row, 0))? {
            run.replay(event?);
        }
    }
    Ok(run)
}

impl Run {
    fn replay(&mut self, event: Event) {
        match event {
            Event::Started { job, .. } if self.state == RunState::Running => drop(self.active.insert(job)),
            Event::Finished { job, .. } | Event::Retrying { job, .. } | Event::Cancelled { job } => {
                self.active.remove(&job);
            }
            Event::Failed { job, cause } => {
                self.active.remove(&job);
                self.failures.push(FailedJob { job, cause });
            }
            Event::Repairing => self.failures.clear(),
            Event::Started { .. } | Event::Waiting { .. } => {}
        }
    }
}

fn parse<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}
