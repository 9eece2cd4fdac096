//! The jobs that run a scorer on given changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::ghostlab::{self, Scored};
use retro_containers::Files;
use retro_orchestrator::{Audience, Cost, Job, Spec};
use retro_store::{Changes, Digest, Store};
use retro_tasksets::Grade;
use retro_tasksets::authored::{FaultKind, Reading, ScorerPackage, Scoring};
use serde_json::json;

use super::Entry;
use crate::launching::Grounds;
use crate::{IN_CONTAINER, audience};

/// A failure that took longer may be a busy machine's, and counts only if it happens again.
const SLOW: Duration = Duration::from_secs(30);

pub struct Regrade {
    pub name: String,
    pub grounds: Grounds,
    pub scorer: Digest,
    pub is_private: bool,
    pub changes: Changes,
    pub at: Option<Timestamp>,
}

impl Job for Regrade {
    type Output = Grade;
    const KIND: &str = "regrade";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("scorer", &self.scorer).param("changes", &self.changes).param("at", &self.at);
        self.grounds.version().iter().for_each(|version| _ = spec.param("ghostlab", version));
    }

    async fn run(&self, store: &Store) -> Result<Grade> {
        self.grounds.test(store, self.scorer, &self.changes).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        audience(self.is_private)
    }
}

/// Runs a package's entrypoint.
pub struct Measure {
    pub grounds: Grounds,
    pub package: Arc<ScorerPackage>,
    pub entry: Entry,
}

impl Job for Measure {
    type Output = Scoring<Vec<Reading>>;
    const KIND: &str = "measure";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.entry.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        let Entry { scorer, changes, draw, .. } = &self.entry;
        spec.param("scorer", scorer)
            .param("changes", changes)
            .param("draw", draw)
            .param("ghostlab", &self.grounds.version());
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let (started, readings) = (Instant::now(), self.once(store).await?);
        let is_doubtful = match &readings {
            Ok(readings) => started.elapsed() > SLOW && self.package.manifest.is_settled_by(readings),
            Err(fault) => self.entry.is_case && fault.status == FaultKind::ScorerTimeout,
        };
        if is_doubtful { self.once(store).await } else { Ok(readings) }
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        audience(self.entry.is_private)
    }

    fn still_holds(&self, readings: &Self::Output) -> bool {
        readings.is_ok() || self.entry.is_case
    }
}

impl Measure {
    async fn once(&self, store: &Store) -> Result<Scoring<Vec<Reading>>> {
        let (package, Entry { changes, draw: (seed, _), .. }) = (&self.package, &self.entry);
        let Some(ghostlab) = &self.grounds.ghostlab else {
            return package.measure(&self.grounds.engine, store, changes, *seed).await;
        };
        let scoring = ghostlab::Scoring {
            package: Files::workspace(&package.files, |_| false),
            manifest: json!(package.manifest.without_judge()),
            task: &package.task,
            candidate: &package.candidate(store, changes)?,
            blueprint: &package.blueprint,
            time: package.time(),
            seed: *seed,
        };
        let Scored { report, detail, .. } = ghostlab.score(scoring).await?;
        Ok(match report["status"].as_str() {
            Some("scored") => package.manifest.readings(&report),
            Some("scorer_timeout") => {
                Err(FaultKind::ScorerTimeout.because(format!("the scorer took over {:?}", package.time())))
            }
            _ => Err(FaultKind::ScorerError.because(detail)),
        })
    }
}
