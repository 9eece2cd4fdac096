use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use retro_store::{Digest, Object, Store, canonical_json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::{Handle, Slot};

/// One unit of cached work.
pub trait Job: Send + Sync + 'static {
    type Output: Serialize + DeserializeOwned + Send + Sync + 'static;

    const KIND: &'static str;
    /// Raise it when the same inputs would give another output.
    const VERSION: u32;

    /// What the job is about. Its name is `KIND/subject`.
    fn subject(&self) -> String;

    /// For a job whose subject changes with its inputs: what does not. It leads to the job that this one replaces.
    fn series(&self) -> Option<String> {
        None
    }

    /// Declares all that can change the output. The graph's edges and the key both come from here.
    fn describe(&self, spec: &mut Spec);

    /// Does the work. The future is dropped if the run is interrupted.
    fn run(&self, store: &Store) -> impl Future<Output = Result<Self::Output>> + Send;

    fn cost(&self) -> Cost {
        Cost::Cheap
    }

    fn audience(&self) -> Audience {
        Audience::Archive
    }

    /// Keeps one output from its audience.
    fn is_private(_output: &Self::Output) -> bool {
        false
    }

    fn trace(_output: &Self::Output) -> Trace {
        Trace::default()
    }

    /// The stored objects that `output` refers to.
    fn objects(_output: &Self::Output) -> Vec<Object> {
        Vec::new()
    }

    /// Whether a cached output still holds, for one that depends on more than its key can cover.
    fn still_holds(&self, _output: &Self::Output) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Quick and repeatable. Processes may race to do it, and an error is final.
    Cheap,
    /// One process claims it, and an error is final. It is kept as a costly job is if it turns out to be slow.
    Unknown { pool: &'static str },
    /// Takes a slot of the named pool. One process claims it, an error is retried, and its output
    /// survives a power cut and the loss of the ledger.
    Costly { pool: &'static str },
}

impl Cost {
    pub(crate) fn pool(self) -> &'static str {
        match self {
            Self::Cheap => "cpu",
            Self::Unknown { pool } | Self::Costly { pool } => pool,
        }
    }
}

/// Whom the shared cache may give the output of a job that is not cheap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Nobody: it means nothing elsewhere.
    Archive,
    /// The team, if the user has named the job's kind. All that derives from sessions is private.
    Private,
    Team,
}

/// What logs and retros show of an output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// Those that it changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Stored blobs of what it printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<Digest>,
}

/// The parameters and inputs of a job, each sorted by name.
#[derive(Default)]
pub struct Spec {
    /// As canonical JSON.
    pub(crate) params: Vec<(&'static str, String)>,
    pub(crate) inputs: Vec<(&'static str, Arc<Slot>)>,
}

impl Spec {
    pub fn param(&mut self, name: &'static str, value: &impl Serialize) -> &mut Self {
        insert(&mut self.params, name, canonical_json(value));
        self
    }

    /// The job waits for `input`, and is blocked if that fails.
    pub fn input<T>(&mut self, name: &'static str, input: &Handle<T>) -> &mut Self {
        insert(&mut self.inputs, name, input.slot.clone());
        self
    }
}

fn insert<T>(sorted: &mut Vec<(&'static str, T)>, name: &'static str, value: T) {
    sorted.insert(sorted.partition_point(|(other, _)| *other < name), (name, value));
}

/// Why a job has no output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The job, or one that it needs, failed on every try. A job that returns this is not tried again.
    Error { job: Arc<str>, cause: Arc<str> },
    /// The job, or one that it needs, was put off to a later run. A job returns this as its error.
    Deferred,
    /// The run stopped before the job finished.
    Stopped,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error { cause, .. } => f.write_str(cause),
            Self::Deferred => f.write_str("put off"),
            Self::Stopped => f.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Failure {}

/// A planner's error for a cause outside, which may pass. A patient run waits, and plans again.
#[derive(Debug)]
pub struct Outage(pub String);

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Outage {}

/// Whether a stored object was damaged. A planner returns such an error, and its run is repaired.
pub fn is_damage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(retro_store::Error::Damaged(_)))
}

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(retro_store::Error::DiskFull(_)))
}

/// Runs work that would hold up the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
