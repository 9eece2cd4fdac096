//! Settings, in rising precedence: the user's file, the project's file, the environment, flags.

mod layers;
mod shared_cache;
mod user_file;

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use retro_agents::llm::Choice;
use retro_agents::{Host, Price, Prices};
use retro_archive::Preferences;
use retro_archive::answer::Adviser;
use retro_archive::catalog::Policy;
use retro_containers::{AllowedHost, Limits};
use retro_learning::ProjectSettings;
use retro_learning::hypotheses::community::Community;
use retro_reports::runs::Narrator;
use retro_tasksets::environment::Mirrors;
use serde::Deserialize;

use self::layers::Layers;
use self::shared_cache::Sharing;
use self::user_file::{TAKEN_OVER, UserFile};
use crate::cli::Global;
use crate::output;

const USER_FILE: &str = "config.toml";
const PROJECT_KEYS: [&str; 24] = [
    "_version",
    "base_image",
    "daemon",
    "daemon.min_rounds",
    "daemon.pid_file",
    "daemon.poll_interval",
    "daemon.retro_dir",
    "monitoring",
    "monitoring.exclude_dirs",
    "monitoring.port",
    "monitoring.refresh_interval",
    "playbook",
    "playbook.batch_size",
    "playbook.default_model",
    "playbook.max_bullets",
    "playbook.sections",
    "run.execution.retros",
    "sandbox",
    "sandbox.cpus",
    "sandbox.memory_mb",
    "sandbox.processes",
    "sources",
    "sources.inputs",
    "sources.outputs",
];
const ALLOWLIST: &str = "build_network_allowlist";
/// A repository that one has only cloned must not decide these.
const USER_KEYS: [&str; 28] = [
    "archive_root",
    ALLOWLIST,
    "community",
    "community.api_url",
    "community.repository",
    "dashboard_dir",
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
    pub dashboard_folder: PathBuf,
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
    pub learning: ProjectSettings,
    pub community: Community,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    archive_root: Option<PathBuf>,
    dashboard_dir: Option<PathBuf>,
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
    community: Community,
    #[serde(flatten)]
    learning: ProjectSettings,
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
        Self::with_project(flags, Layers::of_project(folder)?)
    }

    pub fn of_user(flags: &Global) -> Result<Self> {
        Self::with_project(flags, Layers::default())
    }

    fn with_project(flags: &Global, project: Layers) -> Result<Self> {
        let folders = Folders::find()?;
        let user_file = UserFile { path: folders.config.join(USER_FILE), data_folder: folders.data.clone() };
        let mut user = Layers::read(&user_file.path, &USER_KEYS)?;
        if let (None, Some(upstream)) = (user.file()?.took_over, folders.upstream_file()) {
            user_file.take_over(&upstream)?;
            output::note(format!(
                "Took over the settings of {} into {}.",
                upstream.display(),
                user_file.path.display()
            ));
            user = Layers::read(&user_file.path, &USER_KEYS)?;
        }
        let (file, default) = (user.under(project).file()?, Limits::default());
        // An archive that is named keeps its dashboard to itself.
        let usual_dashboard = given_root(flags).unwrap_or(folders.data.clone()).join("dashboard");
        let dashboard = path_in("RETRO_DASHBOARD_DIR").or(file.dashboard_dir.map(|it| folders.named_in_config(it)));
        Ok(Self {
            dashboard_folder: dashboard.unwrap_or(usual_dashboard),
            is_root_given: given_root(flags).is_some()
                || file.archive_root.is_none() && path_in("RETRO_DATA_DIR").is_some(),
            jobs: flags.jobs.or(file.jobs).unwrap_or(thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)),
            limits: Limits {
                cpus: file.sandbox.cpus.map_or(default.cpus, u32::from),
                memory_mb: file.sandbox.memory_mb.map_or(default.memory_mb, u32::from),
                processes: file.sandbox.processes.map_or(default.processes, u32::from),
            },
            root: given_root(flags).unwrap_or_else(|| folders.root(file.archive_root)),
            base_image: file.base_image,
            prices: file.prices,
            allowlist: file.build_network_allowlist,
            policy: file.policy,
            sync_interval_seconds: file.sync_interval_seconds.unwrap_or(900).max(60),
            user_file,
            keep_images: file.keep_images.unwrap_or(true),
            sharing: file.shared_cache,
            narrates: !flags.no_retro && file.run.execution.retros.unwrap_or(false),
            llm: file.llm,
            learning: file.learning,
            community: file.community,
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
        Narrator(self.adviser())
    }

    pub fn adviser(&self) -> Adviser {
        Adviser { host: host(), choice: self.llm.clone(), prices: self.prices(), account: None }
    }

    pub fn remember_hosts(&self, hosts: &BTreeSet<AllowedHost>) -> Result<()> {
        self.user_file.change(|keys| {
            let list = keys.entry(ALLOWLIST).or_insert(serde_json::json!([])).as_array_mut();
            list.context("it is not a list")?.extend(hosts.iter().map(|host| host.to_string().into()));
            Ok(())
        })
    }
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
