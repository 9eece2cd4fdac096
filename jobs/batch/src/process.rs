//! Starts a user's command so that it cannot outlive `retro`, even after a `kill -9`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitStatus, Stdio};

const SHELL: &str = "/bin/sh";
/// It leads the group, and ends it when its stdin closes: that is when we drop it, or die.
const WARDEN: &str = "trap '' TERM HUP; echo; read -r _; kill -TERM 0; sleep 2; kill -KILL 0";

/// A process group. Dropping it ends all that runs in it.
pub struct Group {
    warden: process::Child,
}

impl Group {
    pub fn new() -> io::Result<Self> {
        let mut warden = process::Command::new(SHELL);
        warden.args(["-c", WARDEN]).env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
        let mut warden = warden.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        // Its line says that it will survive its own signal.
        warden.stdout.take().map_or(Ok(()), |mut ready| io::Read::read_exact(&mut ready, &mut [0]))?;
        Ok(Self { warden })
    }

    pub async fn run(&self, line: &str, env: &BTreeMap<String, String>, log: File) -> io::Result<ExitStatus> {
        let mut command = tokio::process::Command::new(SHELL);
        command.args(["-c", line]).env_clear().envs(env).process_group(self.warden.id().cast_signed());
        let mut child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        child.wait().await
    }
}
