//! Settings, in rising precedence: the user's file, the project's file, the environment, flags.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use retro_agents::{Host, Price};
use retro_containers::{AllowedHost, Limits};
use retro_tasksets::environment::Mirrors;
use serde::Deserialize;

use crate::cli::Global;

const PROJECT_FILE: &str = ".retro/project.toml";
const PROJECT_KEYS: [&str; 6] =
    ["_version", "base_image", "sandbox", "sandbox.cpus", "sandbox.memory_mb", "sandbox.processes"];
const ALLOWLIST: &str = "build_network_allowlist";
/// A repository that one has only cloned must not decide these.
const USER_KEYS: [&str; 4] = ["archive_root", ALLOWLIST, "jobs", "prices"];

pub struct Settings {
    pub root: PathBuf,
    pub jobs: NonZeroUsize,
    pub base_image: Option<String>,
    pub limits: Limits,
    pub prices: BTreeMap<String, Price>,
    pub allowlist: BTreeSet<AllowedHost>,
    user_file: PathBuf,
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
}

#[derive(Default, Deserialize)]
struct Sandbox {
    cpus: Option<NonZeroU32>,
    memory_mb: Option<NonZeroU32>,
    processes: Option<NonZeroU32>,
}

impl Settings {
    /// The project is the one that `folder` is in.
    pub fn load(flags: &Global, folder: &Path) -> Result<Self> {
        let home = Xdg::new().context("cannot find the home folder\nhint: set HOME")?;
        let config = home.config_dir().join("retro");
        let user_file = config.join("config.toml");
        let user = File::read(&user_file, &USER_KEYS)?;
        let folder = folder.canonicalize().unwrap_or_default();
        let project_file = folder.ancestors().map(|it| it.join(PROJECT_FILE)).find(|it| it.exists());
        let project = project_file.map(|path| File::read(&path, &[])).transpose()?.unwrap_or_default();

        let configured_root = user.archive_root.map(|root| match root.strip_prefix("~") {
            Ok(below_home) => home.home_dir().join(below_home),
            Err(_) => config.join(root),
        });
        let data = path_in("RETRO_DATA_DIR").unwrap_or_else(|| home.data_dir().join("retro"));
        let root = flags.root.clone().or(path_in("RETRO_ROOT")).or(path_in("RETRO_ARTIFACT_ROOT")).or(configured_root);

        let limit = |of: fn(&Sandbox) -> Option<NonZeroU32>| of(&project.sandbox).or(of(&user.sandbox)).map(u32::from);
        let default = Limits::default();
        Ok(Self {
            root: root.unwrap_or_else(|| data.join("rollout-memory")),
            jobs: flags.jobs.or(user.jobs).unwrap_or(thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)),
            limits: Limits {
                cpus: limit(|it| it.cpus).unwrap_or(default.cpus),
                memory_mb: limit(|it| it.memory_mb).unwrap_or(default.memory_mb),
                processes: limit(|it| it.processes).unwrap_or(default.processes),
            },
            base_image: project.base_image.or(user.base_image),
            prices: user.prices,
            allowlist: user.build_network_allowlist,
            user_file,
        })
    }

    /// Adds them to the user's file, and leaves the rest of it as it is.
    pub fn remember_hosts(&self, hosts: &BTreeSet<AllowedHost>) -> Result<()> {
        let path = &self.user_file;
        let remember = || -> Result<()> {
            let text = if path.exists() { fs::read_to_string(path)? } else { String::new() };
            let mut file: toml_edit::DocumentMut = text.parse()?;
            let list = file.entry(ALLOWLIST).or_insert(toml_edit::value(toml_edit::Array::new()));
            list.as_array_mut().context("it is not a list")?.extend(hosts.iter().map(ToString::to_string));
            fs::create_dir_all(path.with_file_name(""))?;
            Ok(fs::write(path, file.to_string())?)
        };
        remember().map_err(|error| {
            anyhow!("cannot write {}: {error}\nhint: add the hosts to its {ALLOWLIST}", path.display())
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
            let nearest =
                known.iter().max_by_key(|known| (strsim::sorensen_dice(known, &key.to_lowercase()) * 1e3) as u32);
            bail!("{} has the unknown key {key}\nhint: did you mean {}?", path.display(), nearest.unwrap_or(&""));
        }
        toml::from_str(&text).map_err(|error| unreadable(&error))
    }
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
