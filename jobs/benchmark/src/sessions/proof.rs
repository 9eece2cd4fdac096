//! The job that finds which commits a session made, and proves each.
//!
//! A time or a subject only puts a commit forward. It is accepted if the session's edits, done again on its
//! parent, give exactly what it holds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use retro_archive::Key;
use retro_archive::repo_state::RepoState;
use retro_orchestrator::{Job, Spec, blocking};
use retro_store::{Digest, Store};
use retro_tasksets::git::{Branches, Commit, History, Repo};
use retro_tasksets::{Code, Rejection, Verdict};
use serde::{Deserialize, Serialize};

use super::replay::{Pending, Proof};
use super::trail::{Deed, Trail, What};

/// Git counts whole seconds.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

static APPROVAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^\W*(lgtm|looks (good|great)|ship it|approved|perfect|great|thanks|thank you)\b[^?]{0,40}$")
        .expect("it is valid")
});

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
            start.is_clean == Some(true) && start.head.as_ref().is_some_and(|(_, how)| how != RECORDED);
        let mut walk = Walk {
            history: History::open(repo)?,
            branches,
            head: start.head.as_ref().and_then(|(head, _)| branches.find(head)).map(|head| &*head.sha),
            pending: Pending::new(cwd, roots.clone(), trusts_commands),
            found: Findings { start, ..Findings::default() },
            turns_done: 0,
        };
        for deed in &trail.deeds {
            match &deed.what {
                What::Turn(text) => {
                    // The agent that gets this prompt has the repository elsewhere.
                    let text =
                        roots.iter().fold(text.clone(), |text, root| text.replace(&format!("{}/", root.display()), ""));
                    walk.found.turns.push(Turn { event_id: deed.event_id.clone(), text });
                }
                What::Edit { edit, before } => {
                    let turn = walk.found.turns.len().saturating_sub(1);
                    walk.found.edited.extend(walk.pending.add_edit(edit, *before, turn).cloned());
                }
                What::Command { line, .. } => walk.pending.add_command(line),
                What::Commit { line, sha } => walk.commit(deed, line, sha.as_deref())?,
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
            return Start {
                head: Some((state.head_sha.clone(), "captured_start".into())),
                is_clean: Some(state.clean),
            };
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
            None => trail.head.clone().map(|head| (head, RECORDED.into())),
        };
        Start { head, is_clean: trail.was_clean.or(is_clean.filter(|is_clean| *is_clean)) }
    }
}

const RECORDED: &str = "recorded_commit";

/// The repository's folder as it is, and as the session saw it, which may be through a link.
fn spellings(cwd: &Path, root: &Path) -> Vec<PathBuf> {
    let depth = cwd.canonicalize().ok().and_then(|real| Some(real.strip_prefix(root).ok()?.components().count()));
    // A folder that is gone was most likely a worktree's own.
    cwd.ancestors().nth(depth.unwrap_or(0)).into_iter().chain([root]).map(Into::into).collect()
}

struct Walk<'a> {
    history: History<'a>,
    branches: &'a Branches,
    /// Where the session is, if that is known.
    head: Option<&'a str>,
    pending: Pending,
    found: Findings,
    /// How many turns came before its last commit.
    turns_done: usize,
}

impl<'a> Walk<'a> {
    fn commit(&mut self, deed: &Deed, line: &str, sha: Option<&str>) -> Result<()> {
        let is_in_time =
            |it: &Commit| deed.times.is_some_and(|(began, ended)| (began - SLACK..=ended + SLACK).contains(&it.time));
        let is_worded_so = |it: &Commit| {
            it.message.lines().next().is_some_and(|subject| !subject.is_empty() && line.contains(subject))
        };
        let is_next = |it: &Commit| it.parents.first().map(String::as_str) == self.head;
        // A rebase gives the same change another parent, and a later time than its author's.
        let is_candidate = |it: &Commit| {
            is_in_time(it) || is_worded_so(it) && (is_next(it) || self.head.is_none() && !it.was_rewritten)
        };
        let mut candidates = match sha.map(|sha| (sha, self.branches.find(sha))) {
            Some((_, Some(commit))) => vec![commit],
            Some((sha, None)) => {
                self.found.lost = Some(Code::OutcomeNotDurable.because(format!("its commit {sha} is on no branch")));
                return Ok(());
            }
            None => self.branches.commits.iter().filter(|it| is_candidate(it)).collect(),
        };
        candidates.retain(|it| it.parents.len() == 1 && !self.is_known(it));

        let (mut proven, mut refuted) = (Vec::new(), Vec::new());
        for commit in candidates {
            match self.prove(commit)? {
                Ok(proof) => proven.push((commit, proof)),
                Err(why) => refuted.extend(
                    (sha.is_some() || is_worded_so(commit) && (is_in_time(commit) || is_next(commit)))
                        .then_some((commit, why)),
                ),
            }
        }
        if proven.len() > 1 {
            proven.retain(|(commit, _)| is_next(commit) && (is_worded_so(commit) || is_in_time(commit)));
        }
        refuted.sort_by_key(|(commit, _)| (is_next(commit), is_in_time(commit), commit.time));
        match (proven.pop(), refuted.pop()) {
            (Some((commit, proof)), _) if proven.is_empty() => {
                self.accept(&commit.parents[0], commit, proof, deed.times.map(|(_, ended)| ended), "rollout_commit");
            }
            (_, Some((commit, why))) => {
                self.pending
                    .settle(&self.history.changed_paths(&commit.parents[0], &commit.sha)?.into_iter().collect());
                self.found.unproven.push((commit.sha.clone(), why));
                (self.head, self.turns_done) = (Some(&*commit.sha), self.found.turns.len());
            }
            _ => {
                self.found.lost = Some(
                    Code::NoExactBaseSha
                        .because("it ran `git commit`, but no one commit on a branch holds just its edits"),
                )
            }
        }
        Ok(())
    }

