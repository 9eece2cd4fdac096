//! The SQLite database of runs, events, claims and cheap jobs' outputs. All of it can be lost
//! without losing paid work.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use retro_store::{At, Digest};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior, params};

use crate::worker::Manifest;
use crate::{Counts, Event, Owner, RunState};

/// Step `n` takes the schema from version `n` to `n + 1`.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, owner TEXT NOT NULL, command TEXT NOT NULL, state TEXT NOT NULL,
        started_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, counts TEXT NOT NULL, error TEXT
    );
    CREATE TABLE events (run INTEGER NOT NULL, at INTEGER NOT NULL, event TEXT NOT NULL);
    CREATE INDEX events_by_run ON events (run);
    CREATE TABLE results (
        key BLOB PRIMARY KEY, job TEXT NOT NULL, manifest TEXT NOT NULL,
        digest BLOB NOT NULL, output TEXT NOT NULL
    );
    CREATE TABLE claims (key BLOB PRIMARY KEY, run INTEGER NOT NULL) WITHOUT ROWID;
"];

/// Releases up to 3.51.2 can corrupt a WAL database that several processes write.
const _: () = assert!(rusqlite::ffi::SQLITE_VERSION_NUMBER > 3_051_002);

pub(crate) struct Ledger {
    db: Connection,
    path: PathBuf,
}

/// What a run has to record since its last transaction.
#[derive(Default)]
pub(crate) struct Batch {
    pub events: Vec<Event>,
    pub results: Vec<(Arc<str>, Manifest, String)>,
    pub released: Vec<Digest>,
}

impl Batch {
    /// Whether a costly job has begun or ended.
    pub fn is_urgent(&self) -> bool {
        !self.released.is_empty()
            || self.events.iter().any(|event| matches!(event, Event::Started { costly: true, .. }))
    }
}

impl Ledger {
    pub fn path(root: &Path) -> PathBuf {
        root.join("store/ledger.sqlite")
    }

    pub fn open(root: &Path) -> Result<Self> {
        let path = Self::path(root);
        refuse_network_file_system(root)?;
        // SQLite does not wait for a busy database when it switches to WAL.
        let folder = root.join("store");
        let setup = File::open(&folder).at(&folder)?;
        setup.lock().at(&folder)?;

        let db = Connection::open(&path).map_err(|error| explain(&path, error))?;
        let ledger = Self { db, path };
        let version: u32 = ledger.read(|db| {
            db.busy_timeout(Duration::from_secs(60))?;
            db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
            db.pragma_query_value(None, "user_version", |row| row.get(0))
        })?;
        let Some(steps) = MIGRATIONS.get(version as usize..) else {
            bail!("{} was written by a newer retro\nhint: upgrade retro", ledger.path.display());
        };
        for (step, version) in steps.iter().zip(version + 1..) {
            ledger.write(|db| {
                db.execute_batch(step)?;
                db.pragma_update(None, "user_version", version)
            })?;
        }
        Ok(ledger)
    }

    pub fn begin_run(&self, owner: &Owner, command: &str) -> Result<i64> {
        self.write(|db| {
            db.query_row(
                "INSERT INTO runs (owner, command, state, started_at, updated_at, counts)
                 VALUES (?1, ?2, ?3, ?4, ?4, ?5) RETURNING id",
                params![owner.id(), command, RunState::Running.name(), now(), json(&Counts::default())],
                |row| row.get(0),
            )
        })
    }

    pub fn end_run(&self, run: i64, state: RunState, error: Option<String>) -> Result<()> {
        self.write(|db| {
            db.execute("DELETE FROM claims WHERE run = ?1", [run])?;
            let update = "UPDATE runs SET state = ?2, error = ?3, updated_at = ?4 WHERE id = ?1";
            db.execute(update, params![run, state.name(), error, now()]).map(drop)
        })
    }

