//! Walks a repository's history and passes each commit through the gates, cheapest first.

use std::panic::resume_unwind;
use std::thread;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::paths::is_source;
use super::source::{Labels, PromptProvenance, Provenance, SourceKind, SourceName, State, subject};
use super::{Label, Rejected, Source};
use crate::git::{Branches, Commit, History, Repo};
use crate::{Code, Rejection, Verdict, count};

/// A commit that is reverted this soon was a mistake.
const DURABLE_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Fewer commits are not worth a thread.
const SHORTEST_STRETCH: usize = 50;

const CUT_OFF: &str = "the clone is shallow, so it has no known parent";

/// Word stems of a subject line, by the kind of work that they suggest.
const WORK_KINDS: [(&str, &[&str]); 4] = [
    ("debug", &["fix", "bug", "correct", "prevent", "avoid", "handle", "crash", "regress"]),
    ("refactor", &["refactor", "renam", "simplif", "clean", "move", "remov", "deprecat", "perf", "speed"]),
    ("build", &["add", "feat", "implement", "support", "allow", "introduc", "new"]),
    ("ops", &["bump", "release", "chore", "upgrad"]),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gates {
    /// How many commits to look at, not counting merges.
    pub scan: usize,
    /// The scan ends at the first commit that is older.
    pub since: Option<Timestamp>,
    pub max_files: usize,
    pub max_lines: usize,
    pub include_merges: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    pub passed: Vec<Source>,
    pub rejected: Vec<Rejected>,
    /// False if objects were missing for another reason than a shallow clone's cut-off.
    pub is_whole: bool,
}

pub fn scan(repo: &Repo, gates: &Gates) -> Result<Scan> {
    let (mut commits, mut remaining) = (Vec::new(), gates.scan);
    for commit in History::open(repo)?.commits()? {
        let commit = commit?;
        if remaining == 0 || gates.since.is_some_and(|since| commit.time < since) {
            break;
        }
        remaining -= usize::from(commit.parents.len() < 2);
        commits.push(commit);
    }
    let reverts: Vec<_> = commits.iter().enumerate().filter(|(_, commit)| mentions_revert(commit)).collect();

    // Neighbours share most of their objects, so each thread takes one stretch of the history.
    let stretch = commits.len().div_ceil(thread::available_parallelism().map_or(1, usize::from)).max(SHORTEST_STRETCH);
    let judge = |start: usize| -> Result<Vec<_>> {
        let history = History::open(repo)?;
        let verdicts = commits.iter().enumerate().skip(start).take(stretch).map(|(index, commit)| {
            let reverted_by = reverts.iter().rfind(|(later, revert)| *later < index && undoes(revert, commit));
            pass(repo, gates, &history, commit, reverted_by.map(|(_, revert)| *revert))
        });
        Ok(verdicts.collect())
    };
    let verdicts = thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..commits.len()).step_by(stretch).map(|start| scope.spawn(move || judge(start))));
        threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))).collect::<Result<Vec<_>>>()
    });

    let mut scan = Scan::default();
    for (commit, verdict) in commits.iter().zip(verdicts?.into_iter().flatten()) {
        let name = SourceName::of_commit(repo, commit);
        match verdict {
            Ok(source) => scan.passed.push(source),
            Err(why) => scan.rejected.push(Rejected { name, why, evidence: vec![subject(&commit.message).into()] }),
        }
    }
    scan.is_whole =
        scan.rejected.iter().all(|it| it.why.code != Code::CommitObjectsMissing || it.why.detail == CUT_OFF);
    Ok(scan)
}

fn pass(
    repo: &Repo,
    gates: &Gates,
    history: &History,
    commit: &Commit,
    reverted_by: Option<&Commit>,
) -> Verdict<Source> {
    let parent = match commit.parents.as_slice() {
        [_, _, ..] if !gates.include_merges => return Err(Code::CommitMergeCommit.because("it is a merge")),
        _ if is_revert(&commit.message) => return Err(Code::CommitRevertCommit.because("it reverts another commit")),
        [] if repo.cut_off.is_some() => return Err(Code::CommitObjectsMissing.because(CUT_OFF)),
        [] => return Err(Code::CommitNoSourceChange.because("it is a root commit, with no base to start from")),
        [parent, ..] => parent,
    };
    from_base(repo, gates, history, (parent, commit), reverted_by)
}

