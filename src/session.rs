//! What a command that does work needs around it: the scheduler, the engine, signals, progress and its retro.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use retro_benchmark::Vault;
use retro_containers::{Engine, Ownership, configured_endpoint};
use retro_orchestrator::{Counts, Invocation, Owner, Plan, RunId, Scheduler};
use retro_reports::runs::Narrator;
use retro_store::Store;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::progress::Progress;
use crate::settings::Settings;
use crate::{Exit, output};

/// A runner with the engine.
pub struct Session {
    pub engine: Engine,
    pub runner: Runner,
    /// `None` if runs are not narrated.
    pub narrator: Option<Narrator>,
}

pub struct Runner {
    scheduler: Scheduler,
    pub invocation: Invocation,
    watches_signals: Cell<bool>,
}

pub fn engine_of(owner: &Owner) -> Result<Engine> {
    Ok(Engine::new(configured_endpoint()?, Ownership { archive: owner.archive_id().into(), owner: owner.id().into() }))
}

impl Session {
    pub fn open(store: &Store, settings: &Settings) -> Result<Self> {
        let (mut runner, shared) = (Runner::open(store, settings)?, settings.sharing.open()?);
        runner.scheduler = runner.scheduler.with_shared_cache(shared.clone());
        let engine = engine_of(runner.scheduler.owner())?;
        engine.restore_from(Arc::new(Vault { store: store.clone(), shared }));
        Ok(Self { engine, runner, narrator: settings.narrates.then(|| settings.narrator()) })
    }

    pub fn unattended(mut self, deadline: Option<Timestamp>, patience: Duration) -> Self {
        self.runner.scheduler = self.runner.scheduler.unattended(deadline, patience);
        self
    }

    /// For a dry run, which has no story.
    pub fn unnarrated(self) -> Self {
        Self { narrator: None, ..self }
    }

    pub async fn run<T>(&self, planner: impl AsyncFn(&Plan, &Engine) -> Result<T>) -> Result<T> {
        let (work, owner) =
            (self.runner.run(async |plan| planner(plan, &self.engine).await), self.runner.scheduler.owner());
        // Work that is all cached needs no engine, and any other reports its absence better.
        let ((result, counts), _) = tokio::join!(work, self.reap());
        self.engine.settle().await;
        if counts.ran + counts.failed > 0 {
            // The engine may have been creating a container for a killed run when we first looked, or have been away
            // when we removed one of ours.
            let _ = self.engine.reap(|other| other != owner.id() && owner.sees_alive(other)).await;
        }
        if let Some((narrator, run)) = self.narrator.as_ref().zip(self.runner.last_run())
            && !self.runner.scheduler.interrupt().is_cancelled()
        {
            match self.runner.narrate(narrator, run).await {
                Ok(()) => output::note(format!("`retro jobs retro {run}` tells how it went.")),
                Err(error) => output::note(format!(
                    "warning: the run was not narrated: {error:#}\n`retro jobs retro {run} --narrate` tries again."
                )),
            }
        }
        result
    }

    /// Removes the containers that killed runs left.
    pub async fn reap(&self) -> Result<usize> {
        self.engine.reap(|owner| self.runner.scheduler.owner().sees_alive(owner)).await
    }
}

impl Runner {
    pub fn open(store: &Store, settings: &Settings) -> Result<Self> {
        let command = output::command_line(std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()));
        let folder = std::env::current_dir().unwrap_or_default();
        let invocation = Invocation { command, folder, workflow: crate::cli::command_name() };
        Ok(Self {
            scheduler: Scheduler::open(store.clone(), settings.jobs)?,
            invocation,
            watches_signals: Cell::default(),
        })
    }

    pub async fn run<T>(&self, planner: impl AsyncFn(&Plan) -> Result<T>) -> (Result<T>, Counts) {
        if let Err(error) = self.watch_signals() {
            return (Err(error), Counts::default());
        }
        let progress = Progress::new();
        let result = self.scheduler.run(self.invocation.clone(), &progress, planner).await;
        (result, progress.finish())
    }

    /// For a server, which shows no progress, and which a signal simply ends.
    pub async fn run_in_service<T>(&self, planner: impl AsyncFn(&Plan) -> Result<T>) -> Result<T> {
        self.scheduler.run(self.invocation.clone(), &(), planner).await
    }

    /// Cancel it to stop. A signal does that too, once a run has begun.
    pub fn interrupt(&self) -> CancellationToken {
        self.scheduler.interrupt()
    }

    pub fn last_run(&self) -> Option<RunId> {
        self.scheduler.last_run()
    }

    pub async fn narrate(&self, narrator: &Narrator, run: RunId) -> Result<()> {
        self.watch_signals()?;
        let progress = Progress::quiet();
        let narrated = self.scheduler.append(run, &progress, async |plan| narrator.narrate(plan).await).await;
        progress.finish();
        narrated
    }

    fn watch_signals(&self) -> Result<()> {
        if self.watches_signals.replace(true) {
            return Ok(());
        }
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let stop = self.scheduler.interrupt();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                if stop.is_cancelled() {
                    std::process::exit(Exit::Interrupted as i32);
                }
                output::note("\nStopping. Press Ctrl-C again to leave at once.");
                stop.cancel();
            }
        });
        Ok(())
    }
}
