use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What happened to a job. The same stream feeds the ledger and the progress display.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Started {
        job: Arc<str>,
        costly: bool,
    },
    Finished {
        job: Arc<str>,
        costly: bool,
        millis: u64,
    },
    /// Another run holds the job's claim.
    Waiting {
        job: Arc<str>,
        run: i64,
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
    /// A stored object was damaged, so the run is planned again.
    Repairing,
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
    fn update(&self, events: &[Event], counts: Counts);
}

impl Observer for () {
    fn update(&self, _: &[Event], _: Counts) {}
}
