//! What a command that does work needs around it: the scheduler, the engine, signals and progress.

use anyhow::Result;
use retro_containers::{Engine, Ownership, configured_endpoint};
use retro_orchestrator::{Counts, Plan, Scheduler};
use retro_store::Store;
use tokio::signal::unix::{SignalKind, signal};

use crate::progress::Progress;
use crate::settings::Settings;
use crate::{Exit, output};

/// A runner with the engine.
pub struct Session {
    pub engine: Engine,
    runner: Runner,
}

pub struct Runner {
    scheduler: Scheduler,
}

impl Session {
    pub fn open(store: &Store, settings: &Settings) -> Result<Self> {
        let runner = Runner::open(store, settings)?;
        let owner = runner.scheduler.owner();
        let ownership = Ownership { archive: owner.archive_id().into(), owner: owner.id().into() };
        Ok(Self { engine: Engine::new(configured_endpoint()?, ownership), runner })
    }

    pub async fn run<T>(self, planner: impl AsyncFn(&Plan, &Engine) -> Result<T>) -> Result<T> {
        let work = self.runner.run(async |plan| planner(plan, &self.engine).await);
        // Work that is all cached needs no engine, and any other reports its absence better.
        let ((result, counts), _) = tokio::join!(work, self.reap());
        self.engine.settle().await;
        if counts.ran > 0 {
            // The engine may have been creating a container for a killed run when we first looked.
            let _ = self.reap().await;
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
        Ok(Self { scheduler: Scheduler::open(store.clone(), settings.jobs)? })
    }

    pub async fn run<T>(&self, planner: impl AsyncFn(&Plan) -> Result<T>) -> (Result<T>, Counts) {
        if let Err(error) = self.watch_signals() {
            return (Err(error), Counts::default());
        }
        let progress = Progress::new();
        let command = output::command_line(std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()));
        let result = self.scheduler.run(&command, &progress, planner).await;
        (result, progress.finish())
    }

    fn watch_signals(&self) -> Result<()> {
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
