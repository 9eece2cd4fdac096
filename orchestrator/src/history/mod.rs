//! Runs as another process sees them.

mod why;
mod wiring;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use retro_store::Digest;
use rusqlite::{OptionalExtension, Row};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::why::{Change, Explanation, Reason};
use crate::cache::kept::{self, Record};
use crate::ledger::{Ledger, Live};
use crate::{Counts, Entry, Event, RunId, owner};

pub(crate) const RUNS_FOLDER: &str = "runs";
const LOGS_FOLDER: &str = "logs";
const MOST_FAILURES_LISTED: u32 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Finished,
    Failed,
    /// Stopped cleanly by a signal or its deadline.
    Interrupted,
    /// Stopped cleanly, because another process asked.
    Cancelled,
    /// Its process died without a word.
    #[default]
    Killed,
}

impl RunState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Cancelled => "cancelled",
            Self::Killed => "killed",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Run {
    #[serde(serialize_with = "as_text")]
    pub id: RunId,
    pub command: String,
    pub workflow: String,
    /// Where the command was given.
    pub folder: Option<PathBuf>,
    pub state: RunState,
    pub started_at: Timestamp,
    /// When it ended, or was last heard from.
    pub updated_at: Timestamp,
    pub counts: Counts,
    pub spent_usd: f64,
    /// For the work that is planned so far, if the like of it has been timed.
    pub time_left_ms: Option<u64>,
    /// The outage that it is waiting out.
    pub paused_by: Option<String>,
    /// The jobs that are running now.
    pub active: BTreeSet<Arc<str>>,
    pub failures: Vec<FailedJob>,
    /// What ended the run early.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FailedJob {
    /// Or a stage.
    pub job: Arc<str>,
    pub cause: Arc<str>,
}

/// A place in a run's events.
pub type Cursor = i64;

/// What a job was asked and what it gave, as JSON.
struct Recorded {
    manifest: String,
    output: String,
}

pub struct History {
    root: PathBuf,
    ledger: Ledger,
}

/// The folder of a run's own files. Most runs have none.
pub fn run_folder(root: &Path, run: RunId) -> PathBuf {
    root.join(format!("{RUNS_FOLDER}/{run}"))
}

/// It goes when the run is forgotten.
pub fn log_folder(root: &Path, run: RunId) -> PathBuf {
    run_folder(root, run).join(LOGS_FOLDER)
}

impl History {
    pub fn open(root: &Path) -> Result<Self> {
        Ok(Self { root: root.into(), ledger: Ledger::open(root)? })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Newest first.
    pub fn ids(&self, workflow: Option<&str>, limit: u32) -> Result<Vec<RunId>> {
        let query = "SELECT id FROM runs WHERE workflow = coalesce(?1, workflow) ORDER BY id DESC LIMIT ?2";
        self.ledger.read(|db| db.prepare(query)?.query_map((workflow, limit), |row| row.get(0))?.collect())
    }

    /// Newest first.
    pub fn recent(&self, limit: u32) -> Result<Vec<Run>> {
        self.ids(None, limit)?.into_iter().filter_map(|id| self.find(id).transpose()).collect()
    }

    /// With no id, the newest. One that was routine, such as a scheduled sync, gives way to any other of the last day.
    pub fn run(&self, id: Option<RunId>) -> Result<Run> {
        let query = "SELECT coalesce(
            (SELECT max(id) FROM runs WHERE NOT is_routine AND updated_at > (unixepoch() - 86400) * 1000),
            (SELECT max(id) FROM runs))";
        let id = if id.is_some() { id } else { self.ledger.read(|db| db.query_row(query, [], |row| row.get(0)))? };
        let id = id.context(
            "nothing has run in this archive\nhint: start with `retro jobs run FILE`, or name another with --root",
        )?;
        self.find(id)?.with_context(|| format!("there is no run {id}\nhint: `retro jobs status` lists them"))
    }

    pub fn find(&self, id: RunId) -> Result<Option<Run>> {
        let query =
            "SELECT command, workflow, folder, json_quote(state), started_at, updated_at, counts, spent, error, live
                     FROM runs WHERE id = ?1";
        let found = self.ledger.read(|db| {
            let owner = db.query_row("SELECT owner FROM runs WHERE id = ?1", [id], |row| row.get::<_, String>(0));
            // Life is checked before the state is read, so that a run which ends in between is not taken for killed.
            let is_alive = owner.optional()?.is_some_and(|owner| owner::is_alive(&self.root, &owner));
            db.query_row(query, [id], |row| read_run(id, row, is_alive)).optional()
        })?;
        found.map(|run| Ok(Run { failures: self.failures(id)?, ..run })).transpose()
    }

    /// Up to `limit` events after `cursor`, each with the cursor that follows it.
    pub fn entries(&self, run: RunId, cursor: Cursor, limit: u32) -> Result<Vec<(Cursor, Entry)>> {
        let query = "SELECT rowid, at, stage, event FROM events WHERE run = ?1 AND rowid > ?2 ORDER BY rowid LIMIT ?3";
        let rows = |db: &rusqlite::Connection| {
            db.prepare_cached(query)?.query_map((run, cursor, limit), read_entry)?.collect()
        };
        self.ledger.read(rows)
    }

    pub fn all_entries(&self, run: RunId) -> Result<Vec<Entry>> {
        Ok(self.entries(run, 0, u32::MAX)?.into_iter().map(|(_, entry)| entry).collect())
    }

