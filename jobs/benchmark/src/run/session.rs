//! The job that costs money: one agent's go at one task. Nothing private is in its key.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use retro_agents::{Allowance, Interruption, Kind, Launch, Process, Work};
use retro_containers::{Blueprint, Engine};
use retro_orchestrator::{Audience, Cost, Failure, Job, Plan, Spec, Trace, blocking};
use retro_store::{Changes, Object, Store};
use retro_tasksets::{Task, WALL_TIME, git};
use serde::{Deserialize, Serialize};

use super::contestant::Contestant;
use super::governor::Governor;
use super::toolbox::Equipped;
use crate::attempt::{self, CliVersion};
use crate::{IN_CONTAINER, audience};

#[derive(Clone)]
pub struct RunAgent {
    pub contestant: Arc<Contestant>,
    pub task: Arc<Task>,
    pub seed: u64,
    /// `None` if the attempt is cached.
    pub means: Option<Means>,
    pub setback: Setback,
}

/// What it takes to run an agent, and cannot change its work.
#[derive(Clone)]
pub struct Means {
    pub engine: Engine,
    pub governor: Arc<Governor>,
    pub equipped: Arc<Equipped>,
    pub allowance: Option<Allowance>,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub work: Work,
    pub cli: Option<CliVersion>,
    pub ended_at: Timestamp,
}

/// The last try that was interrupted. It is never cached, but its transcript and cost are shown.
#[derive(Clone, Default)]
pub struct Setback(Arc<Mutex<Option<(Session, Interruption)>>>);

impl Setback {
    pub fn replace(&self, with: Option<(Session, Interruption)>) -> Option<(Session, Interruption)> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), with)
    }
}

impl Job for RunAgent {
    type Output = Session;
    const KIND: &str = "agent";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        attempt::name(&self.task.task_id, &self.contestant.entrant.agent_id, self.seed)
    }

    fn series(&self) -> Option<String> {
        Some(attempt::name(&self.task.source_id, &self.contestant.entrant.agent_id, self.seed))
    }

    fn describe(&self, spec: &mut Spec) {
        let (config, sample) = self.contestant.entrant.identity();
        spec.param("assignment", &self.task.assignment).param("agent", &config);
        spec.param("seed", &self.seed).param("sample", &sample);
        if self.contestant.agent.kind == Kind::Oracle {
            spec.param("solution", &self.task.solution);
        }
    }

    async fn run(&self, store: &Store) -> Result<Session> {
        let changes = match (&self.contestant.agent.kind, &self.means) {
            (Kind::Oracle, _) => self.task.solution.clone(),
            (Kind::Noop, _) => Changes::default(),
            (Kind::Process(process), Some(means)) => return self.launch(store, process, means).await,
            (Kind::Process(_), None) => {
                return Err(anyhow!("its cached result has vanished\nhint: run the command again"));
            }
        };
        Ok(Session { work: Work::instant(store, changes)?, cli: None, ended_at: Timestamp::now() })
    }

    fn cost(&self) -> Cost {
        if self.contestant.agent.process().is_some() { IN_CONTAINER } else { Cost::Cheap }
    }

    fn audience(&self) -> Audience {
        audience(self.task.is_private)
    }

    fn trace(Session { work, .. }: &Session) -> Trace {
        Trace { files: work.changes.paths().map(Into::into).collect(), logs: vec![work.stdout, work.stderr] }
    }

    fn objects(session: &Session) -> Vec<Object> {
        session.work.objects()
    }
}

impl RunAgent {
    /// Whether it needs a sandbox, and has not had one.
    pub async fn is_due(&self, plan: &Plan) -> Result<bool> {
        Ok(self.contestant.agent.process().is_some() && (plan.is_repairing() || plan.peek(self).await?.is_none()))
    }

    async fn launch(&self, store: &Store, process: &Process, means: &Means) -> Result<Session> {
        let Means { engine, governor, equipped, allowance } = means;
        if governor.halt().is_some() {
            return Err(Failure::Deferred.into());
        }
        self.setback.replace(None);
        let (assignment, task, for_checkout) = (&self.task.assignment, self.task.clone(), store.clone());
        let launch = Launch {
            blueprint: &Blueprint { image: equipped.image.clone(), ..assignment.blueprint.clone() },
            files: blocking(move || git::checkout(&for_checkout, &task.assignment.base)).await?,
            env: assignment.env.clone().into_iter().chain(equipped.env.clone()).collect(),
            prompt: &assignment.prompt,
            seed: self.seed,
            timeout: WALL_TIME,
            by_products: &assignment.by_products,
            allowance: allowance.clone(),
        };
        let (work, interruption) = launch.run(engine, store, process).await?;
        if let Some(cli) = self.contestant.agent.cli.filter(|_| interruption.is_none() && work.crashed_unprompted()) {
            let said = cli.last_words(&store.get(work.stdout)?, &store.get(work.stderr)?);
            bail!(
                "{} ended before it called its model: {said}\nhint: check its definition, and that the image suits it",
                cli.name
            );
        }
        let session = Session { work, cli: equipped.cli.clone(), ended_at: Timestamp::now() };
        if let Some(allowance) = allowance {
            governor.record(allowance, interruption.as_ref());
        }
        let Some(interruption) = interruption else { return Ok(session) };
        self.setback.replace(Some((session, interruption.clone())));
        Err(match interruption {
            Interruption::Outage(cause) => anyhow!(cause),
            Interruption::EvaluationCap => Failure::Deferred.into(),
        })
    }
}
