//! The builder agents' runs, and the checks of what they wrote.

use std::sync::Arc;

use anyhow::{Context, Result};
use retro_agents::{Launch, ROLES, Work};
use retro_containers::{Blueprint, Files, last_lines};
use retro_orchestrator::{Audience, Cost, Failure, Job, Spec, Trace, blocking};
use retro_store::{Digest, Object, Store, Tree};
use retro_tasksets::authored::{Commission, Definitions, Subject, Submission};
use retro_tasksets::{Verdict, WALL_TIME};

use super::workspace::{FEEDBACK, JUDGE, VALIDATION};
use crate::launching::{Hired, Means, interrupted};
use crate::{IN_CONTAINER, audience};

/// Places in [`ROLES`].
pub const DEFINER: usize = 0;
pub const BUILDER: usize = 1;
pub const AUDITOR: usize = 2;
pub const PAID_KINDS: [&str; 3] = ["define", "build-scorer", "audit"];

#[derive(Clone)]
pub struct Play<const ROLE: usize> {
    pub name: String,
    /// Covers the agent's definition, but not its CLI's version: an update is no reason to build the tasks again.
    pub agent: Digest,
    pub blueprint: Blueprint,
    pub workspace: Tree,
    pub by_products: Vec<String>,
    pub is_private: bool,
    /// `None` if the run is cached.
    pub means: Option<(Arc<Hired>, Means)>,
}

impl<const ROLE: usize> Job for Play<ROLE> {
    type Output = Work;
    const KIND: &str = PAID_KINDS[ROLE];
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    /// A scorer's evidence may hold times, and a judge comes and goes with its key. Neither is a reason to pay again.
    fn describe(&self, spec: &mut Spec) {
        let workspace =
            Digest::of_json(&self.workspace.filtered(|path| ![FEEDBACK, JUDGE, VALIDATION].contains(&path)));
        spec.param("agent", &self.agent).param("brief", &Digest::of(ROLES[ROLE].brief));
        spec.param("blueprint", &self.blueprint).param("workspace", &workspace);
    }

    async fn run(&self, store: &Store) -> Result<Work> {
        let launch = Launch {
            blueprint: &self.blueprint,
            files: Files::workspace(&self.workspace, |_| false),
            env: Default::default(),
            prompt: ROLES[ROLE].brief,
            seed: 0,
            timeout: WALL_TIME * 2,
            by_products: &self.by_products,
            has_output: true,
        };
        let (hired, means) =
            self.means.as_ref().context("its cached result has vanished\nhint: run the command again")?;
        let (work, interruption) = means.launch(store, hired, launch).await?;
        if let Some(interruption) = interruption {
            return Err(interrupted(interruption));
        }
        let Some(complaint) = work.ending.complaint().filter(|_| work.output.is_empty()) else { return Ok(work) };
        let said = last_lines([&*store.get(work.stderr)?, &*store.get(work.stdout)?])
            .map(|it| format!(": {it}"))
            .unwrap_or_default();
        // It is not tried again at once, since that costs as much again.
        let cause = format!(
            "the {} wrote nothing, and {complaint}{said}\nhint: check its definition; the same command tries it again",
            ROLES[ROLE].name
        );
        Err(Failure::Error { job: Self::KIND.into(), cause: cause.into() }.into())
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        audience(self.is_private)
    }

    fn trace(work: &Work) -> Trace {
        Trace { files: work.output.paths().map(Into::into).collect(), logs: vec![work.stdout, work.stderr] }
    }

    fn objects(work: &Work) -> Vec<Object> {
        work.objects()
    }
}

#[derive(Clone)]
pub struct Lint {
    pub output: Tree,
    pub subject: Subject,
}

impl Job for Lint {
    type Output = Verdict<Definitions>;
    const KIND: &str = "lint";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.subject.source_id.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("output", &Digest::of_json(&self.output)).param("subject", &self.subject);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let (job, store) = (self.clone(), store.clone());
        blocking(move || Definitions::lint(&store, &job.output, &job.subject)).await
    }
}

#[derive(Clone)]
pub struct Accept {
    pub name: String,
    pub output: Tree,
    pub commission: Commission,
}

impl Job for Accept {
    type Output = Verdict<Submission>;
    const KIND: &str = "accept";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("output", &Digest::of_json(&self.output)).param("commission", &self.commission);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let (job, store) = (self.clone(), store.clone());
        blocking(move || job.commission.accept(&store, &job.output)).await
    }

    fn objects(accepted: &Self::Output) -> Vec<Object> {
        accepted.iter().flat_map(Submission::objects).collect()
    }
}
