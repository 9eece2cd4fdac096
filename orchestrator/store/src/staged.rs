//! Files that appear whole, or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{At, Result};

/// A file that is being written. It is removed if it is dropped before it is placed.
pub struct Staged(pub(crate) NamedTempFile);

impl Staged {
    pub fn file(&mut self) -> &mut File {
        self.0.as_file_mut()
    }

    pub fn place(self, path: &Path) -> Result<()> {
        match self.0.persist(path) {
            Err(failed) if failed.error.kind() == ErrorKind::NotFound => {
                create_parent(path)?;
                failed.file.persist(path)
            }
            placed => placed,
        }
        .map(drop)
        .at(path)
    }

    /// Returns false if there is a file already.
    pub fn place_if_absent(self, path: &Path) -> Result<bool> {
        create_parent(path)?;
        match self.0.persist_noclobber(path) {
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            placed => placed.map(|_| true).at(path),
        }
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).at(parent))
}

/// Replaces a file outside the archive in one step. A link stays a link, and the file keeps its permissions.
pub fn replace_users_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = if path.is_symlink() { path.canonicalize()? } else { std::path::absolute(path)? };
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut staged = NamedTempFile::new_in(folder)?;
    staged.write_all(bytes)?;
    if let Ok(before) = path.metadata() {
        staged.as_file().set_permissions(before.permissions())?;
    }
    staged.as_file().sync_all()?;
    staged.persist(path).map(drop).map_err(Into::into)
}
