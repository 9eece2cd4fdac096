//! A run from its start to its end. It is one pass over its plan, and more after damage or an outage.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, future};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use retro_store::{At, Store};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::cache::{Cache, SharedCache};
use crate::dispatcher::{Dispatcher, Pass};
use crate::history::RunState;
use crate::ledger::{Ledger, RunRow};
use crate::patience::Patience;
use crate::plan::Request;
use crate::recorder::Recorder;
use crate::{Event, Failure, Observer, Outage, Owner, Plan, RunId, claim, is_damage, is_disk_full};

/// How often a run looks at its deadline, and whether it has been cancelled.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// How a run was asked for.
#[derive(Clone, Default)]
pub struct Invocation {
    /// As a shell would take it.
    pub command: String,
    pub folder: PathBuf,
    /// Groups the runs of one batch file or command.
    pub workflow: String,
}

/// Runs plans on one archive.
pub struct Scheduler {
    pub(crate) store: Store,
    pub(crate) ledger: Rc<Ledger>,
    pub(crate) shared_cache: Option<SharedCache>,
    pub(crate) slots: NonZeroUsize,
    pub(crate) first_backoff: Duration,
    pub(crate) interrupt: CancellationToken,
    owner: Arc<Owner>,
    deadline: Option<Timestamp>,
    patience: Duration,
    last_run: Cell<Option<RunId>>,
}

#[derive(Clone, Copy, Default)]
struct Mode {
    is_repairing: bool,
    is_patient: bool,
}

#[derive(Clone, Copy)]
enum Stop {
    Cancelled,
    Deadline,
}

impl Scheduler {
    /// Each pool runs up to `slots` jobs at once.
    pub fn open(store: Store, slots: NonZeroUsize) -> Result<Self> {
        store.sweep();
        fs::create_dir_all(claim::folder(store.root())).at(store.root())?;
        Ok(Self {
            ledger: Ledger::open(store.root())?.into(),
            owner: Arc::new(Owner::register(&store)?),
            store,
            shared_cache: None,
            slots,
            first_backoff: Duration::from_millis(500),
            interrupt: CancellationToken::new(),
            deadline: None,
            patience: Duration::ZERO,
            last_run: Cell::default(),
        })
    }

    /// Sets the wait before a job's second try. The third waits four times as long.
    pub fn with_backoff(self, first_backoff: Duration) -> Self {
        Self { first_backoff, ..self }
    }

    pub fn with_shared_cache(self, shared_cache: Option<SharedCache>) -> Self {
        Self { shared_cache, ..self }
    }

    /// A run stops at `deadline` as if it were interrupted. It waits for up to `patience` for a full disk or
    /// another [`Outage`] to pass.
    pub fn unattended(self, deadline: Option<Timestamp>, patience: Duration) -> Self {
        Self { deadline, patience, ..self }
    }

    pub fn owner(&self) -> &Arc<Owner> {
        &self.owner
    }

    /// Cancel this to stop cleanly: running jobs are dropped, and finished ones are kept.
    pub fn interrupt(&self) -> CancellationToken {
        self.interrupt.clone()
    }

    pub fn last_run(&self) -> Option<RunId> {
        self.last_run.get()
    }

    /// Runs `planner` and every job that it adds, and records that as a run.
    /// One that is interrupted or cancelled returns [`Failure::Stopped`].
    pub async fn run<T>(
        &self,
        invocation: Invocation,
        observer: &dyn Observer,
        planner: impl AsyncFn(&Plan) -> Result<T>,
    ) -> Result<T> {
        let row = self.ledger.begin_run(self.owner.id(), invocation)?;
        self.last_run.set(Some(row.id));
        let (mut recorder, stop) = (Recorder::new(self, observer, row.id, Some(&row)), Cell::new(None));
        let planned = tokio::select! {
            planned = self.passes(&mut recorder, &planner) => planned,
            never = self.watch(&row, &stop) => match never {},
        };

        let (state, result) = match (stop.get(), planned) {
            (Some(Stop::Cancelled), _) => (RunState::Cancelled, Err(Failure::Stopped.into())),
            (Some(Stop::Deadline), _) => {
                let hint = format!("finished work is kept, and `retro jobs resume {}` continues", row.id);
                (RunState::Interrupted, Err(anyhow!("the deadline has passed\nhint: {hint}")))
            }
            _ if self.interrupt.is_cancelled() => (RunState::Interrupted, Err(Failure::Stopped.into())),
            (None, Err(error)) => (RunState::Failed, Err(error)),
            (None, ok) if recorder.counts().failed > 0 || recorder.has_failed_stage => (RunState::Failed, ok),
            (None, ok) => (RunState::Finished, ok),
        };
        let error = result.as_ref().err().filter(|error| error.downcast_ref() != Some(&Failure::Stopped));
        let (error, is_routine) =
            (error.map(|it| format!("{it:#}")), recorder.is_routine && state == RunState::Finished);
        let recorded = self.ledger.end_run(&row, state, error.as_deref(), is_routine);
        result.and_then(|value| recorded.map(|()| value))
    }

