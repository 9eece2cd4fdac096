//! The outputs of costly jobs. They are files rather than rows, so that they outlive the ledger.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Result;
use retro_store::{At, Digest, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::worker::Manifest;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    format: u32,
    job: String,
    #[serde(borrow)]
    manifest: &'a RawValue,
    digest: Digest,
    #[serde(borrow)]
    output: &'a RawValue,
}

fn path(store: &Store, key: Digest) -> PathBuf {
    let name = key.to_string();
    store.root().join("store/results").join(&name[..2]).join(format!("{}.json", &name[2..]))
}

pub(crate) fn write(store: &Store, job: &str, manifest: &Manifest, output: &str) -> Result<()> {
    let record = Record {
        format: FORMAT,
        job: job.to_owned(),
        manifest: serde_json::from_str(&manifest.text)?,
        digest: Digest::of(output),
        output: serde_json::from_str(output)?,
    };
    Ok(store.write_durably(&path(store, manifest.key), &serde_json::to_vec(&record)?)?)
}

/// The output kept under `key`. A damaged record is a miss, but one that cannot be opened is an
/// error: it may be whole, and it was paid for.
pub(crate) fn read(store: &Store, key: Digest) -> Result<Option<String>> {
    let path = path(store, key);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.at(path)?,
    };
    let record = serde_json::from_slice::<Record>(&bytes).ok();
    let whole = record.filter(|record| Digest::of(record.output.get()) == record.digest);
    Ok(whole.map(|record| record.output.get().to_owned()))
}
