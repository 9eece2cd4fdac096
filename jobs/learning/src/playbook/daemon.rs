//! A daemon lives while it has the lock on its pid file, and ends when that file is removed. No process is ever
//! signalled, so none can be mistaken for it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Project;
use crate::project::cannot;

const GLANCE: Duration = Duration::from_millis(100);
const TIME_TO_STOP: Duration = Duration::from_secs(30);
const STATE: &str = "daemon.json";
const VERSION: u32 = 1;

/// Held by the one daemon of a project.
pub struct Post {
    project: Project,
    file: File,
    state: State,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    schema_version: u32,
    pub is_running: bool,
    pub pid: Option<u32>,
    pub started_at: Option<Timestamp>,
    pub polled_at: Option<Timestamp>,
    /// When it last changed the playbook.
    pub updated_at: Option<Timestamp>,
    /// Of the last poll.
    pub error: Option<String>,
}

fn pid_file(project: &Project) -> Result<PathBuf> {
    let path = project.folder.join(&project.settings.daemon.pid_file);
    project.require_inside(&path).map(|()| path)
}

/// The pid file, if a daemon has it.
fn held(project: &Project) -> Result<Option<File>> {
    let file = File::open(pid_file(project)?).ok();
    Ok(file.filter(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))))
}

pub fn log(project: &Project) -> Result<(PathBuf, File)> {
    let path = project.own("daemon.log");
    project.require_inside(&path)?;
    let file = fs::create_dir_all(project.own("")).and_then(|()| File::options().append(true).create(true).open(&path));
    file.map_err(|error| cannot("write", &path, error)).map(|file| (path, file))
}

pub fn state(project: &Project) -> Result<State> {
    let (state, is_running): (State, _) =
        (project.read_json(&project.own(STATE))?.unwrap_or_default(), held(project)?.is_some());
    Ok(State { is_running, pid: state.pid.filter(|_| is_running), ..state })
}

/// Returns whether there was one.
pub async fn stop(project: &Project) -> Result<bool> {
    let (Some(file), path) = (held(project)?, pid_file(project)?) else { return Ok(false) };
    fs::remove_file(&path).map_err(|error| cannot("remove", &path, error))?;
    let ended = async {
        while file.try_lock_shared().is_err() {
            tokio::time::sleep(GLANCE).await;
        }
    };
    let late = "the daemon was told to stop, and has not yet\nhint: its log says what it is doing";
    tokio::time::timeout(TIME_TO_STOP, ended).await.context(late).map(|()| true)
}

impl Post {
    pub async fn take(project: &Project) -> Result<Self> {
        let path = pid_file(project)?;
        if project.read(&path)?.is_some_and(|text| !text.trim().bytes().all(|byte| byte.is_ascii_digit())) {
            bail!("{} is not a pid file\nhint: name another as daemon.pid_file", path.display());
        }
        let open =
            || File::options().append(true).create(true).open(&path).map_err(|error| cannot("write", &path, error));
        let mut file = open()?;
        // Someone who only looks at it holds it for an instant.
        if file.try_lock().is_err() {
            tokio::time::sleep(GLANCE).await;
            file = open()?;
            if file.try_lock().is_err() {
                bail!(
                    "a daemon is running in {} already\nhint: `retro playbook down` stops it",
                    project.folder.display()
                );
            }
        }
        let pid = std::process::id();
        file.set_len(0).and_then(|()| writeln!(file, "{pid}")).map_err(|error| cannot("write", &path, error))?;
        let state =
            State { schema_version: VERSION, pid: Some(pid), started_at: Some(Timestamp::now()), ..State::default() };
        project.write_json(&project.own(STATE), &state)?;
        Ok(Self { project: project.clone(), file, state })
    }

    /// Returns when the daemon is to stop.
    pub fn dismissal(&self) -> Result<impl Future<Output = ()> + use<>> {
        let file = self.file.try_clone()?;
        Ok(async move {
            while file.metadata().is_ok_and(|it| it.nlink() > 0) {
                tokio::time::sleep(GLANCE).await;
            }
        })
    }

    /// With whether the poll changed the playbook, or its error.
    pub fn note_poll(&mut self, outcome: Result<bool, String>) -> Result<()> {
        self.state.polled_at = Some(Timestamp::now());
        self.state.updated_at = self.state.polled_at.filter(|_| outcome == Ok(true)).or(self.state.updated_at);
        self.state.error = outcome.err();
        self.project.write_json(&self.project.own(STATE), &self.state).map(drop)
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        // Once it is removed, the path may be another daemon's.
        if self.file.metadata().is_ok_and(|it| it.nlink() > 0) {
            let _ = pid_file(&self.project).map(fs::remove_file);
        }
    }
}
