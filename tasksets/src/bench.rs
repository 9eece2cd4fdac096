//! Runs a selection of tests to its end, past any that do not compile, hang or take the process down.

use anyhow::Result;
use retro_containers::{Blueprint, Engine, Exit, Files, Finished, Sandbox};
use retro_store::Store;

use crate::runners::{Batch, Compiler, Selection, Status, TestRunner};
use crate::suite::{Outcome, Patience, TestRun};

/// A run is given up after five hangs or twenty-five crashes.
const RESTART_BUDGET: u32 = 25;
const HANG_COST: u32 = 5;

/// A sandbox that runs tests, each time in a fresh tree.
pub(crate) struct Bench<'a> {
    sandbox: Sandbox,
    store: &'a Store,
    runner: &'a dyn TestRunner,
    /// One for the sandbox, since some runners compile it in, and a tree is compiled only once.
    nonce: String,
}

/// One run under way.
struct Round<'a> {
    runner: &'a dyn TestRunner,
    files: Files,
    patience: Patience,
    budget: u32,
    run: TestRun,
}

impl<'a> Bench<'a> {
    pub async fn open(
        engine: &Engine,
        blueprint: &Blueprint,
        store: &'a Store,
        runner: &'a dyn TestRunner,
    ) -> Result<Self> {
        let nonce = format!("{:032x}", fastrand::u128(..));
        Ok(Self { sandbox: Sandbox::open(engine, blueprint).await?, store, runner, nonce })
    }

    /// The inner error says which command failed, and how.
    pub async fn smoke(&mut self, workspace: &Files, commands: &[Vec<String>]) -> Result<Result<(), String>> {
        if commands.is_empty() {
            return Ok(Ok(()));
        }
        if let Some(failure) = self.refresh(workspace).await? {
            return Ok(Err(failure.message));
        }
        Ok(self.sandbox.run_each(commands).await?.map_err(|it| format!("a smoke command failed: {}", it.last_words())))
    }

    pub async fn run(&mut self, workspace: &Files, selection: Selection, patience: Patience) -> Result<TestRun> {
        self.run_with(self.runner, workspace, selection, patience).await
    }

    pub async fn run_with(
        &mut self,
        runner: &dyn TestRunner,
        workspace: &Files,
        selection: Selection,
        patience: Patience,
    ) -> Result<TestRun> {
        let mut round =
            Round { runner, files: workspace.clone(), patience, budget: RESTART_BUDGET, run: TestRun::default() };
        if selection.is_empty() {
            return Ok(round.run);
        }
        runner.equip(self.store, &mut round.files, &self.nonce)?;
        round.run.aborted = self.refresh(&round.files).await?;
        let mut batches = if round.run.aborted.is_none() { runner.batches(selection) } else { Vec::new() };
        if let Some(compiler) = runner.compiler() {
            batches = self.compile(compiler, batches, &mut round).await?;
        }
        for batch in batches {
            self.run_batch(batch, &mut round).await?;
        }
        Ok(round.run)
    }

    /// Returns the failure of a setup command.
    async fn refresh(&mut self, files: &Files) -> Result<Option<Outcome>> {
        self.sandbox.lay(self.store, files).await?;
        let failed = self.sandbox.set_up().await?.err().map(|finished| outcome_of(&finished, false));
        Ok(failed.map(|it| Outcome { message: format!("error: a setup command failed: {}", it.message), ..it }))
    }

    /// Builds all at once. One failure can stop that, so what is missing then gets a build of its own.
    async fn compile(
        &mut self,
        compiler: &dyn Compiler,
        batches: Vec<Batch>,
        round: &mut Round<'_>,
    ) -> Result<Vec<Batch>> {
        let patience = round.patience.build;
        let mut build = async |batches: &[&Batch], run: &mut TestRun| -> Result<Finished> {
            let mut command = compiler.build(batches);
            (command.deadline, command.silence) = (patience, patience);
            let finished = self.sandbox.run(command).await?;
            run.pace.build_millis += finished.elapsed.as_millis() as u64;
            Ok(finished)
        };
        let (together, is_alone) = (build(&Vec::from_iter(&batches), &mut round.run).await?, batches.len() == 1);
        let mut built = Vec::new();
        for batch in batches {
            let is_settled =
                is_alone || together.exit == Exit::TimedOut || compiler.program(&batch, &together).is_some();
            let alone = if is_settled { None } else { Some(build(&[&batch], &mut round.run).await?) };
            let finished = alone.as_ref().unwrap_or(&together);
            match compiler.program(&batch, finished) {
                Some(program) => built.push(Batch { program, ..batch }),
                None => round.abandon(&batch, outcome_of(finished, false)),
            }
        }
        Ok(built)
    }

    async fn run_batch(&mut self, mut batch: Batch, round: &mut Round<'_>) -> Result<()> {
        while !batch.selection.is_empty() && !round.run.gave_up {
            let mut command = round.runner.command(&batch, &self.nonce);
            (command.deadline, command.silence) = (round.patience.total, round.patience.step);
            let finished = self.sandbox.run(command).await?;
            let run = &mut round.run;
            if finished.exit != Exit::TimedOut {
                run.pace.total_millis += finished.elapsed.as_millis() as u64;
                run.pace.slowest_step_millis =
                    run.pace.slowest_step_millis.max(finished.longest_silence.as_millis() as u64);
            }

            let Err(busy_with) = run.absorb(round.runner.steps(&batch, &finished, &self.nonce)) else { break };
            let outcome = outcome_of(&finished, busy_with.is_some());
            round.budget = round.budget.saturating_sub(if outcome.status == Status::Hung { HANG_COST } else { 1 });
            let Some(culprit) = busy_with else {
                round.abandon(&batch, outcome);
                break;
            };
            run.blame(culprit, outcome);
            run.gave_up = round.budget == 0;
            batch.selection.except.extend(run.tests.keys().chain(run.uncollected.keys()).cloned());
            self.refresh(&round.files).await?;
        }
        Ok(())
    }
}

impl Round<'_> {
    /// Ends a batch that failed with no test to blame.
    fn abandon(&mut self, batch: &Batch, outcome: Outcome) {
        match batch.part {
            Some(_) => {
                batch.selection.touched().into_iter().for_each(|unit| self.run.blame(unit.into(), outcome.clone()))
            }
            None => self.run.aborted = Some(outcome),
        }
    }
}

fn outcome_of(finished: &Finished, was_busy: bool) -> Outcome {
    let status = match finished.exit {
        Exit::TimedOut => Status::Hung,
        Exit::Code { code: 1.. } if !was_busy => Status::Failed,
        _ => Status::Crashed,
    };
    Outcome { status, message: finished.last_words() }
}
