//! Runs a selection of tests to its end, past any that do not compile, hang or take the process down.

use std::collections::HashMap;

use anyhow::Result;
use retro_containers::{Blueprint, Exit, Files, Finished, Sandbox, Venue, Wrecked};
use retro_store::{Digest, Store};

use crate::runners::{Batch, Compiler, Selection, Status, TestRunner};
use crate::suite::{Outcome, Patience, TestRun};

/// A run is given up after five hangs or twenty-five crashes.
const RESTART_BUDGET: u32 = 25;
const HANG_COST: u32 = 5;

const OUT_OF_ROOM: [&str; 4] =
    ["No space left on device", "no space left on device", "SIGKILL: kill", "signal: killed"];

/// A sandbox that runs tests, each time in a fresh tree.
pub(crate) struct Bench<'a> {
    sandbox: Sandbox,
    store: &'a Store,
    runner: &'a dyn TestRunner,
    /// One for the sandbox, since some runners compile it in, and a tree is compiled only once.
    nonce: String,
    /// The program or the compiler's error, by tree and part.
    built: HashMap<(Digest, String), Result<String, Outcome>>,
}

/// One run under way.
struct Round<'a> {
    runner: &'a dyn TestRunner,
    files: Files,
    tree: Digest,
    patience: Patience,
    budget: u32,
    run: TestRun,
}

impl<'a> Bench<'a> {
    pub async fn open(
        venue: &Venue,
        blueprint: &Blueprint,
        store: &'a Store,
        runner: &'a dyn TestRunner,
    ) -> Result<Self> {
        let nonce = format!("{:032x}", fastrand::u128(..));
        Ok(Self { sandbox: venue.open(blueprint).await?, store, runner, nonce, built: HashMap::new() })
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
        if selection.is_empty() {
            return Ok(TestRun::default());
        }
        let mut files = workspace.clone();
        runner.equip(self.store, &mut files, &self.nonce)?;
        let run = TestRun { aborted: self.refresh(&files).await?, ..TestRun::default() };
        let mut round = Round { runner, tree: files.digest(), files, patience, budget: RESTART_BUDGET, run };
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

    /// Returns the batches that have a program.
    async fn compile(
        &mut self,
        compiler: &dyn Compiler,
        batches: Vec<Batch>,
        round: &mut Round<'_>,
    ) -> Result<Vec<Batch>> {
        let key = |batch: &Batch| (round.tree, batch.part().to_owned());
        let due: Vec<_> = batches.iter().filter(|batch| !self.built.contains_key(&key(batch))).collect();
        let mut results = HashMap::new();
        // One failure can stop a joint build, so what is missing after it gets a build of its own.
        let mut attempts = if due.is_empty() { Vec::new() } else { vec![due] };
        while let Some(together) = attempts.pop() {
            let mut command = compiler.build(&together);
            (command.deadline, command.silence, command.prepares) = (round.patience.build, round.patience.build, true);
            let finished = self.sandbox.run(command).await?;
            // Such a failure says nothing of the code, and would pass for a test that does not compile.
            let said = String::from_utf8_lossy(&finished.stderr);
            if let Some(sign) = OUT_OF_ROOM.iter().find(|sign| said.contains(**sign)) {
                return Err(
                    Wrecked(format!("the build ended with \"{sign}\"; it needs a larger sandbox.memory_mb")).into()
                );
            }
            round.run.pace.build_millis += finished.elapsed.as_millis() as u64;
            for batch in &together {
                match compiler.program(batch, &finished) {
                    None if together.len() > 1 && finished.exit != Exit::TimedOut => attempts.push(vec![batch]),
                    program => drop(results.insert(key(batch), program.ok_or_else(|| outcome_of(&finished, false)))),
                }
            }
        }
        let mut ready = Vec::new();
        for batch in batches {
            let key = (round.tree, batch.part().to_owned());
            let result = results.remove(&key).unwrap_or_else(|| self.built[&key].clone());
            if result.as_ref().err().is_none_or(|failure| failure.status == Status::Failed) {
                self.built.insert(key, result.clone());
            }
            match result {
                Ok(program) => ready.push(Batch { program, ..batch }),
                Err(failure) => round.abandon(&batch, failure),
            }
        }
        Ok(ready)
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