    /// Runs `planner` on behalf of a run that has ended. Its events join that run's, and change nothing of how it went.
    pub async fn append<T>(
        &self,
        run: RunId,
        observer: &dyn Observer,
        planner: impl AsyncFn(&Plan) -> Result<T>,
    ) -> Result<T> {
        let _lease = self.store.lease()?;
        let (planned, pass) =
            self.pass(&mut Recorder::new(self, observer, run, None), &planner, Mode::default(), Pass::default()).await;
        pass.fault.map_or(planned, Err)
    }

    async fn watch(&self, run: &RunRow, stop: &Cell<Option<Stop>>) -> ! {
        while stop.get().is_none() {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let _ = self.ledger.attend(run);
            let is_late = self.deadline.is_some_and(|deadline| deadline <= Timestamp::now());
            stop.set(
                self.ledger.is_asked_to_stop(run.id).then_some(Stop::Cancelled).or(is_late.then_some(Stop::Deadline)),
            );
        }
        self.interrupt.cancel();
        future::pending().await
    }

    async fn passes<T>(&self, recorder: &mut Recorder<'_>, planner: &impl AsyncFn(&Plan) -> Result<T>) -> Result<T> {
        let (mut patience, mut is_repairing, mut last) = (Patience::new(self.patience), false, Pass::default());
        let mut lease = self.store.lease()?;
        loop {
            // Once patience has ended, one more pass makes what it can of the outage.
            let mode = Mode { is_repairing, is_patient: patience.is_left() };
            let planned;
            (planned, last) = self.pass(recorder, planner, mode, last).await;
            let met_damage = last.fault.is_none() && (last.met_damage || planned.as_ref().is_err_and(is_damage));
            let planned = last.fault.take().map_or(planned, Err);
            is_repairing = met_damage && !is_repairing;
            let outage = match &planned {
                _ if self.interrupt.is_cancelled() => return planned,
                _ if is_repairing => {
                    recorder.report(None, Event::Repairing);
                    continue;
                }
                Err(error) if mode.is_patient && (error.is::<Outage>() || is_disk_full(error)) => error,
                _ => return planned,
            };

            let pause = patience.pause_after(last.has_progressed, recorder.has_spent, self.first_backoff * 4);
            let free = last.free_at_fault.or(self.store.free_bytes().ok()).filter(|_| is_disk_full(outage));
            let millis = free.is_none().then_some(pause.as_millis() as u64);
            recorder.report(None, Event::Paused { cause: format!("{outage:#}"), millis });
            let _ = recorder.flush(recorder.counts());
            if let Some(free) = free {
                // So that a clean-up can make room.
                drop(lease);
                if self.interrupt.run_until_cancelled(patience.wait_for_space(&self.store, free)).await != Some(true) {
                    return planned;
                }
                lease = self.store.lease()?;
            }
            if self.interrupt.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return planned;
            }
        }
    }

    async fn pass<T>(
        &self,
        recorder: &mut Recorder<'_>,
        planner: &impl AsyncFn(&Plan) -> Result<T>,
        Mode { is_repairing, is_patient }: Mode,
        last: Pass,
    ) -> (Result<T>, Pass) {
        recorder.begin_pass();
        let (requests, inbox) = mpsc::unbounded_channel();
        let cache = Cache { store: self.store.clone(), shared: self.shared_cache.clone(), is_repairing };
        let plan = Plan::new(cache.clone(), self.ledger.clone(), recorder.run, is_patient, requests);
        let planning = async {
            let planned = self.interrupt.run_until_cancelled(planner(&plan)).await;
            let planned = planned.unwrap_or_else(|| Err(Failure::Stopped.into()));
            plan.reporter.send(Request::Close { failed: planned.is_err() });
            planned
        };
        tokio::join!(planning, Dispatcher::new(self, recorder, cache, last).dispatch(inbox))
    }
}
