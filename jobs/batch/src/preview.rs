//! `jobs run --dry-run`: what would run, as far as that can be known without running it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use retro_benchmark::{Build, Forecast, forecast};
use retro_containers::Engine;
use retro_orchestrator::Plan;
use retro_store::Digest;
use serde::Serialize;
use tokio::sync::SetOnce;

use crate::command::{Execute, Shell};
use crate::{Action, Batch, Means, Step, Work};

#[derive(Serialize)]
pub struct StepPreview {
    pub name: String,
    pub label: String,
    pub needs: Vec<String>,
    pub prospect: Prospect,
    /// Of a `run` step, on the tasks that are built now.
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Prospect {
    Cached,
    WouldRun,
    /// That depends on a step which has not run, or on what a repository or a host has that is new.
    MayRun,
}

struct Previewer<'a> {
    plan: &'a Plan,
    engine: &'a Engine,
    means: &'a Means<'a>,
    shell: Arc<Shell>,
    slots: NonZeroUsize,
}

impl Batch {
    pub async fn preview(
        &self,
        plan: &Plan,
        engine: &Engine,
        means: &Means<'_>,
        slots: NonZeroUsize,
    ) -> Result<Vec<StepPreview>> {
        let previewer = Previewer { plan, engine, means, shell: Shell::new(self, &means.host), slots };
        // Of the commands that are cached.
        let fingerprints = Vec::from_iter(self.steps.iter().map(|_| SetOnce::<Option<Digest>>::new()));
        let preview = async |(step, fingerprint): (&Step, &SetOnce<_>)| {
            let (mut named, mut is_known) = (BTreeMap::new(), true);
            for need in &step.needs {
                let (name, theirs) = (&self.steps[*need].name, *fingerprints[*need].wait().await);
                named.extend(theirs.filter(|_| step.named_needs.0.contains(name)).map(|it| (name.clone(), it)));
                is_known &= theirs.is_some();
            }
            let (prospect, ours, forecast) = previewer.step(step, is_known.then_some(named)).await;
            let _ = fingerprint.set(ours);
            let needs = step.needs.iter().map(|need| self.steps[*need].name.clone()).collect();
            StepPreview { name: step.name.clone(), label: step.label(), needs, prospect, forecast }
        };
        Ok(join_all(self.steps.iter().zip(&fingerprints).map(preview)).await)
    }
}

impl Previewer<'_> {
    /// `needs` is `None` if one of them may run.
    async fn step(
        &self,
        step: &Step,
        needs: Option<BTreeMap<String, Digest>>,
    ) -> (Prospect, Option<Digest>, Option<Forecast>) {
        let (Self { plan, engine, means, shell, slots }, is_known) = (self, needs.is_some());
        match (&step.action, needs) {
            (Action::Command(command), Some(needs)) => {
                let peek = async {
                    plan.peek(&Execute::new(plan, shell, (&step.name, command), needs, means.continues).await?).await
                };
                match peek.await {
                    // What needs it would read its files, which a dry run does not put back.
                    Ok(Some(made)) => (Prospect::Cached, made.is_in_place().then(|| Digest::of_json(&made)), None),
                    _ => (Prospect::WouldRun, None, None),
                }
            }
            (Action::Command(_), None) => (Prospect::MayRun, None, None),
            (Action::BuiltIn(built_in), _) => {
                let Ok(Work::Run(taskset, options, _)) = (means.resolve)(built_in) else {
                    return (Prospect::MayRun, None, None);
                };
                let forecast = Box::pin(async {
                    forecast(plan, engine, &taskset, &Build::active(&taskset)?, &options, *slots).await
                })
                .await
                .ok();
                let prospect = match forecast.as_ref().map(|it| it.agents.iter().all(|agent| agent.to_run.is_empty())) {
                    Some(false) => Prospect::WouldRun,
                    Some(true) if is_known => Prospect::Cached,
                    _ => Prospect::MayRun,
                };
                (prospect, None, forecast)
            }
        }
    }
}
