//! Settings, in rising precedence: the user's file, the project's file, the environment, flags.

mod shared_cache;
mod user_file;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use retro_agents::llm::Choice;
use retro_agents::{Host, Price, Prices};
use retro_archive::Preferences;
use retro_archive::catalog::Policy;
use retro_batch::nearest;
use retro_containers::{AllowedHost, Limits};
use retro_reports::runs::Narrator;
use retro_tasksets::environment::Mirrors;
use serde::Deserialize;

use self::shared_cache::Sharing;
use self::user_file::{TAKEN_OVER, UserFile};
use crate::cli::Global;
use crate::output;

const USER_FILE: &str = "config.toml";
const PROJECT_FILE: &str = ".retro/project.toml";
const PROJECT_KEYS: [&str; 7] = [
    "_version",
    "base_image",
    "run.execution.retros",
    "sandbox",
    "sandbox.cpus",
    "sandbox.memory_mb",
    "sandbox.processes",
];
const ALLOWLIST: &str = "build_network_allowlist";
/// A repository that one has only cloned must not decide these.
const USER_KEYS: [&str; 24] = [
    "archive_root",
    ALLOWLIST,
    "disabled_rules",
    "exclude_tags",
    "jobs",
    "keep_images",
    "llm",
    "llm.model",
    "llm.provider",
    "prices",
    "projects",
    "projects.aliases",
    "projects.names",
    "projects.paths",
    "rules",
    "shared_cache",
    "shared_cache.endpoint",
    "shared_cache.include",
    "shared_cache.read",
    "shared_cache.region",
    "shared_cache.url",
    "shared_cache.write",
    "sync_interval_seconds",
    TAKEN_OVER,
];

pub struct Settings {
    pub root: PathBuf,
    /// By a flag or a variable.
    pub is_root_given: bool,
    pub jobs: NonZeroUsize,
    pub base_image: Option<String>,
    pub limits: Limits,
    prices: BTreeMap<String, Price>,
    pub allowlist: BTreeSet<AllowedHost>,
    pub policy: Policy,
    pub sync_interval_seconds: u64,
    pub user_file: UserFile,
    pub keep_images: bool,
    pub sharing: Sharing,
    /// Whether batches and benchmark commands end with a narration.
    pub narrates: bool,
    pub llm: Choice,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    archive_root: Option<PathBuf>,
    jobs: Option<NonZeroUsize>,
    base_image: Option<String>,
    build_network_allowlist: BTreeSet<AllowedHost>,
    sandbox: Sandbox,
    prices: BTreeMap<String, Price>,
    sync_interval_seconds: Option<u64>,
    took_over: Option<String>,
    keep_images: Option<bool>,
    shared_cache: Sharing,
    llm: Choice,
    run: Run,
    #[serde(flatten)]
    policy: Policy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Run {
    execution: Execution,
}

#[derive(Default, Deserialize)]
struct Execution {
    retros: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Sandbox {
    cpus: Option<NonZeroU32>,
    memory_mb: Option<NonZeroU32>,
    processes: Option<NonZeroU32>,
}

/// The folders that all paths start from.
struct Folders {
    home: PathBuf,
    config: PathBuf,
    data: PathBuf,
}

impl Folders {
    fn find() -> Result<Self> {
        let home = Xdg::new().context("cannot find the home folder\nhint: set HOME")?;
        let data = path_in("RETRO_DATA_DIR").unwrap_or_else(|| home.data_dir().join("retro"));
        Ok(Self { home: home.home_dir().into(), config: home.config_dir().join("retro"), data })
    }

    fn root(&self, configured: Option<PathBuf>) -> PathBuf {
        configured.map_or(self.data.join("rollout-memory"), |root| self.named_in_config(root))
    }

    fn named_in_config(&self, path: PathBuf) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| self.config.join(&path), |below_home| self.home.join(below_home))
    }

    /// The settings of the Python `retro`.
    fn upstream_file(&self) -> Option<PathBuf> {
        let usual = [self.data.join("config.json"), self.home.join("Library/Application Support/retro/config.json")];
        path_in("RETRO_CONFIG_PATH").map_or(usual.into(), |path| vec![path]).into_iter().find(|path| path.is_file())
    }
}

fn given_root(flags: &Global) -> Option<PathBuf> {
    flags.root.clone().or(path_in("RETRO_ROOT")).or(path_in("RETRO_ARTIFACT_ROOT"))
}

impl Settings {
    /// The project is the one that `folder` is in.
    pub fn load(flags: &Global, folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().unwrap_or_default();
        let project_file = folder.ancestors().map(|it| it.join(PROJECT_FILE)).find(|it| it.exists());
        Self::with_project(flags, project_file.map(|path| File::read(&path, &[])).transpose()?.unwrap_or_default())
    }

    pub fn of_user(flags: &Global) -> Result<Self> {
        Self::with_project(flags, File::default())
    }

