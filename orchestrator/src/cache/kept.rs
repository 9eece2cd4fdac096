//! The outputs of costly jobs. They are files rather than rows, so that they outlive the ledger.

use std::fs::{DirEntry, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use retro_store::{At, Digest, Object, Store, spread_out};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::key::Manifest;

const FORMAT: u32 = 1;
const FOLDER: &str = "store/results";
/// A file's time says when it was last used, to within this.
const USE_RESOLUTION: Duration = Duration::from_hours(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    format: u32,
    pub job: String,
    #[serde(borrow)]
    pub manifest: &'a RawValue,
    digest: Digest,
    #[serde(borrow)]
    pub output: &'a RawValue,
    /// All that the output holds.
    #[serde(default)]
    pub objects: Vec<Digest>,
}

impl<'a> Record<'a> {
    pub fn new(store: &Store, job: &str, manifest: &'a Manifest, output: &'a str, objects: &[Object]) -> Result<Self> {
        Ok(Self {
            format: FORMAT,
            job: job.to_owned(),
            manifest: serde_json::from_str(&manifest.text)?,
            digest: Digest::of(output),
            output: serde_json::from_str(output)?,
            objects: store.closure(objects)?.into_iter().collect(),
        })
    }

    /// `None` if it is damaged, or is not that of `key`.
    pub fn parse(bytes: &'a [u8], key: Digest) -> Option<Self> {
        let record = serde_json::from_slice::<Self>(bytes).ok()?;
        (Digest::of(record.output.get()) == record.digest && Digest::of(record.manifest.get()) == key).then_some(record)
    }

    pub fn kind(&self) -> &str {
        self.job.split('/').next().unwrap_or_default()
    }
}

pub(crate) fn path(store: &Store, key: Digest) -> PathBuf {
    path_in(store.root(), key)
}

pub(crate) fn path_in(root: &Path, key: Digest) -> PathBuf {
    let name = key.to_string();
    root.join(format!("{FOLDER}/{}/{}.json", &name[..2], &name[2..]))
}

pub(crate) fn shared_name(key: Digest) -> String {
    format!("results/{key}.json")
}

pub(crate) fn all(store: &Store) -> Result<Vec<(Digest, DirEntry)>> {
    Ok(spread_out(&store.root().join(FOLDER))?)
}

/// The output kept under `key`. A damaged record is a miss, but one that cannot be opened is an
/// error: it may be whole, and it was paid for.
pub(crate) fn output(store: &Store, key: Digest) -> Result<Option<String>> {
    let (path, mut bytes) = (path(store, key), Vec::new());
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.at(&path)?,
    };
    file.read_to_end(&mut bytes).at(&path)?;
    if file.metadata().and_then(|it| it.modified()).is_ok_and(|used| used + USE_RESOLUTION < SystemTime::now()) {
        let _ = file.set_modified(SystemTime::now());
    }
    Ok(Record::parse(&bytes, key).map(|record| record.output.get().to_owned()))
}
