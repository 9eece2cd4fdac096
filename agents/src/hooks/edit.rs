//! Changes a host's settings file so that nothing of the user's is lost, not even its layout.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use jsonc_parser::cst::CstRootNode;
use serde_json::{Map, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct Settings {
    pub path: PathBuf,
    pub root: CstRootNode,
    text: Option<String>,
}

/// A change that is planned.
pub struct Edit {
    pub path: PathBuf,
    before: Option<String>,
    after: Option<String>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| refusal(path, error))?),
        };
        let json = text.as_deref().unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK);
        let json = if json.trim().is_empty() { "{}\n" } else { json };
        // The host reads strict JSON, and the editor below would let more through.
        serde_json::from_str::<Map<String, Value>>(json).map_err(|error| refusal(path, error))?;
        let root = CstRootNode::parse(json, &Default::default()).map_err(|error| refusal(path, error))?;
        Ok(Self { path: path.to_owned(), root, text })
    }

    /// Newest first.
    pub fn backups(&self) -> impl Iterator<Item = Self> {
        let prefix = format!("{}.retro-", self.path.file_name().unwrap_or_default().display());
        let entries = fs::read_dir(self.path.with_file_name("")).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.filter(|it| it.file_name().to_string_lossy().starts_with(&prefix)));
        paths.sort_by_key(fs::DirEntry::file_name);
        paths.into_iter().rev().filter_map(|entry| Self::read(&entry.path()).ok())
    }

    pub fn edited(self) -> Edit {
        let mark = self.text.as_ref().filter(|text| text.starts_with(BYTE_ORDER_MARK)).map_or("", |_| BYTE_ORDER_MARK);
        Edit { after: Some(format!("{mark}{}", self.root)), path: self.path, before: self.text }
    }

    pub fn replaced_by(self, other: Option<Self>) -> Edit {
        Edit { after: other.and_then(|other| other.text), path: self.path, before: self.text }
    }

    pub fn unchanged(self) -> Edit {
        Edit { after: self.text.clone(), path: self.path, before: self.text }
    }
}

pub(super) fn refusal(path: &Path, cause: impl Display) -> anyhow::Error {
    anyhow!("cannot read {}: {cause}\nhint: correct that file and try again; it was not changed", path.display())
}

impl Edit {
    pub fn is_needed(&self) -> bool {
        self.before != self.after
    }

    /// Returns the backup, if a file of the user's was changed. One that is removed held only our entries.
    pub fn apply(&self) -> Result<Option<PathBuf>> {
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let backup = self.path.with_added_extension(format!("retro-{now}.bak"));
        let is_changed = self.is_needed() && self.before.is_some() && self.after.is_some();
        let apply = || {
            if is_changed {
                fs::copy(&self.path, &backup)?;
            }
            match &self.after {
                Some(text) => retro_store::replace_users_file(&self.path, text.as_bytes()),
                None => fs::remove_file(&self.path),
            }
        };
        self.is_needed().then(apply).transpose().map_err(|error| {
            anyhow!("cannot write {}: {error}\nhint: check its folder's permissions", self.path.display())
        })?;
        Ok(is_changed.then_some(backup))
    }
}
