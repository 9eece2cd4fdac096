//! The job that finds where a session began, and which commits it made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use jiff::Timestamp;
use retro_archive::Key;
use retro_archive::repo_state::RepoState;
use retro_orchestrator::{Job, Spec, blocking};
use retro_store::{Digest, Store};
use retro_tasksets::Rejection;
use retro_tasksets::git::{Branches, History, Repo};
use serde::{Deserialize, Serialize};

use super::replay::Pending;
use super::trail::{Trail, What};
use super::walk::Walk;

/// A repository, with the commits of its branches once they are needed.
pub struct Known {
    pub repo: Repo,
    state: Digest,
    branches: OnceLock<Branches>,
}

#[derive(Clone)]
pub struct Prove {
    pub key: Key,
    pub known: Arc<Known>,
    /// The session's own, and then its subagents'.
    pub trails: Vec<Digest>,
    /// What the hooks captured.
    pub start: Option<RepoState>,
    pub end: Option<RepoState>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub turns: Vec<Turn>,
    pub pieces: Vec<Piece>,
    /// The commits that it made, but that hold more than its edits.
    pub unproven: Vec<(String, Rejection)>,
    /// Why a commit that it tried to make was not found.
    pub lost: Option<Rejection>,
    pub start: Start,
    pub edited: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    pub event_id: String,
    pub text: String,
    pub at: Option<Timestamp>,
}

/// The commits that follow from the same turns.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub base: String,
    /// Oldest first.
    pub commits: Vec<String>,
    /// The turns that ask for it.
    pub turns: std::ops::Range<usize>,
    pub edits: usize,
    pub ended_at: Option<Timestamp>,
    /// How its last commit was found.
    pub resolution: String,
}

/// What is known of the work tree when the session began.
#[derive(Default, Serialize, Deserialize)]
pub struct Start {
    /// With how it is known.
    pub head: Option<(String, String)>,
    pub is_clean: Option<bool>,
}

impl Known {
    pub fn of(repo: Repo) -> Result<Self> {
        Ok(Self { state: Branches::state(&repo)?, repo, branches: OnceLock::new() })
    }

    pub fn branches(&self) -> Result<&Branches> {
        if let Some(branches) = self.branches.get() {
            return Ok(branches);
        }
        Branches::read(&self.repo).map(|read| self.branches.get_or_init(|| read))
    }
}

impl Piece {
    pub fn outcome(&self) -> &str {
        self.commits.last().unwrap_or(&self.base)
    }
}

impl Job for Prove {
    type Output = Findings;
    const KIND: &str = "prove";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("repo", &(&self.known.repo.root, self.known.state)).param("trails", &self.trails);
        spec.param("start", &self.start).param("end", &self.end);
    }

    async fn run(&self, store: &Store) -> Result<Findings> {
        let (job, store) = (self.clone(), store.clone());
        blocking(move || {
            let mut trails = job.trails.iter().map(|trail| store.get_json::<Trail>(*trail));
            let mut trail = trails.next().transpose()?.unwrap_or_default();
            trails.try_for_each(|subagent| subagent.map(|it| trail.absorb(it)))?;
            job.follow(&trail)
        })
        .await
    }
}

impl Prove {
    fn follow(&self, trail: &Trail) -> Result<Findings> {
        let (repo, branches) = (&self.known.repo, self.known.branches()?);
        let cwd = trail.cwd.as_ref().map_or(repo.root.clone(), PathBuf::from);
        let (roots, start) = (spellings(&cwd, &repo.root), self.start(trail));
        let trusts_commands =
            start.is_clean == Some(true) && start.head.as_ref().is_some_and(|(_, how)| how == CAPTURED);
        let mut walk = Walk {
            history: History::open(repo)?,
            branches,
            head: start.head.as_ref().and_then(|(head, _)| branches.find(head)).map(|head| &*head.sha),
            pending: Pending::new(cwd, roots.clone(), trusts_commands),
            found: Findings { start, ..Findings::default() },
            turns_done: 0,
        };
        for (index, deed) in trail.deeds.iter().enumerate() {
            match &deed.what {
                What::Turn(text) => {
                    // The agent that gets this prompt has the repository elsewhere.
                    let relative = |text: String, root: &str| text.replace(&format!("{root}/"), "").replace(root, ".");
                    let text = roots
                        .iter()
                        .filter_map(|root| root.to_str().filter(|it| it.len() > 1))
                        .fold(text.clone(), relative);
                    walk.found.turns.push(Turn {
                        event_id: deed.event_id.clone(),
                        text,
                        at: deed.times.map(|(at, _)| at),
                    });
                }
                What::Edit { edit, before } => {
                    let turn = walk.found.turns.len().saturating_sub(1);
                    walk.found.edited.extend(walk.pending.add_edit(edit, *before, turn).cloned());
                }
                What::Command { line, .. } => walk.pending.add_command(line),
                What::Commit { line, sha } => walk.commit(deed, line, sha.as_deref(), &trail.deeds[index + 1..])?,
            }
        }
        walk.after_the_end(self.end.as_ref()).map(|()| walk.found)
    }

    fn start(&self, trail: &Trail) -> Start {
        let first_work =
            trail.deeds.iter().position(|deed| matches!(deed.what, What::Edit { .. } | What::Commit { .. }));
        let work_began = first_work.and_then(|at| trail.deeds[at].times).map(|(began, _)| began);
        // A hook that was installed in mid-session first fires on a resume.
        if let Some(state) =
            self.start.as_ref().filter(|state| work_began.is_none_or(|began| state.captured_at <= began))
        {
            return Start { head: Some((state.head_sha.clone(), CAPTURED.into())), is_clean: Some(state.clean) };
        }
        let printed = |commands: &[&str]| {
            trail.deeds[..first_work.unwrap_or(0)].iter().find_map(|deed| match &deed.what {
                What::Command { line, output } if commands.contains(&line.trim()) => Some(output.trim()),
                _ => None,
            })
        };
        let status = printed(&["git status", "git status --porcelain", "git status --short", "git status -s"]);
        let is_clean = status.map(|it| it.is_empty() || it.contains("nothing to commit, working tree clean"));
        let asked = printed(&["git rev-parse HEAD"]).and_then(|output| output.split_whitespace().next());
        let head = match asked.filter(|_| is_clean == Some(true)) {
            Some(head) => Some((head.into(), "rollout_command".into())),
            None => trail.head.clone().map(|head| (head, "recorded_commit".into())),
        };
        Start { head, is_clean: trail.was_clean.or(is_clean.filter(|is_clean| *is_clean)) }
    }
}

const CAPTURED: &str = "captured_start";

/// The repository's folder as it is, and as the session saw it, which may be through a link.
fn spellings(cwd: &Path, root: &Path) -> Vec<PathBuf> {
    let depth = cwd.canonicalize().ok().and_then(|real| Some(real.strip_prefix(root).ok()?.components().count()));
    // A folder that is gone was most likely a worktree's own.
    cwd.ancestors().nth(depth.unwrap_or(0)).into_iter().chain([root]).map(Into::into).collect()
}
