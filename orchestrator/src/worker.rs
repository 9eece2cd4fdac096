//! A job with its type erased, and the steps from its start to an output that is cached.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use retro_store::{Digest, Object, Store, canonical_json};
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::key::Manifest;
use crate::plan::{Output, Slot};
use crate::{Audience, Cost, Failure, Job, Spec, Trace};

/// A job of unknown cost that takes this long is costly.
pub(crate) const SLOW: Duration = Duration::from_secs(1);

/// An output, with what the cache needs of it.
pub(crate) struct Product {
    pub output: Output,
    pub json: String,
    pub objects: Vec<Object>,
    pub is_private: bool,
}

pub(crate) enum Report {
    /// Unless it `is_kept`, the ledger is to hold it.
    Done {
        product: Product,
        trace: Trace,
        took: Duration,
        is_kept: bool,
    },
    Fetched(Output),
    Error(anyhow::Error),
    Cancelled,
    Unparked,
}

trait AnyJob: Send + Sync {
    fn run<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<(Product, Trace)>>;
    fn revive(&self, json: String) -> Option<Product>;
    fn series(&self) -> String;
}

impl<J: Job> AnyJob for J {
    fn run<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<(Product, Trace)>> {
        Box::pin(async move {
            let value = Job::run(self, store).await?;
            let trace = J::trace(&value);
            Ok((product::<J>(canonical_json(&value), value), trace))
        })
    }

    fn revive(&self, json: String) -> Option<Product> {
        let value = serde_json::from_str(&json).ok().filter(|it| self.still_holds(it))?;
        Some(product::<J>(json, value))
    }

    fn series(&self) -> String {
        [J::KIND, "/", &Job::series(self).unwrap_or_else(|| self.subject())].concat()
    }
}

fn product<J: Job>(json: String, value: J::Output) -> Product {
    let (objects, is_private) = (J::objects(&value), J::is_private(&value));
    Product {
        output: Output { digest: Digest::of(&json), was_cached: false, value: Arc::new(value) },
        json,
        objects,
        is_private,
    }
}

/// A job in a plan.
pub(crate) struct Planned {
    pub kind: &'static str,
    pub cost: Cost,
    pub audience: Audience,
    pub stage: Option<Arc<str>>,
    pub spec: Spec,
    pub slot: Arc<Slot>,
    version: u32,
    job: Box<dyn AnyJob>,
}

impl Planned {
    pub fn new<J: Job>(job: J, spec: Spec, slot: Arc<Slot>, stage: Option<Arc<str>>) -> Self {
        let (cost, audience) = (job.cost(), job.audience());
        Self { kind: J::KIND, cost, audience, stage, spec, slot, version: J::VERSION, job: Box::new(job) }
    }

    pub fn name(&self) -> Arc<str> {
        self.slot.name.clone()
    }

    pub fn series(&self) -> String {
        self.job.series()
    }

    /// The names of its inputs.
    pub fn needs(&self) -> Vec<Arc<str>> {
        self.spec.inputs.iter().map(|(_, input)| input.name.clone()).collect()
    }

    pub fn is_claimed(&self) -> bool {
        self.cost != Cost::Cheap
    }

    pub fn is_costly(&self) -> bool {
        matches!(self.cost, Cost::Costly { .. })
    }

    pub fn manifest(&self) -> Result<Manifest, Failure> {
        Manifest::new((self.kind, self.version), &self.spec)
    }

    /// The output in `json`, unless it has another shape or does not hold any more.
    pub fn revive(&self, json: String) -> Option<Product> {
        self.job.revive(json)
    }

    /// An interrupt drops the work, but not the keeping of work that is done.
    pub async fn work(&self, manifest: Manifest, cache: &Cache, interrupt: &CancellationToken) -> Result<Report> {
        match interrupt.run_until_cancelled(cache.fetch(self, &manifest)).await.transpose()? {
            None => return Ok(Report::Cancelled),
            Some(Some(product)) => return Ok(Report::Fetched(product.output)),
            Some(None) => {}
        }
        let (started, work) = (Instant::now(), AssertUnwindSafe(self.job.run(&cache.store)).catch_unwind());
        let Some(ended) = interrupt.run_until_cancelled(work).await else { return Ok(Report::Cancelled) };
        let (mut product, trace) =
            ended.map_err(|_| anyhow!("the job panicked\nhint: this is a bug in retro; please report it"))??;
        cache.store.require(&product.objects)?;
        let is_kept = self.is_costly() || self.is_claimed() && started.elapsed() >= SLOW;
        if is_kept {
            product = cache.keep(self, &manifest, product).await?;
        }
        cache.offer(self, &manifest, &product, true);
        Ok(Report::Done { product, trace, took: started.elapsed(), is_kept })
    }
}
