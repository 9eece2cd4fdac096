//! A build cache for each tree that is laid out.
//!
//! No tree ever sees what was built from another, so no compiler can take a stale file for a fresh one.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, chown, symlink};
use std::path::Path;

use crate::about;
use crate::protocol::{CACHE, SEED};
use crate::sys::user;

/// Holds the caches of the trees that were laid out earlier.
pub const PARKED: &str = "/sandbox/.parked";
/// A larger file of the seed is linked. Compilers rewrite only their small bookkeeping files.
const LARGEST_COPIED: u64 = 8 << 10;

#[derive(Default)]
pub struct Cache {
    tree: Option<String>,
}

impl Cache {
    pub fn park(&mut self) -> io::Result<()> {
        let Some(tree) = self.tree.take() else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(PARKED)?;
        fs::rename(CACHE, format!("{PARKED}/{tree}"))
    }

    pub fn open(&mut self, tree: String) -> io::Result<()> {
        if fs::rename(format!("{PARKED}/{tree}"), CACHE).is_err() {
            grow(SEED.as_ref(), CACHE.as_ref()).map_err(about(CACHE))?;
        }
        self.tree = Some(tree);
        Ok(())
    }
}

pub fn grow(seed: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    chown(folder, user(), user())?;
    for entry in fs::read_dir(seed).into_iter().flatten() {
        let entry = entry?;
        let (found, path) = (entry.metadata()?, folder.join(entry.file_name()));
        if found.is_dir() {
            grow(&entry.path(), &path)?;
        } else if found.is_file() && found.len() <= LARGEST_COPIED {
            fs::copy(entry.path(), &path)?;
            File::open(&path)?.set_modified(found.modified()?)?;
            chown(&path, user(), user())?;
        } else {
            symlink(entry.path(), path)?;
        }
    }
    Ok(())
}
