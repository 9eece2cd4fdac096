//! The one loop that owns a run's state. Workers get a job and send back how it went.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::graph::{Graph, JobId, State};
use crate::ledger::Batch;
use crate::plan::{Output, Request};
use crate::worker::{Manifest, Planned, Product};
use crate::{Counts, Event, Failure, Observer, Scheduler, kept};

/// How often a costly job is tried in one run.
const TRIES: u32 = 3;
/// How often a job that another process holds is looked at again.
const CLAIM_POLL: Duration = Duration::from_millis(100);
/// Cheap jobs can be quicker than a transaction, so they are recorded this often. A kill loses no more of them.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);

struct Tracked {
    job: Arc<Planned>,
    /// Known once its inputs are.
    manifest: Option<Manifest>,
    tries: u32,
    said_waiting: bool,
}

enum Report {
    Done { product: Product, took: Duration },
    Error(anyhow::Error),
    Cancelled,
    Unparked,
}

/// How a pass over a plan went.
pub(crate) struct Pass {
    pub counts: Counts,
    /// What made the pass stop starting jobs, if the archive itself was at fault.
    pub fault: Option<anyhow::Error>,
    pub met_damage: bool,
}

pub(crate) struct Dispatcher<'a> {
    scheduler: &'a Scheduler,
    observer: &'a dyn Observer,
    run: i64,
    repairing: bool,
    graph: Graph,
    /// By job id. A settled job's entry is dropped, and with it the job's hold on its inputs.
    jobs: Vec<Option<Tracked>>,
    workers: JoinSet<(JobId, Report)>,
    /// Once cancelled, nothing more starts. What is running goes on, unless the run is interrupted.
    draining: CancellationToken,
    batch: Batch,
    pass: Pass,
}

impl<'a> Dispatcher<'a> {
    pub fn new(scheduler: &'a Scheduler, observer: &'a dyn Observer, run: i64, repairing: bool) -> Self {
        let events = if repairing { vec![Event::Repairing] } else { Vec::new() };
        Self {
            scheduler,
            observer,
            run,
            repairing,
            graph: Graph::new(scheduler.slots.get()),
            jobs: Vec::new(),
            workers: JoinSet::new(),
            draining: scheduler.interrupt.child_token(),
            batch: Batch { events, ..Batch::default() },
            pass: Pass { counts: Counts::default(), fault: None, met_damage: false },
        }
    }

    pub async fn dispatch(mut self, mut requests: UnboundedReceiver<Request>) -> Pass {
        let (mut planning, mut next_flush) = (true, Instant::now() + FLUSH_INTERVAL);
        while planning || !self.graph.is_settled() {
            // An interrupt needs no branch: a queued job always waits for a worker, and they all return.
            tokio::select! {
                Some(request) = requests.recv() => planning &= self.accept(request),
                Some(Ok((id, report))) = self.workers.join_next() => self.hear(id, report),
                () = tokio::time::sleep_until(next_flush.into()), if self.has_news() => {}
            }
            // Take in all that has queued, so that one transaction records it.
            while let Ok(request) = requests.try_recv() {
                planning &= self.accept(request);
            }
            while let Some(Ok((id, report))) = self.workers.try_join_next() {
                self.hear(id, report);
            }
            self.advance();
            if Instant::now() >= next_flush || self.batch.is_urgent() {
                self.flush();
                next_flush = Instant::now() + FLUSH_INTERVAL;
            }
        }
        self.flush();
        self.pass
    }

    /// Returns whether more requests may follow.
    fn accept(&mut self, request: Request) -> bool {
        match request {
            Request::Add(job) => {
                self.graph.add(job.cost.pool(), job.spec.inputs.values().map(|input| input.id));
                let job = Arc::new(job);
                self.jobs.push(Some(Tracked { job, manifest: None, tries: 0, said_waiting: false }));
                true
            }
            Request::Close { failed } => {
                if failed {
                    self.draining.cancel();
                }
                false
            }
        }
    }

