use std::sync::Arc;

use jiff::Timestamp;
use retro_store::Digest;
use serde::{Deserialize, Serialize};

use crate::Trace;

pub type RunId = i64;

/// An event of a run. The same stream feeds the progress display, the ledger, logs and retros.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub at: Timestamp,
    /// The part of the plan that it belongs to, if the planner named one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Arc<str>>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Started {
        job: Arc<str>,
        costly: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        needs: Vec<Arc<str>>,
    },
    Finished {
        job: Arc<str>,
        costly: bool,
        millis: u64,
        #[serde(default)]
        key: Option<Digest>,
        #[serde(flatten)]
        trace: Trace,
    },
    /// Of a run's cheap jobs, only the first few hundred say so.
    Cached {
        job: Arc<str>,
        key: Digest,
        /// It came from the shared cache just now.
        fetched: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        needs: Vec<Arc<str>>,
    },
    Blocked {
        job: Arc<str>,
        needs: Vec<Arc<str>>,
    },
    /// Another run holds the job's claim.
    Waiting {
        job: Arc<str>,
        run: RunId,
    },
    Retrying {
        job: Arc<str>,
        cause: Arc<str>,
    },
    Failed {
        job: Arc<str>,
        cause: Arc<str>,
    },
    Cancelled {
        job: Arc<str>,
    },
    Spent {
        usd: f64,
    },
    StagePlanned {
        label: String,
        needs: Vec<String>,
    },
    StageStarted,
    StageEnded {
        end: StageEnd,
        millis: u64,
        /// What it did, or why it did not.
        detail: String,
    },
    /// A stored object was damaged, so the run is planned again.
    Repairing,
    /// The run is planned again after this wait, or with none, when the disk has room.
    Paused {
        cause: String,
        millis: Option<u64>,
    },
    Warning {
        text: String,
    },
    #[serde(rename = "retro.started")]
    RetroStarted,
    #[serde(rename = "retro.completed")]
    RetroCompleted,
    #[serde(rename = "retro.failed")]
    RetroFailed {
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageEnd {
    Completed,
    Failed,
    /// One that it needs did not complete.
    Blocked,
}

impl Event {
    pub fn job(&self) -> Option<&Arc<str>> {
        match self {
            Self::Started { job, .. }
            | Self::Finished { job, .. }
            | Self::Cached { job, .. }
            | Self::Blocked { job, .. }
            | Self::Waiting { job, .. }
            | Self::Retrying { job, .. }
            | Self::Failed { job, .. }
            | Self::Cancelled { job } => Some(job),
            _ => None,
        }
    }
}

impl Entry {
    /// The planner's name for its stage, or else the kind of its job.
    pub fn stage_id(&self) -> Option<&str> {
        self.stage.as_deref().or_else(|| self.event.job()?.split('/').next())
    }
}

/// How many of a run's jobs are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub ran: u64,
    pub cached: u64,
    pub failed: u64,
    /// Not started, because a job that they need failed.
    pub blocked: u64,
    pub running: u64,
    pub pending: u64,
}

impl Counts {
    pub fn settled(&self) -> u64 {
        self.ran + self.cached + self.failed + self.blocked
    }

    pub fn total(&self) -> u64 {
        self.settled() + self.running + self.pending
    }
}

/// Watches a run.
pub trait Observer {
    /// Called whenever something changed, with the events since the last call.
    fn update(&self, entries: &[Entry], counts: Counts);
}

impl Observer for () {
    fn update(&self, _: &[Entry], _: Counts) {}
}
