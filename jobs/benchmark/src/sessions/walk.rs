//! Goes through a session's commits in order, and proves each.
//!
//! A time or a subject only puts a commit forward. It is accepted if the session's edits, done again on its
//! parent, give exactly what it holds.

use std::sync::LazyLock;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use retro_archive::repo_state::RepoState;
use retro_tasksets::git::{Branches, Commit, History};
use retro_tasksets::{Code, Verdict};

use super::proof::{Findings, Piece};
use super::replay::{Pending, Proof};
use super::trail::{Deed, What};

/// Git counts whole seconds.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

static APPROVAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^\W*(lgtm|looks (good|great)|ship it|approved|perfect|great|thanks|thank you)\b[^?]{0,40}$")
        .expect("it is valid")
});

fn is_subject_in(line: &str, commit: &Commit) -> bool {
    commit.message.lines().next().is_some_and(|subject| !subject.is_empty() && line.contains(subject))
}

pub struct Walk<'a> {
    pub history: History<'a>,
    pub branches: &'a Branches,
    /// Where the session is, if that is known.
    pub head: Option<&'a str>,
    pub pending: Pending,
    pub found: Findings,
    /// How many turns came before its last commit.
    pub turns_done: usize,
}

impl<'a> Walk<'a> {
    pub fn commit(&mut self, deed: &Deed, line: &str, sha: Option<&str>, later: &[Deed]) -> Result<()> {
        let is_in_time =
            |it: &Commit| deed.times.is_some_and(|(began, ended)| (began - SLACK..=ended + SLACK).contains(&it.time));
        let is_worded_so = |it: &Commit| is_subject_in(line, it);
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
        // This try may have failed, or been amended.
        let is_made_later = |it: &Commit| {
            let mut tries = later
                .iter()
                .filter_map(|deed| if let What::Commit { line, .. } = &deed.what { Some(line) } else { None });
            tries.next().is_some_and(|line| line.contains("--amend") || is_subject_in(line, it))
        };
        refuted.retain(|(commit, _)| sha.is_some() || !is_made_later(commit));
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
    pub fn after_the_end(&mut self, end: Option<&RepoState>) -> Result<()> {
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
                Ok(proof) => self.accept_anothers(head, commit, proof, "captured_end"),
                Err(why) => self.found.lost = Some(why),
            }
        } else if !self.pending.is_empty() {
            for commit in self.branches.children_of(head).filter(|commit| commit.parents.len() == 1) {
                if let Ok(proof) = self.prove(commit)? {
                    self.accept_anothers(head, commit, proof, "replayed_commit");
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

    /// The log does not say when it was made, so the turns after its last edit are left out.
    fn accept_anothers(&mut self, base: &str, commit: &'a Commit, proof: Proof, resolution: &str) {
        let turns = &mut self.found.turns;
        let later = turns.split_off(proof.last_turn.map_or(usize::MAX, |turn| turn + 1).min(turns.len()));
        let ended_at = later.first().and_then(|turn| turn.at).map(|at| at - SignedDuration::from_nanos(1));
        self.accept(base, commit, proof, ended_at, resolution);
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
