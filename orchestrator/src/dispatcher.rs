//! The one loop that owns the state of a pass over a plan. Workers get a job and send back how it went.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use retro_store::Digest;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::claim::{Claim, Held};
use crate::graph::{Graph, JobId, State};
use crate::key::Manifest;
use crate::ledger::Ran;
use crate::plan::{Output, Request};
use crate::recorder::Recorder;
use crate::worker::{Planned, Report};
use crate::{Cost, Event, Failure, RunId, Scheduler, is_damage, is_disk_full};

/// How often a costly job is tried in one pass.
const TRIES: u32 = 3;
/// How often a job that another process holds is looked at again.
const CLAIM_POLL: Duration = Duration::from_millis(100);
/// Cheap jobs can be quicker than a transaction, so they are recorded this often. A kill loses no more of them.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);

struct Tracked {
    job: Arc<Planned>,
    /// Known once it has missed the cache.
    manifest: Option<Manifest>,
    claim: Option<Box<Claim>>,
    tries: u32,
    said_waiting: bool,
}

/// How a pass went.
#[derive(Default)]
pub(crate) struct Pass {
    /// What made the pass stop starting jobs, if the archive itself was at fault.
    pub fault: Option<anyhow::Error>,
    pub free_at_fault: Option<u64>,
    pub met_damage: bool,
    /// Whether a costly job finished.
    pub has_progressed: bool,
    /// The errors of jobs of unknown cost, by key. Later passes do not try those again.
    pub final_errors: HashMap<Digest, Arc<str>>,
}

pub(crate) struct Dispatcher<'a, 'run> {
    scheduler: &'a Scheduler,
    recorder: &'a mut Recorder<'run>,
    cache: Cache,
    graph: Graph,
    /// By job id. A settled job's entry is dropped, and with it the job's hold on its inputs.
    jobs: Vec<Option<Tracked>>,
    workers: JoinSet<(JobId, Report)>,
    /// Once cancelled, nothing more starts. What is running goes on, unless the run is interrupted.
    draining: CancellationToken,
    pass: Pass,
}

impl<'a, 'run> Dispatcher<'a, 'run> {
    pub fn new(scheduler: &'a Scheduler, recorder: &'a mut Recorder<'run>, cache: Cache, last: Pass) -> Self {
        Self {
            scheduler,
            recorder,
            cache,
            graph: Graph::new(scheduler.slots.get()),
            jobs: Vec::new(),
            workers: JoinSet::new(),
            draining: scheduler.interrupt.child_token(),
            pass: Pass { final_errors: last.final_errors, ..Pass::default() },
        }
    }

    pub async fn dispatch(mut self, mut requests: UnboundedReceiver<Request>) -> Pass {
        let (mut planning, mut next_flush) = (true, Instant::now() + FLUSH_INTERVAL);
        while planning || !self.graph.is_settled() {
            // An interrupt needs no branch: a queued job always waits for a worker, and they all return.
            tokio::select! {
                Some(request) = requests.recv() => planning &= self.accept(request),
                Some(Ok((id, report))) = self.workers.join_next() => self.hear(id, report),
                () = tokio::time::sleep_until(next_flush.into()), if self.recorder.has_news(self.graph.counts()) => {}
            }
            // Take in all that has queued, so that one transaction records it.
            while let Some(Ok((id, report))) = self.workers.try_join_next() {
                self.hear(id, report);
            }
            while let Ok(request) = requests.try_recv() {
                planning &= self.accept(request);
            }
            self.advance();
            if Instant::now() >= next_flush || self.recorder.is_urgent() {
                self.flush();
                next_flush = Instant::now() + FLUSH_INTERVAL;
            }
        }
        if let Some(shared) = self.cache.shared.clone() {
            self.flush();
            self.scheduler.interrupt.run_until_cancelled(shared.settle()).await;
        }
        self.flush();
        self.pass
    }

