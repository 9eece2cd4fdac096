//! Finds the tests that decide a task, by running both sides of its commit.
//!
//! The whole suite is the slow part, so it runs once: on the outcome if the changed tests decide
//! anything, and otherwise on the base, in case the commit mends a test that it did not touch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use retro_containers::{Blueprint, Engine, Files, Venue, Wrecked};
use retro_store::Store;

use crate::bench::Bench;
use crate::harness::Harness;
use crate::runners::{Role, Selection, Status, unit_of};
use crate::scoring::{HANG_FLOOR, SCORER_FORMAT};
use crate::suite::{Outcome, Pace, Patience, TestRun};
use crate::{Code, Environment, Rejection, Scorer, Split, Verdict, count, explained, some_of};

/// For runs with no reference time to go by.
const UNMEASURED: Patience = Patience { step: Duration::from_secs(60), total: HOUR, build: HOUR };
const HOUR: Duration = Duration::from_secs(3600);

pub async fn validate(
    engine: &Engine,
    store: &Store,
    split: &Split,
    environment: &Environment,
) -> Result<Verdict<Scorer>> {
    let (harness, venue) = (Harness::new(store, &split.project, split.reference)?, Venue::Engine(engine.clone()));
    let mut validation = Validation::open(&venue, store, split, environment, &harness).await?;
    let found = match validation.check_environment(store, split, &environment.smoke).await {
        Ok(Ok(())) => validation.find(&split.hidden).await,
        unfit => unfit.map(|it| it.map(|()| BTreeSet::new())),
    };
    let pass_to_pass = match found {
        Err(error) if error.is::<Wrecked>() => Err(Code::EnvironmentUnavailable.because(error.to_string())),
        found => found?,
    };
    Ok(pass_to_pass.map(|pass_to_pass| Scorer {
        format: SCORER_FORMAT,
        project: split.project.clone(),
        blueprint: environment.blueprint.clone(),
        base: split.base,
        reference: split.reference,
        fail_to_pass: validation.deciding,
        pass_to_pass,
        left_out: validation.left_out,
        altered: validation.altered,
        pace: validation.pace,
        cures_hang: validation.base_hangs,
        validated_at: jiff::Timestamp::now(),
    }))
}

/// For work that no test decides: whether the smoke commands pass, and most of any tests that there are can run.
pub async fn check_fitness(
    engine: &Engine,
    store: &Store,
    split: &Split,
    environment: &Environment,
) -> Result<Verdict<()>> {
    let (harness, venue) = (Harness::new(store, &split.project, split.reference)?, Venue::Engine(engine.clone()));
    let mut validation = Validation::open(&venue, store, split, environment, &harness).await?;
    let check = async {
        let smoked = validation.check_environment(store, split, &environment.smoke).await?;
        if smoked.is_err() || split.project.framework.is_none() {
            return Ok(smoked);
        }
        let run = validation.on_outcome(Selection::units(harness.runner.units())).await?;
        let mut broken = run.uncollected.values().filter(|it| it.status != Status::Skipped);
        let working = BTreeSet::from_iter(run.passing().map(|test| unit_of(test))).len();
        run.aborted.as_ref().or(broken.nth(working)).map_or(Ok(Ok(())), |outcome| cannot_start(outcome).map(Err))
    };
    match check.await {
        Err(error) if error.is::<Wrecked>() => Ok(Err(Code::EnvironmentUnavailable.because(error.to_string()))),
        checked => checked,
    }
}

struct Validation<'a> {
    venue: &'a Venue,
    store: &'a Store,
    blueprint: &'a Blueprint,
    harness: &'a Harness,
    bench: Bench<'a>,
    unmeasured: Patience,
    base: Files,
    outcome: Files,
    /// Tests that have so far always passed on the outcome, and never on the base.
    deciding: BTreeSet<String>,
    left_out: BTreeMap<String, String>,
    seen_on_outcome: BTreeMap<String, Status>,
    altered: BTreeSet<String>,
    pace: Pace,
    base_hangs: bool,
}

impl<'a> Validation<'a> {
    async fn open(
        venue: &'a Venue,
        store: &'a Store,
        split: &Split,
        environment: &'a Environment,
        harness: &'a Harness,
    ) -> Result<Self> {
        Ok(Self {
            base: harness.workspace(store, &split.base.load(store)?)?,
            outcome: harness.workspace(store, &harness.reference)?,
            bench: Bench::open(venue, &environment.blueprint, store, &*harness.runner).await?,
            venue,
            store,
            blueprint: &environment.blueprint,
            harness,
            unmeasured: if harness.runner.is_silent() { Patience { step: HOUR / 4, ..UNMEASURED } } else { UNMEASURED },
            deciding: BTreeSet::new(),
            left_out: BTreeMap::new(),
            seen_on_outcome: BTreeMap::new(),
            altered: BTreeSet::new(),
            pace: Pace::default(),
            base_hangs: false,
        })
    }

