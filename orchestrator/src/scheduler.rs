use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use retro_store::Store;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::dispatcher::{Dispatcher, Pass};
use crate::ledger::Ledger;
use crate::plan::Request;
use crate::{Failure, Observer, Owner, Plan, RunState};

/// Runs plans on one archive.
pub struct Scheduler {
    pub(crate) store: Store,
    pub(crate) ledger: Ledger,
    pub(crate) owner: Arc<Owner>,
    pub(crate) slots: NonZeroUsize,
    pub(crate) first_backoff: Duration,
    pub(crate) interrupt: CancellationToken,
}

impl Scheduler {
    /// Each pool runs up to `slots` jobs at once.
    pub fn open(store: Store, slots: NonZeroUsize) -> Result<Self> {
        store.sweep();
        Ok(Self {
            ledger: Ledger::open(store.root())?,
            owner: Arc::new(Owner::register(&store)?),
            store,
            slots,
            first_backoff: Duration::from_millis(500),
            interrupt: CancellationToken::new(),
        })
    }

    /// Sets the wait before a job's second try. The third waits four times as long.
    pub fn with_backoff(self, first_backoff: Duration) -> Self {
        Self { first_backoff, ..self }
    }

    pub fn owner(&self) -> &Arc<Owner> {
        &self.owner
    }

    /// Cancel this to stop cleanly: running jobs are dropped, and finished ones are kept.
    pub fn interrupt(&self) -> CancellationToken {
        self.interrupt.clone()
    }

    /// Runs `planner` and every job that it adds, and records that as a run of `command`.
    /// An interrupted run returns [`Failure::Stopped`].
    pub async fn run<T>(
        &self,
        command: &str,
        observer: &dyn Observer,
        planner: impl AsyncFn(&Plan) -> Result<T>,
    ) -> Result<T> {
        let run = self.ledger.begin_run(&self.owner, command)?;
        let (mut planned, mut pass) = self.pass(run, observer, &planner, false).await;
        let planner_met_damage =
            planned.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(retro_store::Error::Damaged(_))));
        if (pass.met_damage || planner_met_damage) && pass.fault.is_none() && !self.interrupt.is_cancelled() {
            (planned, pass) = self.pass(run, observer, &planner, true).await;
        }

        let (state, result) = match (pass.fault, planned) {
            _ if self.interrupt.is_cancelled() => (RunState::Interrupted, Err(Failure::Stopped.into())),
            (Some(error), _) | (None, Err(error)) => (RunState::Failed, Err(error)),
            (None, Ok(value)) if pass.counts.failed > 0 => (RunState::Failed, Ok(value)),
            (None, Ok(value)) => (RunState::Finished, Ok(value)),
        };
        let error = result.as_ref().err().filter(|_| state == RunState::Failed);
        let recorded = self.ledger.end_run(run, state, error.map(|error| format!("{error:#}")));
        result.and_then(|value| recorded.map(|()| value))
    }

    async fn pass<T>(
        &self,
        run: i64,
        observer: &dyn Observer,
        planner: &impl AsyncFn(&Plan) -> Result<T>,
        repairing: bool,
    ) -> (Result<T>, Pass) {
        let (requests, inbox) = mpsc::unbounded_channel();
        let plan = Plan::new(self.store.clone(), repairing, requests);
        let planning = async {
            let planned = self.interrupt.run_until_cancelled(planner(&plan)).await;
            let planned = planned.unwrap_or_else(|| Err(Failure::Stopped.into()));
            plan.send(Request::Close { failed: planned.is_err() });
            planned
        };
        tokio::join!(planning, Dispatcher::new(self, observer, run, repairing).dispatch(inbox))
    }
}
