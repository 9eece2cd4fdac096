//! A program of the user's that works an environment out: `BIN resolve-environment --repo TREE --base-sha SHA --output F`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use retro_containers::last_lines;
use retro_store::{Digest, Folder, Store};
use serde::{Deserialize, Serialize};

use super::Config;
use crate::git::Snapshot;
use crate::{Code, Verdict};

const DEADLINE: Duration = Duration::from_secs(900);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepoLaunch {
    path: PathBuf,
    pub digest: Digest,
}

impl RepoLaunch {
    /// It is never looked up on the `PATH`.
    pub fn at(path: &Path) -> Result<Self> {
        let read = || Ok(Self { digest: Digest::of_reader(File::open(path)?)?, path: std::path::absolute(path)? });
        read().map_err(|error: std::io::Error| {
            anyhow!("cannot read {}: {error}\nhint: give --repolaunch-bin the program's path", path.display())
        })
    }

    /// The tree that it gets is a copy.
    pub async fn resolve(&self, store: &Store, base: &Snapshot) -> Result<Verdict<Config>> {
        let (scratch, name) = (store.scratch()?, self.path.display());
        let (folder, output) = (scratch.path().join("work"), scratch.path().join("environment.json"));
        Folder::default().tree("repo", &base.tree.load(store)?).publish(store, &folder)?;
        let mut command = tokio::process::Command::new(&self.path);
        command.arg("resolve-environment").arg("--repo").arg(folder.join("repo")).args(["--base-sha", &base.sha]);
        command.arg("--output").arg(&output).stdin(Stdio::null()).kill_on_drop(true);
        let ended = tokio::time::timeout(DEADLINE, command.output()).await;
        let ended = ended.with_context(|| format!("{name} did not finish in {} s", DEADLINE.as_secs()))?;
        let ended =
            ended.map_err(|error| anyhow!("cannot start {name}: {error}\nhint: check that it is executable"))?;
        let config = match ended.status.success() {
            true => Config::load(&output).map_err(|error| error.to_string().lines().take(1).collect()),
            false => Err(last_lines([&*ended.stderr, &*ended.stdout]).unwrap_or(ended.status.to_string())),
        };
        Ok(config
            .map_err(|cause| Code::EnvironmentUnavailable.because(format!("{name} found no environment: {cause}"))))
    }
}
