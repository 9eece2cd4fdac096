//! What the user provides for agents: keys, money, and maybe Ghostlab.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use retro_agents::ghostlab::{Ghostlab, Program};
use retro_agents::{Account, Agent, Cli, Endpoint, Host, Prices};
use retro_containers::{Engine, Grants};
use retro_orchestrator::Plan;

use super::{Grounds, cannot_run};
use crate::image;

#[derive(Clone)]
pub struct Supplies {
    pub host: Host,
    pub prices: Prices,
    /// In US dollars, over all the runs of an evaluation, or all the builds of a taskset.
    pub max_cost: Option<f64>,
    /// A batch's, which is charged too.
    pub outer_account: Option<Arc<Account>>,
    pub ghostlab: Option<GhostlabChoice>,
}

#[derive(Clone)]
pub enum GhostlabChoice {
    Program(PathBuf),
    Image { name: String, grants: Grants, variables: Vec<String> },
}

impl Supplies {
    pub(crate) async fn grounds(&self, plan: &Plan, engine: &Engine) -> Result<Grounds> {
        let program = match &self.ghostlab {
            None => return Ok(Grounds { engine: engine.clone(), ghostlab: None }),
            Some(GhostlabChoice::Program(path)) => Program::Installed(path.clone()),
            Some(GhostlabChoice::Image { name, grants, variables }) => Program::Contained {
                image: image::pin(plan, engine, name).await?,
                grants: grants.clone(),
                variables: variables.clone(),
            },
        };
        Ok(Grounds {
            engine: engine.clone(),
            ghostlab: Some(Ghostlab::open(program, engine, plan.store(), &self.host).await?),
        })
    }

    /// `own_cap` is for each of its runs.
    pub(crate) fn ensure_caps_hold(&self, agent: &Agent, own_cap: Option<f64>) -> Result<()> {
        let outer_cap = self.outer_account.as_ref().and_then(|account| account.cap);
        let Some(access) = agent.access().filter(|_| self.max_cost.or(own_cap).or(outer_cap).is_some()) else {
            return Ok(());
        };
        if let Some(model) = access.models.iter().find(|model| !self.prices.knows(model)) {
            bail!(
                "{}: {model} has no known price, so no cap can be kept\n\
                 hint: add `[prices.{model:?}]` to your config.toml, with `input` and `output` in dollars per million tokens",
                cannot_run(agent)
            );
        }
        ensure!(
            self.ghostlab.is_none() || own_cap.is_none() && agent.cli.is_some_and(Cli::prints_tokens),
            "{}: under Ghostlab there is no gateway, so that cap cannot be kept\nhint: leave out the cap, or Ghostlab",
            cannot_run(agent)
        );
        Ok(())
    }

    /// `None` if it gets no gateway.
    pub(crate) fn endpoint(&self, agent: &Agent, own_cap: Option<f64>) -> Result<Option<Endpoint>> {
        self.ensure_caps_hold(agent, own_cap)?;
        let access = agent.access().filter(|_| self.ghostlab.is_none());
        access.map(|access| access.endpoint(&self.host)).transpose().with_context(|| cannot_run(agent))
    }
}
