use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use retro_store::{Object, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::plan::{Handle, Slot};

/// One unit of cached work.
pub trait Job: Send + Sync + 'static {
    type Output: Serialize + DeserializeOwned + Send + Sync + 'static;

    const KIND: &'static str;
    /// Raise it when the same inputs would give another output.
    const VERSION: u32;

    /// What the job is about. Its name, `KIND/subject`, must be unique in a plan.
    fn subject(&self) -> String;

    /// Declares all that can change the output. The graph's edges and the key both come from here.
    fn describe(&self, spec: &mut Spec);

    /// Does the work. The future is dropped if the run is interrupted.
    fn run(&self, store: &Store) -> impl Future<Output = Result<Self::Output>> + Send;

    fn cost(&self) -> Cost {
        Cost::Cheap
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
    /// Takes a slot of the named pool. One process claims it, an error is retried, and its output
    /// survives a power cut and the loss of the ledger.
    Costly { pool: &'static str },
}

impl Cost {
    pub(crate) fn pool(self) -> &'static str {
        match self {
            Self::Cheap => "cpu",
            Self::Costly { pool } => pool,
        }
    }
}

/// The parameters and inputs of a job.
#[derive(Default)]
pub struct Spec {
    /// With their keys sorted.
    pub(crate) params: BTreeMap<&'static str, serde_json::Value>,
    pub(crate) inputs: BTreeMap<&'static str, Arc<Slot>>,
}

impl Spec {
    pub fn param(&mut self, name: &'static str, value: &impl Serialize) -> &mut Self {
        let mut value = serde_json::to_value(value).expect("our types have string keys");
        value.sort_all_objects();
        self.params.insert(name, value);
        self
    }

    /// The job waits for `input`, and is blocked if that fails.
    pub fn input<T>(&mut self, name: &'static str, input: &Handle<T>) -> &mut Self {
        self.inputs.insert(name, input.slot.clone());
        self
    }
}

/// Why a job has no output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The job, or one that it needs, failed on every try.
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

/// Runs work that would hold up the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
