//! What a run is asked to do.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use retro_agents::{Agent, Host};
use retro_store::Store;

use super::Teaching;
use crate::evaluation::{Evaluation, Terms};
use crate::{Budgets, Build, Supplies, Taskset};

#[derive(Clone)]
pub struct RunOptions {
    pub lineup: Lineup,
    pub supplies: Supplies,
    /// Attempts of a sample that began before this are made afresh.
    pub resample: Option<Timestamp>,
    pub budgets: Budgets,
}

/// Who makes attempts, and on what terms.
#[derive(Clone)]
pub struct Lineup {
    pub(super) agents: Vec<Candidate>,
    pub(super) seeds: BTreeSet<u64>,
    pub(super) terms: Terms,
    baseline: Option<String>,
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub named_as: String,
    pub agent: Agent,
    pub teaching: Option<Teaching>,
}

impl RunOptions {
    /// What would stop an attempt that is not cached.
    pub fn obstacles(&self) -> impl Iterator<Item = anyhow::Error> {
        let cap = self.lineup.terms.max_attempt_cost;
        self.lineup.agents.iter().filter_map(move |it| self.supplies.endpoint(&it.agent, cap).err())
    }
}

impl Lineup {
    pub fn new(names: &[String], seeds: BTreeSet<u64>, terms: Terms, store: &Store, host: &Host) -> Result<Self> {
        let mut lineup = Self { agents: Vec::new(), seeds, terms, baseline: None };
        for name in names {
            lineup.add(name, Agent::resolve(name, store, host)?)?;
        }
        Ok(lineup)
    }

    /// The baseline alone, with the seeds and terms that `candidate` had.
    pub fn to_match(
        taskset: &Taskset,
        eval: Option<&str>,
        candidate: &str,
        baseline: &str,
        host: &Host,
    ) -> Result<Self> {
        let (evaluation, candidate) = Evaluation::find(taskset, eval, candidate)?;
        ensure!(
            evaluation.build_id == Build::active(taskset)?.build_id,
            "the tasks have changed since {} was run\nhint: use `taskset run` with --baseline",
            candidate.agent_id
        );
        let lineup = Self { agents: Vec::new(), seeds: candidate.seeds, terms: candidate.terms, baseline: None };
        lineup.against(baseline, Agent::resolve(baseline, &taskset.store, host)?, &[&candidate.agent_id])
    }

    pub fn with_baseline(mut self, name: &str, store: &Store, host: &Host) -> Result<Self> {
        if self.agents.len() > 1 {
            self.agents.retain(|other| other.named_as != name);
        }
        let rivals: Vec<_> = self.ids().map(str::to_owned).collect();
        self.against(name, Agent::resolve(name, store, host)?, &rivals)
    }

    /// Each agent that reads instructions becomes one variant for each teaching.
    pub fn taught(&self, teachings: &[Teaching]) -> Self {
        let variants = |plain: &Candidate| {
            let variant = |teaching: &Teaching| Candidate {
                named_as: plain.named_as.clone() + &teaching.suffix(),
                agent: Agent { id: plain.agent.id.clone() + &teaching.suffix(), ..plain.agent.clone() },
                teaching: Some(teaching.clone()),
            };
            plain.agent.process().map_or(vec![plain.clone()], |_| teachings.iter().map(variant).collect())
        };
        Self { agents: self.agents.iter().flat_map(variants).collect(), ..self.clone() }
    }

    /// The id of its agent, if it has one only, which reads instructions.
    pub fn sole_pupil(&self) -> Option<&str> {
        let [Candidate { agent, .. }] = &self.agents[..] else { return None };
        agent.process().map(|_| &*agent.id)
    }

    /// The baseline's too.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.agents.iter().map(|it| it.agent.id.as_str())
    }

    pub fn baseline(&self) -> Option<&str> {
        self.baseline.as_deref()
    }

    /// An older copy of a definition has the same id, so that one is told apart.
    fn against(mut self, name: &str, mut agent: Agent, rivals: &[impl AsRef<str>]) -> Result<Self> {
        if rivals.iter().any(|id| id.as_ref() == agent.id) {
            agent.id += "@baseline";
        }
        self.baseline = Some(agent.id.clone());
        self.add(name, agent).map(|()| self)
    }

    fn add(&mut self, name: &str, agent: Agent) -> Result<()> {
        let agent = agent.with_timeout(self.terms.timeout_seconds);
        match self.agents.iter().map(|it| &it.agent).find(|other| other.id == agent.id) {
            None => self.agents.push(Candidate { named_as: name.into(), agent, teaching: None }),
            Some(other) => ensure!(
                other.is_like(&agent),
                "two different agents have the id {}\nhint: give each definition an `id` of its own",
                agent.id
            ),
        }
        Ok(())
    }
}
