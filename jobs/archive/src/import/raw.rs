//! Brings a session's raw folder up to date, and loses nothing that it held.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Result, anyhow};
use retro_agents::sessions::{Hints, LogFile};
use retro_store::{At, Digest, Store};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Key, Layout};

/// In rising order of note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    #[default]
    Unchanged,
    Grew,
    Rewritten,
    New,
}

/// One session's folder, which no other process writes a log to while this lives.
pub(super) struct RawFolder<'a> {
    store: &'a Store,
    key: &'a Key,
    _lock: File,
}

impl<'a> RawFolder<'a> {
    pub fn lock(store: &'a Store, key: &'a Key) -> Result<Self> {
        let folder = Layout(store.root()).raw(key);
        fs::create_dir_all(&folder).at(&folder)?;
        let lock = File::open(&folder).at(&folder)?;
        lock.lock().at(&folder)?;
        Ok(Self { store, key, _lock: lock })
    }

    pub fn take(&self, file: &LogFile) -> Result<Change> {
        let path = Layout(self.store.root()).raw(self.key).join(&file.name);
        let unreadable = |error: io::Error| cannot_read(&file.path, error);
        let failure = |error: io::Error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => retro_store::Error::DiskFull(path.clone()).into(),
            _ => unreadable(error),
        };
        let change = match File::options().read(true).append(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Change::New,
            kept => {
                let (mut kept, mut source) = (kept.at(&path)?, file.open().map_err(unreadable)?);
                match compare(&mut source, &kept).map_err(unreadable)? {
                    Source::CutShort => return Ok(Change::Unchanged),
                    Source::GoesOn => {
                        let added = io::copy(&mut source, &mut kept).map_err(failure)?;
                        return Ok(if added > 0 { Change::Grew } else { Change::Unchanged });
                    }
                    Source::Differs => Change::Rewritten,
                }
            }
        };
        let mut staged = self.store.stage()?;
        // Between two files, the kernel does the copying.
        let copied = match file.is_plain() {
            true => File::open(&file.path).and_then(|mut source| io::copy(&mut source, staged.file())),
            false => file.open().and_then(|mut source| io::copy(&mut source, staged.file())),
        };
        copied
            .and_then(|_| staged.file().set_modified(file.stamp.modified().try_into().unwrap_or(UNIX_EPOCH)))
            .map_err(failure)?;
        if change == Change::Rewritten {
            keep_revision(self.store, self.key, &file.name)?;
        }
        staged.place(&path)?;
        Ok(change)
    }

    /// Keeps the fields that something else wrote.
    pub fn describe(&self, source: &Path, mut hints: Hints, change: Change) -> Result<()> {
        let path = Layout(self.store.root()).import_meta(self.key);
        let before: Map<String, Value> = retro_store::read_json(&path).ok().flatten().unwrap_or_default();
        hints.source_created_at.take_if(|_| before.contains_key("source_created_at"));
        let ours = json!({
            "schema_version": 1, "host": self.key.host(), "session_id": self.key.id(),
            "source": source.to_string_lossy(),
        });
        let mut after = before.clone();
        after.extend([ours, json!(hints)].iter().filter_map(Value::as_object).flat_map(Map::clone));
        if change != Change::Unchanged || after != before {
            after.insert("imported_at".into(), json!(jiff::Timestamp::now()));
            self.store.write_json(&path, &after)?;
        }
        Ok(())
    }
}

pub(crate) fn cannot_read(path: &Path, error: io::Error) -> anyhow::Error {
    anyhow!("cannot read {}: {error}\nhint: check that file and its permissions, and try again", path.display())
}

/// Links a file of the raw folder into the revisions, before it is replaced.
pub(crate) fn keep_revision(store: &Store, key: &Key, name: &str) -> Result<()> {
    let layout = Layout(store.root());
    let path = layout.raw(key).join(name);
    let digest = File::open(&path).and_then(Digest::of_reader).at(&path)?;
    let revision = layout.revisions(key).join(digest.to_string()).join(name);
    if !revision.exists() {
        fs::create_dir_all(revision.with_file_name("")).and_then(|()| fs::hard_link(&path, &revision)).at(&revision)?;
        // Its source is gone, so this is the only copy.
        File::open(&revision).and_then(|file| file.sync_all()).at(&revision)?;
    }
    Ok(())
}

enum Source {
    /// It has all that was kept, and has been read that far.
    GoesOn,
    /// It is empty, or breaks off in the middle of a line that was kept. A crash leaves such a file.
    CutShort,
    Differs,
}

fn compare(source: &mut dyn BufRead, kept: &File) -> io::Result<Source> {
    let (mut kept, mut last) = (BufReader::with_capacity(128 << 10, kept), None);
    loop {
        let (ours, theirs) = (kept.fill_buf()?, source.fill_buf()?);
        let length = ours.len().min(theirs.len());
        match length {
            0 if ours.is_empty() => return Ok(Source::GoesOn),
            0 if last != Some(b'\n') => return Ok(Source::CutShort),
            _ if length == 0 || ours[..length] != theirs[..length] => return Ok(Source::Differs),
            _ => last = Some(ours[length - 1]),
        }
        kept.consume(length);
        source.consume(length);
    }
}
