//! Settings, in rising precedence: the user's file, the project's file, the environment, flags.

mod user_file;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use retro_agents::{Host, Price};
use retro_archive::catalog::Policy;
use retro_containers::{AllowedHost, Limits};
use retro_tasksets::environment::Mirrors;
use serde::Deserialize;

use self::user_file::{TAKEN_OVER, UserFile};
use crate::cli::Global;
use crate::output;

const USER_FILE: &str = "config.toml";
const PROJECT_FILE: &str = ".retro/project.toml";
const PROJECT_KEYS: [&str; 6] =
    ["_version", "base_image", "sandbox", "sandbox.cpus", "sandbox.memory_mb", "sandbox.processes"];
const ALLOWLIST: &str = "build_network_allowlist";
/// A repository that one has only cloned must not decide these.
const USER_KEYS: [&str; 13] = [
    "archive_root",
    ALLOWLIST,
    "disabled_rules",
    "exclude_tags",
    "jobs",
    "prices",
    "projects",
    "projects.aliases",
    "projects.names",
    "projects.paths",
    "rules",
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
    pub prices: BTreeMap<String, Price>,
    pub allowlist: BTreeSet<AllowedHost>,
    pub policy: Policy,
    pub sync_interval_seconds: u64,
    pub user_file: UserFile,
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
    #[serde(flatten)]
    policy: Policy,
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
        configured.map_or(self.data.join("rollout-memory"), |root| match root.strip_prefix("~") {
            Ok(below_home) => self.home.join(below_home),
            Err(_) => self.config.join(root),
        })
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
        let nested = table.iter().filter(|(name, _)| *name != "prices").flat_map(|(name, value)| {
            value.as_table().into_iter().flat_map(toml::Table::keys).map(move |key| format!("{name}.{key}"))
        });
        if let Some(key) = table.keys().cloned().chain(nested).find(|key| !known.contains(&key.as_str())) {
            if USER_KEYS.contains(&key.as_str()) {
                bail!("{} cannot set {key}\nhint: move it to your own config.toml", path.display());
            }
            bail!("{} has the unknown key {key}\nhint: did you mean {}?", path.display(), nearest(&key, known));
        }
        toml::from_str(&text).map_err(|error| unreadable(&error))
    }
}

pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let likeness = |known: &&str| (strsim::sorensen_dice(known, &word.to_lowercase()) * 1e3) as u32;
    known.into_iter().max_by_key(likeness).unwrap_or_default()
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
