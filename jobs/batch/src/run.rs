//! Checks a batch, and plans it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use retro_agents::{Account, Host};
use retro_benchmark::{Build, Results, Selection};
use retro_containers::Engine;
use retro_orchestrator::{Event, Failure, Outage, Plan, RunId, StageEnd};
use retro_store::{Digest, Store};
use retro_tasksets::count;
use serde::Serialize;
use tokio::sync::SetOnce;

use crate::command::{Execute, Shell};
use crate::work::Done;
use crate::{Action, Batch, BuiltIn, Step, Verb, Work};

/// What the command line hands down.
pub struct Means<'a> {
    /// Reads a step's flags. It is asked again when the step starts, since an earlier step may have made its files.
    pub resolve: &'a dyn Fn(&BuiltIn) -> Result<Work>,
    pub host: Host,
    /// The run that this one resumes. Commands that are always run are not, if they ran in that one.
    pub continues: Option<RunId>,
}

#[derive(Serialize)]
pub struct Conclusion {
    pub steps: Vec<StepOutcome>,
}

#[derive(Serialize)]
pub struct StepOutcome {
    pub name: String,
    pub status: StageEnd,
    pub duration_ms: u64,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Results>,
    /// A step that failed in part has one too.
    #[serde(skip)]
    fingerprint: Option<Digest>,
}

struct Pass<'a> {
    batch: &'a Batch,
    means: &'a Means<'a>,
    engine: &'a Engine,
    shell: Arc<Shell>,
    outcomes: Vec<SetOnce<StepOutcome>>,
    outage: RefCell<Option<String>>,
}

impl Batch {
    /// All that can be known before a step has run. Returns warnings.
    pub fn check(&self, means: &Means) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for step in &self.steps {
            let checked = match &step.action {
                Action::Command(command) if step.needs.is_empty() => command.list_inputs().map(drop),
                Action::Command(_) => Ok(()),
                Action::BuiltIn(built_in) => self.check_built_in(step, built_in, means, &mut warnings),
            };
            checked.map_err(|error| self.fault(step.line, format!("{}: {error:#}", step.name)))?;
        }
        Ok(warnings)
    }

    fn check_built_in(&self, step: &Step, built_in: &BuiltIn, means: &Means, warnings: &mut Vec<String>) -> Result<()> {
        let earlier =
            Vec::from_iter(self.with_all_needs(step.needs.clone()).into_iter().map(|it| self.steps[it].built_in()));
        let follows = |verb| earlier.iter().flatten().any(|it| it.verb == verb && it.taskset == built_in.taskset);
        // A command may make whatever is missing now.
        let is_sure = earlier.iter().all(Option::is_some);
        match (means.resolve)(built_in) {
            Ok(Work::Run(taskset, options, _)) => {
                warnings.extend(options.obstacles().map(|error| format!("the step {} may fail: {error:#}", step.name)));
                if is_sure && !follows(Verb::Build) { Build::active(&taskset).map(drop) } else { Ok(()) }
            }
            _ if !is_sure => Ok(()),
            Ok(Work::Bundle { taskset, .. } | Work::Build(taskset, _)) if !follows(Verb::Select) => {
                Selection::load(&taskset).map(drop)
            }
            Ok(Work::Report { taskset, eval, budgets, .. }) if !follows(Verb::Run) => {
                retro_benchmark::report(&taskset, &eval, &budgets).map(drop)
            }
            resolved => resolved.map(drop),
        }
    }

    /// What has been spent since this file last ran to its end within its cap.
    pub fn account(&self, store: &Store) -> Result<Arc<Account>> {
        Ok(Account::open(&self.journal(store), self.max_cost)?)
    }

    /// The next run counts from nothing.
    pub fn close_account(&self, store: &Store) {
        let _ = fs::remove_file(self.journal(store));
    }

    fn journal(&self, store: &Store) -> PathBuf {
        store
            .root()
            .join(format!("runs/spend/{}.jsonl", Digest::of(self.path.as_os_str().as_encoded_bytes()).prefix(16)))
    }

    pub async fn run(&self, plan: &Plan, engine: &Engine, means: &Means<'_>) -> Result<Conclusion> {
        let outcomes = self.steps.iter().map(|_| SetOnce::new()).collect();
        let shell = Shell::new(self, &means.host)?;
        let pass = Pass { batch: self, means, engine, shell, outcomes, outage: RefCell::default() };
        let plans = Vec::from_iter(self.steps.iter().map(|step| plan.within(&step.name)));
        for (step, plan) in self.steps.iter().zip(&plans) {
            let needs = step.needs.iter().map(|need| self.steps[*need].name.clone()).collect();
            plan.report(Event::StagePlanned { label: step.label(), needs });
        }
        let steps: FuturesUnordered<_> = plans.iter().enumerate().map(|(place, plan)| pass.step(place, plan)).collect();
        steps.try_collect::<()>().await?;
        match pass.outage.take() {
            Some(cause) => Err(Outage(cause).into()),
            None => Ok(Conclusion { steps: pass.outcomes.into_iter().filter_map(SetOnce::into_inner).collect() }),
        }
    }
}