    /// Runs the smoke commands twice on each side. A base that cannot run with the outcome's dependencies would
    /// fail every test for no fault of its own, so it must pass some of its own tests if those differ.
    async fn check_environment(&mut self, store: &Store, split: &Split, smoke: &[Vec<String>]) -> Result<Verdict<()>> {
        let unfit =
            |side, cause: &str| Ok(Err(Code::EnvironmentUnavailable.because(format!("on the {side}, {cause}"))));
        if smoke.is_empty() && !split.changes_manifest {
            return Ok(Ok(()));
        }
        let base = split.base.load(store)?;
        for (side, tree) in [("base", &base), ("outcome", &self.harness.reference)].repeat(2) {
            if let Err(cause) = self.bench.smoke(&Files::workspace(tree, |_| false), smoke).await? {
                return unfit(side, &cause);
            }
        }
        let own = Harness::new(store, &split.project, split.base).ok().filter(|_| split.changes_manifest);
        let Some(own) = own else { return Ok(Ok(())) };
        let units = Selection::units(split.hidden.iter().filter_map(|path| own.runner.unit_with(path)));
        let run = self.bench.run_with(&*own.runner, &own.workspace(store, &base)?, units, self.unmeasured).await?;
        match run.aborted.iter().chain(run.uncollected.values()).find(|it| it.status == Status::Failed) {
            Some(broken) if run.tests.is_empty() => {
                unfit("base", &format!("its own tests do not start: {}", explained(&broken.message)))
            }
            _ => Ok(Ok(())),
        }
    }

    /// Fills in the deciding tests, and returns the others that must keep passing.
    async fn find(&mut self, hidden: &BTreeSet<String>) -> Result<Verdict<BTreeSet<String>>> {
        let runner = &self.harness.runner;
        let suite = Selection::units(runner.units());
        let touched = Selection::units(hidden.iter().filter_map(|path| runner.unit_with(path)));
        let changed = self.on_outcome(touched.clone()).await?;
        if let Some(aborted) = &changed.aborted {
            return cannot_start(aborted).map(Err);
        }
        self.deciding.extend(changed.passing().cloned());
        if self.deciding.is_empty() && changed.uncollected.values().any(|it| it.status != Status::Skipped) {
            return Ok(Err(nothing_decides(&changed)));
        }
        let before =
            self.bench.run(&self.base, Selection::tests(&self.deciding), self.pace.patience(HANG_FLOOR)).await?;
        self.note_hangs(&before);
        self.deciding.retain(|test| fails(&before, test));

        let with_tests: BTreeSet<_> = changed.tests.keys().map(|test| unit_of(test)).collect();
        let is_helper = |path: &str| {
            runner.role(path) != Role::Runner && runner.unit_with(path).is_none_or(|it| !with_tests.contains(it))
        };
        let helpers_changed = hidden.iter().any(|path| is_helper(path) && self.harness.reference.contains(path));
        if self.deciding.is_empty() || helpers_changed {
            self.search(Selection::units(suite.units.difference(&touched.units))).await?;
        }
        if self.deciding.is_empty() {
            return Ok(Err(nothing_decides(&changed)));
        }

        let mut suspects = self.deciding.len();
        // A base that is merely slow gets twice the time that a candidate will, to show it.
        self.repeat([HANG_FLOOR, HANG_FLOOR * 2]).await?;
        let whole = if self.deciding.is_empty() { TestRun::default() } else { self.on_outcome(suite).await? };
        // Tests can depend on each other, so a set that shrank must hold by itself.
        while std::mem::replace(&mut suspects, self.deciding.len()) > self.deciding.len() {
            self.repeat([HANG_FLOOR]).await?;
        }
        if self.deciding.is_empty() {
            let reasons = self.left_out.iter().map(|(test, reason)| format!("{test} {reason}"));
            return Ok(Err(Code::ScorerNondeterministic.because(some_of(reasons))));
        }
        let others =
            whole.passing().filter(|test| !self.deciding.contains(*test) && !self.left_out.contains_key(*test));
        Ok(Ok(others.cloned().collect()))
    }

