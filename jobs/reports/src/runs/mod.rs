//! Run retros: what a run's events say of it, and what a model made of them.
//!
//! The figures are derived whenever they are asked for, so no narration can lose them. A narration is paid
//! for, so it is a file in the run's folder, which outlives the ledger.

mod derive;
mod files;
mod graph;
mod log;
mod narrate;
mod narrative;
mod timeline;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use retro_orchestrator::history::{History, Run, run_folder};
use retro_orchestrator::{Entry, RunId};
use retro_store::{Store, read_json};
use serde::{Deserialize, Serialize};

pub use self::derive::Stages;
pub use self::files::{Files, command_log, end_of};
pub use self::graph::Graph;
pub use self::log::line;
pub use self::narrate::Narrator;
pub use self::narrative::{Narrative, Smoothness};
pub use self::timeline::Timeline;

/// The stage of a narration. It is no part of the run that it tells of.
pub const RETRO_STAGE: &str = "retro";
const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Retro {
    pub run_id: String,
    pub workflow_name: String,
    pub goal: String,
    pub timestamp: Timestamp,
    pub state: String,
    pub stages: Vec<Stage>,
    pub stats: Stats,
    #[serde(flatten)]
    pub narrative: Option<Narrative>,
    /// Why the last narration failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub narration_error: Option<String>,
}

/// A step of a batch, or in any other run, all the jobs of one kind.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stage {
    pub stage_id: String,
    pub stage_label: String,
    pub status: Status,
    pub duration_ms: u64,
    pub retries: u64,
    pub jobs_ran: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billing_usd_micros: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub files_touched: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Failed,
    Interrupted,
    Blocked,
    #[default]
    Pending,
    Completed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stats {
    pub total_duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_billing_usd_micros: Option<u64>,
    pub total_retries: u64,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub files_touched: BTreeSet<String>,
    pub stages_completed: usize,
    pub stages_failed: usize,
}

/// `runs/RUN/retro.json`.
#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    retro: Retro,
    /// How many narrations ended with the model's last word. The next asks afresh.
    samples: u32,
    prompt: Option<String>,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Blocked => "blocked",
            Self::Pending => "pending",
            Self::Completed => "completed",
        }
    }
}

impl Retro {
    /// `None` if the archive knows nothing of that run.
    pub fn find(history: &History, id: RunId) -> Result<Option<Self>> {
        let saved = Saved::load(history.root(), id)?.map(|saved| saved.retro);
        let Some(run) = history.find(id)? else { return Ok(saved) };
        let (narrative, narration_error) = saved.map(|it| (it.narrative, it.narration_error)).unwrap_or_default();
        Ok(Some(Self { narrative, narration_error, ..Self::derive(&run, &history.all_entries(id)?) }))
    }

    /// So that the retro outlives the ledger.
    pub fn keep(store: &Store, id: RunId) -> Result<()> {
        let (samples, prompt) = Saved::load(store.root(), id)?.map(|it| (it.samples, it.prompt)).unwrap_or_default();
        let retro = Self::find(&History::open(store.root())?, id)?;
        retro.map_or(Ok(()), |retro| Saved { format: FORMAT, retro, samples, prompt }.write(store, id))
    }

    pub fn smoothness_of(root: &Path, id: RunId) -> Result<Option<Smoothness>> {
        Ok(Saved::load(root, id)?.and_then(|saved| saved.retro.narrative).map(|it| it.smoothness))
    }

    fn derive(run: &Run, entries: &[Entry]) -> Self {
        let mut stages = Stages::default();
        entries.iter().for_each(|entry| stages.take(entry));
        stages.retro(run)
    }
}

impl Saved {
    fn path(root: &Path, id: RunId) -> PathBuf {
        run_folder(root, id).join("retro.json")
    }

    fn load(root: &Path, id: RunId) -> Result<Option<Self>> {
        let (path, saved) = (Self::path(root, id), read_json::<Self>(&Self::path(root, id))?);
        ensure!(
            saved.as_ref().is_none_or(|it| it.format == FORMAT),
            "{} was written by a newer retro\nhint: upgrade retro",
            path.display()
        );
        Ok(saved)
    }

    fn write(&self, store: &Store, id: RunId) -> Result<()> {
        Ok(store.write_durably(&Self::path(store.root(), id), &serde_json::to_vec_pretty(self)?)?)
    }
}
