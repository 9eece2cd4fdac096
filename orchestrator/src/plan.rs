use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use retro_store::{Digest, Store};
use tokio::sync::SetOnce;
use tokio::sync::mpsc::UnboundedSender;

use crate::graph::JobId;
use crate::worker::{Manifest, Planned};
use crate::{Failure, Job, Spec, kept};

/// A finished job's output, with its type erased.
#[derive(Clone)]
pub(crate) struct Output {
    pub digest: Digest,
    pub value: Arc<dyn Any + Send + Sync>,
}

/// Where the dispatcher puts a job's outcome.
pub(crate) struct Slot {
    pub id: JobId,
    pub outcome: SetOnce<Result<Output, Failure>>,
}

/// The output that a job will have.
pub struct Handle<T> {
    pub(crate) slot: Arc<Slot>,
    output: PhantomData<fn() -> T>,
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { slot: self.slot.clone(), output: PhantomData }
    }
}

impl<T: Send + Sync + 'static> Handle<T> {
    /// Waits for the job. For a job's declared input, this returns at once.
    pub async fn output(&self) -> Result<Arc<T>, Failure> {
        let output = self.slot.outcome.wait().await.clone()?;
        Ok(output.value.downcast().expect("a handle has the type of its job's output"))
    }
}

pub(crate) enum Request {
    Add(Planned),
    /// The planner has returned. If it failed, nothing more is started.
    Close {
        failed: bool,
    },
}

/// What identifies a job that was added, and its slot.
type Known = (Digest, Arc<Slot>);

/// The growing graph of one run, as its planner sees it.
pub struct Plan {
    store: Store,
    repairing: bool,
    requests: UnboundedSender<Request>,
    by_name: RefCell<HashMap<Arc<str>, Known>>,
}

impl Plan {
    pub(crate) fn new(store: Store, repairing: bool, requests: UnboundedSender<Request>) -> Self {
        Self { store, repairing, requests, by_name: RefCell::default() }
    }

    /// Adds `job`, or finds it if it was added before. It starts as soon as it can, awaited or not.
    ///
    /// # Panics
    /// If another job has the same name: that is a bug in the planner.
    pub fn add<J: Job>(&self, job: J) -> Handle<J::Output> {
        let name: Arc<str> = format!("{}/{}", J::KIND, job.subject()).into();
        let mut spec = Spec::default();
        job.describe(&mut spec);
        let inputs: Vec<_> = spec.inputs.values().map(|input| input.id.index()).collect();
        let identity = Digest::of(serde_json::to_vec(&(&spec.params, inputs)).expect("it is JSON"));

        let mut by_name = self.by_name.borrow_mut();
        let id = JobId::new(by_name.len());
        let (known, slot) = by_name.entry(name.clone()).or_insert_with(|| {
            let slot = Arc::new(Slot { id, outcome: SetOnce::new() });
            self.send(Request::Add(Planned::new(name.clone(), spec, job, slot.clone())));
            (identity, slot)
        });
        assert_eq!(*known, identity, "two different jobs are named {name}");
        Handle { slot: slot.clone(), output: PhantomData }
    }

    /// Adds `job` and waits for its output.
    pub async fn run<J: Job>(&self, job: J) -> Result<Arc<J::Output>, Failure> {
        self.add(job).output().await
    }

    /// The cached output of a costly job that has no inputs. The job is not added.
    pub fn peek<J: Job>(&self, job: &J) -> anyhow::Result<Option<J::Output>> {
        let mut spec = Spec::default();
        job.describe(&mut spec);
        let key = Manifest::new((J::KIND, J::VERSION), &spec, &Default::default()).key;
        Ok(kept::read(&self.store, key)?
            .and_then(|json| serde_json::from_str(&json).ok())
            .filter(|it| job.still_holds(it)))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether this is the second pass of a run that met a damaged object. Cached outputs are then
    /// verified, and a planner that starts from stored data should add the jobs that made it.
    pub fn is_repairing(&self) -> bool {
        self.repairing
    }

    pub(crate) fn send(&self, request: Request) {
        // The dispatcher outlives the planner.
        let _ = self.requests.send(request);
    }
}
