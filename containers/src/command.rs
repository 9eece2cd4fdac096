//! A command for a sandbox, and how it went.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::protocol::{Bytes, Process, Reply};
use crate::{Blueprint, Exit, HOME, Relay, WORKSPACE};

const SETUP_DEADLINE: Duration = Duration::from_secs(900);

pub struct Command {
    pub argv: Vec<String>,
    /// Added to the image's own variables.
    pub env: BTreeMap<String, String>,
    /// Where it starts, relative to the workspace.
    pub folder: String,
    pub stdin: Vec<u8>,
    pub deadline: Duration,
    /// How long it may write nothing to its report.
    pub silence: Duration,
    /// Lets a command that is slow to start serve several runs. It ends a run, with status 0, by killing
    /// all that it started and stopping itself. An equal command then continues it, with new stdin.
    pub resident: bool,
    pub relay: Option<Relay>,
    /// Only for installs. Nothing of an agent's ever runs so.
    pub as_root: bool,
    /// Takes its stdout as its report.
    pub reports_on_stdout: bool,
    /// Later commands need the files that it writes.
    pub prepares: bool,
}

impl Command {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, deadline: Duration) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            env: BTreeMap::new(),
            folder: String::new(),
            stdin: Vec::new(),
            deadline,
            silence: deadline,
            resident: false,
            relay: None,
            as_root: false,
            reports_on_stdout: false,
            prepares: false,
        }
    }

    pub fn setting_up(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { prepares: true, ..Self::new(argv, SETUP_DEADLINE) }
    }

    pub(crate) fn process(&self, blueprint: &Blueprint) -> Process {
        let identity = [("HOME", HOME), ("USER", "retro")].map(|(name, value)| (name.to_owned(), value.to_owned()));
        let millis = |duration: Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
        Process {
            argv: self.argv.clone(),
            env: identity.into_iter().chain(blueprint.env.clone()).chain(self.env.clone()).collect(),
            folder: Path::new(WORKSPACE).join(&self.folder).to_string_lossy().into(),
            stdin: Bytes(self.stdin.clone()),
            deadline_millis: millis(self.deadline),
            silence_millis: millis(self.silence),
            resident: self.resident,
            relayed: self.relay.is_some(),
            as_root: self.as_root,
            reports_on_stdout: self.reports_on_stdout,
        }
    }
}

pub struct Finished {
    pub exit: Exit,
    /// Less any time that the machine slept.
    pub elapsed: Duration,
    /// The longest time for which it wrote nothing to its report.
    pub longest_silence: Duration,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// What it wrote to file descriptor 3.
    pub report: Vec<u8>,
}

impl Finished {
    pub(crate) fn of(reply: Reply) -> Option<Self> {
        let Reply::Finished { exit, millis, longest_silence_millis, stdout, stderr, report } = reply else {
            return None;
        };
        let [elapsed, longest_silence] = [millis, longest_silence_millis].map(Duration::from_millis);
        Some(Self { exit, elapsed, longest_silence, stdout: stdout.0, stderr: stderr.0, report: report.0 })
    }

    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code { code: 0 }
    }

    /// Why it ended, in its own words if it had any.
    pub fn last_words(&self) -> String {
        match (&self.exit, last_lines([&*self.stderr, &*self.stdout])) {
            (Exit::NotStarted { cause }, _) => cause.clone(),
            (Exit::TimedOut, _) => format!("it made no progress, and was stopped after {:.0?}", self.elapsed),
            (Exit::Signal { signal }, _) => format!("the process was killed by signal {signal}"),
            (Exit::Code { code: code @ 129..160 }, _) => format!("the process was killed by signal {}", code - 128),
            (Exit::Code { code: 1.. }, Some(said)) => said,
            (Exit::Code { code }, _) => format!("the process exited with status {code}"),
        }
    }
}

/// The end of the first output that is not blank, less the frames of a stack trace.
pub fn last_lines<'a>(outputs: impl IntoIterator<Item = &'a [u8]>) -> Option<String> {
    const LINES: usize = 20;
    let said = String::from_utf8_lossy(outputs.into_iter().find(|text| !text.trim_ascii().is_empty())?);
    let is_frame = |line: &&str| line.starts_with("    at ");
    let lines: Vec<_> = said.trim().lines().filter(|line| !is_frame(line)).map(|line| format!("{line:.300}")).collect();
    Some(lines[lines.len().saturating_sub(LINES)..].join("\n"))
}