impl Pass<'_> {
    /// An error ends the whole pass.
    async fn step(&self, place: usize, plan: &Plan) -> Result<()> {
        let step = &self.batch.steps[place];
        let (name, results, fingerprint) = (step.name.clone(), None, None);
        let mut outcome = StepOutcome {
            name,
            status: StageEnd::Blocked,
            duration_ms: 0,
            detail: String::new(),
            results,
            fingerprint,
        };
        match self.wait_for_needs(step).await {
            Err(need) => outcome.detail = format!("it needs {need}"),
            Ok(needs) => {
                plan.report(Event::StageStarted);
                let started = Instant::now();
                let done = self.perform(plan, step, needs).await;
                outcome.duration_ms = started.elapsed().as_millis() as u64;
                self.judge(plan, step, done, &mut outcome)?;
            }
        }
        plan.report(Event::StageEnded {
            end: outcome.status,
            millis: outcome.duration_ms,
            detail: outcome.detail.clone(),
        });
        let _ = self.outcomes[place].set(outcome);
        Ok(())
    }

    /// The fingerprints of its named needs, or the step that blocks it. Only `retro`'s own steps go on from a part.
    async fn wait_for_needs(&self, step: &Step) -> Result<BTreeMap<String, Digest>, &str> {
        let mut fingerprints = BTreeMap::new();
        for need in &step.needs {
            let StepOutcome { name, status, fingerprint, .. } = self.outcomes[*need].wait().await;
            let fingerprint =
                fingerprint.filter(|_| *status == StageEnd::Completed || step.built_in().is_some()).ok_or(&**name)?;
            fingerprints.extend(step.named_needs.0.contains(name).then(|| (name.clone(), fingerprint)));
        }
        Ok(fingerprints)
    }

    async fn perform(&self, plan: &Plan, step: &Step, needs: BTreeMap<String, Digest>) -> Result<Done> {
        match &step.action {
            // Boxed, so that a batch of many commands does not pay for the largest step in each.
            Action::BuiltIn(built_in) => Box::pin((self.means.resolve)(built_in)?.perform(plan, self.engine)).await,
            Action::Command(command) => {
                let job = plan
                    .add(Execute::new(plan, &self.shell, (&step.name, command), needs, self.means.continues).await?);
                let made = job.output().await?;
                let detail = match job.was_cached() {
                    true => made.restore(plan.store()).map(|()| "cached".into())?,
                    false if made.file_count() == 0 => "ran".into(),
                    false => format!("ran, and made {}", count(made.file_count(), "file")),
                };
                Ok(Done::new(detail, Digest::of_json(&made)))
            }
        }
    }

    fn judge(&self, plan: &Plan, step: &Step, done: Result<Done>, outcome: &mut StepOutcome) -> Result<()> {
        let (outage, flaw) = match done {
            Err(error) if ends_the_pass(plan, &error) => return Err(error),
            Err(error) => (None, Some(format!("{error:#}"))),
            Ok(Done { detail, fingerprint, flaw, outage, results }) => {
                (outcome.detail, outcome.fingerprint, outcome.results) = (detail, Some(fingerprint), results);
                (outage, flaw)
            }
        };
        outcome.status = if flaw.is_some() { StageEnd::Failed } else { StageEnd::Completed };
        let Some(flaw) = flaw else { return Ok(()) };
        outcome.detail = flaw;
        if plan.is_patient() && step.built_in().is_some() {
            let mut known = self.outage.borrow_mut();
            *known = known.take().or(self.engine.take_outage()).or(outage);
            // What follows must not start from a part that the next pass will add to.
            outcome.fingerprint.take_if(|_| known.is_some());
        }
        Ok(())
    }
}

fn ends_the_pass(plan: &Plan, error: &Error) -> bool {
    match error.downcast_ref() {
        Some(retro_store::Error::DiskFull(_)) => true,
        Some(retro_store::Error::Damaged(_)) => !plan.is_repairing(),
        _ => error.downcast_ref() == Some(&Failure::Stopped),
    }
}
