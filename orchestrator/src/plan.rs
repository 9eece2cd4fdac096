use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use retro_store::{Digest, Store};
use tokio::sync::SetOnce;
use tokio::sync::mpsc::UnboundedSender;

use crate::cache::{Cache, SharedCache};
use crate::graph::JobId;
use crate::ledger::Ledger;
use crate::worker::Planned;
use crate::{Event, Failure, Job, RunId, Spec};

/// A finished job's output, with its type erased.
#[derive(Clone)]
pub(crate) struct Output {
    pub digest: Digest,
    pub was_cached: bool,
    pub value: Arc<dyn Any + Send + Sync>,
}

/// Where the dispatcher puts a job's outcome.
pub(crate) struct Slot {
    pub id: JobId,
    pub name: Arc<str>,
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

    /// Whether it has its output without having run.
    pub fn was_cached(&self) -> bool {
        matches!(self.slot.outcome.get(), Some(Ok(Output { was_cached: true, .. })))
    }
}

pub(crate) enum Request {
    Add(Arc<Planned>),
    Report(Option<Arc<str>>, Event),
    /// The planner has returned. If it failed, nothing more is started.
    Close {
        failed: bool,
    },
}

/// Adds events to a run, from any thread.
#[derive(Clone)]
pub struct Reporter {
    requests: UnboundedSender<Request>,
    stage: Option<Arc<str>>,
}

impl Reporter {
    pub fn report(&self, event: Event) {
        self.send(Request::Report(self.stage.clone(), event));
    }

    pub(crate) fn send(&self, request: Request) {
        // The dispatcher outlives the planner and the jobs.
        let _ = self.requests.send(request);
    }
}

/// The growing graph of one run, as its planner sees it.
pub struct Plan {
    shared: Rc<Shared>,
    pub(crate) reporter: Reporter,
}

struct Shared {
    cache: Cache,
    ledger: Rc<Ledger>,
    run: RunId,
    is_patient: bool,
    hashers: [RandomState; 2],
    by_name: RefCell<HashMap<Arc<str>, Known>>,
}

/// A hash of a job's parameters and inputs, and its slot.
type Known = ([u64; 2], Arc<Slot>);

impl Plan {
    pub(crate) fn new(
        cache: Cache,
        ledger: Rc<Ledger>,
        run: RunId,
        is_patient: bool,
        requests: UnboundedSender<Request>,
    ) -> Self {
        let (hashers, by_name) = Default::default();
        let shared = Rc::new(Shared { cache, ledger, run, is_patient, hashers, by_name });
        Self { shared, reporter: Reporter { requests, stage: None } }
    }

    /// The same plan. What is added or reported through it belongs to `stage`.
    pub fn within(&self, stage: &str) -> Self {
        Self { shared: self.shared.clone(), reporter: Reporter { stage: Some(stage.into()), ..self.reporter.clone() } }
    }

    /// Adds `job`, or finds it if it was added before. It starts as soon as it can, awaited or not.
    /// If another job has its name, it gets a number.
    pub fn add<J: Job>(&self, job: J) -> Handle<J::Output> {
        let mut spec = Spec::default();
        job.describe(&mut spec);
        let inputs = Vec::from_iter(spec.inputs.iter().map(|(_, input)| input.id));
        let identity = self.shared.hashers.each_ref().map(|hasher| hasher.hash_one((&spec.params, &inputs)));

        let (mut by_name, plain) = (self.shared.by_name.borrow_mut(), [J::KIND, "/", &job.subject()].concat());
        let (mut name, mut number) = (Arc::<str>::from(&*plain), 1);
        while let Some((known, slot)) = by_name.get(&name) {
            if *known == identity {
                return Handle { slot: slot.clone(), output: PhantomData };
            }
            number += 1;
            name = format!("{plain}#{number}").into();
        }
        let slot = Arc::new(Slot { id: JobId::new(by_name.len()), name: name.clone(), outcome: SetOnce::new() });
        by_name.insert(name, (identity, slot.clone()));
        self.reporter.send(Request::Add(Planned::new(job, spec, slot.clone(), self.reporter.stage.clone()).into()));
        Handle { slot, output: PhantomData }
    }

    /// Adds `job` and waits for its output.
    pub async fn run<J: Job>(&self, job: J) -> Result<Arc<J::Output>, Failure> {
        self.add(job).output().await
    }

    /// The cached output of a job that has no inputs. The job is not added.
    pub async fn peek<J: Job + Clone>(&self, job: &J) -> Result<Option<Arc<J::Output>>> {
        let (mut spec, Shared { cache, ledger, .. }) = (Spec::default(), &*self.shared);
        job.describe(&mut spec);
        let name = format!("{}/{}", J::KIND, job.subject()).into();
        let job =
            Planned::new(job.clone(), spec, Slot { id: JobId::end(), name, outcome: SetOnce::new() }.into(), None);
        let manifest = job.manifest()?;
        let product = match cache.look_up(ledger, &job, &manifest)? {
            None => cache.fetch(&job, &manifest).await?,
            found => found,
        };
        Ok(product.and_then(|product| product.output.value.downcast().ok()))
    }

    pub fn report(&self, event: Event) {
        self.reporter.report(event);
    }

    /// Outside any named stage, what it reports belongs to the jobs of `kind`.
    pub fn reporter(&self, kind: &str) -> Reporter {
        Reporter { stage: self.reporter.stage.clone().or(Some(kind.into())), ..self.reporter.clone() }
    }

    pub fn run_id(&self) -> RunId {
        self.shared.run
    }

    pub fn store(&self) -> &Store {
        &self.shared.cache.store
    }

    pub fn shared_cache(&self) -> Option<&SharedCache> {
        self.shared.cache.shared.as_ref()
    }

    /// Whether the run would wait for an [`crate::Outage`] to pass.
    pub fn is_patient(&self) -> bool {
        self.shared.is_patient
    }

    /// Whether this pass follows one that met a damaged object. Cached outputs are then
    /// verified, and a planner that starts from stored data should add the jobs that made it.
    pub fn is_repairing(&self) -> bool {
        self.shared.cache.is_repairing
    }
}