    /// Returns whether more requests may follow.
    fn accept(&mut self, request: Request) -> bool {
        match request {
            Request::Add(job) => {
                self.graph.add(job.cost.pool(), job.spec.inputs.iter().map(|(_, input)| input.id));
                self.recorder.added(&job);
                self.jobs.push(Some(Tracked { job, manifest: None, claim: None, tries: 0, said_waiting: false }));
            }
            Request::Report(stage, event) => self.recorder.report(stage, event),
            Request::Close { failed } => {
                if failed {
                    self.draining.cancel();
                }
                return false;
            }
        }
        true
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

    fn step(&mut self, id: JobId, step: fn(&mut Self, JobId, &Planned) -> Result<()>) {
        let job = self.tracked(id).job.clone();
        if let Err(fault) = step(self, id, &job) {
            self.halt(fault);
            self.cancel(id);
        }
    }

    /// Settles a ready job from its inputs or the cache, or queues it.
    fn check(&mut self, id: JobId, job: &Planned) -> Result<()> {
        match job.manifest() {
            Err(failure @ (Failure::Stopped | Failure::Deferred)) => self.settle(id, State::Cancelled, Err(failure)),
            Err(failure) => {
                self.recorder.note(job, Event::Blocked { job: job.name(), needs: job.needs() });
                self.settle(id, State::Blocked, Err(failure));
            }
            Ok(manifest) if self.settle_if_cached(id, job, &manifest)? => {}
            Ok(manifest) => match self.pass.final_errors.get(&manifest.key) {
                Some(cause) => self.fail(id, job, cause.clone()),
                None => {
                    self.tracked(id).manifest = Some(manifest);
                    self.graph.set(id, State::Queued);
                }
            },
        }
        Ok(())
    }

    fn settle_if_cached(&mut self, id: JobId, job: &Planned, manifest: &Manifest) -> Result<bool> {
        let Some(product) = self.cache.look_up(&self.scheduler.ledger, job, manifest)? else { return Ok(false) };
        self.cache.offer(job, manifest, &product, false);
        self.settle_as_hit(id, job, manifest.key, product.output, false);
        Ok(true)
    }

    fn settle_as_hit(&mut self, id: JobId, job: &Planned, key: Digest, output: Output, fetched: bool) {
        if self.recorder.wants_hit(job) {
            self.recorder.note(job, Event::Cached { job: job.name(), key, fetched, needs: job.needs() });
        }
        self.settle(id, State::Cached, Ok(Output { was_cached: true, ..output }));
    }

    /// Starts a job whose pool has a free slot, unless another process has it or has done it.
    fn admit(&mut self, id: JobId, job: &Planned) -> Result<()> {
        let manifest = self.manifest(id);
        if job.is_claimed() {
            match Claim::take(self.cache.store.root(), manifest.key, self.recorder.run)? {
                Ok(claim) => self.tracked(id).claim = Some(claim.into()),
                Err(Held(run)) => {
                    self.wait_for(id, job, run);
                    return Ok(());
                }
            }
            // The last holder may have finished since the cache was asked.
            if self.settle_if_cached(id, job, &manifest)? {
                return Ok(());
            }
        }
        self.graph.set(id, State::Running);
        self.recorder.note(job, Event::Started { job: job.name(), costly: job.is_costly(), needs: job.needs() });
        let (job, cache, interrupt) =
            (self.tracked(id).job.clone(), self.cache.clone(), self.scheduler.interrupt.clone());
        self.workers
            .spawn(async move { (id, job.work(manifest, &cache, &interrupt).await.unwrap_or_else(Report::Error)) });
        Ok(())
    }

    fn wait_for(&mut self, id: JobId, job: &Planned, holder: Option<RunId>) {
        if let Some(run) = holder.filter(|run| *run != self.recorder.run)
            && !std::mem::replace(&mut self.tracked(id).said_waiting, true)
        {
            self.recorder.note(job, Event::Waiting { job: job.name(), run });
        }
        self.park(id, CLAIM_POLL);
    }

    fn hear(&mut self, id: JobId, report: Report) {
        let (job, manifest, claim) = (self.tracked(id).job.clone(), self.manifest(id), self.tracked(id).claim.take());
        self.recorder.release(claim.map(|claim| *claim));
        match report {
            Report::Unparked => self.graph.set(id, State::Ready),
            Report::Fetched(output) => self.settle_as_hit(id, &job, manifest.key, output, true),
            Report::Done { product, trace, took, is_kept } => {
                let (millis, key) = (took.as_millis() as u64, Some(manifest.key));
                let output = (!is_kept).then_some((product.output.digest, product.json));
                self.recorder.ran(Ran { job: job.name(), series: job.series(), manifest, output });
                self.recorder.note(&job, Event::Finished { job: job.name(), costly: is_kept, millis, key, trace });
                self.pass.has_progressed |= is_kept;
                self.settle(id, State::Ran, Ok(product.output));
            }
            Report::Cancelled => {
                self.recorder.note(&job, Event::Cancelled { job: job.name() });
                self.cancel(id);
            }
            Report::Error(error) if error.downcast_ref() == Some(&Failure::Deferred) => {
                self.recorder.note(&job, Event::Cancelled { job: job.name() });
                self.settle(id, State::Cancelled, Err(Failure::Deferred));
            }
            Report::Error(error) => self.retry_or_fail(id, &job, manifest.key, error),
        }
    }

    fn retry_or_fail(&mut self, id: JobId, job: &Planned, key: Digest, error: anyhow::Error) {
        let cause = Arc::<str>::from(format!("{error:#}"));
        let is_the_archives = is_damage(&error) || is_disk_full(&error);
        let may_retry = job.is_costly() && !is_the_archives && !error.is::<Failure>() && !self.draining.is_cancelled();
        self.pass.met_damage |= is_damage(&error);
        if is_disk_full(&error) {
            // Whatever started now would be paid for and then lost.
            self.halt(error);
        } else if !is_the_archives && matches!(job.cost, Cost::Unknown { .. }) {
            self.pass.final_errors.insert(key, cause.clone());
        }
        let tracked = self.tracked(id);
        tracked.tries += 1;
        let tries = tracked.tries;
        if may_retry && tries < TRIES {
            self.recorder.note(job, Event::Retrying { job: job.name(), cause });
            self.park(id, self.scheduler.first_backoff * 4u32.pow(tries - 1));
        } else {
            self.fail(id, job, cause);
        }
    }

    fn fail(&mut self, id: JobId, job: &Planned, cause: Arc<str>) {
        self.recorder.note(job, Event::Failed { job: job.name(), cause: cause.clone() });
        self.settle(id, State::Failed, Err(Failure::Error { job: job.name(), cause }));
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
            self.recorder.settled(&tracked.job);
            let _ = tracked.job.slot.outcome.set(outcome);
        }
        self.graph.set(id, state);
    }

    fn halt(&mut self, fault: anyhow::Error) {
        if self.pass.fault.is_none() {
            (self.pass.fault, self.pass.free_at_fault) = (Some(fault), self.cache.store.free_bytes().ok());
        }
        self.draining.cancel();
    }

    fn flush(&mut self) {
        if let Err(fault) = self.recorder.flush(self.graph.counts()) {
            self.halt(fault);
        }
    }

    fn tracked(&mut self, id: JobId) -> &mut Tracked {
        self.jobs[id.index()].as_mut().expect("a settled job is not heard of again")
    }

    fn manifest(&mut self, id: JobId) -> Manifest {
        self.tracked(id).manifest.clone().expect("a job is keyed before it is queued")
    }
}
