//! Judges a candidate: 1 if every expected test is there and passes, and otherwise 0.
//!
//! Anything that a busy machine, a flaky test or the date could have caused counts only if the
//! candidate does it twice and the reference does not do it at all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use retro_containers::{Blueprint, Files, Venue, Wrecked};
use retro_store::{Changes, Digest, Store, TreeId};
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::harness::Harness;
use crate::runners::{Selection, Status, unit_of};
use crate::suite::{Outcome, Pace, TestRun};
use crate::{Project, count, some_of};

pub(crate) const SCORER_FORMAT: u32 = 1;
/// A step that takes this long, and ten times the reference's slowest, is a hang.
pub(crate) const HANG_FLOOR: Duration = Duration::from_secs(5);
/// Where no hang is to be cured, more patience costs nothing.
const USUAL_FLOOR: Duration = Duration::from_secs(15);

/// After this long, a deciding test may have come to fail for any code.
const TRUSTED_FOR: SignedDuration = SignedDuration::from_hours(24);
/// A regression is rechecked on the reference this often: the least, and the most that fit the budget.
const RECHECKS: (u32, u32) = (3, 20);
const RECHECK_BUDGET: Duration = Duration::from_secs(5);
/// How many failures keep their message.
const MESSAGES_KEPT: usize = 50;

/// All that is needed to score candidates for one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scorer {
    pub(crate) format: u32,
    pub project: Project,
    pub(crate) blueprint: Blueprint,
    pub(crate) base: TreeId,
    pub(crate) reference: TreeId,
    pub fail_to_pass: BTreeSet<String>,
    pub pass_to_pass: BTreeSet<String>,
    /// Tests that varied in validation, and how.
    pub left_out: BTreeMap<String, String>,
    /// The parts of the runner that the reference itself replaces.
    pub(crate) altered: BTreeSet<String>,
    pub(crate) pace: Pace,
    pub(crate) cures_hang: bool,
    pub(crate) validated_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grade {
    /// Why the score is 0. `None` for a score of 1.
    pub fault: Option<String>,
    pub fail_to_pass: Tally,
    /// `None` if the deciding tests failed, which settles the score.
    pub pass_to_pass: Option<Tally>,
    pub failures: Vec<TestFailure>,
    /// Tests that failed but proved flaky, and how.
    pub dropped: BTreeMap<String, String>,
    /// The candidate's changes to tests, hooks and runner settings, which had no effect.
    pub discarded: Vec<String>,
    /// The files with hooks or runner settings that it changed.
    pub hooks: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub expected: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestFailure {
    pub test: String,
    pub status: Status,
    pub message: String,
}

impl Scorer {
    pub fn load(store: &Store, stored: Digest) -> Result<Self> {
        let scorer: Self = store.get_json(stored)?;
        ensure!(scorer.format == SCORER_FORMAT, "a newer retro built this taskset\nhint: upgrade retro");
        Ok(scorer)
    }

    /// An `Err` is never the candidate's doing.
    pub async fn score(&self, venue: &Venue, store: &Store, changes: &Changes) -> Result<Grade> {
        let harness = Harness::new(store, &self.project, self.reference)?;
        let base = self.base.load(store)?;
        let mut scoring = Scoring {
            candidate: harness.workspace(store, &base.clone().with(changes))?,
            grade: Grade {
                discarded: changes.paths().filter(|path| !harness.is_source(path)).map(str::to_owned).collect(),
                hooks: harness.changed_hooks(store, &base, changes)?,
                ..Grade::default()
            },
            scorer: self,
            venue,
            store,
            harness: &harness,
            bench: None,
            pace: self.pace,
            overridden: harness.new_overrides(store, &base, changes)?,
        };
        scoring.deciding_tests().await?;
        if scoring.grade.fault.is_none() {
            scoring.other_tests().await?;
        }
        Ok(scoring.grade)
    }
}

struct Scoring<'a> {
    scorer: &'a Scorer,
    venue: &'a Venue,
    store: &'a Store,
    harness: &'a Harness,
    candidate: Files,
    /// The candidate's. The reference never runs where a candidate has.
    bench: Option<Bench<'a>>,
    pace: Pace,
    /// The parts of the runner that the candidate's source replaces.
    overridden: BTreeSet<String>,
    grade: Grade,
}

impl<'a> Scoring<'a> {
    async fn deciding_tests(&mut self) -> Result<()> {
        let deciding = &self.scorer.fail_to_pass;
        let mut run = self.on_candidate(Selection::tests(deciding)).await?;
        let failures = failures(&run, deciding);
        let is_stale = Timestamp::now().duration_since(self.scorer.validated_at) > TRUSTED_FOR;
        let is_doubtful = |it: &TestFailure| match it.status {
            Status::Hung | Status::Crashed | Status::NotReached => true,
            // With no error to explain it, the test's id may have the date in it.
            Status::Missing if it.message.is_empty() => true,
            _ => is_stale,
        };
        if !failures.is_empty() && failures.iter().all(is_doubtful) {
            self.reference().await?;
            run = self.on_candidate(Selection::tests(deciding)).await?;
        }
        self.grade.fail_to_pass = self.judge(&run, deciding, "deciding test");
        Ok(())
    }

