use rusqlite::{Connection, Transaction, TransactionBehavior};

/// Step `n` takes the schema from version `n` to `n + 1`. Times are in milliseconds.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE runs (
        id INTEGER PRIMARY KEY, owner TEXT NOT NULL, command TEXT NOT NULL, state TEXT NOT NULL,
        started_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, counts TEXT NOT NULL, error TEXT
    );
    CREATE TABLE events (run INTEGER NOT NULL, at INTEGER NOT NULL, event TEXT NOT NULL);
    CREATE INDEX events_by_run ON events (run);
    CREATE TABLE results (
        key BLOB PRIMARY KEY, job TEXT NOT NULL, manifest TEXT NOT NULL,
        digest BLOB NOT NULL, output TEXT NOT NULL
    );
    CREATE TABLE claims (key BLOB PRIMARY KEY, run INTEGER NOT NULL) WITHOUT ROWID;",
    "DROP TABLE claims;
    ALTER TABLE runs ADD folder TEXT;
    ALTER TABLE runs ADD workflow TEXT NOT NULL DEFAULT 'retro';
    ALTER TABLE runs ADD live TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE runs ADD spent REAL NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD is_routine INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD is_asked_to_stop INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX routine_runs ON runs (id) WHERE is_routine;
    ALTER TABLE events ADD stage TEXT;
    ALTER TABLE events ADD is_failure INTEGER NOT NULL DEFAULT 0;
    UPDATE events SET is_failure = 1 WHERE event LIKE '{\"type\":\"failed\"%';
    CREATE INDEX failures ON events (run) WHERE is_failure;
    ALTER TABLE results ADD made_at INTEGER NOT NULL DEFAULT 0;
    UPDATE results SET made_at = unixepoch() * 1000;
    CREATE TABLE history (run INTEGER NOT NULL, series TEXT NOT NULL, job TEXT NOT NULL, key BLOB NOT NULL);
    CREATE TABLE paces (work TEXT PRIMARY KEY, millis REAL NOT NULL) WITHOUT ROWID;",
];

/// Returns false if a newer release wrote the database.
pub fn migrate(db: &Connection) -> rusqlite::Result<bool> {
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(steps) = MIGRATIONS.get(version as usize..) else { return Ok(false) };
    for (step, version) in steps.iter().zip(version + 1..) {
        let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(true)
}