    /// Someone may have committed the session's last edits for it.
    fn after_the_end(&mut self, end: Option<&RepoState>) -> Result<()> {
        let Some(head) = self.head else { return Ok(()) };
        let is_approved = self.found.turns.last().is_some_and(|turn| APPROVAL.is_match(turn.text.trim()));
        let ended_on = end.filter(|end| end.clean && is_approved).and_then(|end| self.branches.find(&end.head_sha));
        if let Some(commit) = ended_on.filter(|commit| commit.sha != head) {
            let not_after =
                || Err(Code::OutcomeNotDurable.because("it ended on a commit that does not follow its start"));
            match if self.history.descends(&commit.sha, head)? {
                self.pending.prove(&self.history, head, &commit.sha)?
            } else {
                not_after()
            } {
                Ok(proof) => self.accept(head, commit, proof, None, "captured_end"),
                Err(why) => self.found.lost = Some(why),
            }
        } else if !self.pending.is_empty() {
            for commit in self.branches.children_of(head).filter(|commit| commit.parents.len() == 1) {
                if let Ok(proof) = self.prove(commit)? {
                    self.accept(head, commit, proof, None, "replayed_commit");
                    return Ok(());
                }
            }
            let is_dirty = end.is_some_and(|end| !end.clean);
            self.found.lost = self
                .found
                .lost
                .take()
                .or(is_dirty.then(|| Code::OutcomeNotDurable.because("it ended with changes that were not committed")));
        }
        Ok(())
    }

    fn prove(&self, commit: &Commit) -> Result<Verdict<Proof>> {
        let empty = || Code::OutcomeNotDurable.because(format!("{} changes nothing", &commit.sha[..12]));
        if self.branches.find(&commit.parents[0]).is_none_or(|parent| parent.tree == commit.tree) {
            return Ok(Err(empty()));
        }
        self.pending.prove(&self.history, &commit.parents[0], &commit.sha)
    }

    fn is_known(&self, commit: &Commit) -> bool {
        self.found
            .pieces
            .iter()
            .flat_map(|piece| &piece.commits)
            .chain(self.found.unproven.iter().map(|(sha, _)| sha))
            .any(|sha| *sha == commit.sha)
    }

    fn accept(&mut self, base: &str, commit: &'a Commit, proof: Proof, ended_at: Option<Timestamp>, resolution: &str) {
        let (turns, Findings { pieces, lost, .. }) = (self.found.turns.len(), &mut self.found);
        let first_turn = proof.first_turn.unwrap_or(usize::MAX).min(self.turns_done).min(turns.saturating_sub(1));
        // With no word from the user in between, it goes on with the same work.
        let continued = pieces.pop_if(|last| last.turns.end == turns && last.outcome() == base);
        let mut piece = continued.unwrap_or_else(|| {
            let (commits, edits, ended_at, resolution) = Default::default();
            Piece { base: base.into(), commits, turns: first_turn..turns, edits, ended_at, resolution }
        });
        piece.commits.push(commit.sha.clone());
        piece.turns.start = piece.turns.start.min(first_turn);
        pieces.push(Piece { edits: piece.edits + proof.edits, ended_at, resolution: resolution.into(), ..piece });
        // A commit that failed or was amended has been made good.
        *lost = None;
        self.pending.settle(&proof.settled);
        (self.head, self.turns_done) = (Some(&*commit.sha), turns);
    }
}