    pub fn record(&self, run: i64, batch: &Batch, counts: Counts) -> Result<()> {
        let at = now();
        self.write(|db| {
            let mut insert = db.prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3)")?;
            for event in &batch.events {
                insert.execute(params![run, at, json(event)])?;
            }
            let mut insert = db.prepare_cached("REPLACE INTO results VALUES (?1, ?2, ?3, ?4, ?5)")?;
            for (job, manifest, output) in &batch.results {
                let (key, digest) = (manifest.key.as_bytes(), Digest::of(output));
                insert.execute(params![key, &**job, &*manifest.text, digest.as_bytes(), output])?;
            }
            let mut release = db.prepare_cached("DELETE FROM claims WHERE key = ?1 AND run = ?2")?;
            for key in &batch.released {
                release.execute(params![key.as_bytes(), run])?;
            }
            db.prepare_cached("UPDATE runs SET counts = ?2, updated_at = ?3 WHERE id = ?1")?
                .execute(params![run, json(&counts), at])
                .map(drop)
        })
    }

    /// A cheap job's output. One that does not match its digest is a miss.
    pub fn result(&self, key: Digest) -> Result<Option<String>> {
        let row: Option<(Vec<u8>, Vec<u8>)> = self.read(|db| {
            db.prepare_cached("SELECT digest, CAST(output AS BLOB) FROM results WHERE key = ?1")?
                .query_row([key.as_bytes()], |row| row.try_into())
                .optional()
        })?;
        let whole = row.filter(|(digest, output)| Digest::of(output).as_bytes()[..] == *digest);
        Ok(whole.and_then(|(_, output)| String::from_utf8(output).ok()))
    }

    /// While it lives, reads share one lock. Nothing may be written meanwhile.
    pub fn reading(&self) -> Option<Transaction<'_>> {
        self.db.unchecked_transaction().ok()
    }

    /// Claims `key` for `run`, or returns the live run that holds it.
    pub fn claim(&self, key: Digest, run: i64, us: &Owner) -> Result<Option<i64>> {
        self.write(|db| {
            let holder: Option<(i64, String)> = db
                .prepare_cached("SELECT run, owner FROM claims JOIN runs ON id = run WHERE key = ?1")?
                .query_row([key.as_bytes()], |row| row.try_into())
                .optional()?;
            if let Some((holder, _)) = holder.filter(|(_, owner)| us.sees_alive(owner)) {
                return Ok(Some(holder));
            }
            db.prepare_cached("REPLACE INTO claims VALUES (?1, ?2)")?.execute(params![key.as_bytes(), run])?;
            Ok(None)
        })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.db).map_err(|error| explain(&self.path, error))
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.read(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit().map(|()| value)
        })
    }
}

fn explain(path: &Path, error: rusqlite::Error) -> anyhow::Error {
    // SQLite calls a full disk an I/O error when it is the WAL's index that cannot grow.
    let free = path.parent().and_then(|folder| rustix::fs::statvfs(folder).ok());
    let nearly_full = free.is_some_and(|free| free.f_bavail * free.f_frsize < 64 << 10);
    let hint = match error.sqlite_error_code() {
        code if code == Some(ErrorCode::DiskFull) || nearly_full => {
            return retro_store::Error::DiskFull(path.to_owned()).into();
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "remove that file and run the command again; tasksets and finished attempts do not need it"
        }
        _ => "check that file's permissions, and run `retro doctor`",
    };
    anyhow!("cannot use the ledger {}: {error}\nhint: {hint}", path.display())
}

/// WAL needs shared memory and claims need locks that die with their process. Neither holds there.
#[cfg(target_os = "linux")]
fn refuse_network_file_system(root: &Path) -> Result<()> {
    const NFS_SMB_SMB2_CIFS: [u32; 4] = [0x6969, 0x517B, 0xFE53_4D42, 0xFF53_4D42];
    if NFS_SMB_SMB2_CIFS.contains(&(rustix::fs::statfs(root).at(root)?.f_type as u32)) {
        bail!(
            "the archive {} is on a network file system\nhint: name a folder on a local disk with --root",
            root.display()
        );
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn refuse_network_file_system(_: &Path) -> Result<()> {
    Ok(())
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}
