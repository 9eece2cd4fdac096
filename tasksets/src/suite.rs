//! Runs a selection of tests to its end, past any that hang or take the process down.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use retro_containers::{Blueprint, Engine, Exit, Files, Sandbox};
use retro_store::Store;
use serde::{Deserialize, Serialize};

use crate::runners::{Selection, Status, Step, TestRunner};

/// A run is given up after five hangs or twenty-five crashes.
const RESTART_BUDGET: u32 = 25;
const HANG_COST: u32 = 5;
/// How much slower than the reference any other code may be.
const SLACK: u32 = 10;

/// How long the reference took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pace {
    pub total_millis: u64,
    /// Starting up, collecting one file or running one test.
    pub slowest_step_millis: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub step: Duration,
    pub total: Duration,
}

impl Pace {
    pub fn max(self, other: Self) -> Self {
        Self {
            total_millis: self.total_millis.max(other.total_millis),
            slowest_step_millis: self.slowest_step_millis.max(other.slowest_step_millis),
        }
    }

    /// Any one step gets at least `floor`.
    pub fn patience(self, floor: Duration) -> Patience {
        let step = floor.max(Duration::from_millis(self.slowest_step_millis) * SLACK);
        Patience { step, total: Duration::from_millis(self.total_millis) * SLACK + step * SLACK }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub status: Status,
    pub message: String,
}

#[derive(Debug, Default)]
pub(crate) struct TestRun {
    pub tests: BTreeMap<String, Outcome>,
    /// The files, folders and classes that could not be collected.
    pub uncollected: BTreeMap<String, Outcome>,
    /// Set if the process ended early with no test or file to blame.
    pub aborted: Option<Outcome>,
    gave_up: bool,
    pub altered: BTreeSet<String>,
    pub pace: Pace,
}

impl TestRun {
    /// A run that took its sandbox down.
    pub fn wrecked(message: String) -> Self {
        Self { aborted: Some(Outcome { status: Status::Crashed, message }), ..Self::default() }
    }

    /// What became of `test`, whether or not it ran.
    pub fn outcome(&self, test: &str) -> Outcome {
        if let Some(outcome) = self.tests.get(test) {
            return outcome.clone();
        }
        let inside = |part: &&String| test.strip_prefix(*part).is_some_and(|rest| rest.starts_with([':', '/']));
        let blamed = self.uncollected.iter().find(|(part, _)| inside(part)).map(|(_, outcome)| outcome);
        match blamed.or(self.aborted.as_ref()) {
            Some(Outcome { status: Status::Failed, message }) => {
                Outcome { status: Status::Missing, message: message.clone() }
            }
            Some(outcome) => outcome.clone(),
            None if self.gave_up => Outcome { status: Status::NotReached, message: String::new() },
            None => Outcome { status: Status::Missing, message: String::new() },
        }
    }

    pub fn passed(&self, test: &str) -> bool {
        self.tests.get(test).is_some_and(|outcome| outcome.status == Status::Passed)
    }

    pub fn passing(&self) -> impl Iterator<Item = &String> {
        self.tests.keys().filter(|test| self.passed(test))
    }

    /// Takes in one process. Returns what it was busy with, unless it ran to its end.
    fn absorb(&mut self, runner: &dyn TestRunner, steps: Vec<(Duration, Step)>) -> Result<(), Option<String>> {
        let (mut busy_with, mut before) = (None, Duration::ZERO);
        for (at, step) in steps {
            let took = at.saturating_sub(std::mem::replace(&mut before, at)).as_millis() as u64;
            self.pace.slowest_step_millis = self.pace.slowest_step_millis.max(took);
            self.pace.total_millis += took;
            match step {
                Step::Began { subject } => busy_with = Some(subject),
                Step::Collected { subject } => drop(busy_with.take_if(|it| *it == subject)),
                Step::Ended { subject, status, message } => {
                    let ran = busy_with.take_if(|it| *it == subject).is_some();
                    self.record(runner, subject, ran, Outcome { status, message });
                }
                Step::Finished { altered } => {
                    self.altered.extend(altered);
                    return Ok(());
                }
            }
        }
        Err(busy_with)
    }

    fn record(&mut self, runner: &dyn TestRunner, subject: String, began: bool, outcome: Outcome) {
        let is_test = began && runner.file_of(&subject) != subject;
        let outcomes = if is_test { &mut self.tests } else { &mut self.uncollected };
        // Two tests can share an id. It passes only if both do.
        if outcomes.get(&subject).is_none_or(|earlier| earlier.status == Status::Passed) {
            outcomes.insert(subject, outcome);
        }
    }
}

/// A sandbox that runs tests, each time in a fresh tree.
pub(crate) struct Bench<'a> {
    sandbox: Sandbox,
    store: &'a Store,
    runner: &'a dyn TestRunner,
}

impl<'a> Bench<'a> {
    pub async fn open(
        engine: &Engine,
        blueprint: &Blueprint,
        store: &'a Store,
        runner: &'a dyn TestRunner,
    ) -> Result<Self> {
        Ok(Self { sandbox: Sandbox::open(engine, blueprint).await?, store, runner })
    }

    pub async fn run(&mut self, workspace: &Files, mut selection: Selection, patience: Patience) -> Result<TestRun> {
        let (mut run, mut budget) = (TestRun::default(), RESTART_BUDGET);
        while !selection.is_empty() {
            let (mut files, nonce) = (workspace.clone(), format!("{:032x}", fastrand::u128(..)));
            let mut command = self.runner.prepare(&mut files, &selection, &nonce);
            (command.deadline, command.silence) = (patience.total, patience.step);
            self.sandbox.lay(self.store, &files).await?;
            let finished = self.sandbox.run(command).await?;

            let Err(busy_with) = run.absorb(self.runner, self.runner.steps(&finished.report, &nonce)) else { break };
            let (status, cost) = match finished.exit {
                Exit::TimedOut => (Status::Hung, HANG_COST),
                Exit::Code { code: 1.. } if busy_with.is_none() => (Status::Failed, 1),
                _ => (Status::Crashed, 1),
            };
            let outcome = Outcome { status, message: finished.last_words() };
            let Some(culprit) = busy_with else {
                run.aborted = Some(outcome);
                break;
            };
            run.record(self.runner, culprit, true, outcome);
            budget = budget.saturating_sub(cost);
            selection.except.extend(run.tests.keys().chain(run.uncollected.keys()).cloned());
            selection.tests.retain(|test| !selection.except.contains(test));
            if budget == 0 {
                run.gave_up = true;
                break;
            }
        }
        Ok(run)
    }
}
