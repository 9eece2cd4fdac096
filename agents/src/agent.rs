use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use retro_store::{Entry, Store};
use serde::{Deserialize, Serialize};

use crate::clis::{CLIS, Headless, Setup};
use crate::gateway::Variables;
use crate::{Cli, Dockerfile, Endpoint, Host, Provider, definition};

#[derive(Clone, Debug)]
pub struct Agent {
    /// Its name in reports. It plays no part in what is cached.
    pub id: String,
    pub kind: Kind,
    /// The CLI that it runs, if that is a built-in one.
    pub cli: Option<&'static Cli>,
    pub toolbox: Toolbox,
}

/// All about an agent that can change its work, but for its toolbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Hands in the reference solution.
    Oracle,
    /// Changes nothing.
    Noop,
    Process(Process),
}

/// What is added to a task's image for the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Toolbox {
    #[default]
    Nothing,
    /// The CLI that this program on the host is, or has the version of.
    Program(PathBuf),
    Dockerfile(Dockerfile),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Process {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub prompt_mode: PromptMode,
    /// `None` leaves it to the task.
    pub timeout_seconds: Option<u64>,
    /// By their path in the sandbox.
    pub uploads: BTreeMap<String, Entry>,
    /// `None` gives it no gateway.
    pub access: Option<Access>,
    /// Where its CLI reads a user's instructions. `None` for a command that may read no such file.
    #[serde(skip)]
    pub(crate) instructions_file: Option<Box<str>>,
    #[serde(skip)]
    pub(crate) placement: Box<Placement>,
}

/// The parts of a definition's `sandbox` that only Ghostlab reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Placement {
    pub providers: Vec<String>,
    pub env_allowlist: Vec<String>,
    pub policy: Option<PathBuf>,
    pub bin: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PromptMode {
    #[default]
    Stdin,
    AppendArg,
    /// `{prompt}` in any argument.
    ReplacePlaceholder,
}

/// The models that an agent may call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Access {
    pub provider: Provider,
    /// The first is the main one, and the others are helpers.
    pub models: Vec<String>,
    #[serde(skip)]
    pub(crate) variables: Variables,
}

impl Process {
    /// The process and the prompt that give it `lesson`: in its CLI's instructions, or else ahead of the prompt.
    pub fn taught(&self, lesson: &str, prompt: &str, store: &Store) -> Result<(Self, String)> {
        let mut process = self.clone();
        let Some(path) = &self.instructions_file else { return Ok((process, format!("{lesson}\n# Task\n{prompt}"))) };
        let own = self.uploads.get(&**path).map(|entry| store.get(entry.digest)).transpose()?;
        let text = [own.map(|own| [own, b"\n\n".into()].concat()).unwrap_or_default(), lesson.into()].concat();
        process.uploads.insert(path.to_string(), Entry::file(store.put(&text)?));
        Ok((process, prompt.into()))
    }
}

impl Access {
    pub fn endpoint(&self, host: &Host) -> Result<Endpoint> {
        Endpoint::of(host, self.provider, self.variables)
    }
}

impl Agent {
    /// A built-in agent or a definition file. The files that a definition names are copied into the
    /// store, so editing them in mid-run changes nothing.
    pub fn resolve(name: &str, store: &Store, host: &Host) -> Result<Self> {
        let control = |kind| Ok(Self { id: name.to_owned(), kind, cli: None, toolbox: Toolbox::Nothing });
        let (program, model) = name.split_once(':').map_or((name, None), |(program, model)| (program, Some(model)));
        match (name, Cli::named(program)) {
            ("oracle", _) => control(Kind::Oracle),
            ("noop", _) => control(Kind::Noop),
            (_, Some(cli)) => {
                let setup = Setup { model: model.unwrap_or(cli.default_model).into(), ..Setup::default() };
                Self::of_cli(name.into(), cli, &setup, Toolbox::Nothing, store, host)
                    .map_err(|error| anyhow!("cannot use the agent {name}: {error:#}"))
            }
            _ if Path::new(name).exists() => definition::load(Path::new(name), store, host),
            _ => bail!(
                "{name} is neither a built-in agent nor a file\nhint: name oracle, noop, {}, or a definition file",
                CLIS.each_ref().map(|cli| cli.name).join(", ")
            ),
        }
    }

    /// Whether [`Self::resolve`] would take `name` for an agent.
    pub fn is_named_by(name: &str) -> bool {
        ["oracle", "noop"].contains(&name)
            || name.split(':').next().and_then(Cli::named).is_some()
            || Path::new(name).is_file()
    }

    /// With no toolbox given, the CLI is the host's.
    pub(crate) fn of_cli(
        id: String,
        cli: &'static Cli,
        setup: &Setup,
        toolbox: Toolbox,
        store: &Store,
        host: &Host,
    ) -> Result<Self> {
        let (name, model) = (cli.name, &setup.model);
        if model.is_empty()
            || model.len() > 80
            || model.contains(|c: char| c.is_whitespace() || c.is_control() || "$+".contains(c))
        {
            bail!("{model:?} is not the name of a model\nhint: write it like {name}:{}", cli.default_model);
        }
        let missing = || anyhow!("{name} is not on the PATH\nhint: install it, or {}", cli.how_to_name());
        let toolbox = match toolbox {
            Toolbox::Nothing => Toolbox::Program(host.program(name).ok_or_else(missing)?),
            given => given,
        };
        let program = if let Toolbox::Program(_) = toolbox { cli.program_in_layer() } else { name.into() };
        let mut process = Process { command: vec![program], ..Process::default() };
        (cli.configure)(setup, &mut Headless { process: &mut process, store, host })?;
        Ok(Self { id, kind: Kind::Process(process), cli: Some(cli), toolbox })
    }

    pub fn with_timeout(mut self, seconds: Option<u64>) -> Self {
        if let Kind::Process(process) = &mut self.kind {
            process.timeout_seconds = seconds.or(process.timeout_seconds);
        }
        self
    }

    pub fn process(&self) -> Option<&Process> {
        if let Kind::Process(process) = &self.kind { Some(process) } else { None }
    }

    pub fn access(&self) -> Option<&Access> {
        self.process()?.access.as_ref()
    }

    /// Whether the two would do the same, whatever their ids.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.kind, &self.toolbox) == (&other.kind, &other.toolbox)
    }
}
