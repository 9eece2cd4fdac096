//! Starts a user's command so that it cannot outlive `retro`, even after a `kill -9`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MOST_GROUPS: usize = 128;
const SHELL: &str = "/bin/sh";
/// It leads the group, and ends it when its stdin closes: that is when we drop it, or die.
const WARDEN: &str = "trap '' TERM HUP INT TTIN TTOU; echo; read -r _; kill -TERM 0; sleep 2; kill -KILL 0";
/// A command that asks the terminal for a password fails, rather than being stopped for good.
const PROLOGUE: &str = "trap '' TTIN TTOU; ";

/// A process group. Dropping it ends all that runs in it.
struct Group {
    warden: process::Child,
}

/// Commands that run at the same time are in different groups, so that a `kill 0` in one spares the others.
#[derive(Default)]
pub struct Groups {
    idle: Mutex<Vec<Group>>,
    /// A command that failed may have killed its warden. What earlier ones left running lives until the batch ends.
    retired: Mutex<Vec<Group>>,
}

impl Groups {
    /// `None` if it ran out of time.
    pub async fn run(
        &self,
        line: &str,
        env: &BTreeMap<String, String>,
        log: File,
        timeout: Option<Duration>,
    ) -> io::Result<Option<ExitStatus>> {
        let reused = if timeout.is_none() { locked(&self.idle).pop() } else { None };
        let group = reused.map_or_else(Group::new, Ok)?;
        let mut command = tokio::process::Command::new(SHELL);
        command.args(["-c", &[PROLOGUE, line].concat()]).env_clear().envs(env);
        command
            .process_group(group.warden.id().cast_signed())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut child = command.spawn()?;
        let Ok(status) = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), child.wait()).await else {
            return Ok(None);
        };
        let status = status?;
        let list = if status.success() { &self.idle } else { &self.retired };
        // There is no limit to failures, but there is one to open files.
        if locked(list).len() < MOST_GROUPS {
            locked(list).push(group);
        }
        Ok(Some(status))
    }
}

impl Group {
    fn new() -> io::Result<Self> {
        let mut warden = process::Command::new(SHELL);
        warden.args(["-c", WARDEN]).env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
        let mut warden = warden.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        // Its line says that it will survive its own signal.
        warden.stdout.take().map_or(Ok(()), |mut ready| io::Read::read_exact(&mut ready, &mut [0]))?;
        Ok(Self { warden })
    }
}

fn locked(groups: &Mutex<Vec<Group>>) -> MutexGuard<'_, Vec<Group>> {
    groups.lock().unwrap_or_else(PoisonError::into_inner)
}
