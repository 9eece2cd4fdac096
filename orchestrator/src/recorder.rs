//! Takes a run's events to its observer and its ledger, a batch at a time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::claim::Claim;
use crate::ledger::{Batch, Live, Ran, RunRow};
use crate::outlook::Outlook;
use crate::worker::Planned;
use crate::{Counts, Entry, Event, Observer, RunId, Scheduler, StageEnd};

/// More would cost a run with nothing to do most of its time.
const CHEAP_HITS_RECORDED: u32 = 500;

pub(crate) struct Recorder<'a> {
    scheduler: &'a Scheduler,
    observer: &'a dyn Observer,
    pub run: RunId,
    /// `None` if the run has ended, and this is appended to it.
    row: Option<&'a RunRow>,
    /// What the ledger refuses stays here for the next try.
    batch: Batch,
    /// How many of the batch's entries the observer has seen.
    told: usize,
    /// Held until the outputs of their jobs are in the ledger.
    claims: Vec<Claim>,
    is_urgent: bool,
    live: Live,
    outlook: Outlook,
    cheap_hits: u32,
    /// Of this pass, and how many jobs ran in those before it.
    counts: Counts,
    ran_before: u64,
    pub has_failed_stage: bool,
    pub has_spent: bool,
    /// It has had only cheap jobs, and no stages.
    pub is_routine: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(scheduler: &'a Scheduler, observer: &'a dyn Observer, run: RunId, row: Option<&'a RunRow>) -> Self {
        Self {
            scheduler,
            observer,
            run,
            row,
            batch: Batch::default(),
            told: 0,
            claims: Vec::new(),
            is_urgent: false,
            live: Live::default(),
            outlook: Outlook::new(scheduler.ledger.paces().unwrap_or_default()),
            cheap_hits: 0,
            counts: Counts::default(),
            ran_before: 0,
            has_failed_stage: false,
            has_spent: false,
            is_routine: true,
        }
    }

    pub fn begin_pass(&mut self) {
        self.ran_before += std::mem::take(&mut self.counts).ran;
        (self.live, self.has_failed_stage, self.has_spent) = Default::default();
    }

    /// Of this pass.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn added(&mut self, job: &Planned) {
        if job.is_claimed() {
            self.is_routine = false;
            self.outlook.open(sort_of(job));
        }
    }

    pub fn settled(&mut self, job: &Planned) {
        if job.is_claimed() {
            self.outlook.close(&sort_of(job));
        }
    }

    pub fn wants_hit(&mut self, job: &Planned) -> bool {
        self.cheap_hits += u32::from(!job.is_claimed());
        job.is_claimed() || self.cheap_hits <= CHEAP_HITS_RECORDED
    }

    pub fn ran(&mut self, ran: Ran) {
        self.batch.ran.push(ran);
    }

    pub fn release(&mut self, claim: Option<Claim>) {
        self.claims.extend(claim);
    }

    pub fn note(&mut self, job: &Planned, event: Event) {
        match &event {
            Event::Started { .. } => {
                self.live.active.insert(job.name());
                if job.is_claimed() {
                    self.outlook.start(job.name(), sort_of(job));
                }
            }
            Event::Finished { millis, .. } if job.is_claimed() => {
                self.batch.paces.extend(self.outlook.learn(&sort_of(job), Duration::from_millis(*millis)));
            }
            _ => {}
        }
        if !matches!(event, Event::Started { .. }) && self.live.active.remove(&job.slot.name) {
            self.outlook.stop(&job.slot.name);
        }
        self.is_urgent |= job.is_costly() && !matches!(event, Event::Cached { .. });
        self.batch.entries.push(Entry { at: Timestamp::now(), stage: job.stage.clone(), event });
    }

    /// An event that is about no job.
    pub fn report(&mut self, stage: Option<Arc<str>>, event: Event) {
        match (&stage, &event) {
            (Some(stage), Event::StagePlanned { .. }) => {
                self.is_routine = false;
                self.outlook.await_stage(stage);
            }
            (Some(stage), Event::StageStarted) => self.outlook.start_stage(stage),
            (Some(stage), Event::StageEnded { end, millis, .. }) => {
                self.has_failed_stage |= *end == StageEnd::Failed;
                self.outlook.start_stage(stage);
                self.batch.paces.extend(self.outlook.learn(stage, Duration::from_millis(*millis)));
            }
            (_, Event::Spent { .. }) => self.has_spent = true,
            (_, Event::Paused { cause, .. }) => self.live.paused_by = Some(cause.clone()),
            _ => {}
        }
        self.batch.entries.push(Entry { at: Timestamp::now(), stage, event });
    }

    /// Whether a costly job has begun or ended.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub fn has_news(&self, counts: Counts) -> bool {
        self.batch.entries.len() > self.told || !self.claims.is_empty() || counts != self.counts
    }

    pub fn flush(&mut self, counts: Counts) -> Result<()> {
        let Scheduler { ledger, shared_cache, slots, .. } = self.scheduler;
        let rebuilt = ledger.take_rebuilt().then(|| "the ledger was damaged, and is rebuilt".into());
        for text in shared_cache.iter().flat_map(|shared| shared.take_warnings()).chain(rebuilt) {
            self.report(None, Event::Warning { text });
        }
        self.counts = counts;
        self.is_urgent = false;
        self.live.due_at = self.outlook.due_at(slots.get());
        // What ran in an earlier pass is a hit in this one.
        let (ran, cached) = (counts.ran + self.ran_before, counts.cached.saturating_sub(self.ran_before));
        let counts = Counts { ran, cached, ..counts };
        let recorded = ledger.record(self.run, &self.batch, self.row.map(|row| (row, counts, &self.live)));
        self.claims.clear();
        self.observer.update(&self.batch.entries[self.told..], counts);
        if recorded.is_ok() {
            self.batch = Batch::default();
        }
        self.told = self.batch.entries.len();
        recorded
    }
}

/// Jobs of one sort take about as long as each other.
fn sort_of(job: &Planned) -> String {
    [job.stage.as_deref().unwrap_or_default(), "/", job.kind].concat()
}