    fn advance(&mut self) {
        loop {
            let (scheduler, mut reading) = (self.scheduler, None);
            while let Some(id) = self.graph.next_ready() {
                reading.get_or_insert_with(|| scheduler.ledger.reading());
                self.step(id, Self::check);
            }
            drop(reading);
            if let Some(id) = self.graph.next_queued().filter(|_| self.draining.is_cancelled()) {
                self.cancel(id);
            } else if let Some(id) = self.graph.next_admissible() {
                self.step(id, Self::admit);
            } else {
                return;
            }
        }
    }

    fn step(&mut self, id: JobId, step: fn(&mut Self, JobId) -> Result<()>) {
        if let Err(fault) = step(self, id) {
            self.halt(fault);
            self.cancel(id);
        }
    }

    /// Settles a ready job from its inputs or the cache, or queues it.
    fn check(&mut self, id: JobId) -> Result<()> {
        let tracked = self.tracked(id);
        match tracked.job.manifest() {
            Err(failure @ (Failure::Stopped | Failure::Deferred)) => self.settle(id, State::Cancelled, Err(failure)),
            Err(failure) => self.settle(id, State::Blocked, Err(failure)),
            Ok(manifest) => {
                tracked.manifest = Some(manifest);
                match self.look_up(id)? {
                    Some(output) => self.settle(id, State::Cached, Ok(output)),
                    None => self.graph.set(id, State::Queued),
                }
            }
        }
        Ok(())
    }

    fn look_up(&mut self, id: JobId) -> Result<Option<Output>> {
        let (job, manifest) = self.keyed(id);
        let Scheduler { store, ledger, .. } = self.scheduler;
        let json = if job.is_costly() { kept::read(store, manifest.key)? } else { ledger.result(manifest.key)? };
        let product = json.and_then(|json| job.revive(json));
        Ok(product.filter(|it| !self.repairing || store.verify(&it.objects).is_ok()).map(|it| it.output))
    }

    /// Starts a job whose pool has a free slot, unless another process has it or has done it.
    fn admit(&mut self, id: JobId) -> Result<()> {
        let (job, manifest) = self.keyed(id);
        if job.is_costly() && !self.claim(id)? {
            return Ok(());
        }
        self.graph.set(id, State::Running);
        self.batch.events.push(Event::Started { job: job.name.clone(), costly: job.is_costly() });
        let (store, interrupt) = (self.scheduler.store.clone(), self.scheduler.interrupt.clone());
        self.workers.spawn(async move {
            let started = Instant::now();
            let work = AssertUnwindSafe(job.run(&store)).catch_unwind();
            let kept = match interrupt.run_until_cancelled(work).await {
                None => return (id, Report::Cancelled),
                Some(Ok(Ok(product))) => job.keep(store.clone(), manifest, product).await,
                Some(Ok(Err(error))) => Err(error),
                Some(Err(_)) => Err(anyhow!("the job panicked\nhint: this is a bug in retro; please report it")),
            };
            (id, kept.map_or_else(Report::Error, |product| Report::Done { product, took: started.elapsed() }))
        });
        Ok(())
    }

    /// Returns whether the job is ours to run. If not, it has been parked or settled.
    fn claim(&mut self, id: JobId) -> Result<bool> {
        let (job, manifest) = self.keyed(id);
        if let Some(run) = self.scheduler.ledger.claim(manifest.key, self.run, &self.scheduler.owner)? {
            if run != self.run && !std::mem::replace(&mut self.tracked(id).said_waiting, true) {
                self.batch.events.push(Event::Waiting { job: job.name.clone(), run });
            }
            self.park(id, CLAIM_POLL);
            return Ok(false);
        }
        // The last holder may have finished since the cache was asked.
        let Some(output) = self.look_up(id)? else { return Ok(true) };
        self.batch.released.push(manifest.key);
        self.settle(id, State::Cached, Ok(output));
        Ok(false)
    }

