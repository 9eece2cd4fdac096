//! The three agents that build a task.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use retro_store::Store;

use crate::{Agent, Host, definition};

pub struct Role {
    pub name: &'static str,
    /// Its prompt, whichever agent plays it.
    pub brief: &'static str,
    usual_agent: &'static str,
}

macro_rules! role {
    ($name:literal) => {
        Role {
            name: $name,
            brief: include_str!(concat!("../", $name, ".md")),
            usual_agent: include_str!(concat!("../", $name, ".json")),
        }
    };
}

pub const ROLES: [Role; 3] = [role!("task-definer"), role!("scorer-builder"), role!("scorer-auditor")];

impl Role {
    /// The definition that the binary carries stands in for `agents/ROLE.json` where there is no such file.
    pub fn cast(&self, named: Option<&str>, store: &Store, host: &Host) -> Result<Agent> {
        let is_usual =
            |name: &&str| !Path::new(name).exists() && Path::new(name).ends_with(format!("agents/{}.json", self.name));
        let agent = match named.filter(|name| !is_usual(name)) {
            Some(name) => Agent::resolve(name, store, host)?,
            None => definition::carried(self.usual_agent, store, host)
                .with_context(|| format!("cannot use the usual {}", self.name))?,
        };
        ensure!(
            agent.process().is_some(),
            "{} cannot be the {}\nhint: name a CLI or a definition file",
            agent.id,
            self.name
        );
        Ok(agent)
    }
}
