//! An evaluation: agents and seeds on one build. Within one, an agent's id always means the same agent.

use std::collections::BTreeSet;
use std::fs::File;

use anyhow::{Result, bail};
use retro_agents::Agent;
use retro_store::{At, Digest};
use serde::{Deserialize, Serialize};

use crate::taskset::{Record, names_in};
use crate::{Build, Taskset, attempt};

#[derive(Serialize, Deserialize)]
pub(crate) struct Evaluation {
    pub eval_id: String,
    pub build_id: String,
    pub agents: Vec<Entrant>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub agent_id: String,
    pub agent_config_sha256: Digest,
    pub seeds: BTreeSet<u64>,
}

impl Record for Evaluation {
    const SCHEMA: &str = "retro-benchmark-eval-v1";
}

impl Evaluation {
    /// `name` is an id or `latest`.
    pub fn load(taskset: &Taskset, name: &str) -> Result<Self> {
        let ids = ids(taskset);
        let Some(latest) = ids.last() else { return Err(taskset.lacks("evaluation", "run --agent AGENT")) };
        let id = if name == "latest" { latest } else { name };
        if !ids.iter().any(|known| known == id) {
            bail!(
                "the taskset {} has no evaluation {name}\nhint: name latest or one of {}",
                taskset.name(),
                ids.join(", ")
            );
        }
        taskset.require(&format!("evals/{id}/eval.json"), "run --agent AGENT")
    }

    /// Adds to the latest evaluation, unless the tasks or one of these agents have changed since.
    pub fn continue_or_begin(
        taskset: &Taskset,
        build: &Build,
        agents: &[Agent],
        seeds: &BTreeSet<u64>,
    ) -> Result<Self> {
        let folder = taskset.path("");
        let lock = File::open(&folder).at(&folder)?;
        lock.lock().at(&folder)?;

        let latest = if ids(taskset).is_empty() { None } else { Some(Self::load(taskset, "latest")?) };
        let number = latest.as_ref().and_then(|it| number(&it.eval_id)).unwrap_or(0) + 1;
        let fits = |it: &Self| it.build_id == build.build_id && agents.iter().all(|agent| it.admits(agent));
        let mut evaluation = latest.filter(fits).unwrap_or_else(|| Self {
            eval_id: format!("eval-{number:04}"),
            build_id: build.build_id.clone(),
            agents: Vec::new(),
        });
        for agent in agents {
            match evaluation.agents.iter_mut().find(|it| it.agent_id == agent.id) {
                Some(entrant) => entrant.seeds.extend(seeds),
                None => evaluation.agents.push(Entrant {
                    agent_id: agent.id.clone(),
                    agent_config_sha256: Digest::of_json(&agent.kind),
                    seeds: seeds.clone(),
                }),
            }
        }
        taskset.write(&evaluation.file("eval.json"), &evaluation)?;
        Ok(evaluation)
    }

    pub fn file(&self, name: &str) -> String {
        format!("evals/{}/{name}", self.eval_id)
    }

    pub fn attempt_folder(&self, task_id: &str, agent_id: &str, seed: u64) -> String {
        self.file(&format!("attempts/{}", attempt::name(task_id, agent_id, seed)))
    }

    fn admits(&self, agent: &Agent) -> bool {
        self.agents.iter().all(|it| it.agent_id != agent.id || it.agent_config_sha256 == Digest::of_json(&agent.kind))
    }
}

/// Oldest first.
fn ids(taskset: &Taskset) -> Vec<String> {
    let mut ids = names_in(&taskset.path("evals"));
    ids.retain(|id| number(id).is_some() && taskset.path(&format!("evals/{id}/eval.json")).exists());
    ids.sort_by_key(|id| number(id));
    ids
}

fn number(id: &str) -> Option<u64> {
    id.strip_prefix("eval-")?.parse().ok()
}
