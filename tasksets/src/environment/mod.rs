//! An image, made fit to test one project in.
//!
//! A [`Config`] says where the image comes from, [`Install`] steps add dependencies to it, and a [`Probe`]
//! checks the result and finds the copies of the project that it must hide.

mod config;
mod contract;
mod dockerfile;
mod install;
mod metadata;
mod mirrors;
mod repolaunch;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};
use regex::Regex;
use retro_containers::{Blueprint, Command, Engine, Exit, Files, HOME, Image, Limits, Sandbox, WORKSPACE};
use retro_store::Store;
use serde::{Deserialize, Serialize};

use crate::languages::Language;
use crate::{Code, Project, Verdict, explained};
pub use config::{Commands, Config};
pub use contract::Contracts;
pub use dockerfile::ProjectImage;
pub use install::{Access, Action, Install, Layer, Setback};
pub use metadata::Declared;
pub use mirrors::Mirrors;
pub use repolaunch::RepoLaunch;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    /// For tests. Its mask hides the image's copies of the project.
    pub blueprint: Blueprint,
    /// Copies inside other packages. Those need them, and tests may need those.
    vendored: BTreeSet<String>,
    /// Commands that must succeed on both sides of a commit.
    pub smoke: Vec<Vec<String>>,
}

/// All that decides what a search of an image finds.
#[derive(Clone, Serialize)]
pub struct Probe {
    language: String,
    runner: String,
    modules: BTreeSet<String>,
    blueprint: Blueprint,
    smoke: Vec<Vec<String>>,
}

impl Probe {
    pub fn new(project: &Project, config: &Config, image: Image, limits: Limits) -> Self {
        let workdir = config.workdir.iter().filter(|it| *it != WORKSPACE);
        let own_setup =
            Language::named(&project.language).setup.map(|line| vec!["sh".into(), "-c".into(), line.into()]);
        let blueprint = Blueprint {
            env: config.env.clone(),
            links: workdir.map(|path| (path.clone(), WORKSPACE.into())).collect(),
            setup: own_setup.into_iter().chain(config.setup.clone()).collect(),
            ..Blueprint::plain(image, limits)
        };
        let Project { language, modules, .. } = project.clone();
        Self { language, runner: project.runner().into(), modules, blueprint, smoke: config.smoke.clone() }
    }

    pub fn runner(&self) -> &str {
        &self.runner
    }

    /// Runs as an agent will, so it finds what an agent could read.
    pub async fn run(&self, engine: &Engine, store: &Store) -> Result<Verdict<Environment>> {
        let (language, mut files) = (Language::named(&self.language), Files::default());
        let arguments = ["probe", &self.runner].into_iter().chain(self.modules.iter().map(String::as_str));
        let command = script(language, &mut files, arguments, Duration::from_secs(900));
        let mut sandbox = Sandbox::open(engine, &self.blueprint).await?;
        sandbox.lay(store, &files).await?;
        let finished = sandbox.run(command).await?;
        match finished.exit {
            Exit::Code { code: 0 } => Ok(self.environment(&String::from_utf8_lossy(&finished.report))),
            Exit::Code { .. } | Exit::NotStarted { .. } => {
                let cause = format!("the image cannot run {}: {}", self.runner, explained(&finished.last_words()));
                Ok(Err(Code::EnvironmentUnavailable.because(cause)))
            }
            _ => bail!(
                "the search of the image did not finish\nhint: run the command again when the machine is less busy"
            ),
        }
    }

    /// Each finding is three fields, which end in a zero byte.
    fn environment(&self, findings: &str) -> Verdict<Environment> {
        let (mut blueprint, mut vendored) = (self.blueprint.clone(), BTreeSet::new());
        let mut rewrite = BTreeMap::new();
        for [kind, name, value] in Vec::from_iter(findings.split('\0').map(str::to_owned)).as_chunks().0.iter().cloned()
        {
            match &*kind {
                "hide" if name.is_empty() => {
                    return Err(Code::EnvironmentUnavailable.because("the image has a copy of the project at its root"));
                }
                "hide" => drop(blueprint.mask.hide.insert(name)),
                "vendored" => drop(vendored.insert(name)),
                "rewrite" => drop(rewrite.insert(name, value)),
                "env" => drop(blueprint.env.insert(name, value)),
                _ => drop(blueprint.links.insert(name, value)),
            }
        }
        blueprint.mask.rewrite = rewrite;
        Ok(Environment { blueprint, vendored, smoke: self.smoke.clone() })
    }
}

impl Environment {
    /// A sandbox with no copy of the project in it at all.
    pub fn for_agent(&self) -> Blueprint {
        let mut blueprint = self.blueprint.clone();
        blueprint.mask.hide.extend(self.vendored.iter().cloned());
        blueprint
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

/// Adds the language's script to `files`, and returns the command that calls one of its functions.
fn script<'a>(
    language: &Language,
    files: &mut Files,
    arguments: impl IntoIterator<Item = &'a str>,
    deadline: Duration,
) -> Command {
    let path = format!("{HOME}/script.sh");
    let text = [include_str!("../languages/common.sh"), language.script, "\nrun \"$@\"\n"].concat();
    files.add_bytes(path.clone(), text.into());
    language.helpers.iter().for_each(|(name, text)| files.add_bytes(format!("{HOME}/{name}"), (*text).into()));
    Command::new(["sh".into(), path].into_iter().chain(arguments.into_iter().map(str::to_owned)), deadline)
}