    async fn other_tests(&mut self) -> Result<()> {
        let Scorer { fail_to_pass, pass_to_pass, .. } = self.scorer;
        let all = Selection::tests(fail_to_pass.union(pass_to_pass).filter(|_| !pass_to_pass.is_empty()));
        let mut run = self.on_candidate(all.clone()).await?;
        let mut suspects: BTreeSet<_> = failures(&run, pass_to_pass).into_iter().map(|it| it.test).collect();
        if !suspects.is_empty() {
            self.recheck(&mut suspects, &all).await?;
        }
        if !suspects.is_empty() {
            let mut again = all;
            again.except.extend(self.grade.dropped.keys().cloned());
            run = self.on_candidate(again).await?;
            let varied = suspects.extract_if(.., |test| run.passed(test) && run.aborted.is_none());
            self.grade.dropped.extend(varied.map(|test| (test, "failed for the candidate, and then passed".into())));
        }
        let Tally { passed, expected } = self.judge(&run, &suspects, "other test");
        let counted = pass_to_pass.len() - self.grade.dropped.len();
        self.grade.pass_to_pass = Some(Tally { passed: counted - (expected - passed), expected: counted });
        Ok(())
    }

    /// Drops the suspects that ever fail on the reference. Their units run whole, for tests that need
    /// their neighbours.
    async fn recheck(&mut self, suspects: &mut BTreeSet<String>, all: &Selection) -> Result<()> {
        let (mut bench, workspace) = self.reference().await?;
        let started = Instant::now();
        for round in 0..RECHECKS.1 {
            if suspects.is_empty() || (round >= RECHECKS.0 && started.elapsed() > RECHECK_BUDGET) {
                break;
            }
            let units: BTreeSet<_> = suspects.iter().map(|test| unit_of(test)).collect();
            let neighbours = Selection::tests(all.tests.iter().filter(|test| units.contains(unit_of(test))));
            let run = bench.run(&workspace, neighbours, self.pace.patience(USUAL_FLOOR)).await?;
            self.pace = self.pace.max(run.pace);
            for test in suspects.extract_if(.., |test| !run.passed(test)) {
                let reason = format!("{} on the reference solution too", run.outcome(&test).status.verb());
                self.grade.dropped.insert(test, reason);
            }
        }
        Ok(())
    }

    /// Checks in a container of its own that the reference still passes, and how long it takes today.
    /// The candidate's next run gets a new container too.
    async fn reference(&mut self) -> Result<(Bench<'a>, Files)> {
        self.bench = None;
        let (mut bench, workspace) = (self.open().await?, self.harness.workspace(self.store, &self.harness.reference)?);
        let deciding = &self.scorer.fail_to_pass;
        let run = bench.run(&workspace, Selection::tests(deciding), self.pace.patience(USUAL_FLOOR * 4)).await?;
        if let Some(TestFailure { test, status, .. }) = failures(&run, deciding).first() {
            bail!(
                "{test} {} on the reference solution, so the task cannot be scored here now\n\
                 hint: run the command again; if that keeps happening, the test depends on the date or the machine",
                status.verb()
            );
        }
        self.pace = self.pace.max(run.pace);
        Ok((bench, workspace))
    }

    async fn on_candidate(&mut self, selection: Selection) -> Result<TestRun> {
        let mut bench = match self.bench.take() {
            Some(bench) => bench,
            None => self.open().await?,
        };
        let patience = self.pace.patience(if self.scorer.cures_hang { HANG_FLOOR } else { USUAL_FLOOR });
        match bench.run(&self.candidate, selection, patience).await {
            Err(error) if error.is::<Wrecked>() => Ok(TestRun::wrecked(error.to_string())),
            run => {
                self.bench = Some(bench);
                run
            }
        }
    }

    async fn open(&mut self) -> Result<Bench<'a>> {
        Bench::open(self.venue, &self.scorer.blueprint, self.store, &*self.harness.runner).await
    }

    /// Records what `run` did with `expected`, and to the runner.
    fn judge(&mut self, run: &TestRun, expected: &BTreeSet<String>, kind: &str) -> Tally {
        let mut failures = failures(run, expected);
        let mut altered = run.altered.difference(&self.scorer.altered).chain(&self.overridden).peekable();
        if altered.peek().is_some() {
            self.grade.fault = Some(format!("the code under test altered the test runner: {}", some_of(altered)));
        } else if !failures.is_empty() {
            let each = failures.iter().map(|it| format!("{} {}", it.test, it.status.verb()));
            self.grade.fault = Some(format!("{} did not pass: {}", count(failures.len(), kind), some_of(each)));
        }
        failures.iter_mut().skip(MESSAGES_KEPT).for_each(|failure| failure.message.clear());
        let tally = Tally { passed: expected.len() - failures.len(), expected: expected.len() };
        self.grade.failures = failures;
        tally
    }
}

/// A process that ended early never showed that its runner was intact, so its passes do not count.
fn failures(run: &TestRun, expected: &BTreeSet<String>) -> Vec<TestFailure> {
    let failure = |test: &String| {
        let Outcome { status, message } = match (run.outcome(test), &run.aborted) {
            (Outcome { status: Status::Passed, .. }, aborted) => aborted.clone()?,
            (outcome, _) => outcome,
        };
        Some(TestFailure { test: test.clone(), status, message })
    };
    expected.iter().filter_map(failure).collect()
}
