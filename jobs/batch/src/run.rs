//! Plans a batch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use retro_agents::{Account, Host};
use retro_benchmark::{Halt, Results};
use retro_containers::Engine;
use retro_orchestrator::{Event, Failure, Outage, Plan, RunId, StageEnd, is_damage, is_disk_full};
use retro_store::{Digest, Store};
use serde::Serialize;
use tokio::sync::SetOnce;

use crate::command::{Execute, Shell};
use crate::work::Done;
use crate::{Action, Batch, BuiltIn, Step, Work};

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

impl StepOutcome {
    /// Whether a cap left some of its attempts undone.
    pub fn is_capped(&self) -> bool {
        self.results.as_ref().is_some_and(|results| matches!(results.halt, Some(Halt::Capped { .. })))
    }

    /// Whether a gate is all that it failed by.
    pub fn is_gated(&self) -> bool {
        self.results.iter().flat_map(Results::rulings).any(|ruling| !ruling.is_met && ruling.reason == self.detail)
    }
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
    /// What has been spent since this file last ran to its end within its cap.
    pub fn account(&self, store: &Store) -> Result<Arc<Account>> {
        let name = Digest::of(self.path.as_os_str().as_encoded_bytes()).prefix(16);
        Ok(Account::open(&store.root().join(format!("runs/spend/{name}.jsonl")), self.max_cost)?)
    }

    pub async fn run(&self, plan: &Plan, engine: &Engine, means: &Means<'_>) -> Result<Conclusion> {
        let outcomes = self.steps.iter().map(|_| SetOnce::new()).collect();
        let shell = Shell::new(self, &means.host);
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
        let first_run = self.means.continues.unwrap_or(plan.run_id());
        match &step.action {
            // Boxed, so that a batch of many commands does not pay for the largest step in each.
            Action::BuiltIn(built_in) => {
                Box::pin((self.means.resolve)(built_in)?.perform(plan, self.engine, first_run)).await
            }
            Action::Command(command) => {
                let job = plan
                    .add(Execute::new(plan, &self.shell, (&step.name, command), needs, self.means.continues).await?);
                let made = job.output().await?;
                let detail = if job.was_cached() {
                    made.restore(plan.store()).map(|()| "cached".into())?
                } else {
                    made.summary()
                };
                if let Some(files) = made.untouched() {
                    plan.report(Event::Warning {
                        text: format!("the step {} did not write {files}, which it left as they were", step.name),
                    });
                }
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
    is_disk_full(error) || is_damage(error) && !plan.is_repairing() || error.downcast_ref() == Some(&Failure::Stopped)
}
