//! Runs an agent in a sandbox, and takes its work however it ends.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use retro_containers::{Blueprint, Command, Engine, Exit, Files, Finished, Sandbox, WORKSPACE, Wrecked};
use retro_store::{Changes, Digest, Object, Store, Tree};
use serde::{Deserialize, Serialize};

use crate::gateway::{Evidence, Gateway, Halt};
use crate::{Allowance, Process, PromptMode, Traffic};

/// Where an agent leaves what it makes apart from its workspace.
pub const OUTPUT: &str = "/sandbox/output";
/// Makes that folder exist.
pub(crate) const PLACEHOLDER: &str = ".keep";

/// One agent's go at one prompt.
pub struct Launch<'a> {
    pub blueprint: &'a Blueprint,
    pub files: Files,
    /// The agent's own variables win.
    pub env: BTreeMap<String, String>,
    pub prompt: &'a str,
    pub seed: u64,
    /// For an agent that sets none.
    pub timeout: Duration,
    /// Names of new folders that are not part of the work.
    pub by_products: &'a [String],
    /// Whether it gets the folder [`OUTPUT`].
    pub has_output: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub changes: Changes,
    pub ending: Ending,
    pub wall_time_ms: u64,
    pub stdout: Digest,
    pub stderr: Digest,
    /// `None` if it had no gateway.
    pub traffic: Option<Traffic>,
    /// What it left in [`OUTPUT`].
    #[serde(default, skip_serializing_if = "Tree::is_empty")]
    pub output: Tree,
}

/// What kept an agent from a fair attempt, on the gateway's evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interruption {
    Outage(String),
    EvaluationCap,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
pub enum Ending {
    Exited {
        exit_code: u64,
    },
    Killed {
        signal: u64,
    },
    TimedOut,
    OverBudget,
    /// By the gateway, for an [`Interruption`].
    Stopped,
    /// It overran its sandbox, or left files that cannot be used. No changes could be taken.
    Wrecked {
        cause: String,
    },
}

impl Ending {
    /// `None` if it ended well.
    pub fn complaint(&self) -> Option<String> {
        match self {
            Self::Exited { exit_code: 0 } => None,
            Self::Exited { exit_code } => Some(format!("the agent exited with status {exit_code}")),
            Self::Killed { signal } => Some(format!("the agent was killed by signal {signal}")),
            Self::TimedOut => Some("the agent ran out of time".into()),
            Self::OverBudget => Some("the agent reached --max-attempt-cost".into()),
            Self::Stopped => Some("the agent was stopped".into()),
            Self::Wrecked { cause } => Some(format!("the agent made its sandbox unusable: {cause}")),
        }
    }
}

impl Work {
    /// The work of an agent that needs no sandbox.
    pub fn instant(store: &Store, changes: Changes) -> Result<Self> {
        let silence = store.put(&[])?;
        Ok(Self {
            changes,
            ending: Ending::Exited { exit_code: 0 },
            wall_time_ms: 0,
            stdout: silence,
            stderr: silence,
            traffic: None,
            output: Tree::default(),
        })
    }

    pub(crate) fn record(&mut self, store: &Store, finished: Finished) -> Result<()> {
        self.ending = match finished.exit {
            Exit::Code { code } => Ending::Exited { exit_code: code },
            Exit::Signal { signal } => Ending::Killed { signal },
            Exit::TimedOut => Ending::TimedOut,
            Exit::NotStarted { cause } => bail!(
                "the agent did not start: {cause}\n\
                 hint: its program must be in the image, or among the `sandbox.uploads` of its definition"
            ),
        };
        self.wall_time_ms = finished.elapsed.as_millis() as u64;
        (self.stdout, self.stderr) = (store.put(&finished.stdout)?, store.put(&finished.stderr)?);
        Ok(())
    }

    /// Whether it crashed before it made any request, so that no model had a part in that.
    pub fn crashed_unprompted(&self) -> bool {
        matches!(self.ending, Ending::Exited { exit_code: 1.. } | Ending::Killed { .. })
            && self.traffic == Some(Traffic::default())
    }

