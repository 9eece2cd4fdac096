//! An evaluation: agents and seeds on one build. Within one, an agent's id always means the same agent.

use std::collections::BTreeSet;
use std::fs::File;

use anyhow::{Result, bail};
use jiff::Timestamp;
use retro_store::{At, Digest};
use retro_tasksets::Task;
use serde::{Deserialize, Serialize};

use crate::taskset::{Record, names_in};
use crate::{Attempt, Build, Taskset, attempt};

const FILE: &str = "eval.json";
const MADE_BY: &str = "run --agent AGENT";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Evaluation {
    pub eval_id: String,
    pub build_id: String,
    pub agents: Vec<Entrant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub agent_id: String,
    /// What followed `--agent`.
    pub named_as: String,
    /// Covers the terms too.
    pub agent_config_sha256: Digest,
    pub terms: Terms,
    pub seeds: BTreeSet<u64>,
    pub sample: Sample,
    /// The tasks on which a variant would see no lesson.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<String>,
}

/// The limits that a command puts on each attempt.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub timeout_seconds: Option<u64>,
    pub max_attempt_cost: Option<f64>,
}

/// Tells attempts apart that are alike in all else.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// When `--resample` asked for it. `None` for the first.
    pub begun_at: Option<Timestamp>,
    /// Until the run that asked for it gets to its end, asking again continues it.
    pub is_open: bool,
}

impl Record for Evaluation {
    const SCHEMA: &str = "retro-benchmark-eval-v1";
}

impl Evaluation {
    /// `name` is an id or `latest`.
    pub fn load(taskset: &Taskset, name: &str) -> Result<Self> {
        let ids = ids(taskset);
        let Some(latest) = ids.last() else { return Err(taskset.lacks("evaluation", MADE_BY)) };
        let id = if name == "latest" { latest } else { name };
        if !ids.iter().any(|known| known == id) {
            bail!(
                "the taskset {} has no evaluation {name}\nhint: name latest or one of {}",
                taskset.name(),
                ids.join(", ")
            );
        }
        taskset.require(&format!("evals/{id}/{FILE}"), MADE_BY)
    }

    /// Newest first.
    pub fn all(taskset: &Taskset) -> Result<Vec<Self>> {
        ids(taskset).iter().rev().map(|id| taskset.require(&format!("evals/{id}/{FILE}"), MADE_BY)).collect()
    }

    /// The newest entrant that `name` names: an id, `EVAL/ID`, or what followed `--agent`.
    pub fn find(taskset: &Taskset, eval: Option<&str>, name: &str) -> Result<(Self, Entrant)> {
        let prefixed = name.split_once('/').filter(|(eval, _)| number(eval).is_some());
        let (eval, name) = prefixed.map_or((eval, name), |(eval, name)| (Some(eval), name));
        let named = Self::load(taskset, eval.unwrap_or("latest"))?;
        let evaluations = if eval.is_some() { vec![named] } else { Self::all(taskset)? };
        for evaluation in &evaluations {
            let by = |key: fn(&Entrant) -> &str| evaluation.agents.iter().find(|it| key(it) == name);
            if let Some(entrant) = by(|it| &it.agent_id).or(by(|it| &it.named_as)) {
                return Ok((evaluation.clone(), entrant.clone()));
            }
        }
        let known: BTreeSet<_> = evaluations.iter().flat_map(|it| &it.agents).map(|it| &*it.agent_id).collect();
        bail!(
            "{} has no attempts by {name}\nhint: name one of {}, or run it first",
            eval.unwrap_or(taskset.name()),
            Vec::from_iter(known).join(", ")
        )
    }

    /// The latest evaluation with `entrants` added, or a new one if the tasks or one of them have changed since.
    pub fn next(taskset: &Taskset, build: &Build, entrants: &[&Entrant]) -> Result<Self> {
        let earlier = Self::all(taskset)?;
        let number = earlier.first().and_then(|it| number(&it.eval_id)).unwrap_or(0) + 1;
        let fits = |it: &Self| it.build_id == build.build_id && entrants.iter().all(|entrant| it.admits(entrant));
        let mut evaluation = earlier.into_iter().next().filter(fits).unwrap_or_else(|| Self {
            eval_id: format!("eval-{number:04}"),
            build_id: build.build_id.clone(),
            agents: Vec::new(),
        });
        for &entrant in entrants {
            match evaluation.agents.iter_mut().find(|it| it.agent_id == entrant.agent_id) {
                Some(known) => {
                    let (seeds, left_out) = (&known.seeds | &entrant.seeds, &known.left_out & &entrant.left_out);
                    *known = Entrant { seeds, left_out, ..entrant.clone() };
                }
                None => evaluation.agents.push(entrant.clone()),
            }
        }
        Ok(evaluation)
    }

    /// Saves what `edit` returns, while no other process does.
    pub fn update(taskset: &Taskset, edit: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let folder = taskset.path("");
        let lock = File::open(&folder).at(&folder)?;
        lock.lock().at(&folder)?;
        let evaluation = edit()?;
        taskset.write(&evaluation.file(FILE), &evaluation)?;
        Ok(evaluation)
    }

    pub fn file(&self, name: &str) -> String {
        format!("evals/{}/{name}", self.eval_id)
    }

    pub fn attempt_folder(&self, task_id: &str, agent_id: &str, seed: u64) -> String {
        self.file(&format!("attempts/{}", attempt::name(task_id, agent_id, seed)))
    }

    /// Those that have been published, for each task of `build`.
    pub fn attempts(&self, taskset: &Taskset, build: &Build, entrant: &Entrant) -> Result<Vec<Vec<Attempt>>> {
        let on = |task: &Task| {
            let folders = entrant.seeds.iter().map(|seed| self.attempt_folder(&task.task_id, &entrant.agent_id, *seed));
            folders.filter_map(|folder| Attempt::load(taskset, &folder).transpose()).collect()
        };
        build.tasks.iter().map(on).collect()
    }

    fn admits(&self, entrant: &Entrant) -> bool {
        self.agents.iter().all(|it| it.agent_id != entrant.agent_id || it.identity() == entrant.identity())
    }
}

impl Sample {
    /// The newest that an agent has in `evaluations`, or with `fresh_at`, a fresh one.
    pub fn of(config: Digest, evaluations: &[Evaluation], fresh_at: Option<Timestamp>) -> Self {
        let alike = evaluations.iter().flat_map(|it| &it.agents).filter(|it| it.agent_config_sha256 == config);
        let newest = alike.map(|it| it.sample).max_by_key(|it| (it.begun_at, !it.is_open)).unwrap_or_default();
        if fresh_at <= newest.begun_at || newest.is_open { newest } else { Self { begun_at: fresh_at, is_open: true } }
    }
}

impl Entrant {
    /// Entrants with the same one share their attempts.
    pub fn identity(&self) -> (Digest, Option<Timestamp>) {
        (self.agent_config_sha256, self.sample.begun_at)
    }
}

/// Oldest first.
fn ids(taskset: &Taskset) -> Vec<String> {
    let mut ids = names_in(&taskset.path("evals"));
    ids.retain(|id| number(id).is_some() && taskset.path(&format!("evals/{id}/{FILE}")).exists());
    ids.sort_by_key(|id| number(id));
    ids
}

fn number(id: &str) -> Option<u64> {
    id.strip_prefix("eval-")?.parse().ok()
}