    pub fn ask_to_stop(&self, run: RunId) -> Result<()> {
        self.ledger.write(|db| db.execute("UPDATE runs SET is_asked_to_stop = 1 WHERE id = ?1", [run]).map(drop))
    }

    /// Returns whether the ledger was whole. If it was not, it has been rebuilt.
    pub fn check(&self) -> Result<bool> {
        let verdict: String = self.ledger.read(|db| db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)))?;
        if verdict != "ok" {
            self.ledger.rebuild()?;
        }
        Ok(!self.take_rebuilt())
    }

    /// Whether the ledger was found damaged since this was last asked.
    pub fn take_rebuilt(&self) -> bool {
        self.ledger.take_rebuilt()
    }

    /// Forgets the runs that ended before `time`, but for the newest, whose number the next one needs.
    pub(crate) fn forget_before(&self, time: Timestamp) -> Result<()> {
        let query = "SELECT id, owner FROM runs WHERE updated_at < ?1 AND id < (SELECT max(id) FROM runs)";
        let mut old: Vec<(RunId, String)> = self
            .ledger
            .read(|db| db.prepare(query)?.query_map([time.as_millisecond()], |row| row.try_into())?.collect())?;
        old.retain(|(_, owner)| !owner::is_alive(&self.root, owner));
        self.ledger.write(|db| {
            for (id, _) in &old {
                db.execute("DELETE FROM events WHERE run = ?1", [id])?;
                db.execute("DELETE FROM runs WHERE id = ?1", [id])?;
            }
            let superseded = "rowid NOT IN (SELECT max(rowid) FROM history GROUP BY series)";
            db.execute(&format!("DELETE FROM history WHERE run NOT IN (SELECT id FROM runs) AND {superseded}"), [])
        })?;
        for (id, _) in old {
            let _ = fs::remove_dir_all(log_folder(&self.root, id));
            let _ = fs::remove_dir(run_folder(&self.root, id));
        }
        self.ledger.compact();
        Ok(())
    }

    /// A stage is listed only if none of its jobs is.
    fn failures(&self, run: RunId) -> Result<Vec<FailedJob>> {
        let query =
            "SELECT rowid, at, stage, event FROM events INDEXED BY failures WHERE run = ?1 AND is_failure LIMIT ?2";
        let entries: Vec<_> = self
            .ledger
            .read(|db| db.prepare_cached(query)?.query_map((run, MOST_FAILURES_LISTED), read_entry)?.collect())?;
        let mut explained = BTreeSet::new();
        let failure = |(_, Entry { stage, event, .. })| match (explained.insert(stage.clone()), event) {
            (_, Event::Failed { job, cause }) => Some(FailedJob { job, cause }),
            (true, Event::StageEnded { detail, .. }) => Some(FailedJob { job: stage?, cause: detail.into() }),
            _ => None,
        };
        Ok(entries.into_iter().filter_map(failure).collect())
    }

    /// `None` if it has been cleaned up.
    fn recorded(&self, key: Digest) -> Result<Option<Recorded>> {
        let query = "SELECT manifest, output FROM results WHERE key = ?1";
        let read = |row: &Row| Ok(Recorded { manifest: row.get(0)?, output: row.get(1)? });
        let in_file = || {
            let bytes = fs::read(kept::path_in(&self.root, key)).ok()?;
            Record::parse(&bytes, key)
                .map(|it| Recorded { manifest: it.manifest.get().into(), output: it.output.get().into() })
        };
        Ok(self
            .ledger
            .read(|db| db.prepare_cached(query)?.query_row([key.as_bytes()], read).optional())?
            .or_else(in_file))
    }
}

fn read_run(id: RunId, row: &Row, is_alive: bool) -> rusqlite::Result<Run> {
    let (mut state, mut counts, mut live): (RunState, Counts, Live) = (parse(row, 3)?, parse(row, 6)?, parse(row, 9)?);
    if state == RunState::Running && !is_alive {
        state = RunState::Killed;
        counts.pending += std::mem::take(&mut counts.running);
    }
    if state != RunState::Running {
        live = Live::default();
    }
    Ok(Run {
        id,
        command: row.get(0)?,
        workflow: row.get(1)?,
        folder: row.get::<_, Option<String>>(2)?.map(Into::into),
        state,
        started_at: time(row, 4)?,
        updated_at: time(row, 5)?,
        counts,
        spent_usd: row.get(7)?,
        time_left_ms: live.due_at.map(|due| due.duration_since(Timestamp::now()).as_millis().max(0) as u64),
        paused_by: live.paused_by,
        active: live.active,
        failures: Vec::new(),
        error: row.get(8)?,
    })
}

fn read_entry(row: &Row) -> rusqlite::Result<(Cursor, Entry)> {
    let event = serde_json::from_slice(row.get_ref(3)?.as_bytes()?);
    let event = event.unwrap_or_else(|_| Event::Warning { text: "an event cannot be read".into() });
    Ok((row.get(0)?, Entry { at: time(row, 1)?, stage: row.get::<_, Option<String>>(2)?.map(Into::into), event }))
}

fn time(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    row.get(column).map(|millis| Timestamp::from_millisecond(millis).unwrap_or_default())
}

fn parse<T: DeserializeOwned + Default>(row: &Row, column: usize) -> rusqlite::Result<T> {
    Ok(serde_json::from_slice(row.get_ref(column)?.as_bytes()?).unwrap_or_default())
}

fn as_text<S: serde::Serializer>(id: &RunId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}
