//! A taskset's folder in the archive, and its versioned files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use retro_store::{Folder, Store, read_json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A stored JSON file, which names its format in `schema_version`.
pub trait Record: Serialize {
    const SCHEMA: &'static str;

    fn versioned(&self) -> Versioned<&Self> {
        Versioned { schema_version: Self::SCHEMA.into(), record: self }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    schema_version: String,
    #[serde(flatten)]
    record: T,
}

#[derive(Clone, Debug)]
pub struct Taskset {
    pub(crate) store: Store,
    name: String,
}

impl Taskset {
    /// One that need not exist yet.
    pub fn named(store: &Store, name: &str) -> Result<Self> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) && !name.starts_with('.');
        ensure!(
            is_plain && (1..=200).contains(&name.len()),
            "{name:?} cannot name a taskset\nhint: use letters, digits, dots, dashes and underscores"
        );
        Ok(Self { store: store.clone(), name: name.to_owned() })
    }

    pub fn existing(store: &Store, name: &str) -> Result<Self> {
        let taskset = Self::named(store, name)?;
        if taskset.path("").is_dir() {
            return Ok(taskset);
        }
        let hint = match names_in(&store.root().join("benchmarks")).join(", ") {
            known if known.is_empty() => "make one with `retro benchmark repo PATH`".into(),
            known => format!("its tasksets are {known}"),
        };
        Err(anyhow!("the archive {} has no taskset named {name}\nhint: {hint}", store.root().display()))
    }

    pub fn all(store: &Store) -> Vec<Self> {
        names_in(&store.root().join("benchmarks")).iter().flat_map(|name| Self::named(store, name)).collect()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.store.root().join(format!("benchmarks/{}/task-scorer/{file}", self.name))
    }

    pub(crate) fn write(&self, file: &str, record: &impl Record) -> Result<()> {
        Ok(self.store.write_json(&self.path(file), &record.versioned())?)
    }

    pub(crate) fn publish(&self, name: &str, folder: Folder) -> Result<()> {
        Ok(folder.publish(&self.store, &self.path(name))?)
    }

    pub(crate) fn read<T: Record + DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let path = self.path(file);
        let Some(Versioned { schema_version, record }) = read_json(&path)? else { return Ok(None) };
        ensure!(
            schema_version == T::SCHEMA,
            "{} has the format {schema_version}, and this retro reads {}\nhint: upgrade retro",
            path.display(),
            T::SCHEMA
        );
        Ok(Some(record))
    }

    /// A file that the stage `made_by` writes.
    pub(crate) fn require<T: Record + DeserializeOwned>(&self, file: &str, made_by: &str) -> Result<T> {
        self.read(file)?.ok_or_else(|| self.lacks(file, made_by))
    }

    pub(crate) fn lacks(&self, what: &str, made_by: &str) -> anyhow::Error {
        let name = &self.name;
        anyhow!("the taskset {name} has no {what}\nhint: run `retro benchmark taskset {made_by} --name {name}` first")
    }
}

/// The names of the folders in `folder`, sorted.
pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
