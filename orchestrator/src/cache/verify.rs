//! Checks all that is stored against its digest.

use std::fs;

use anyhow::Result;
use retro_store::{At, Error, Store};
use serde::Serialize;

use super::kept::{self, Record};
use crate::history::History;

#[derive(Default, Serialize)]
pub struct Verified {
    pub objects: usize,
    pub bytes: u64,
    pub results: usize,
    pub problems: Vec<String>,
}

/// Damaged objects are removed, as by any read. `progress` is told the bytes that are done, and of how many.
pub fn verify(store: &Store, progress: impl Fn(u64, u64)) -> Result<Verified> {
    let (sizes, results) = (store.sizes()?, kept::all(store)?);
    let mut verified = Verified { objects: sizes.len(), results: results.len(), ..Verified::default() };
    let total = sizes.values().sum();
    for (digest, size) in sizes {
        match store.check(digest) {
            Err(Error::Damaged(_)) => {
                verified.problems.push(format!("the object {digest} was damaged, and is removed"))
            }
            checked => checked?,
        }
        verified.bytes += size;
        progress(verified.bytes, total);
    }
    for (key, file) in results {
        let bytes = fs::read(file.path()).at(file.path())?;
        verified.problems.extend(match Record::parse(&bytes, key) {
            None => Some(format!("the result {} is damaged", file.path().display())),
            Some(Record { job, objects, .. }) => objects
                .iter()
                .find(|it| !store.has(**it))
                .map(|it| format!("the result of {job} lacks the object {it}")),
        });
    }
    if !History::open(store.root())?.check()? {
        verified.problems.push("the ledger was damaged, and is rebuilt".into());
    }
    Ok(verified)
}