    fn hear(&mut self, id: JobId, report: Report) {
        let (job, manifest) = self.keyed(id);
        let (name, costly) = (job.name.clone(), job.is_costly());
        if costly && !matches!(report, Report::Unparked) {
            self.batch.released.push(manifest.key);
        }
        match report {
            Report::Unparked => self.graph.set(id, State::Ready),
            Report::Cancelled => {
                self.batch.events.push(Event::Cancelled { job: name });
                self.cancel(id);
            }
            Report::Done { product, took } => {
                if !costly {
                    self.batch.results.push((name.clone(), manifest, product.json));
                }
                self.batch.events.push(Event::Finished { job: name, costly, millis: took.as_millis() as u64 });
                self.settle(id, State::Ran, Ok(product.output));
            }
            Report::Error(error) if error.downcast_ref() == Some(&Failure::Deferred) => {
                self.batch.events.push(Event::Cancelled { job: name });
                self.settle(id, State::Cancelled, Err(Failure::Deferred));
            }
            Report::Error(error) => self.retry_or_fail(id, &job, error),
        }
    }

    fn retry_or_fail(&mut self, id: JobId, job: &Planned, error: anyhow::Error) {
        let (name, cause) = (job.name.clone(), Arc::<str>::from(format!("{error:#}")));
        let mut may_retry = job.is_costly() && !self.draining.is_cancelled();
        match error.downcast_ref() {
            Some(retro_store::Error::Damaged(_)) => (self.pass.met_damage, may_retry) = (true, false),
            // Whatever started now would be paid for and then lost.
            Some(retro_store::Error::DiskFull(_)) => {
                self.halt(error);
                may_retry = false;
            }
            _ => {}
        }
        let tracked = self.tracked(id);
        tracked.tries += 1;
        let tries = tracked.tries;
        if may_retry && tries < TRIES {
            self.batch.events.push(Event::Retrying { job: name, cause });
            self.park(id, self.scheduler.first_backoff * 4u32.pow(tries - 1));
        } else {
            self.batch.events.push(Event::Failed { job: name.clone(), cause: cause.clone() });
            self.settle(id, State::Failed, Err(Failure::Error { job: name, cause }));
        }
    }

    fn park(&mut self, id: JobId, delay: Duration) {
        self.graph.set(id, State::Parked);
        let draining = self.draining.clone();
        self.workers.spawn(async move {
            draining.run_until_cancelled(tokio::time::sleep(delay)).await;
            (id, Report::Unparked)
        });
    }

    fn cancel(&mut self, id: JobId) {
        self.settle(id, State::Cancelled, Err(Failure::Stopped));
    }

    fn settle(&mut self, id: JobId, state: State, outcome: Result<Output, Failure>) {
        if let Some(tracked) = self.jobs[id.index()].take() {
            let _ = tracked.job.slot.outcome.set(outcome);
        }
        self.graph.set(id, state);
    }

    fn halt(&mut self, fault: anyhow::Error) {
        self.pass.fault.get_or_insert(fault);
        self.draining.cancel();
    }

    fn has_news(&self) -> bool {
        !self.batch.events.is_empty() || !self.batch.released.is_empty() || self.graph.counts() != self.pass.counts
    }

    fn flush(&mut self) {
        if !self.has_news() {
            return;
        }
        let (batch, counts) = (std::mem::take(&mut self.batch), self.graph.counts());
        self.pass.counts = counts;
        if let Err(fault) = self.scheduler.ledger.record(self.run, &batch, counts) {
            self.halt(fault);
        }
        self.observer.update(&batch.events, counts);
    }

    fn tracked(&mut self, id: JobId) -> &mut Tracked {
        self.jobs[id.index()].as_mut().expect("a settled job is not heard of again")
    }

    fn keyed(&mut self, id: JobId) -> (Arc<Planned>, Manifest) {
        let tracked = self.tracked(id);
        (tracked.job.clone(), tracked.manifest.clone().expect("a job is keyed when it gets ready"))
    }
}