    fn with_project(flags: &Global, project: File) -> Result<Self> {
        let folders = Folders::find()?;
        let user_file = UserFile { path: folders.config.join(USER_FILE), data_folder: folders.data.clone() };
        let mut user = File::read(&user_file.path, &USER_KEYS)?;
        if let (None, Some(upstream)) = (&user.took_over, folders.upstream_file()) {
            user_file.take_over(&upstream)?;
            output::note(format!(
                "Took over the settings of {} into {}.",
                upstream.display(),
                user_file.path.display()
            ));
            user = File::read(&user_file.path, &USER_KEYS)?;
        }
        let limit = |of: fn(&Sandbox) -> Option<NonZeroU32>| of(&project.sandbox).or(of(&user.sandbox)).map(u32::from);
        let default = Limits::default();
        Ok(Self {
            is_root_given: given_root(flags).is_some()
                || user.archive_root.is_none() && path_in("RETRO_DATA_DIR").is_some(),
            jobs: flags.jobs.or(user.jobs).unwrap_or(thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)),
            limits: Limits {
                cpus: limit(|it| it.cpus).unwrap_or(default.cpus),
                memory_mb: limit(|it| it.memory_mb).unwrap_or(default.memory_mb),
                processes: limit(|it| it.processes).unwrap_or(default.processes),
            },
            root: given_root(flags).unwrap_or_else(|| folders.root(user.archive_root)),
            base_image: project.base_image.or(user.base_image),
            prices: user.prices,
            allowlist: user.build_network_allowlist,
            policy: user.policy,
            sync_interval_seconds: user.sync_interval_seconds.unwrap_or(900).max(60),
            user_file,
            keep_images: user.keep_images.unwrap_or(true),
            sharing: user.shared_cache,
            narrates: !flags.no_retro && project.run.execution.retros.or(user.run.execution.retros).unwrap_or(false),
            llm: user.llm,
        })
    }

    /// For a hook, which a mistake in another setting must not stop.
    pub fn root_alone(flags: &Global) -> Result<PathBuf> {
        given_root(flags).map(Ok).unwrap_or_else(|| {
            let folders = Folders::find()?;
            let keys: toml::Table = fs::read_to_string(folders.config.join(USER_FILE)).unwrap_or_default().parse()?;
            Ok(folders.root(keys.get("archive_root").and_then(|root| root.as_str().map(PathBuf::from))))
        })
    }

    pub fn prices(&self) -> Prices {
        Prices::with_overrides(self.prices.clone())
    }

    pub fn preferences(&self) -> Result<Preferences> {
        let (policy, file, machine) = (self.policy.clone(), self.user_file.path.display(), host());
        policy.check().map_err(|error| anyhow!("cannot use {file}: {error:#}\nhint: correct that file"))?;
        let temp_folder = machine.variable("TMPDIR").map(Into::into);
        Ok(Preferences { prices: self.prices().into(), policy, home: machine.home(), temp_folder })
    }

    pub fn narrator(&self) -> Narrator {
        Narrator { host: host(), choice: self.llm.clone(), prices: self.prices(), account: None }
    }

    pub fn remember_hosts(&self, hosts: &BTreeSet<AllowedHost>) -> Result<()> {
        self.user_file.change(|keys| {
            let list = keys.entry(ALLOWLIST).or_insert(serde_json::json!([])).as_array_mut();
            list.context("it is not a list")?.extend(hosts.iter().map(|host| host.to_string().into()));
            Ok(())
        })
    }
}

impl File {
    fn read(path: &Path, further_keys: &[&str]) -> Result<Self> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            anyhow!(
                "cannot read {}: {}\nhint: correct or remove that file",
                path.display(),
                cause.to_string().trim_end()
            )
        };
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|error| unreadable(&error))?,
        };
        let table: toml::Table = toml::from_str(&text).map_err(|error| unreadable(&error))?;
        let known = [&PROJECT_KEYS, further_keys].concat();
        if let Some(key) = unknown_key(&table, "", &known) {
            if USER_KEYS.contains(&key.as_str()) {
                bail!("{} cannot set {key}\nhint: move it to your own config.toml", path.display());
            }
            bail!("{} has the unknown key {key}\nhint: did you mean {}?", path.display(), nearest(&key, known));
        }
        toml::from_str(&text).map_err(|error| unreadable(&error))
    }
}

/// As `table.key`. A table is looked into only if some of its keys are `known`.
fn unknown_key(table: &toml::Table, prefix: &str, known: &[&str]) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        let (key, inside) = (format!("{prefix}{key}"), format!("{prefix}{key}."));
        match value.as_table() {
            Some(table) if known.iter().any(|known| known.starts_with(&inside)) => unknown_key(table, &inside, known),
            _ => (!known.contains(&&*key)).then_some(key),
        }
    })
}

pub fn log_folder() -> PathBuf {
    let state = path_in("XDG_STATE_HOME").unwrap_or_else(|| host().home().join(".local/state"));
    path_in("RETRO_LOG_DIR").unwrap_or(state.join("retro"))
}

/// Keys, endpoints and the `PATH`, for agents.
pub fn host() -> Host {
    Host(env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect())
}

pub fn mirrors() -> Mirrors {
    let home = etcetera::home_dir().unwrap_or_default();
    Mirrors::gather(&host().0, &move |path| fs::read_to_string(home.join(path.trim_start_matches("~/"))).ok())
}

pub fn proxies() -> [String; 3] {
    ["http_proxy", "https_proxy", "no_proxy"]
        .map(|name| env::var(name).or(env::var(name.to_uppercase())).unwrap_or_default())
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
