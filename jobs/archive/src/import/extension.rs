//! Hosts that other programs provide: executables named `retro-source-HOST`. docs/extensions.md has the protocol.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use retro_agents::Host;
use retro_agents::sessions::{Hints, SOURCES, Stamp, host_named};
use retro_orchestrator::blocking;
use retro_store::Store;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{Change, staging};
use crate::Key;
use crate::layout::is_host_id;

pub const API_VERSION: u32 = 1;
const PREFIX: &str = "retro-source-";
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);
const TIME_TO_IMPORT: Duration = Duration::from_secs(600);

#[derive(Serialize)]
pub struct Extension {
    pub host: String,
    pub path: PathBuf,
    /// Why it cannot be used, as far as that shows without running it.
    #[serde(skip)]
    fault: Option<String>,
    #[serde(skip)]
    pub(super) stamp: Option<Stamp>,
}

#[derive(Deserialize)]
struct Description {
    api_version: u32,
    host: String,
    display_name: Option<String>,
}

/// A session that an extension can import.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    pub session_id: String,
    pub modified_at: Timestamp,
    pub title: Option<String>,
    pub cwd: Option<String>,
    pub size_bytes: Option<u64>,
}

impl Extension {
    /// All on the `PATH`. None of them is run.
    pub fn find(machine: &Host) -> Vec<Self> {
        let mut by_host = BTreeMap::<String, Vec<PathBuf>>::new();
        let folders = std::env::split_paths(machine.variable("PATH").unwrap_or_default()).filter(|it| it.is_absolute());
        for entry in folders.flat_map(fs::read_dir).flatten().flatten() {
            let Some(host) = entry.file_name().to_str().and_then(|it| it.strip_prefix(PREFIX)).map(String::from) else {
                continue;
            };
            let paths = by_host.entry(host).or_default();
            let is_known = paths.iter().any(|path| path.canonicalize().ok() == entry.path().canonicalize().ok());
            paths.extend((!is_known).then(|| entry.path()));
        }
        let extension = |(host, paths): (String, Vec<PathBuf>)| {
            let (fault, stamp) = (fault(&host, &paths), Stamp::of(&paths[0]));
            Self { host, path: paths[0].clone(), fault, stamp }
        };
        by_host.into_iter().map(extension).collect()
    }

    /// Its display name, if it is fit for use.
    pub async fn check(&self) -> Result<String> {
        self.fault.as_ref().map_or(Ok(()), |fault| Err(anyhow!("{} {fault}", self.path.display())))?;
        let Description { api_version, host, display_name } = self.ask("describe").await?;
        let path = self.path.display();
        ensure!(
            api_version == API_VERSION,
            "{path} speaks API version {api_version}, and retro {API_VERSION}\nhint: upgrade the older of the two"
        );
        ensure!(host == self.host, "{path} says that its host is {host:?}\nhint: name it {PREFIX}{host}");
        Ok(display_name.unwrap_or(host))
    }

    pub async fn discover(&self) -> Result<Vec<Offer>> {
        #[derive(Deserialize)]
        struct Discovery {
            sessions: Vec<Offer>,
        }
        Ok(self.ask::<Discovery>("discover").await?.sessions)
    }

    pub(super) async fn import(&self, store: Store, key: Key, offer: &Offer) -> Result<Change> {
        let staged = store.scratch()?;
        self.run(&["import".as_ref(), key.id().as_ref(), staged.path().as_ref()], TIME_TO_IMPORT).await?;
        let hints = Hints { title: offer.title.clone(), cwd: offer.cwd.clone(), ..Hints::default() };
        let program = self.path.clone();
        blocking(move || {
            staging::validate(staged.path(), &key).map_err(|cause| broke_protocol(&program, &format!("{cause:#}")))?;
            staging::publish(&store, staged.path(), &key, &program, hints)
        })
        .await
    }

    async fn ask<T: DeserializeOwned>(&self, question: &str) -> Result<T> {
        let answer = self.run(&[question.as_ref()], TIME_TO_ANSWER).await?;
        serde_json::from_slice(&answer)
            .map_err(|error| broke_protocol(&self.path, &format!("its answer to `{question}` is wrong: {error}")))
    }

    async fn run(&self, arguments: &[&OsStr], patience: Duration) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.path);
        command.args(arguments).env("RETRO_API_VERSION", API_VERSION.to_string());
        let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let cause = match tokio::time::timeout(patience, running).await {
            Ok(Ok(output)) if output.status.success() => return Ok(output.stdout),
            Ok(Ok(output)) => {
                let complaint = String::from_utf8_lossy(&output.stderr);
                format!("{}: {}", output.status, complaint.trim().lines().last().unwrap_or("no message"))
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} s", patience.as_secs()),
        };
        Err(broke_protocol(&self.path, &format!("`{}` failed with {cause}", arguments[0].display())))
    }
}

fn fault(host: &str, paths: &[PathBuf]) -> Option<String> {
    let is_program = |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    Some(match paths {
        _ if !is_host_id(host) => "has an unfit name\nhint: use only a-z, 0-9 and - after retro-source-".into(),
        _ if SOURCES.iter().any(|it| it.host == host_named(host)) || matches!(host, "all" | "renormalize") => {
            format!("collides with the built-in {host}\nhint: rename or remove it")
        }
        [_, other, ..] => format!("collides with {}\nhint: remove one of them from the PATH", other.display()),
        [path] if !is_program(path) => "is not executable\nhint: run `chmod +x` on it".into(),
        _ => return None,
    })
}

fn broke_protocol(program: &Path, cause: &str) -> anyhow::Error {
    anyhow!("{}: {cause}\nhint: tell its author; nothing in the archive was changed", program.display())
}
