//! The job that costs money: one agent's go at one task. Nothing private is in its key.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use retro_agents::{Interruption, Kind, Launch, Work};
use retro_orchestrator::{Audience, Cost, Failure, Job, Plan, Spec, Trace, blocking};
use retro_store::{Changes, Object, Store};
use retro_tasksets::{Task, WALL_TIME, git};
use serde::{Deserialize, Serialize};

use super::contestant::Contestant;
use crate::attempt::{self, CliVersion};
use crate::launching::{Means, interrupted};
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
        let (config, sample) = (self.contestant.config_for(&self.task), self.contestant.entrant.sample.begun_at);
        spec.param("assignment", &self.task.assignment).param("agent", &config);
        spec.param("seed", &self.seed).param("sample", &sample);
        if self.contestant.hired.agent.kind == Kind::Oracle {
            spec.param("solution", &self.task.solution);
        }
    }

    async fn run(&self, store: &Store) -> Result<Session> {
        let changes = match (&self.contestant.hired.agent.kind, &self.means) {
            (Kind::Oracle, _) => self.task.solution.clone(),
            (Kind::Noop, _) => Changes::default(),
            (Kind::Process(_), Some(means)) => return self.launch(store, means).await,
            (Kind::Process(_), None) => {
                return Err(anyhow!("its cached result has vanished\nhint: run the command again"));
            }
        };
        Ok(Session { work: Work::instant(store, changes)?, cli: None, ended_at: Timestamp::now() })
    }

    fn cost(&self) -> Cost {
        if self.contestant.hired.agent.process().is_some() { IN_CONTAINER } else { Cost::Cheap }
    }

    fn audience(&self) -> Audience {
        audience(self.is_private())
    }

    fn trace(Session { work, .. }: &Session) -> Trace {
        Trace { files: work.changes.paths().map(Into::into).collect(), logs: vec![work.stdout, work.stderr] }
    }

    fn objects(session: &Session) -> Vec<Object> {
        session.work.objects()
    }
}

impl RunAgent {
    /// In a score's key, so that a new seed or sample checks even an equal candidate afresh.
    pub fn draw(&self) -> (u64, Option<Timestamp>) {
        (self.seed, self.contestant.entrant.sample.begun_at)
    }

    /// Lessons come from sessions.
    pub fn is_private(&self) -> bool {
        self.task.is_private || self.contestant.lesson(&self.task).is_some()
    }

    /// Whether it needs a sandbox, and has not had one.
    pub async fn is_due(&self, plan: &Plan) -> Result<bool> {
        Ok(self.contestant.hired.agent.process().is_some() && (plan.is_repairing() || plan.peek(self).await?.is_none()))
    }

    async fn launch(&self, store: &Store, means: &Means) -> Result<Session> {
        let (assignment, task, for_checkout) = (&self.task.assignment, self.task.clone(), store.clone());
        if means.governor.halt().is_some() {
            return Err(Failure::Deferred.into());
        }
        self.setback.replace(None);
        let (mut hired, mut prompt) = (self.contestant.hired.clone(), assignment.prompt.clone());
        if let (Kind::Process(process), Some(lesson)) = (&mut hired.agent.kind, self.contestant.lesson(&self.task)) {
            (*process, prompt) = process.taught(lesson, &prompt, store)?;
        }
        let unlearned = self.contestant.taught(&self.task).map(|it| it.unlearned.clone()).unwrap_or_default();
        let launch = Launch {
            blueprint: &assignment.blueprint,
            files: blocking(move || git::checkout_with(&for_checkout, &task.assignment.base, &unlearned)).await?,
            env: assignment.env.clone(),
            prompt: &prompt,
            seed: self.seed,
            timeout: WALL_TIME,
            by_products: &assignment.by_products,
            has_output: false,
        };
        let (work, interruption) = means.launch(store, &hired, launch).await?;
        let session = Session { work, cli: means.equipped.cli.clone(), ended_at: Timestamp::now() };
        let Some(interruption) = interruption else { return Ok(session) };
        self.setback.replace(Some((session, interruption.clone())));
        Err(interrupted(interruption))
    }
}
