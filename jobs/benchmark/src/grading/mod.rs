//! Scores any tree for either kind of task, in our own sandbox or through Ghostlab.

mod jobs;
mod judge;

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::{Budget, Host};
use retro_containers::Venue;
use retro_orchestrator::{Handle, Plan};
use retro_store::{Changes, Digest, Store};
use retro_tasksets::authored::{FaultKind, Score, ScorerPackage, Scoring};
use retro_tasksets::{Grade, Scorer, Task};

use crate::launching::Grounds;
use jobs::{Measure, Regrade};

pub(crate) struct Grader<'a> {
    pub plan: &'a Plan,
    pub grounds: &'a Grounds,
    pub host: &'a Host,
    /// For judges.
    pub budget: &'a Arc<Budget>,
}

/// A tree for a scorer package.
#[derive(Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub scorer: Digest,
    pub changes: Changes,
    /// The seed, and when its sample began.
    pub draw: (u64, Option<Timestamp>),
    pub is_private: bool,
    /// A scorer's failure on a case is a finding, and is kept. On an attempt it is tried again.
    pub is_case: bool,
}

impl Grounds {
    /// By a task's tests.
    pub async fn test(&self, store: &Store, scorer: Digest, changes: &Changes) -> Result<Grade> {
        let venue =
            self.ghostlab.clone().map_or_else(|| Venue::Engine(self.engine.clone()), |it| Venue::Player(Arc::new(it)));
        Scorer::load(store, scorer)?.score(&venue, store, changes).await
    }
}

pub(crate) fn fails_under_ghostlab(fault: &str) -> String {
    format!("under Ghostlab the reference solution fails: {fault}\nhint: run this taskset without it")
}

impl Grader<'_> {
    /// With `at`, it is run afresh.
    pub fn test(&self, task: &Task, name: &str, changes: Changes, at: Option<Timestamp>) -> Handle<Grade> {
        let (name, grounds) = (format!("{}/{name}", task.task_id), self.grounds.clone());
        self.plan.add(Regrade { name, grounds, scorer: task.scorer, is_private: task.is_private, changes, at })
    }

    /// Ghostlab lets a scorer read less of an image, so there the solution must pass first.
    pub async fn score_attempt(&self, task: &Task, entry: Entry) -> Result<Scoring<Score>> {
        if self.grounds.ghostlab.is_some() {
            let (name, changes) = (format!("{}/oracle", task.task_id), task.solution.clone());
            let proof = self.score(Entry { name, changes, draw: (0, None), ..entry.clone() }).await?;
            match proof.map(|score| score.shortfall()) {
                Ok(None) => {}
                Ok(Some(fault)) => return Ok(Err(FaultKind::ScorerError.because(fails_under_ghostlab(&fault)))),
                Err(fault) => return Ok(Err(fault)),
            }
        }
        self.score(entry).await
    }

    /// No judge is paid for a tree that has failed a hard gate.
    pub async fn score(&self, entry: Entry) -> Result<Scoring<Score>> {
        let package = Arc::new(ScorerPackage::load(self.plan.store(), entry.scorer)?);
        let (manifest, mut readings) = (&package.manifest, Ok(Vec::new()));
        if manifest.has_entrypoint() {
            let job = Measure { grounds: self.grounds.clone(), package: package.clone(), entry: entry.clone() };
            readings = Scoring::clone(&*self.plan.run(job).await?);
        }
        if let Ok(measured) = &readings
            && !manifest.is_settled_by(measured)
        {
            readings =
                judge::ask(self, &package, &entry, measured).await?.map(|judged| [measured.clone(), judged].concat());
        }
        Ok(readings.and_then(|readings| manifest.score(&readings)))
    }
}
