//! The host's side of a sandbox. Whatever comes out of one is untrusted.

use std::sync::Arc;

use anyhow::{Result, bail};
use retro_store::{Changes, Store};

use crate::files::Sent;
use crate::protocol::Request;
use crate::script::{Player, Rehearsal};
use crate::stream::Stream;
use crate::{Blueprint, Command, Engine, Files, Finished, Image};

/// Where a repository is laid out, and where commands start.
pub const WORKSPACE: &str = "/sandbox/repo";
pub const HOME: &str = "/sandbox/home";

/// What ran in the sandbox overran its limits, or left files that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the sandbox became unusable: {0}")]
pub struct Wrecked(pub String);

/// Where sandboxes come from.
#[derive(Clone)]
pub enum Venue {
    Engine(Engine),
    Player(Arc<dyn Player>),
}

/// What the user lets a program of their own reach. No agent and no code under test gets any.
#[derive(Clone, Default)]
pub struct Grants {
    /// One of the engine's.
    pub network: Option<String>,
    /// Each as `HOST_PATH:PATH`, and maybe `:ro`.
    pub mounts: Vec<String>,
}

/// Dropping it removes its container.
pub struct Sandbox {
    blueprint: Blueprint,
    link: Link,
}

enum Link {
    Live(Stream, Sent),
    Played(Rehearsal),
}

impl Venue {
    pub async fn open(&self, blueprint: &Blueprint) -> Result<Sandbox> {
        match self {
            Self::Engine(engine) => Sandbox::open(engine, blueprint).await,
            Self::Player(player) => Ok(Sandbox {
                blueprint: blueprint.clone(),
                link: Link::Played(Rehearsal::new(player.clone(), blueprint)),
            }),
        }
    }
}

impl Sandbox {
    pub async fn open(engine: &Engine, blueprint: &Blueprint) -> Result<Self> {
        Self::with_grants(engine, blueprint, &Grants::default()).await
    }

    pub async fn with_grants(engine: &Engine, blueprint: &Blueprint, grants: &Grants) -> Result<Self> {
        let link = Link::Live(Stream::open(engine, blueprint, grants).await?, Sent::default());
        Ok(Self { blueprint: blueprint.clone(), link })
    }

    /// Empties the sandbox and lays out `files`.
    pub async fn lay(&mut self, store: &Store, files: &Files) -> Result<()> {
        let files = files.clone().with_links(&self.blueprint);
        match &mut self.link {
            Link::Played(rehearsal) => rehearsal.lay(store, &files),
            Link::Live(stream, sent) => {
                for request in sent.lay(store, &files, &[WORKSPACE, HOME]) {
                    match request? {
                        blob @ Request::Blob { .. } => stream.send(&blob).await?,
                        lay => stream.perform(&lay).await?,
                    }
                }
                Ok(())
            }
        }
    }

    /// Runs the blueprint's setup commands, up to the first that fails.
    pub async fn set_up(&mut self) -> Result<Result<(), Finished>> {
        self.run_each(&self.blueprint.setup.clone()).await
    }

    pub async fn run_each(&mut self, commands: &[Vec<String>]) -> Result<Result<(), Finished>> {
        for argv in commands {
            let finished = self.run(Command::setting_up(argv)).await?;
            if !finished.succeeded() {
                return Ok(Err(finished));
            }
        }
        Ok(Ok(()))
    }

    /// Runs `command` in the workspace. When this returns, none of its processes is running.
    pub async fn run(&mut self, command: Command) -> Result<Finished> {
        match &mut self.link {
            Link::Live(stream, _) => stream.run(command.process(&self.blueprint), command.relay.as_ref()).await,
            Link::Played(rehearsal) => rehearsal.run(&self.blueprint, &command).await,
        }
    }

    /// Stores what changed in `folder` since it was laid, outside new folders named in `ignore`.
    pub async fn collect(&mut self, store: &Store, folder: &str, ignore: &[String]) -> Result<Changes> {
        self.stream()?.collect(store, folder, ignore).await
    }

    /// Saves what was installed as an image. Nothing below [`crate::ROOT`] or `/tmp` is in it.
    pub async fn into_image(mut self) -> Result<Image> {
        let container = &self.stream()?.container;
        container.engine.save_install(container).await
    }

    pub(crate) fn stream(&mut self) -> Result<&mut Stream> {
        let Link::Live(stream, _) = &mut self.link else { bail!("a played sandbox keeps no files") };
        Ok(stream)
    }
}
