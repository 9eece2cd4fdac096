//! What a run writes to the ledger.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use retro_store::Digest;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Ledger, inode_of};
use crate::history::{RUNS_FOLDER, RunState};
use crate::key::Manifest;
use crate::{Counts, Entry, Event, Invocation, RunId, StageEnd};

/// A run of cheap jobs that went well, such as a scheduled sync, is forgotten after this many later runs.
const ROUTINE_RUNS_KEPT: i64 = 200;
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

pub(crate) struct RunRow {
    pub id: RunId,
    pub owner: String,
    pub invocation: Invocation,
    pub started_at: Timestamp,
    last_sign: Cell<Instant>,
}

/// What a run has to record since its last transaction.
#[derive(Default)]
pub(crate) struct Batch {
    pub entries: Vec<Entry>,
    pub ran: Vec<Ran>,
    pub paces: Vec<(String, f64)>,
}

pub(crate) struct Ran {
    pub job: Arc<str>,
    pub series: String,
    pub manifest: Manifest,
    /// Unless it is kept in a file.
    pub output: Option<(Digest, String)>,
}

/// What holds only while a run is live.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Live {
    pub active: BTreeSet<Arc<str>>,
    pub due_at: Option<Timestamp>,
    pub paused_by: Option<String>,
}

impl Ledger {
    pub fn begin_run(&self, owner: &str, invocation: Invocation) -> Result<RunRow> {
        // Folders of runs outlive the ledger, and keep their numbers.
        let last_in_files = || {
            let folders = fs::read_dir(self.root.join(RUNS_FOLDER)).into_iter().flatten().flatten();
            folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).max().unwrap_or(0)
        };
        self.write(|db| {
            let last: Option<RunId> = db.query_row("SELECT max(id) FROM runs", [], |row| row.get(0))?;
            let (id, owner) = (last.unwrap_or(0).max(last_in_files()) + 1, owner.into());
            let run = RunRow {
                id,
                owner,
                invocation: invocation.clone(),
                started_at: Timestamp::now(),
                last_sign: Instant::now().into(),
            };
            let routine = "(SELECT id FROM runs WHERE is_routine AND id < ?1)";
            db.execute(&format!("DELETE FROM events WHERE run IN {routine}"), [id - ROUTINE_RUNS_KEPT])?;
            db.execute(&format!("DELETE FROM runs WHERE id IN {routine}"), [id - ROUTINE_RUNS_KEPT])?;
            run.insert(db).map(|()| run)
        })
    }

    /// For a live run to call often. It follows a ledger that has been replaced, and leaves a sign of life every few
    /// seconds, so that the time of a kill is known.
    pub fn attend(&self, run: &RunRow) -> Result<()> {
        let is_replaced = self.inode.get() != inode_of(&Self::path(&self.root));
        if is_replaced {
            self.connect(false)?;
        }
        if is_replaced || run.last_sign.get().elapsed() > SIGN_OF_LIFE {
            run.last_sign.set(Instant::now());
            self.write(|db| {
                run.insert(db).and(db.execute("UPDATE runs SET updated_at = ?2 WHERE id = ?1", (run.id, now())))
            })?;
        }
        Ok(())
    }

    pub fn end_run(&self, run: &RunRow, state: RunState, error: Option<&str>, is_routine: bool) -> Result<()> {
        self.write(|db| {
            run.insert(db)?;
            let update = "UPDATE runs SET state = ?2, error = ?3, updated_at = ?4, is_routine = ?5 WHERE id = ?1";
            db.execute(update, params![run.id, state.name(), error, now(), is_routine]).map(drop)
        })
    }

    /// `progress` is `None` for work that is appended to a run which has ended.
    pub fn record(&self, id: RunId, batch: &Batch, progress: Option<(&RunRow, Counts, &Live)>) -> Result<()> {
        self.write(|db| {
            if let Some((run, counts, live)) = progress {
                run.insert(db)?;
                db.prepare_cached("UPDATE runs SET counts = ?2, live = ?3, updated_at = ?4 WHERE id = ?1")?
                    .execute(params![id, json(&counts), json(live), now()])?;
            }
            let mut insert = db.prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5)")?;
            for Entry { at, stage, event } in &batch.entries {
                let is_failure =
                    matches!(event, Event::Failed { .. } | Event::StageEnded { end: StageEnd::Failed, .. });
                let row = (id, at.as_millisecond(), json(event), stage.as_deref(), is_failure && progress.is_some());
                insert.execute(row)?;
                match event {
                    Event::Spent { usd } => {
                        db.execute("UPDATE runs SET spent = spent + ?2 WHERE id = ?1", (id, usd))?
                    }
                    // The next pass says again what still fails.
                    Event::Repairing | Event::Paused { .. } if progress.is_some() => {
                        db.execute("UPDATE events SET is_failure = 0 WHERE run = ?1 AND is_failure", [id])?
                    }
                    _ => 0,
                };
            }
            let mut remember = db.prepare_cached("INSERT INTO history VALUES (?1, ?2, ?3, ?4)")?;
            let (mut insert, at) = (db.prepare_cached("REPLACE INTO results VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?, now());
            for Ran { job, series, manifest: Manifest { key, text }, output } in &batch.ran {
                remember.execute((id, series, &**job, key.as_bytes()))?;
                if let Some((digest, output)) = output {
                    insert.execute((key.as_bytes(), &**job, &**text, digest.as_bytes(), output, at))?;
                }
            }
            let mut pace = db.prepare_cached("REPLACE INTO paces VALUES (?1, ?2)")?;
            batch.paces.iter().try_for_each(|(work, millis)| pace.execute((work, millis)).map(drop))
        })
    }

    /// How long each sort of work took in earlier runs.
    pub fn paces(&self) -> Result<HashMap<String, f64>> {
        self.read(|db| db.prepare("SELECT work, millis FROM paces")?.query_map([], |row| row.try_into())?.collect())
    }

    pub fn is_asked_to_stop(&self, run: RunId) -> bool {
        let query = "SELECT is_asked_to_stop FROM runs WHERE id = ?1";
        matches!(
            self.read(|db| db.prepare_cached(query)?.query_row([run], |row| row.get(0)).optional()),
            Ok(Some(true))
        )
    }
}

impl RunRow {
    /// Unless it is there: the ledger may have been rebuilt since the run began.
    fn insert(&self, db: &Connection) -> rusqlite::Result<()> {
        let Self { id, owner, invocation: Invocation { command, folder, workflow }, started_at, .. } = self;
        let (state, at, counts) = (RunState::Running.name(), started_at.as_millisecond(), json(&Counts::default()));
        db.prepare_cached(
            "INSERT OR IGNORE INTO runs (id, owner, command, folder, workflow, state, started_at, updated_at, counts)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8)",
        )?
        .execute((id, owner, command, folder.to_str(), workflow, state, at, counts))
        .map(drop)
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}
