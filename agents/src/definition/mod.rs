//! Reads an agent's definition file, which has Ghostlab's format.

mod dockerfile;
pub(crate) mod files;
mod inputs;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use retro_containers::ROOT;
use retro_store::Store;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::Placement;
use crate::clis::{CLIS, Headless, Setup};
use crate::{Access, Agent, Cli, Host, Kind, Process, PromptMode, Provider, Toolbox};
pub use dockerfile::Dockerfile;
use files::Entries;
use inputs::{Inputs, Located};

const EXAMPLE: &str = r#"{"id": "mine", "runner": {"kind": "process", "command": ["sh", "-c", "..."]}}"#;
/// The sandbox decides what these would.
const MOOT_RUNTIME_KEYS: [&str; 7] = [
    "allow_all_tools",
    "approval_mode",
    "codex_sandbox",
    "disable_builtin_mcps",
    "kind",
    "no_ask_user",
    "permission_mode",
];
/// Every adapter switches these off.
const WEB_TOOLS: [&str; 3] = ["external_directory", "webfetch", "websearch"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Definition {
    id: Option<String>,
    instructions: String,
    runner: Option<Runner>,
    runtime: Option<Runtime>,
    inputs: Inputs,
    workspace: Option<Located>,
    sandbox: Sandbox,
    #[serde(rename = "name")]
    _name: Value,
    #[serde(rename = "description")]
    _description: Value,
    #[serde(rename = "tests")]
    _tests: Value,
    #[serde(rename = "schema_version", alias = "$schema")]
    _schema: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runner {
    #[serde(rename = "kind")]
    _kind: RunnerKind,
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    timeout_seconds: Option<NonZeroU64>,
    #[serde(default)]
    prompt_mode: PromptMode,
    #[serde(default)]
    models: Vec<String>,
    provider: Option<Provider>,
    /// Tokens are counted at the gateway, so output needs no parsing.
    #[serde(rename = "parser")]
    _parser: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RunnerKind {
    Process,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Runtime {
    backend: String,
    model: Option<String>,
    helper_models: Option<Vec<String>>,
    reasoning_effort: Option<String>,
    instructions: Vec<PathBuf>,
    skills: Skills,
    timeout_seconds: Option<NonZeroU64>,
    tools: BTreeMap<String, bool>,
    permission: BTreeMap<String, Value>,
    extra_args: Vec<String>,
    env: BTreeMap<String, String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Skills {
    paths: Vec<Located>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sandbox {
    uploads: Vec<Located>,
    image: Option<PathBuf>,
    #[serde(flatten)]
    placement: Placement,
}

pub(crate) fn load(path: &Path, store: &Store, host: &Host) -> Result<Agent> {
    let read = files::read_data(path).and_then(|definition: Definition| definition.into_agent(path, store, host));
    read.map_err(|error| {
        let cause = format!("cannot use the agent file {}: {error:#}", path.display());
        if cause.contains("\nhint: ") {
            anyhow!(cause)
        } else {
            anyhow!("{cause}\nhint: the smallest one is {EXAMPLE}")
        }
    })
}

/// One that the binary carries, which names no files.
pub(crate) fn carried(text: &str, store: &Store, host: &Host) -> Result<Agent> {
    serde_json::from_str::<Definition>(text)?.into_agent(Path::new(""), store, host)
}

impl Definition {
    fn into_agent(self, path: &Path, store: &Store, host: &Host) -> Result<Agent> {
        let id = self.id.clone().unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
        let is_plain = (1..=80).contains(&id.len()) && !id.starts_with('.') && !id.contains(|c: char| c.is_control());
        ensure!(is_plain, "the id {id:?} must have 1 to 80 characters, and no leading dot");

        let mut uploads = Entries::new();
        for upload in self.sandbox.uploads.iter().chain(&self.workspace) {
            upload.upload(path, ROOT, store, &mut uploads)?;
        }
        for asset in &self.inputs.assets {
            asset.upload(path, &format!("{ROOT}/assets"), store, &mut uploads)?;
        }
        let (setup, toolbox) = (self.setup(path, store, &mut uploads)?, self.toolbox(path, store)?);
        let mut agent = match (self.runner, self.runtime) {
            (Some(runner), None) => {
                Agent { id, kind: Kind::Process(runner.process(&setup, store, host)?), cli: None, toolbox }
            }
            (None, Some(runtime)) => runtime.agent(id, setup, toolbox, path, store, host)?,
            (None, None) => bail!("it has no `runner` or `runtime`"),
            (Some(_), Some(_)) => bail!("it has both `runner` and `runtime`; keep one"),
        };
        if let Kind::Process(process) = &mut agent.kind {
            process.uploads.extend(uploads);
            let Placement { providers, policy, .. } = &self.sandbox.placement;
            *process.placement = Placement {
                providers: providers.iter().map(|name| host.expand(name)).collect(),
                policy: policy.as_ref().map(|policy| path.with_file_name("").join(policy)),
                ..self.sandbox.placement
            };
        }
        Ok(agent)
    }

    fn setup(&self, path: &Path, store: &Store, uploads: &mut Entries) -> Result<Setup> {
        let mut setup = Setup { instructions: self.instructions.clone(), ..Setup::default() };
        for file in self.runtime.iter().flat_map(|runtime| &runtime.instructions) {
            let text = files::read_text(&files::resolve(path, file)?)
                .with_context(|| format!("cannot use {}", file.display()))?;
            setup.instructions = format!("{}\n\n{text}", setup.instructions).trim_start().into();
        }
        for skill in self.inputs.skills.iter().chain(self.runtime.iter().flat_map(|runtime| &runtime.skills.paths)) {
            inputs::add_skills(&files::resolve(path, skill.source())?, store, &mut setup.skills)?;
        }
        setup.servers = self.inputs.mcps.iter().map(|mcp| mcp.resolve(path, store, uploads)).collect::<Result<_>>()?;
        Ok(setup)
    }

    /// An image that is named rather than built gives way to the task's.
    fn toolbox(&self, path: &Path, store: &Store) -> Result<Toolbox> {
        let Some(image) = &self.sandbox.image else { return Ok(Toolbox::Nothing) };
        let is_path =
            image.starts_with(".") || image.starts_with("..") || image.is_absolute() || image.ends_with("Dockerfile");
        let dockerfile = match files::resolve(path, image) {
            Ok(folder) if folder.is_dir() => folder.join("Dockerfile"),
            Err(_) if !is_path => return Ok(Toolbox::Nothing),
            file => file?,
        };
        Dockerfile::snapshot(&dockerfile, store).map(Toolbox::Dockerfile)
    }
}

impl Runner {
    fn process(self, setup: &Setup, store: &Store, host: &Host) -> Result<Process> {
        let Self { command, prompt_mode, models, .. } = self;
        ensure!(command.first().is_some_and(|program| !program.is_empty()), "its `command` is empty");
        if prompt_mode == PromptMode::ReplacePlaceholder && !command.iter().any(|word| word.contains("{prompt}")) {
            bail!("its `prompt_mode` is replace-placeholder, but its `command` has no {{prompt}}");
        }
        let provider = models.first().map(|main| self.provider.unwrap_or(Provider::of_model(main)));
        let mut process = Process {
            command,
            env: provider.into_iter().flat_map(Provider::sandbox_env).chain(self.env).collect(),
            prompt_mode,
            timeout_seconds: self.timeout_seconds.map(u64::from),
            access: provider.map(|provider| Access { provider, models, variables: provider.variables() }),
            ..Process::default()
        };
        let mut headless = Headless { process: &mut process, store, host };
        headless.instructions_and_skills(setup, "AGENTS.md", "skills")?;
        if !setup.servers.is_empty() {
            headless.file("mcp.json", &setup.mcp_config().to_string())?;
        }
        Ok(Process { instructions_file: None, ..process })
    }
}

impl Runtime {
    fn agent(
        mut self,
        id: String,
        setup: Setup,
        mut toolbox: Toolbox,
        path: &Path,
        store: &Store,
        host: &Host,
    ) -> Result<Agent> {
        let cli = Cli::named(&self.backend).with_context(|| {
            format!("its `runtime.backend` must be one of {}", CLIS.each_ref().map(|cli| cli.name).join(", "))
        })?;
        let program = self.others.remove(&format!("{}_bin", cli.name));
        // A bare name is the usual program.
        if let Some(program) =
            program.as_ref().and_then(Value::as_str).filter(|it| it.contains('/') && toolbox == Toolbox::Nothing)
        {
            toolbox = Toolbox::Program(files::resolve(path, Path::new(program))?);
        }
        if let Some(key) = self.others.keys().find(|key| !MOOT_RUNTIME_KEYS.contains(&key.as_str())) {
            bail!("`runtime.{key}` is unknown; a flag of the CLI goes in `runtime.extra_args`");
        }
        let switched_off = self.tools.iter().filter(|(_, is_on)| !**is_on).map(|(tool, _)| tool);
        let denied = self.permission.iter().filter(|(_, rule)| *rule == "deny").map(|(tool, _)| tool);
        let setup = Setup {
            model: self.model.map_or(cli.default_model.into(), |model| host.expand(&model)),
            helper_models: self.helper_models,
            reasoning_effort: self.reasoning_effort,
            disabled_tools: switched_off
                .chain(denied)
                .map(|it| it.to_lowercase())
                .filter(|it| !WEB_TOOLS.contains(&&**it))
                .collect(),
            ..setup
        };
        let mut agent =
            Agent::of_cli(id, cli, &setup, toolbox, store, host)?.with_timeout(self.timeout_seconds.map(u64::from));
        if let Kind::Process(process) = &mut agent.kind {
            process.command.extend(self.extra_args);
            process.env.extend(self.env);
        }
        Ok(agent)
    }
}
