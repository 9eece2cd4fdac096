//! Pins an image by name.

use anyhow::Result;
use retro_containers::{Engine, Image};
use retro_orchestrator::{Job, Plan, Spec};
use retro_store::Store;

/// A name can move, so it is looked up on every run. Only a pull is a job.
pub(crate) async fn pin(plan: &Plan, engine: &Engine, name: &str) -> Result<Image> {
    match engine.pin(name).await? {
        Some(image) => Ok(image),
        None => Ok(Image::clone(&*plan.run(Pull { engine: engine.clone(), name: name.to_owned() }).await?)),
    }
}

struct Pull {
    engine: Engine,
    name: String,
}

impl Job for Pull {
    type Output = Image;
    const KIND: &str = "pull";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("name", &self.name);
    }

    async fn run(&self, _: &Store) -> Result<Image> {
        self.engine.pull(&self.name).await
    }

    fn still_holds(&self, _: &Image) -> bool {
        false
    }
}