/// The work from `base` to `outcome`, which may be several commits apart.
pub fn of_commits(
    repo: &Repo,
    gates: &Gates,
    history: &History,
    branches: &Branches,
    base: &str,
    outcome: &str,
) -> Verdict<Source> {
    let commit = branches.find(outcome).ok_or_else(|| Code::OutcomeNotDurable.because("it is on no branch"))?;
    let later = branches.commits.iter().filter(|later| later.time >= commit.time && later.sha != commit.sha);
    let reverted_by = later.filter(|later| mentions_revert(later)).rfind(|revert| undoes(revert, commit));
    from_base(repo, gates, history, (base, commit), reverted_by)
}

fn from_base(
    repo: &Repo,
    gates: &Gates,
    history: &History,
    (parent, commit): (&str, &Commit),
    reverted_by: Option<&Commit>,
) -> Verdict<Source> {
    let change = history.change(parent, &commit.sha).map_err(unreadable)?;
    if !change.paths().any(is_source) {
        return Err(Code::CommitNoSourceChange.because("it changes only tests, docs, configuration or vendored code"));
    }
    let within = |size: usize, unit, limit: usize| match size <= limit {
        true => Ok(size),
        false => Err(Code::CommitTooLarge.because(format!("it changes {}; the limit is {limit}", count(size, unit)))),
    };
    let (files, lines) = change.size(gates.max_files).map_err(unreadable)?;
    let (files_changed, lines_changed) =
        (within(files, "file", gates.max_files)?, within(lines, "line", gates.max_lines)?);

    let outcome_labels = match reverted_by.map(|revert| (revert, format!("{} reverts it", &revert.sha[..12]))) {
        Some((revert, evidence)) if revert.time.duration_since(commit.time) <= DURABLE_AFTER => {
            return Err(Code::OutcomeNotDurable.because(format!("{evidence} within 7 days")));
        }
        Some((_, evidence)) => Labels { label: Label::Unlabeled, survived: false, evidence: vec![evidence] },
        None => {
            let evidence = vec!["it is in the branch's history, and no later commit reverts it".into()];
            Labels { label: Label::SuccessfulSurviving, survived: true, evidence }
        }
    };
    Ok(Source {
        name: SourceName::of_commit(repo, commit),
        source_kind: SourceKind::Commit,
        repo_root: repo.root.clone(),
        repo_name: repo.name.clone(),
        repo_id: repo.id.clone(),
        cwd: repo.root.clone(),
        branch: repo.branch.clone(),
        started_at: commit.time,
        ended_at: commit.time,
        base: State::exact(parent, &change.base_tree(), "commit_parent", format!("first parent of {}", commit.sha)),
        outcome: State::exact(&commit.sha, &commit.tree, "mined_commit", subject(&commit.message).into()),
        provenance: Provenance {
            prompt_provenance: PromptProvenance {
                mode: "commit_message".into(),
                prompt: commit.message.trim().into(),
                session_key: None,
                event_id: format!("commit-message:{}", commit.sha),
            },
            ..Provenance::default()
        },
        outcome_labels,
        work_kind: work_kind(&commit.message).into(),
        files_changed,
        lines_changed,
    })
}

fn unreadable(error: git2::Error) -> Rejection {
    Code::CommitObjectsMissing.because(error.message())
}

fn mentions_revert(commit: &Commit) -> bool {
    commit.message.to_lowercase().contains("revert")
}

fn is_revert(message: &str) -> bool {
    let first_word = message.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    first_word.is_some_and(|word| word.eq_ignore_ascii_case("revert")) || message.contains("This reverts commit ")
}

/// `later` mentions a revert. A forge's revert of a squashed commit names only its subject.
fn undoes(later: &Commit, commit: &Commit) -> bool {
    let names_sha = |word: &str| word.len() >= 7 && commit.sha.starts_with(&word.to_ascii_lowercase());
    later.message.split(|c: char| !c.is_ascii_alphanumeric()).any(names_sha)
        || (!later.message.contains("This reverts commit ")
            && later.message.starts_with(&format!("Revert \"{}\"", subject(&commit.message))))
}

fn work_kind(message: &str) -> &'static str {
    let kind_of = |word: &str| WORK_KINDS.iter().find(|(_, stems)| stems.iter().any(|stem| word.starts_with(stem)));
    subject(message).to_lowercase().split(|c: char| !c.is_alphabetic()).find_map(kind_of).map_or("other", |kind| kind.0)
}
