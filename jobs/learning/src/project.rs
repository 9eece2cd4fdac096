//! A folder that lessons are kept in, with its settings. It may be a stranger's clone, so nothing leads out of it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const LARGEST_FILE: u64 = 64 << 20;

/// The tables of `retro_config.yaml`, which a `project.toml` and a `config.toml` may have too.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ProjectSettings {
    pub daemon: Daemon,
    pub playbook: Playbook,
    pub sources: Sources,
    pub monitoring: Monitoring,
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Daemon {
    /// In seconds.
    pub poll_interval: f64,
    pub min_rounds: usize,
    pub pid_file: PathBuf,
    pub retro_dir: PathBuf,
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Playbook {
    pub max_bullets: usize,
    pub default_model: Option<String>,
    pub batch_size: NonZeroUsize,
    /// Each heading, with the prefix of its rules' ids.
    pub sections: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Sources {
    /// Hosts. `None` is all of them.
    pub inputs: Option<Vec<String>>,
    pub outputs: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Monitoring {
    pub port: u16,
    /// In seconds.
    pub refresh_interval: u32,
    pub exclude_dirs: Vec<String>,
}

impl Default for Daemon {
    fn default() -> Self {
        Self { poll_interval: 30.0, min_rounds: 2, pid_file: ".retro.pid".into(), retro_dir: ".retro".into() }
    }
}

impl Default for Playbook {
    fn default() -> Self {
        let sections = [
            ("CODING_PATTERNS", "coding"),
            ("WORKFLOW_STRATEGIES", "workflow"),
            ("COMMUNICATION", "communication"),
            ("COMMON_MISTAKES", "mistake"),
            ("TOOL_USAGE", "tool"),
            ("OTHERS", "other"),
        ];
        Self {
            max_bullets: 40,
            default_model: None,
            batch_size: NonZeroUsize::new(4).expect("it is not 0"),
            sections: sections.into_iter().map(|(name, prefix)| (name.into(), prefix.into())).collect(),
        }
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self { inputs: None, outputs: vec!["claude-code".into()] }
    }
}

impl Default for Monitoring {
    fn default() -> Self {
        let folders = [".venv", "venv", "__pycache__", ".git", "node_modules", "build", "dist", ".tox", ".eggs"];
        Self { port: 8585, refresh_interval: 30, exclude_dirs: folders.map(String::from).into() }
    }
}

impl ProjectSettings {
    /// What the types cannot rule out.
    pub fn check(&self) -> Result<()> {
        let Daemon { poll_interval, pid_file, retro_dir, .. } = &self.daemon;
        ensure!((0.1..=86_400.0).contains(poll_interval), "daemon.poll_interval must be 0.1 to 86400 seconds");
        for (key, path) in [("pid_file", pid_file), ("retro_dir", retro_dir)] {
            let is_plain =
                |part| matches!(part, Component::CurDir) || matches!(part, Component::Normal(it) if it != ".git");
            ensure!(
                path.components().all(is_plain) && path.file_name().is_some(),
                "daemon.{key} must be inside the project"
            );
        }
        let is_prefix =
            |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(!self.playbook.sections.is_empty(), "playbook.sections is empty");
        for (name, prefix) in &self.playbook.sections {
            ensure!(prefix.as_str().is_some_and(is_prefix), "playbook.sections.{name} must be a word, such as coding");
        }
        self.sources.outputs.iter().try_for_each(|host| crate::playbook::rule_file(host).map(drop))
    }
}

#[derive(Clone)]
pub struct Project {
    /// With no links in it.
    pub folder: PathBuf,
    pub settings: ProjectSettings,
    /// Files that the user has named, in place of the usual ones. They may be anywhere.
    pub playbook: Option<PathBuf>,
    pub claude_md: Option<PathBuf>,
}

impl Project {
    pub fn open(folder: &Path, settings: ProjectSettings) -> Result<Self> {
        let real = folder.canonicalize().ok().filter(|real| real.is_dir());
        let folder = real
            .with_context(|| format!("{} is not a folder\nhint: name your project's with --dir", folder.display()))?;
        Ok(Self { folder, settings, playbook: None, claude_md: None })
    }

    /// In `.retro`.
    pub fn own(&self, name: &str) -> PathBuf {
        self.folder.join(&self.settings.daemon.retro_dir).join(name)
    }

    /// `None` if there is no such file.
    pub(crate) fn read_bytes(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.require_inside(path)?;
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(cannot("read", path, error)),
            Ok(size) if size as u64 > LARGEST_FILE => {
                Err(anyhow!("{} is over 64 MiB\nhint: shorten it", path.display()))
            }
            Ok(_) => Ok(Some(bytes)),
        }
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Option<String>> {
        let text = self.read_bytes(path)?.map(String::from_utf8).transpose();
        text.map_err(|_| anyhow!("{} is not UTF-8\nhint: save it as that", path.display()))
    }

    pub(crate) fn read_json<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        let value = self.read(path)?.map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}'))).transpose();
        value.map_err(|error| anyhow!("cannot read {}: {error}\nhint: correct or remove that file", path.display()))
    }

    /// In one step. Returns whether the file had something else.
    pub fn write(&self, path: &Path, content: impl AsRef<[u8]>) -> Result<bool> {
        let before = self.read_bytes(path)?;
        if before.as_deref() == Some(content.as_ref()) {
            return Ok(false);
        }
        let new_folders = Vec::from_iter(path.ancestors().skip(1).take_while(|folder| !folder.exists()));
        // These are for a team to read, and the archive's commands make private files.
        let open_up = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        retro_store::replace_users_file(path, content.as_ref())
            .and_then(|()| new_folders.iter().try_for_each(|folder| open_up(folder, 0o755)))
            .and_then(|()| if before.is_none() { open_up(path, 0o644) } else { Ok(()) })
            .map_err(|error| cannot("write", path, error))?;
        Ok(true)
    }

    pub(crate) fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<bool> {
        self.write(path, serde_json::to_string_pretty(value)? + "\n")
    }

    /// Until it is dropped, no other `retro` changes the project's files.
    pub(crate) fn lock(&self) -> Result<File> {
        let folder = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        folder.map_err(|error| cannot("lock", &self.folder, error))
    }

    pub(crate) fn require_inside(&self, path: &Path) -> Result<()> {
        let is_named = [&self.playbook, &self.claude_md].into_iter().flatten().any(|named| named == path);
        let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok());
        let real = existing.and_then(|it| it.canonicalize().ok());
        let is_inside =
            real.is_some_and(|real| real.starts_with(&self.folder) && !real.starts_with(self.folder.join(".git")));
        ensure!(
            is_named || is_inside,
            "{} leads through a link out of the project, or to nothing\nhint: replace the link with a file or folder",
            path.display()
        );
        Ok(())
    }
}

pub(crate) fn cannot(verb: &str, path: &Path, error: io::Error) -> anyhow::Error {
    anyhow!("cannot {verb} {}: {error}\nhint: check that path and its permissions", path.display())
}
