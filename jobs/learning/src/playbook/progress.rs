//! `.trace_state.json`: how far each session has been learned from.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use retro_archive::Key;
use retro_archive::catalog::Record;
use retro_store::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::friction::Friction;
use crate::Project;

const FILE: &str = ".trace_state.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    schema_version: u32,
    /// For RetroCode, which lists a session here even if it learned nothing from it. So this is not believed.
    processed_session_ids: BTreeSet<String>,
    last_run_timestamp: Value,
    sessions: BTreeMap<Key, Reading>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Reading {
    pub key: Key,
    pub rounds: usize,
    /// Of what the reflector was shown.
    pub friction: Option<Digest>,
}

impl Reading {
    pub fn of(record: &Record, rounds: usize, friction: Option<&Friction>) -> Self {
        Self { key: record.key.clone(), rounds, friction: friction.map(Digest::of_json) }
    }
}

impl Progress {
    pub fn load(project: &Project) -> Result<Self> {
        let progress: Self = project.read_json(&project.own(FILE))?.unwrap_or_default();
        ensure!(
            progress.schema_version <= VERSION,
            "a newer retro wrote {}\nhint: upgrade",
            project.own(FILE).display()
        );
        Ok(progress)
    }

    pub fn of(&self, key: &Key) -> Option<&Reading> {
        self.sessions.get(key)
    }

    pub fn save_with(mut self, project: &Project, readings: Vec<Reading>) -> Result<()> {
        self.processed_session_ids.extend(readings.iter().map(|reading| reading.key.id().to_owned()));
        self.sessions.extend(readings.into_iter().map(|reading| (reading.key.clone(), reading)));
        (self.schema_version, self.last_run_timestamp) = (VERSION, Timestamp::now().to_string().into());
        project.write_json(&project.own(FILE), &self).map(drop)
    }
}
