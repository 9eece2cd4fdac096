//! The jobs that make images.
//!
//! Their outputs depend on more than a key can cover: an image and its copy may be lost, and the user may allow what
//! an install was refused. Each is therefore a chain of *generations*, and [`made`] follows it to a current one.

use std::sync::Arc;

use anyhow::Result;
use retro_containers::{Engine, Limits};
use retro_orchestrator::{Audience, Cost, Job, Plan, Spec, Trace};
use retro_store::{Object, Store};
use retro_tasksets::Verdict;
use retro_tasksets::environment::{Access, Config, Install, Layer, ProjectImage, RepoLaunch, Setback};
use retro_tasksets::git::Snapshot;
use serde::Serialize;

use super::Stop;
use super::jobs::variant;
use crate::{IN_CONTAINER, Vault};

#[derive(Clone)]
pub struct Make {
    pub engine: Engine,
    pub access: Arc<Access>,
    pub limits: Limits,
    pub work: Work,
    pub generation: u32,
}

#[derive(Clone, Serialize)]
pub enum Work {
    Install(Install),
    Dockerfile(ProjectImage),
}

pub async fn made(plan: &Plan, mut job: Make) -> Result<Result<Layer, Setback>, Stop> {
    loop {
        let made = plan.run(job.clone()).await?;
        job.generation += 1;
        let is_current = match &*made {
            Ok(Layer { image, .. }) => {
                job.engine.pin(&image.id).await?.is_some() || Vault::of(plan).can_restore(&image.id).await
            }
            Err(setback) => setback.access == job.access.digest() && plan.peek(&job).await?.is_none(),
        };
        if is_current {
            return Ok(Result::clone(&made));
        }
    }
}

impl Make {
    fn step(&self) -> &'static str {
        if let Work::Install(install) = &self.work { install.action.name() } else { "dockerfile" }
    }
}

impl Job for Make {
    type Output = Result<Layer, Setback>;
    const KIND: &str = "environment";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        variant(self.step(), &(&self.work, self.generation))
    }

    fn series(&self) -> Option<String> {
        Some(self.step().into())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("work", &self.work).param("generation", &self.generation);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let image = match &self.work {
            Work::Install(install) => return install.run(&self.engine, store, &self.access, self.limits).await,
            Work::Dockerfile(image) => image.build(&self.engine, store, self.access.build_network()).await?,
        };
        let failure = |log: String| {
            let offline = ", with no network; for one, give both --build-network-name and --build-network-allowlist";
            let offline = if self.access.build_network().is_none() { offline } else { "" };
            let cause = format!("the Dockerfile's build failed{offline}: {}", log.lines().next().unwrap_or_default());
            self.access.setback(store, cause, &log, Default::default())
        };
        image.map_or_else(|log| failure(log).map(Err), |image| Ok(Ok(Layer::bare(image))))
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        Audience::Team
    }

    fn trace(made: &Self::Output) -> Trace {
        Trace { logs: made.as_ref().err().map(|setback| setback.log).into_iter().collect(), ..Trace::default() }
    }

    fn objects(made: &Self::Output) -> Vec<Object> {
        Layer::objects(made)
    }
}

pub struct Launch {
    pub program: RepoLaunch,
    pub base: Snapshot,
}

impl Job for Launch {
    type Output = Verdict<Config>;
    const KIND: &str = "repolaunch";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.base.sha.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("program", &self.program.digest).param("base", &self.base);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        self.program.resolve(store, &self.base).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    /// It may have failed for want of a key or a network.
    fn still_holds(&self, found: &Self::Output) -> bool {
        found.is_ok()
    }
}
