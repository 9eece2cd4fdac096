//! What attempts and builders share: pinning an agent, equipping an image for it, and running it under a cap.

mod governor;
mod supplies;
mod toolbox;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use retro_agents::ghostlab::Ghostlab;
use retro_agents::{Agent, Allowance, Endpoint, Host, Interruption, Launch, Process, Work};
use retro_containers::{Blueprint, Engine, Image};
use retro_orchestrator::{Failure, Plan};
use retro_store::{Digest, Store};

pub(crate) use governor::Governor;
pub use governor::Halt;
pub use supplies::{GhostlabChoice, Supplies};
pub(crate) use toolbox::Equipped;
use toolbox::Tools;

/// Where agents and scorers run.
#[derive(Clone)]
pub(crate) struct Grounds {
    pub engine: Engine,
    pub ghostlab: Option<Ghostlab>,
}

/// An agent, pinned.
#[derive(Clone)]
pub(crate) struct Hired {
    pub agent: Agent,
    tools: Option<Tools>,
    /// Covers all that can change its work.
    pub config: Digest,
    /// In US dollars, for each of its runs.
    cap: Option<f64>,
}

/// What it takes to run an agent, and cannot change its work.
#[derive(Clone)]
pub(crate) struct Means {
    pub grounds: Grounds,
    pub governor: Arc<Governor>,
    pub equipped: Arc<Equipped>,
    /// `None` gives it no gateway.
    pub endpoint: Option<Endpoint>,
}

impl Grounds {
    /// For a job's key. It adds nothing where Ghostlab is not used.
    pub fn version(&self) -> Option<&str> {
        self.ghostlab.as_ref().map(|ghostlab| &*ghostlab.version)
    }
}

impl Hired {
    pub async fn pin(
        plan: &Plan,
        grounds: &Grounds,
        agent: &Agent,
        images: &[&Image],
        cap: Option<f64>,
        host: &Host,
    ) -> Result<Self> {
        let (tools, cap) =
            (Tools::pin(plan, agent, images, host).await.with_context(|| cannot_run(agent))?, agent.access().and(cap));
        let config = Digest::of_json(&(&agent.kind, tools.as_ref().map(|tools| tools.digest), cap));
        let terms = grounds.version().and(agent.process()).map(Process::openshell_terms).transpose()?;
        let config = grounds.version().map_or(config, |version| Digest::of_json(&(config, version, terms)));
        Ok(Self { agent: agent.clone(), tools, config, cap })
    }

    pub async fn equip(&self, plan: &Plan, engine: &Engine, blueprint: &Blueprint) -> Result<Arc<Equipped>> {
        let equipped = toolbox::equip(plan, engine, &self.agent, self.tools.as_ref(), blueprint).await;
        equipped.map(Arc::new).with_context(|| cannot_run(&self.agent))
    }
}

impl Means {
    /// An `Err` is never the agent's doing.
    pub async fn launch(
        &self,
        store: &Store,
        Hired { agent, cap, .. }: &Hired,
        mut launch: Launch<'_>,
    ) -> Result<(Work, Option<Interruption>)> {
        let Self { grounds, governor, equipped, endpoint } = self;
        let process = agent.process().context("it has no command")?;
        if governor.halt().is_some() {
            return Err(Failure::Deferred.into());
        }
        let blueprint = &Blueprint { image: equipped.image.clone(), ..launch.blueprint.clone() };
        launch.env.extend(equipped.env.clone());
        let (launch, models) =
            (Launch { blueprint, ..launch }, agent.access().map(|it| it.models.clone()).unwrap_or_default());
        let (work, interruption) = match &grounds.ghostlab {
            Some(ghostlab) => {
                let (work, interruption) = ghostlab.launch(launch, process, agent.cli).await?;
                work.traffic.iter().flat_map(|traffic| &traffic.calls).for_each(|call| governor.budget.charge(call));
                if work.traffic.is_none() && interruption.is_none() && !models.is_empty() && governor.budget.is_capped()
                {
                    governor.pause(format!(
                        "{} ended without saying what it spent, so the cap may have been passed",
                        agent.id
                    ));
                }
                (work, interruption)
            }
            None => {
                let (models, budget) = (models.clone(), governor.budget.clone());
                let allowance = endpoint.clone().map(|endpoint| Allowance { endpoint, models, budget, max_cost: *cap });
                launch.run(&grounds.engine, store, process, allowance).await?
            }
        };
        if let Some(cli) = agent.cli.filter(|_| interruption.is_none() && work.crashed_unprompted()) {
            let said = cli.last_words(&store.get(work.stdout)?, &store.get(work.stderr)?);
            bail!(
                "{} ended before it called its model: {said}\nhint: check its definition, and that the image suits it",
                cli.name
            );
        }
        governor.record((endpoint.as_ref().map(Endpoint::name), models), interruption.as_ref());
        Ok((work, interruption))
    }
}

/// As a job's error.
pub(crate) fn interrupted(interruption: Interruption) -> anyhow::Error {
    match interruption {
        Interruption::Outage(cause) => anyhow::anyhow!(cause),
        Interruption::EvaluationCap => Failure::Deferred.into(),
    }
}

fn cannot_run(agent: &Agent) -> String {
    format!("cannot run the agent {}", agent.id)
}
