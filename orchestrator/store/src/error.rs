use std::io;
use std::path::{Path, PathBuf};

use crate::Digest;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the stored object {0} is missing or damaged\n\
         hint: run the command that made it again; it is rebuilt from its source"
    )]
    Damaged(Digest),
    #[error(
        "cannot write {}: the disk is full\n\
         hint: free some space and run the same command again; finished work is kept",
        .0.display()
    )]
    DiskFull(PathBuf),
    #[error(
        "cannot use {}: {cause}\n\
         hint: check that path and its permissions, or name another archive with --root",
        path.display()
    )]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "cannot read {}: {cause}\n\
         hint: if a newer retro wrote it, upgrade; otherwise remove it and run the command that made it",
        path.display()
    )]
    Unreadable { path: PathBuf, cause: String },
}

/// Names the path that an I/O error is about.
pub trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            let (path, cause) = (path.as_ref().to_owned(), cause.into());
            if let Some(Error::Damaged(digest)) = cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                return Error::Damaged(*digest);
            }
            match cause.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull(path),
                _ => Error::Io { path, cause },
            }
        })
    }
}
