//! An image, made fit to test one project in.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use retro_containers::{Blueprint, Engine, Exit, Files, Image, Limits, Mask, Sandbox};
use retro_store::Store;
use serde::{Deserialize, Serialize};

use crate::runners::Framework;
use crate::{Code, Verdict};

/// What of a project decides its environment. Most commits of a repository have the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub runner: String,
    pub modules: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    /// For tests. Its mask hides the image's copies of the project.
    pub blueprint: Blueprint,
    /// Copies inside other packages. Those need them, and tests may need those.
    vendored: BTreeSet<String>,
}

impl Environment {
    /// Checks that `image` can run the project's tests, and finds its copies of the project.
    pub async fn probe(
        engine: &Engine,
        store: &Store,
        project: &Project,
        image: Image,
        limits: Limits,
    ) -> Result<Verdict<Self>> {
        #[derive(Deserialize)]
        struct Copies {
            #[serde(flatten)]
            mask: Mask,
            vendored: BTreeSet<String>,
        }
        let blueprint = Blueprint { image, limits, mask: Mask::default() };
        let mut sandbox = Sandbox::open(engine, &blueprint).await?;
        sandbox.lay(store, &Files::default()).await?;
        let finished = sandbox.run((Framework::named(&project.runner)?.probe)(&project.modules)).await?;
        match finished.exit {
            Exit::Code { code: 0 } => {}
            Exit::Code { .. } | Exit::NotStarted { .. } => {
                let cause = format!("the image cannot run {}: {}", project.runner, finished.last_words());
                return Ok(Err(Code::EnvironmentUnavailable.because(cause)));
            }
            _ => bail!(
                "the search of the image did not finish\nhint: run the command again when the machine is less busy"
            ),
        }
        let Copies { mask, vendored } =
            serde_json::from_slice(&finished.report).context("cannot read what the search of the image found")?;
        Ok(Ok(Self { blueprint: Blueprint { mask, ..blueprint }, vendored }))
    }

    /// A sandbox with no copy of the project in it at all.
    pub fn for_agent(&self) -> Blueprint {
        let mut blueprint = self.blueprint.clone();
        blueprint.mask.hide.extend(self.vendored.iter().cloned());
        blueprint
    }
}
