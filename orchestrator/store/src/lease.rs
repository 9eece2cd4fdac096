//! Keeps a clean-up and the work that needs the store apart.

use std::fs::{File, TryLockError};

use crate::{At, Result, Store};

/// A lock that ends when it is dropped, or with its process.
pub struct Lease {
    _lock: File,
}

impl Store {
    /// While it is held, no object is removed. It waits for a clean-up that is under way.
    pub fn lease(&self) -> Result<Lease> {
        let file = self.lease_file()?;
        file.lock_shared().at(self.root()).map(|()| Lease { _lock: file })
    }

    /// For a clean-up. `None` while anyone else has a lease.
    pub fn sole_lease(&self) -> Result<Option<Lease>> {
        let file = self.lease_file()?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.at(self.root()).map(|()| Some(Lease { _lock: file })),
        }
    }

    /// A folder, since that needs no space on a full disk.
    fn lease_file(&self) -> Result<File> {
        File::open(self.staging()).at(self.staging())
    }
}
