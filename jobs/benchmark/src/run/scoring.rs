//! The jobs from an agent's work to its grade.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::{Ending, Work};
use retro_orchestrator::{Audience, Cost, Failure, Handle, Job, Spec, blocking};
use retro_store::{Changes, Digest, Object, Store};
use retro_tasksets::{Grade, Task, git};
use serde::{Deserialize, Serialize};

use super::session::Session;
use crate::grading::fails_under_ghostlab;
use crate::launching::Grounds;
use crate::{IN_CONTAINER, audience};

/// Keeps of a session only what is scored, so that equal candidates are scored once.
pub struct Diff {
    pub name: String,
    pub series: String,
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

    fn series(&self) -> Option<String> {
        Some(self.series.clone())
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
    pub series: String,
    pub grounds: Grounds,
    pub scorer: Digest,
    pub is_private: bool,
    pub draw: (u64, Option<Timestamp>),
    pub candidate: Handle<Candidate>,
    /// Of the reference solution, where that was validated in another kind of sandbox.
    pub proof: Option<Handle<Grade>>,
}

impl Job for Score {
    type Output = Grade;
    const KIND: &str = "score";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn series(&self) -> Option<String> {
        Some(self.series.clone())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("scorer", &self.scorer).param("draw", &self.draw).input("candidate", &self.candidate);
        if let Some(proof) = &self.proof {
            spec.param("ghostlab", &self.grounds.version()).input("proof", proof);
        }
    }

    async fn run(&self, store: &Store) -> Result<Grade> {
        if let Some(proof) = &self.proof
            && let Some(fault) = &proof.output().await?.fault
        {
            return Err(Failure::Error { job: Self::KIND.into(), cause: fails_under_ghostlab(fault).into() }.into());
        }
        match &self.candidate.output().await?.changes {
            Ok(changes) => self.grounds.test(store, self.scorer, changes).await,
            Err(wreck) => Ok(Grade { fault: Some(wreck.clone()), ..Grade::default() }),
        }
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        audience(self.is_private)
    }
}
