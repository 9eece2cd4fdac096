//! Ghostlab, as a program on the host or in a container.
//!
//! Each invocation has a folder of its own, names its files relative to that, and leaves its results in [`RUN`].

mod artifact;
mod direct;
mod scorer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use retro_containers::{Blueprint, Command, Engine, Files, Grants, Image, Limits, Sandbox, WORKSPACE, last_lines};
use retro_store::{Store, Tree};
use serde_json::Value;

use crate::Host;
use crate::definition::files;
pub use scorer::{Scored, Scoring};

const RUN: &str = "run";
/// For making a sandbox, and for copying files in and out.
const OVERHEAD: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub enum Program {
    Installed(PathBuf),
    /// `variables` are the names of those that it gets.
    Contained {
        image: Image,
        grants: Grants,
        variables: Vec<String>,
    },
}

#[derive(Clone)]
pub struct Ghostlab {
    /// What `--version` prints.
    pub version: String,
    program: Program,
    engine: Engine,
    store: Store,
    host: Host,
}

struct Invocation<'a> {
    /// Its workspace is the invocation's folder.
    files: Files,
    arguments: Vec<String>,
    time: Duration,
    /// What [`RUN`] is likely to hold, which then need not come back from a container.
    expected: Files,
    /// Names of new folders that are left there.
    ignore: &'a [String],
}

struct Ran {
    run: Tree,
    last_words: String,
}

impl Ghostlab {
    pub async fn open(program: Program, engine: &Engine, store: &Store, host: &Host) -> Result<Self> {
        let ghostlab =
            Self { version: String::new(), program, engine: engine.clone(), store: store.clone(), host: host.clone() };
        let mut files = Files::default();
        files.add_bytes(format!("{WORKSPACE}/.keep"), Vec::new());
        let version = ghostlab.invoke(Invocation::new(files, "--version", Duration::ZERO)).await?.last_words;
        ensure!(
            version.starts_with("ghostlab ") && !version.contains('\n'),
            "Ghostlab did not give its version: {version}\nhint: name the `ghostlab` program of version 0.4, or an image that has it on its PATH"
        );
        Ok(Self { version, ..ghostlab })
    }

    async fn invoke(&self, invocation: Invocation<'_>) -> Result<Ran> {
        match &self.program {
            Program::Installed(program) => self.on_host(program, invocation).await,
            Program::Contained { image, grants, variables } => {
                let env = variables.iter().filter_map(|name| Some((name.clone(), self.host.0.get(name)?.clone())));
                // Whatever wrecks this container, it is not the agent's sandbox.
                let ran = self.in_container(image, grants, env.collect(), invocation).await;
                ran.map_err(|error| {
                    if error.is::<retro_containers::Wrecked>() {
                        anyhow!("in Ghostlab's container, {error}")
                    } else {
                        error
                    }
                })
            }
        }
    }

    async fn on_host(
        &self,
        program: &Path,
        Invocation { files, arguments, time, expected, ignore }: Invocation<'_>,
    ) -> Result<Ran> {
        let (store, scratch) = (self.store.clone(), self.store.scratch()?);
        let folder = scratch.path().join("job");
        let (for_writing, job) = (store.clone(), folder.clone());
        tokio::task::spawn_blocking(move || files.write_to(&for_writing, &job)).await??;

        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .envs(&self.host.0)
            .current_dir(&folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(time + OVERHEAD, command.output()).await;
        let output =
            output.context("Ghostlab did not end in time\nhint: check `openshell status`")?.map_err(|error| {
                anyhow!(
                    "cannot start {}: {error}\nhint: install it with `pip install ghostlab==0.4.0`",
                    program.display()
                )
            })?;

        let (known, ignore) = (expected.tree_in(WORKSPACE), ignore.to_vec());
        let read = move || {
            let is_left = |path: &str, is_folder: bool| {
                let name = path.rsplit('/').next().unwrap_or_default();
                name == ".git" || is_folder && ignore.iter().any(|it| it == name) && known.below(path).next().is_none()
            };
            let mut entries = files::Entries::new();
            if folder.join(RUN).is_dir() {
                files::copy_except(&folder.join(RUN), RUN, &store, &mut entries, &is_left, usize::MAX)?;
            }
            drop(scratch);
            anyhow::Ok(Tree::from_iter(entries).inside(RUN))
        };
        let last_words = last_lines([&*output.stderr, &*output.stdout]).unwrap_or_default();
        Ok(Ran { run: tokio::task::spawn_blocking(read).await??, last_words })
    }

    async fn in_container(
        &self,
        image: &Image,
        grants: &Grants,
        env: BTreeMap<String, String>,
        invocation: Invocation<'_>,
    ) -> Result<Ran> {
        let Invocation { mut files, arguments, time, expected, ignore } = invocation;
        let before = expected.tree_in(WORKSPACE).filtered(|path| !is_gits(path));
        files.extend(expected);
        let mut sandbox =
            Sandbox::with_grants(&self.engine, &Blueprint::plain(image.clone(), Limits::default()), grants).await?;
        sandbox.lay(&self.store, &files).await?;
        let command = Command::new(["ghostlab".into()].into_iter().chain(arguments), time + OVERHEAD);
        let finished = sandbox.run(Command { env, ..command }).await?;
        let run = before.with(&sandbox.collect(&self.store, WORKSPACE, ignore).await?).inside(RUN);
        Ok(Ran {
            run,
            last_words: last_lines([&*finished.stderr, &*finished.stdout]).unwrap_or_else(|| finished.last_words()),
        })
    }

    fn text(&self, ran: &Ran, name: &str) -> Result<String> {
        let bytes = ran.run.get(name).map(|entry| self.store.get(entry.digest)).transpose()?;
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }

    /// With none, Ghostlab refused its arguments or died.
    fn report(&self, ran: &Ran, name: &str) -> Result<Value> {
        serde_json::from_str(&self.text(ran, name)?).map_err(|_| {
            anyhow!("Ghostlab wrote no {name}: {}\nhint: retro is tested with Ghostlab 0.4.0", ran.last_words)
        })
    }
}

impl Invocation<'_> {
    /// `line` is split at spaces.
    fn new(files: Files, line: &str, time: Duration) -> Self {
        Self {
            files,
            arguments: line.split_whitespace().map(Into::into).collect(),
            time,
            expected: Files::default(),
            ignore: &[],
        }
    }
}

fn is_gits(path: &str) -> bool {
    path.split('/').any(|part| part == ".git")
}

fn outage(detail: &str) -> anyhow::Error {
    anyhow!("Ghostlab failed: {detail}\nhint: check `openshell status`, and that the image has /usr/bin/python3")
}
