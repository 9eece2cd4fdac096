//! The SQLite database of runs, events and cheap jobs' outputs. All of it can be lost without losing
//! paid work, so one that is damaged is set aside and begun again.

mod runs;
mod schema;

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use retro_store::{At, Digest};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};

pub(crate) use self::runs::{Batch, Live, Ran, RunRow};

/// Releases up to 3.51.2 can corrupt a WAL database that several processes write.
const _: () = assert!(rusqlite::ffi::SQLITE_VERSION_NUMBER > 3_051_002);

pub(crate) struct Ledger {
    root: PathBuf,
    db: RefCell<Connection>,
    /// Of the file that `db` has open.
    inode: Cell<Option<u64>>,
    was_rebuilt: Cell<bool>,
}

/// While it lives, reads share one lock. Nothing may be written meanwhile.
pub(crate) struct Reading<'a>(&'a Ledger);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let _ = self.0.db.borrow().execute_batch("COMMIT");
    }
}

impl Ledger {
    pub fn path(root: &Path) -> PathBuf {
        root.join("store/ledger.sqlite")
    }

    /// An archive that does not exist has an empty ledger, and is not created.
    pub fn open(root: &Path) -> Result<Self> {
        let db = RefCell::new(Connection::open_in_memory()?);
        let ledger = Self { root: root.into(), db, inode: Cell::default(), was_rebuilt: Cell::default() };
        if root.join("store").is_dir() {
            refuse_network_file_system(root)?;
            ledger.connect(false)?;
        } else {
            schema::migrate(&ledger.db.borrow())?;
        }
        Ok(ledger)
    }

    /// Whether it was found damaged since this was last asked.
    pub fn take_rebuilt(&self) -> bool {
        self.was_rebuilt.take()
    }

    /// A cheap job's output. One that does not match its digest is a miss.
    pub fn result(&self, key: Digest) -> Result<Option<String>> {
        let whole = |row: &rusqlite::Row| {
            let (digest, output) = (row.get_ref(0)?.as_bytes().ok(), row.get_ref(1)?.as_bytes().unwrap_or_default());
            Ok((digest == Some(Digest::of(output).as_bytes())).then(|| String::from_utf8_lossy(output).into_owned()))
        };
        let query = "SELECT digest, output FROM results WHERE key = ?1";
        self.read(|db| db.prepare_cached(query)?.query_row([key.as_bytes()], whole).optional()).map(Option::flatten)
    }

    pub fn reading(&self) -> Reading<'_> {
        let _ = self.db.borrow().execute_batch("BEGIN");
        Reading(self)
    }

    pub fn read<T>(&self, query: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut answer = query(&self.db.borrow());
        if answer.as_ref().is_err_and(is_damage) {
            self.rebuild()?;
            answer = query(&self.db.borrow());
        }
        answer.map_err(|error| self.explain(error))
    }

    pub fn write<T>(&self, change: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.read(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit().map(|()| value)
        })
    }

    pub fn rebuild(&self) -> Result<()> {
        self.connect(true)
    }

    /// Gives unused pages back to the disk, if there is room to do that.
    pub fn compact(&self) {
        let db = self.db.borrow();
        if db.pragma_query_value(None, "freelist_count", |row| row.get(0)).is_ok_and(|pages: i64| pages > 64) {
            let _ = db.execute_batch("PRAGMA busy_timeout = 1000; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }

    fn connect(&self, is_damaged: bool) -> Result<()> {
        let (path, folder) = (Self::path(&self.root), self.root.join("store"));
        // SQLite does not wait for a busy database when it switches to WAL.
        let setup = File::open(&folder).at(&folder)?;
        setup.lock().at(&folder)?;
        let inode = || inode_of(&path);
        let connect = |set_aside: bool| -> rusqlite::Result<_> {
            if set_aside {
                self.was_rebuilt.set(true);
                let _ = fs::rename(&path, path.with_extension("damaged"));
            }
            if inode().is_none() {
                // A process that has the old ledger open goes on using these.
                for extension in ["sqlite-wal", "sqlite-shm"] {
                    let _ = fs::remove_file(path.with_extension(extension));
                }
            }
            let db = Connection::open(&path)?;
            db.busy_timeout(Duration::from_mins(1))?;
            // WAL's shared index needs space, and a clean-up must be able to read the ledger of a full disk.
            if self.is_disk_nearly_full()
                && !path.with_extension("sqlite-shm").metadata().is_ok_and(|it| it.len() > 4096)
            {
                db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
            }
            db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768")?;
            Ok(schema::migrate(&db)?.then_some(db))
        };
        // Another process may have rebuilt it already.
        let connected = connect(is_damaged && inode() == self.inode.get());
        let connected = if connected.as_ref().is_err_and(is_damage) { connect(true) } else { connected };
        let Some(db) = connected.map_err(|error| self.explain(error))? else {
            bail!("{} was written by a newer retro\nhint: upgrade retro", path.display());
        };
        self.db.replace(db);
        self.inode.set(inode());
        Ok(())
    }

    fn is_disk_nearly_full(&self) -> bool {
        rustix::fs::statvfs(&self.root).is_ok_and(|free| free.f_bavail * free.f_frsize < 64 << 10)
    }

    fn explain(&self, error: rusqlite::Error) -> anyhow::Error {
        let path = Self::path(&self.root);
        // SQLite calls a full disk an I/O error when it is the WAL's index that cannot grow.
        if error.sqlite_error_code() == Some(ErrorCode::DiskFull) || self.is_disk_nearly_full() {
            return retro_store::Error::DiskFull(path).into();
        }
        anyhow!(
            "cannot use the ledger {}: {error}\n\
             hint: check that file's permissions, or remove it; tasksets and finished attempts do not need it",
            path.display()
        )
    }
}

fn inode_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|it| it.ino())
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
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