    pub fn objects(&self) -> Vec<Object> {
        self.changes
            .objects()
            .chain(self.output.objects())
            .chain([self.stdout, self.stderr].map(Object::Blob))
            .collect()
    }
}

impl Launch<'_> {
    /// An `Err` is never the agent's doing. With no `allowance` it has no way out at all.
    pub async fn run(
        mut self,
        engine: &Engine,
        store: &Store,
        process: &Process,
        allowance: Option<Allowance>,
    ) -> Result<(Work, Option<Interruption>)> {
        self.add_files_of(process);
        let mut sandbox = Sandbox::open(engine, self.blueprint).await?;
        sandbox.lay(store, &self.files).await.map_err(|error| match error.downcast() {
            Ok(Wrecked(cause)) => anyhow!(
                "cannot lay out the agent's files: {cause}\nhint: check its uploads, or raise sandbox.memory_mb"
            ),
            Err(error) => error,
        })?;

        let (gateway, relay) = allowance.map(Gateway::open).transpose()?.unzip();
        let command = Command { relay, ..self.command(process) };
        let deadline = command.deadline;
        let (mut work, started) = (Work::instant(store, Changes::default())?, Instant::now());
        if let Err(error) = self.attend(&mut sandbox, store, command, &mut work).await {
            let Wrecked(cause) = error.downcast()?;
            (work.ending, work.wall_time_ms) = (Ending::Wrecked { cause }, started.elapsed().as_millis() as u64);
        }
        let Some(gateway) = gateway else { return Ok((work, None)) };
        let timed_out_after = (work.ending == Ending::TimedOut).then_some(deadline);
        let Evidence { traffic, halt, outage } =
            gateway.close(work.ending.complaint().is_none(), timed_out_after).await;
        work.traffic = Some(traffic);
        let (ending, interruption) = match halt {
            None => return Ok((work, outage.map(Interruption::Outage))),
            Some(Halt::AttemptCap) => (Ending::OverBudget, None),
            Some(Halt::EvaluationCap) => (Ending::Stopped, Some(Interruption::EvaluationCap)),
            Some(Halt::Hopeless) => (Ending::Stopped, Some(Interruption::Outage(outage.unwrap_or_default()))),
        };
        if !matches!(work.ending, Ending::Wrecked { .. }) {
            work.ending = ending;
        }
        Ok((work, interruption))
    }

    async fn attend(&self, sandbox: &mut Sandbox, store: &Store, command: Command, work: &mut Work) -> Result<()> {
        // It may fail on the base, for the very reason that the task is about.
        let _ = sandbox.set_up().await?;
        work.record(store, sandbox.run(command).await?)?;
        work.changes = sandbox.collect(store, WORKSPACE, self.by_products).await?;
        if self.has_output {
            work.output = Tree::default().with(&sandbox.collect(store, OUTPUT, self.by_products).await?);
        }
        Ok(())
    }

    pub(crate) fn add_files_of(&mut self, process: &Process) {
        process.uploads.iter().for_each(|(path, entry)| self.files.add(path.clone(), *entry));
        if self.has_output {
            self.files.add_bytes(format!("{OUTPUT}/{PLACEHOLDER}"), Vec::new());
        }
    }

    pub(crate) fn command(&self, process: &Process) -> Command {
        let mut command =
            Command::new(&process.command, process.timeout_seconds.map_or(self.timeout, Duration::from_secs));
        match process.prompt_mode {
            PromptMode::Stdin => command.stdin = self.prompt.into(),
            PromptMode::AppendArg => command.argv.push(self.prompt.into()),
            PromptMode::ReplacePlaceholder => {
                command.argv.iter_mut().for_each(|word| *word = word.replace("{prompt}", self.prompt));
            }
        }
        command.env = self.env.clone();
        command.env.extend(process.env.clone());
        command.env.insert("RETRO_SEED".into(), self.seed.to_string());
        command
    }
}
