//! The exact state of a repository when a session starts and ends.
//!
//! A hook writes it while the user waits, so this takes no lock and opens no database.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use retro_agents::hooks::Moment;
use retro_agents::sessions::Stamp;
use retro_store::{At, Store, read_json};
use serde::{Deserialize, Serialize};

use crate::catalog::Record;
use crate::import::raw::keep_revision;
use crate::{Key, Layout};

pub const RECENT_DAYS: i64 = 30;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RepoState {
    schema_version: String,
    pub root: String,
    pub head_sha: String,
    head_tree: String,
    branch: Option<String>,
    pub clean: bool,
    pub captured_at: Timestamp,
    porcelain: String,
    submodules: String,
    /// The host's reason, such as `startup` or `resume`.
    trigger: Option<String>,
}

impl RepoState {
    /// `None` if `cwd` is not in a work tree that has a commit.
    pub fn of(cwd: &Path, trigger: Option<String>) -> Result<Option<Self>> {
        let head = git(cwd, "rev-parse --show-toplevel HEAD HEAD^{tree} --symbolic-full-name HEAD")?;
        let status = git(cwd, "status --porcelain=v2 -z --untracked-files=all --ignore-submodules=none")?;
        let (head, porcelain) = (output(head), output(status));
        let head = match head {
            Err(error) if error.to_string().contains("dubious ownership") => return Err(error),
            head => head.unwrap_or_default(),
        };
        let [reference, tree, sha, root] = Vec::from_iter(head.trim_end().rsplitn(4, '\n'))[..] else {
            return Ok(None);
        };
        let submodules = match Path::new(root).join(".gitmodules").exists() {
            true => output(git(Path::new(root), "submodule status --recursive")?)?,
            false => String::new(),
        };
        let porcelain = porcelain?;
        Ok(Some(Self {
            schema_version: "retro-repo-state-v1".into(),
            root: root.into(),
            head_sha: sha.into(),
            head_tree: tree.into(),
            branch: reference.strip_prefix("refs/heads/").map(str::to_owned),
            clean: porcelain.is_empty() && !submodules.lines().any(|line| line.starts_with(['+', '-', 'U'])),
            captured_at: Timestamp::now(),
            porcelain,
            submodules,
            trigger,
        }))
    }

    /// `None` if it was not captured, or cannot be read.
    pub fn read(layout: Layout, key: &Key, moment: Moment) -> Option<Self> {
        read_json(&path(layout, key, moment)).ok()?.filter(|state: &Self| !state.head_sha.is_empty())
    }

    /// Returns false if the session has a start already, which stays. A later end moves the last to the revisions.
    pub fn save(&self, store: &Store, key: &Key, moment: Moment) -> Result<bool> {
        let path = path(Layout(store.root()), key, moment);
        let mut staged = store.stage()?;
        serde_json::to_writer_pretty(staged.file(), self).at(&path)?;
        if moment == Moment::Start {
            return Ok(staged.place_if_absent(&path)?);
        }
        if path.exists() {
            keep_revision(store, key, "repo_end.json")?;
        }
        staged.place(&path)?;
        Ok(true)
    }
}

pub fn path(layout: Layout, key: &Key, moment: Moment) -> PathBuf {
    layout.raw(key).join(format!("repo_{}.json", moment.name()))
}

fn git(cwd: &Path, arguments: &str) -> Result<Child> {
    let mut git = Command::new("git");
    // It must not write the index, which the agent's own git may want at the same moment.
    git.args(["--no-optional-locks", "-C"]).arg(cwd).args(arguments.split(' '));
    git.env("LC_ALL", "C").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let started = git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    started.map_err(|error| anyhow::anyhow!("cannot run git: {error}\nhint: install it"))
}

fn output(git: Child) -> Result<String> {
    let output = git.wait_with_output().context("cannot run git")?;
    if !output.status.success() {
        bail!("{}\nhint: check the repository with `git status`", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// A host may skip an installed hook without a word, so each firing leaves a trace.
pub fn note_firing(store: &Store, host: &str) -> Result<()> {
    let path = store.root().join("capture/fired").join(host);
    Ok(fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, "\n")).at(&path)?)
}

pub fn last_firing(layout: Layout, host: &str) -> Option<Timestamp> {
    Stamp::of(&layout.0.join("capture/fired").join(host)).map(Stamp::modified)
}

/// How many recent sessions in repositories have a start on record, and of how many.
pub fn coverage(layout: Layout, records: &[Record]) -> (usize, usize) {
    let since = Timestamp::now() - SignedDuration::from_hours(24 * RECENT_DAYS);
    let recent =
        records.iter().filter(|it| !it.is_subagent && !it.excluded && it.ended_at.is_some_and(|at| at >= since));
    let states = recent.map(|it| (path(layout, &it.key, Moment::Start).exists(), it.git.is_known()));
    let states = Vec::from_iter(states.filter(|(has_start, is_in_git)| *has_start || *is_in_git));
    (states.iter().filter(|(has_start, _)| *has_start).count(), states.len())
}
