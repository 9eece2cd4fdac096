//! The jobs that take a bundle to a scorer.

use anyhow::Result;
use retro_containers::{Engine, Image, Limits};
use retro_orchestrator::{Cost, Handle, Job, Spec, blocking};
use retro_store::{Digest, Object, Store};
use retro_tasksets::{Environment, Project, Split, Verdict, validate};

use crate::IN_CONTAINER;
use crate::bundle::Bundle;

pub struct Divide {
    pub source_id: String,
    pub bundle: Handle<Bundle>,
}

impl Job for Divide {
    type Output = Verdict<Split>;
    const KIND: &str = "split";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.source_id.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.input("bundle", &self.bundle);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let (bundle, store) = (self.bundle.output().await?, store.clone());
        blocking(move || Split::of(&store, bundle.base.tree, bundle.outcome.tree)).await
    }
}

pub struct Probe {
    pub engine: Engine,
    pub project: Project,
    pub image: Image,
    pub limits: Limits,
}

impl Job for Probe {
    type Output = Verdict<Environment>;
    const KIND: &str = "probe";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        format!("{}-{}", self.project.runner, Digest::of_json(&self.project).prefix(12))
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("project", &self.project).param("image", &self.image).param("limits", &self.limits);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        Environment::probe(&self.engine, store, &self.project, self.image.clone(), self.limits).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }
}

pub struct Validate {
    pub engine: Engine,
    pub source_id: String,
    pub split: Handle<Verdict<Split>>,
    pub environment: Handle<Verdict<Environment>>,
}

impl Job for Validate {
    /// The stored scorer.
    type Output = Verdict<Digest>;
    const KIND: &str = "validate";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.source_id.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.input("split", &self.split).input("environment", &self.environment);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        match (&*self.split.output().await?, &*self.environment.output().await?) {
            (Err(rejection), _) | (_, Err(rejection)) => Ok(Err(rejection.clone())),
            (Ok(split), Ok(environment)) => match validate(&self.engine, store, split, environment).await? {
                Ok(scorer) => Ok(Ok(store.put_json(&scorer)?)),
                Err(rejection) => Ok(Err(rejection)),
            },
        }
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn objects(scorer: &Self::Output) -> Vec<Object> {
        scorer.iter().copied().map(Object::Blob).collect()
    }
}
