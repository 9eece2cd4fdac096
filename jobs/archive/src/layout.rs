//! Where a session's files are.

use std::fmt;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use retro_agents::sessions::{host_named, is_session_id};
use retro_store::At;
use serde::{Deserialize, Serialize};

/// The folders that hold sessions, or what was derived from them, here or in upstream's archive.
const FOLDERS: [&str; 16] = [
    "benchmarks",
    "capture",
    "catalog",
    "dashboard",
    "headless",
    "memories",
    "mined",
    "normalized",
    "raw",
    "raw-revisions",
    "rendered",
    "runs",
    "signals",
    "store",
    "sync",
    "upstream",
];

/// Names a session, as `host/id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Key(String);

impl Key {
    /// `host` may be an alias.
    pub fn new(host: &str, id: &str) -> Result<Self> {
        let (host, id) = (host_named(host), id.trim());
        ensure!(is_host_id(&host), "{host:?} is not a host's name\nhint: `retro extensions list` has them");
        ensure!(is_session_id(id), "{id:?} is not a session id\nhint: one has only letters, digits and . _ -");
        Ok(Self::known(&host, id))
    }

    pub(crate) fn known(host: &str, id: &str) -> Self {
        Self(format!("{host}/{id}"))
    }

    pub fn host(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    pub fn id(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn is_host_id(host: &str) -> bool {
    let is_fit = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    host.starts_with(|c: char| c.is_ascii_lowercase()) && host.bytes().all(is_fit)
}

#[derive(Clone, Copy)]
pub struct Layout<'a>(pub &'a Path);

impl Layout<'_> {
    pub fn raw(self, key: &Key) -> PathBuf {
        self.0.join(format!("raw/{key}"))
    }

    /// It is written last, whenever anything in the raw folder has changed.
    pub(crate) fn import_meta(self, key: &Key) -> PathBuf {
        self.0.join(format!("raw/{key}/import_meta.json"))
    }

    pub fn revisions(self, key: &Key) -> PathBuf {
        self.0.join(format!("raw-revisions/{key}"))
    }

    pub fn normalized(self, key: &Key) -> PathBuf {
        self.0.join(format!("normalized/{key}.events.jsonl"))
    }

    pub fn rendered(self, key: &Key) -> PathBuf {
        self.0.join(format!("rendered/{key}.md"))
    }

    pub fn has_sessions(self) -> bool {
        ["raw", "normalized"].iter().any(|folder| self.0.join(folder).exists())
    }

    /// Closes an archive that something else made. A root that also holds other things is left as it is.
    pub fn make_private(self) -> Result<()> {
        let entries = Vec::from_iter(fs::read_dir(self.0).at(self.0)?.flatten().map(|entry| entry.path()));
        let ours = Vec::from_iter(entries.iter().filter(|it| FOLDERS.iter().any(|name| it.ends_with(name))));
        let root = (ours.len() == entries.len()).then_some(self.0);
        let has_sessions = self.0.join("normalized").exists();
        for folder in ours.into_iter().filter(|_| has_sessions).map(PathBuf::as_path).chain(root) {
            if folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0) {
                fs::set_permissions(folder, Permissions::from_mode(0o700)).at(folder)?;
            }
        }
        Ok(())
    }
}
