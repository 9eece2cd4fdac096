//! What became of each test in a run, and how long the run took.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::runners::{Status, Step, unit_of};

/// A compiler says nothing for long, and a candidate may well give it more to do.
const BUILD_FLOOR: Duration = Duration::from_secs(300);
/// How much slower than the reference any other code may be.
const SLACK: u32 = 10;

/// How long the reference took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pace {
    pub total_millis: u64,
    /// Starting up, collecting one file or running one test.
    pub slowest_step_millis: u64,
    pub build_millis: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub step: Duration,
    pub total: Duration,
    pub build: Duration,
}

impl Pace {
    pub fn max(self, other: Self) -> Self {
        Self {
            total_millis: self.total_millis.max(other.total_millis),
            slowest_step_millis: self.slowest_step_millis.max(other.slowest_step_millis),
            build_millis: self.build_millis.max(other.build_millis),
        }
    }

    /// Any one step gets at least `floor`.
    pub fn patience(self, floor: Duration) -> Patience {
        let step = floor.max(Duration::from_millis(self.slowest_step_millis) * SLACK);
        let build = BUILD_FLOOR.max(Duration::from_millis(self.build_millis) * SLACK);
        Patience { step, build, total: Duration::from_millis(self.total_millis) * SLACK + step * SLACK }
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
    /// The units, folders and classes that could not be collected.
    pub uncollected: BTreeMap<String, Outcome>,
    /// Set if the process ended early with no test or unit to blame.
    pub aborted: Option<Outcome>,
    pub gave_up: bool,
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
    pub fn absorb(&mut self, steps: Vec<Step>) -> Result<(), Option<String>> {
        let mut busy_with = Vec::new();
        for step in steps {
            if let Step::Left { subject } | Step::Ended { subject, .. } | Step::Uncollected { subject, .. } = &step {
                busy_with.retain(|it| it != subject);
            }
            match step {
                Step::Began { subject } => busy_with.push(subject),
                Step::Left { .. } => {}
                Step::Ended { subject, status, message } => self.record(subject, Outcome { status, message }),
                Step::Uncollected { subject, status, message } => {
                    self.uncollected.insert(subject, Outcome { status, message });
                }
                Step::Finished { altered } => {
                    self.altered.extend(altered);
                    return Ok(());
                }
            }
        }
        Err(busy_with.pop())
    }

    /// Puts the end of a process down to a test or a unit. What a unit has passed by then is withdrawn, since the
    /// process never showed that its runner was intact.
    pub fn blame(&mut self, culprit: String, outcome: Outcome) {
        if unit_of(&culprit) == culprit {
            self.tests.retain(|test, it| unit_of(test) != culprit || it.status != Status::Passed);
            self.uncollected.insert(culprit, outcome);
        } else {
            self.record(culprit, outcome);
        }
    }

    /// Two tests can share an id. It passes only if both do.
    fn record(&mut self, test: String, outcome: Outcome) {
        if self.tests.get(&test).is_none_or(|earlier| earlier.status == Status::Passed) {
            self.tests.insert(test, outcome);
        }
    }
}
