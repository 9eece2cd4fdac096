//! Who is doing a job. A claim is a lock on a file, so it lapses with its process and outlives the ledger.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use retro_store::{At, Digest};

use crate::RunId;

pub(crate) struct Claim {
    path: PathBuf,
    _lock: File,
}

/// Another claim's run, if it has said which it is.
pub(crate) struct Held(pub Option<RunId>);

pub(crate) fn folder(root: &Path) -> PathBuf {
    root.join("store/claims")
}

impl Claim {
    pub fn take(root: &Path, key: Digest, run: RunId) -> Result<Result<Self, Held>> {
        let path = folder(root).join(key.to_string());
        loop {
            let mut file = File::options().read(true).append(true).create(true).open(&path).at(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    let holders = io::read_to_string(file).unwrap_or_default();
                    return Ok(Err(Held(holders.lines().last().and_then(|run| run.parse().ok()))));
                }
                locked => locked.at(&path)?,
            }
            // The last holder may have removed the file since it was opened.
            if file.metadata().at(&path)?.nlink() > 0 {
                let _ = file.write_all(format!("{run}\n").as_bytes());
                return Ok(Ok(Self { path, _lock: file }));
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
