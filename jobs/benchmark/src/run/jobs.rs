//! The three jobs of an attempt. The agent's is the one that costs, so nothing private is in its key.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::{Ending, Kind, Launch, Work};
use retro_containers::{Engine, Files};
use retro_orchestrator::{Cost, Handle, Job, Spec, blocking};
use retro_store::{Changes, Digest, Object, Store};
use retro_tasksets::{Grade, Scorer, Task, WALL_TIME, git};
use serde::{Deserialize, Serialize};

use crate::IN_CONTAINER;

pub struct RunAgent {
    pub name: String,
    pub engine: Engine,
    pub task: Arc<Task>,
    pub agent: Arc<Kind>,
    pub seed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub work: Work,
    pub ended_at: Timestamp,
}

impl Job for RunAgent {
    type Output = Session;
    const KIND: &str = "agent";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("assignment", &self.task.assignment).param("agent", &self.agent).param("seed", &self.seed);
        if *self.agent == Kind::Oracle {
            spec.param("solution", &self.task.solution);
        }
    }

    async fn run(&self, store: &Store) -> Result<Session> {
        let work = match &*self.agent {
            Kind::Oracle => Work::instant(store, self.task.solution.clone())?,
            Kind::Noop => Work::instant(store, Changes::default())?,
            Kind::Process(process) => {
                let assignment = &self.task.assignment;
                let launch = Launch {
                    blueprint: &assignment.blueprint,
                    files: self.workspace(store).await?,
                    env: &assignment.env,
                    prompt: &assignment.prompt,
                    seed: self.seed,
                    timeout: WALL_TIME,
                    by_products: &assignment.by_products,
                };
                launch.run(&self.engine, store, process).await?
            }
        };
        Ok(Session { work, ended_at: Timestamp::now() })
    }

    fn cost(&self) -> Cost {
        if matches!(*self.agent, Kind::Oracle | Kind::Noop) { Cost::Cheap } else { IN_CONTAINER }
    }

    fn objects(session: &Session) -> Vec<Object> {
        session.work.objects()
    }
}

impl RunAgent {
    async fn workspace(&self, store: &Store) -> Result<Files> {
        let (task, store) = (self.task.clone(), store.clone());
        blocking(move || git::checkout(&store, &task.assignment.base)).await
    }
}

/// Keeps of a session only what is scored, so that equal candidates are scored once.
pub struct Diff {
    pub name: String,
    pub task: Arc<Task>,
    pub session: Handle<Session>,
}

#[derive(Serialize, Deserialize)]
pub struct Candidate {
    /// Or why there are none to score.
    pub changes: Result<Changes, String>,
    pub patch: Digest,
}

impl Job for Diff {
    type Output = Candidate;
    const KIND: &str = "diff";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("base", &self.task.assignment.base).input("session", &self.session);
    }

    async fn run(&self, store: &Store) -> Result<Candidate> {
        let (session, task, store) = (self.session.output().await?, self.task.clone(), store.clone());
        blocking(move || {
            let Work { changes, ending, .. } = &session.work;
            let patch = store.put(&git::patch(&store, &task.assignment.base, changes)?)?;
            let wreck = ending.complaint().filter(|_| matches!(ending, Ending::Wrecked { .. }));
            Ok(Candidate { changes: wreck.map_or_else(|| Ok(changes.clone()), Err), patch })
        })
        .await
    }

    fn objects(candidate: &Candidate) -> Vec<Object> {
        vec![Object::Blob(candidate.patch)]
    }
}

pub struct Score {
    pub name: String,
    pub engine: Engine,
    pub scorer: Digest,
    /// In the key, so that a new seed checks even an equal candidate afresh.
    pub seed: u64,
    pub candidate: Handle<Candidate>,
}

impl Job for Score {
    type Output = Grade;
    const KIND: &str = "score";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("scorer", &self.scorer).param("seed", &self.seed).input("candidate", &self.candidate);
    }

    async fn run(&self, store: &Store) -> Result<Grade> {
        match &self.candidate.output().await?.changes {
            Ok(changes) => Scorer::load(store, self.scorer)?.score(&self.engine, store, changes).await,
            Err(wreck) => Ok(Grade { fault: Some(wreck.clone()), ..Grade::default() }),
        }
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }
}