    /// Looks for deciding tests in units that the commit did not change.
    async fn search(&mut self, rest: Selection) -> Result<()> {
        let before = self.bench.run(&self.base, rest.clone(), self.unmeasured).await?;
        let failing = before.tests.iter().filter(|(_, it)| !matches!(it.status, Status::Passed | Status::Skipped));
        let broken = |file: &&String| {
            before.aborted.is_some()
                || before.uncollected.keys().any(|part| part.starts_with(*file) || file.starts_with(part))
        };
        let suspects = Selection {
            units: rest.units.iter().filter(broken).cloned().collect(),
            ..Selection::tests(failing.map(|(test, _)| test))
        };
        let after = self.on_outcome(suspects).await?;
        self.deciding.extend(after.passing().filter(|test| fails(&before, test)).cloned());
        Ok(())
    }

    /// Runs the deciding tests alone: once on the outcome, and once on the base for each of `floors`.
    async fn repeat<const N: usize>(&mut self, floors: [Duration; N]) -> Result<()> {
        self.on_outcome(Selection::tests(&self.deciding)).await?;
        let patiences = floors.map(|floor| self.pace.patience(floor));
        let mut runs = Vec::new();
        if self.base_hangs {
            // These runs mostly wait, so they do that side by side.
            let Self { venue, store, blueprint, harness, ref base, ref deciding, .. } = *self;
            let apart = |patience| async move {
                let mut bench = Bench::open(venue, blueprint, store, &*harness.runner).await?;
                bench.run(base, Selection::tests(deciding), patience).await
            };
            runs = try_join_all(patiences.map(apart)).await?;
        }
        for patience in &patiences[runs.len()..] {
            runs.push(self.bench.run(&self.base, Selection::tests(&self.deciding), *patience).await?);
        }
        for run in runs {
            self.note_hangs(&run);
            for test in self.deciding.extract_if(.., |test| !fails(&run, test)) {
                let reason = format!("failed on the base, and then {}", run.outcome(&test).status.verb());
                self.left_out.insert(test, reason);
            }
        }
        Ok(())
    }

    fn note_hangs(&mut self, on_base: &TestRun) {
        self.base_hangs = self.deciding.iter().any(|test| on_base.outcome(test).status == Status::Hung);
    }

    /// Leaves out any test whose status differs from an earlier run's.
    async fn on_outcome(&mut self, selection: Selection) -> Result<TestRun> {
        let earlier: Vec<_> = self.seen_on_outcome.keys().filter(|test| selection.has(test)).cloned().collect();
        let run = self.bench.run(&self.outcome, selection, self.unmeasured).await?;
        for test in earlier {
            let (then, now) = (self.seen_on_outcome[&test], run.outcome(&test).status);
            if (then == Status::Passed) != (now == Status::Passed) {
                self.deciding.remove(&test);
                self.left_out.entry(test).or_insert(format!("{} on the outcome, and then {}", then.verb(), now.verb()));
            }
        }
        self.seen_on_outcome.extend(run.tests.iter().map(|(test, outcome)| (test.clone(), outcome.status)));
        self.altered.extend(run.altered.iter().cloned());
        self.pace = self.pace.max(run.pace);
        Ok(run)
    }
}

fn fails(run: &TestRun, test: &str) -> bool {
    !matches!(run.outcome(test).status, Status::Passed | Status::NotReached)
}

fn cannot_start(aborted: &Outcome) -> Result<Rejection> {
    if aborted.status == Status::Hung {
        bail!(
            "the tests did not start: {}\nhint: run the command again when the machine is less busy",
            aborted.message
        );
    }
    Ok(Code::EnvironmentUnavailable.because(format!("the tests do not start: {}", explained(&aborted.message))))
}

fn nothing_decides(changed: &TestRun) -> Rejection {
    let describe = |(name, outcome): (&String, &Outcome)| {
        format!("{name} {}: {}", outcome.status.verb(), explained(&outcome.message))
    };
    let broken = |(_, outcome): &(&String, &Outcome)| !matches!(outcome.status, Status::Passed | Status::Skipped);
    let passing = changed.passing().count();
    if let Some(file) = changed.uncollected.iter().find(broken) {
        Code::EnvironmentUnavailable.because(format!("on the outcome, collecting {}", describe(file)))
    } else if let Some(test) = changed.tests.iter().find(broken) {
        Code::OracleDoesNotPass.because(format!("no test is mended, and on the outcome {}", describe(test)))
    } else if let Some(test) = changed.tests.iter().chain(&changed.uncollected).next().filter(|_| passing == 0) {
        Code::OracleDoesNotPass.because(format!("on the outcome, {}", describe(test)))
    } else if passing == 0 {
        Code::BaseAlreadyPasses
            .because("the changed files hold no test that can be collected, and no other test is mended")
    } else {
        Code::BaseAlreadyPasses.because(format!("the base passes the changed files' {} too", count(passing, "test")))
    }
}
