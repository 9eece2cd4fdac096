//! The jobs that take a bundle to a scorer and a prompt.

use std::sync::Arc;

use anyhow::Result;
use retro_containers::Engine;
use retro_orchestrator::{Audience, Cost, Job, Spec, blocking};
use retro_store::{Digest, Object, Store, TreeId};
use retro_tasksets::environment::{Commands, Declared, Environment, Probe};
use retro_tasksets::fairness::{self, Review};
use retro_tasksets::{Needs, Scorer, Split, Verdict, check_fitness, validate};

use crate::{IN_CONTAINER, audience};

#[derive(Clone)]
pub struct Divide {
    pub source_id: String,
    pub trees: [TreeId; 2],
    pub commands: Commands,
    pub needs_tests: bool,
}

impl Job for Divide {
    type Output = Verdict<Split>;
    const KIND: &str = "split";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        variant(&self.source_id, &self.commands) + if self.needs_tests { "" } else { "/whole" }
    }

    fn series(&self) -> Option<String> {
        Some(self.source_id.clone())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("trees", &self.trees).param("commands", &self.commands);
        if !self.needs_tests {
            spec.param("whole", &true);
        }
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let (Self { trees: [base, outcome], commands, needs_tests, .. }, store) = (self.clone(), store.clone());
        blocking(move || match needs_tests {
            true => Split::of(&store, base, outcome, &commands),
            false => Split::whole(&store, base, outcome, &commands).map(Ok),
        })
        .await
    }
}

/// Reads what the base says of its own environment.
pub struct Declare(pub TreeId);

impl Job for Declare {
    type Output = Declared;
    const KIND: &str = "metadata";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.0.digest().prefix(12)
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("tree", &self.0);
    }

    async fn run(&self, store: &Store) -> Result<Declared> {
        let (tree, store) = (self.0, store.clone());
        blocking(move || Declared::in_tree(&store, tree)).await
    }
}

pub struct Detect {
    pub source_id: String,
    pub split: Arc<Split>,
}

impl Job for Detect {
    type Output = Needs;
    const KIND: &str = "detect";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        variant(&self.source_id, &self.split)
    }

    fn series(&self) -> Option<String> {
        Some(self.source_id.clone())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("split", &self.split);
    }

    async fn run(&self, store: &Store) -> Result<Needs> {
        let (split, store) = (self.split.clone(), store.clone());
        blocking(move || Needs::of(&store, &split)).await
    }

    fn objects(needs: &Needs) -> Vec<Object> {
        needs.objects()
    }
}

pub struct Search {
    pub engine: Engine,
    pub probe: Probe,
}

impl Job for Search {
    type Output = Verdict<Environment>;
    const KIND: &str = "probe";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        variant(self.probe.runner().split(' ').next().unwrap_or_default(), &self.probe)
    }

    fn series(&self) -> Option<String> {
        Some(self.probe.runner().into())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("probe", &self.probe);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        self.probe.run(&self.engine, store).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        Audience::Team
    }
}

pub struct Validate {
    pub engine: Engine,
    pub source_id: String,
    pub split: Arc<Split>,
    pub is_private: bool,
    pub environment: Environment,
}

impl Job for Validate {
    /// The stored scorer.
    type Output = Verdict<Digest>;
    const KIND: &str = "validate";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        variant(&self.source_id, &(&self.split, &self.environment))
    }

    fn series(&self) -> Option<String> {
        Some(self.source_id.clone())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("split", &self.split).param("environment", &self.environment);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        match validate(&self.engine, store, &self.split, &self.environment).await? {
            Ok(scorer) => Ok(Ok(store.put_json(&scorer)?)),
            Err(rejection) => Ok(Err(rejection)),
        }
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        audience(self.is_private)
    }

    fn objects(scorer: &Self::Output) -> Vec<Object> {
        scorer.iter().copied().map(Object::Blob).collect()
    }
}

/// Takes the place of [`Validate`] where agents are to write the scorer.
pub struct CheckFitness(pub Validate);

impl Job for CheckFitness {
    type Output = Verdict<()>;
    const KIND: &str = "fitness";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.0.subject()
    }

    fn describe(&self, spec: &mut Spec) {
        self.0.describe(spec);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        check_fitness(&self.0.engine, store, &self.0.split, &self.0.environment).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        self.0.audience()
    }
}

#[derive(Clone)]
pub struct WritePrompt {
    pub source_id: String,
    pub split: Arc<Split>,
    pub scorer: Digest,
    pub message: String,
    pub is_verbatim: bool,
}

impl Job for WritePrompt {
    type Output = Review;
    const KIND: &str = "prompt";
    const VERSION: u32 = 2;

    fn subject(&self) -> String {
        self.source_id.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("split", &self.split).param("scorer", &self.scorer).param("message", &self.message);
        spec.param("is_verbatim", &self.is_verbatim);
    }

    async fn run(&self, store: &Store) -> Result<Review> {
        let (Self { split, scorer, message, is_verbatim, .. }, store) = (self.clone(), store.clone());
        blocking(move || fairness::review(&store, &split, &Scorer::load(&store, scorer)?, &message, is_verbatim)).await
    }
}

/// One source can be tried in several ways, and each is a job with a name of its own.
pub fn variant(name: &str, way: &impl serde::Serialize) -> String {
    format!("{name}/{}", Digest::of_json(way).prefix(10))
}
