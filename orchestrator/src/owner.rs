//! Which processes are alive. Each holds a lock on a file of its own, and the kernel lets go of it
//! when the process dies. There is no timeout or heartbeat, so a sleeping laptop keeps its claims.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use retro_store::{At, Digest, Store};

/// This process, as other users of the archive know it.
pub struct Owner {
    id: String,
    archive_id: String,
    folder: PathBuf,
    _lock: File,
}

impl Owner {
    pub fn register(store: &Store) -> Result<Self> {
        let folder = folder(store.root());
        fs::create_dir_all(&folder).at(&folder)?;
        // Under this lock, nobody takes our file for a dead one between its creation and its locking.
        let (_registry, archive_id) = lock_archive_id(store)?;
        for entry in fs::read_dir(&folder).at(&folder)?.flatten() {
            if !is_locked(&entry.path()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let id = random_id();
        let path = folder.join(&id);
        let lock = File::create_new(&path).at(&path)?;
        lock.lock().at(&path)?;
        Ok(Self { id, archive_id, folder, _lock: lock })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Tells this archive from every other, its own copies included.
    pub fn archive_id(&self) -> &str {
        &self.archive_id
    }

    /// Whether the process with the owner id `other` is running.
    pub fn sees_alive(&self, other: &str) -> bool {
        is_locked(&self.folder.join(other))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(&self.id));
    }
}

pub(crate) fn is_alive(root: &Path, owner: &str) -> bool {
    is_locked(&folder(root).join(owner))
}

fn folder(root: &Path) -> PathBuf {
    root.join("store/owners")
}

/// When in doubt, an owner is alive: its work is then waited for rather than done twice.
fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        // Shared, so that two who look at once do not take each other for the owner.
        Ok(file) => matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_))),
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

fn lock_archive_id(store: &Store) -> Result<(File, String)> {
    let path = store.root().join("store/id");
    let mut file = File::options().read(true).append(true).create(true).open(&path).at(&path)?;
    file.lock().at(&path)?;
    let mut seed = Vec::new();
    if file.read_to_end(&mut seed).at(&path)? == 0 {
        seed = random_id().into_bytes();
        file.write_all(&seed).at(&path)?;
    }
    seed.extend(store.root().as_os_str().as_encoded_bytes());
    Ok((file, Digest::of(seed).prefix(16)))
}

fn random_id() -> String {
    // The clock and process id keep ids apart even where the generator's own seed repeats.
    let seed = (fastrand::u64(..), std::process::id(), jiff::Timestamp::now().to_string());
    Digest::of_json(&seed).prefix(16)
}
