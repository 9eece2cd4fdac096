//! The archive's readable files. A reader sees the old file or folder or the new one, never a part.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::staged::create_parent;
use crate::{At, Digest, Entry, Error, Kind, Result, Store, Tree};

enum Content {
    Bytes(Vec<u8>),
    Stored(Entry),
}

/// The contents of a folder that is published in one step.
#[derive(Default)]
#[must_use]
pub struct Folder(BTreeMap<String, Content>);

impl Folder {
    pub fn text(mut self, name: &str, text: impl Into<Vec<u8>>) -> Self {
        self.0.insert(name.to_owned(), Content::Bytes(text.into()));
        self
    }

    pub fn json(self, name: &str, value: &impl Serialize) -> Self {
        self.text(name, pretty(value))
    }

    /// A stored blob. One of the folder's own files must name its digest, or that of the job
    /// output it belongs to: a published blob is checked for its presence only.
    pub fn blob(self, name: &str, digest: Digest) -> Self {
        self.entry(name, Entry::file(digest))
    }

    pub fn entry(mut self, name: &str, entry: Entry) -> Self {
        self.0.insert(name.to_owned(), Content::Stored(entry));
        self
    }

    pub fn tree(mut self, name: &str, tree: &Tree) -> Self {
        self.0.extend(tree.iter().map(|(path, it)| (format!("{name}/{path}"), Content::Stored(it))));
        self
    }

    /// Makes `path` hold these files, unless it does already.
    pub fn publish(&self, store: &Store, path: &Path) -> Result<()> {
        if self.is_published(path) {
            return Ok(());
        }
        let staged = store.scratch()?;
        for (name, content) in &self.0 {
            content.write(store, &staged.path().join(name))?;
        }
        create_parent(path)?;
        match fs::rename(staged.path(), path) {
            Err(_) if path.exists() => renameat_with(CWD, staged.path(), CWD, path, RenameFlags::EXCHANGE).at(path),
            renamed => renamed.at(path),
        }
    }

    fn is_published(&self, path: &Path) -> bool {
        self.0.iter().all(|(name, content)| match content {
            Content::Bytes(bytes) => fs::read(path.join(name)).is_ok_and(|it| it == *bytes),
            Content::Stored(_) => path.join(name).symlink_metadata().is_ok(),
        })
    }
}

impl Content {
    fn write(&self, store: &Store, path: &Path) -> Result<()> {
        create_parent(path)?;
        let entry = match self {
            Self::Bytes(bytes) => return fs::write(path, bytes).at(path),
            Self::Stored(entry) => entry,
        };
        let bytes = store.get(entry.digest)?;
        match entry.kind {
            Kind::File => fs::write(path, bytes),
            Kind::Executable => {
                fs::write(path, bytes).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
            }
            Kind::Symlink => symlink(OsStr::from_bytes(&bytes), path),
        }
        .at(path)
    }
}

impl Store {
    /// Publishes one readable JSON file.
    pub fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        self.write(path, &pretty(value))
    }
}

/// Reads a published JSON file. `None` if there is none.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.at(path)?,
    };
    serde_json::from_str(&text).map_err(|cause| Error::Unreadable { path: path.to_owned(), cause: cause.to_string() })
}

fn pretty(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("our types have string keys");
    bytes.push(b'\n');
    bytes
}
