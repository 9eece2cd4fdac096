//! Commits, and what each changed.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::{DiffFindOptions, DiffOptions, Oid, Patch, Tree};
use jiff::Timestamp;

use super::{Repo, cannot_read, open};

const FOLDER: i32 = 0o40000;
const SUBMODULE: i32 = 0o160000;

pub struct Commit {
    pub sha: String,
    pub tree: String,
    pub time: Timestamp,
    /// It was committed at another time than it was written, as in a rebase.
    pub was_rewritten: bool,
    pub message: String,
    /// Empty also where a shallow clone is cut off.
    pub parents: Vec<String>,
}

pub struct History<'a> {
    repo: &'a Repo,
    pub(super) repository: git2::Repository,
}

/// A commit against its first parent.
pub(crate) struct Change<'a> {
    repository: &'a git2::Repository,
    trees: [Oid; 2],
    files: Vec<(String, Sides)>,
}

/// The mode and id of an entry, before and after.
type Sides = [Option<(i32, Oid)>; 2];

impl<'a> History<'a> {
    pub fn open(repo: &'a Repo) -> Result<Self> {
        Ok(Self { repo, repository: open(&repo.root)? })
    }

    /// Newest first, as `git log` lists them. Only as much history is read as is asked for.
    pub fn commits(&self) -> Result<impl Iterator<Item = Result<Commit>>> {
        let mut walk = self.repository.revwalk()?;
        walk.push(self.oid(&self.repo.head)?).map_err(cannot_read(&self.repo.root))?;
        Ok(walk.map(|id| {
            Ok(described(&id.and_then(|id| self.repository.find_commit(id)).map_err(cannot_read(&self.repo.root))?))
        }))
    }

    pub(crate) fn change(&self, base: &str, outcome: &str) -> Result<Change<'_>, git2::Error> {
        let tree = |sha| Ok::<_, git2::Error>(self.repository.find_commit(self.oid(sha)?)?.tree_id());
        let mut change =
            Change { repository: &self.repository, trees: [tree(base)?, tree(outcome)?], files: Vec::new() };
        let mut pending = vec![(String::new(), change.trees.map(Some))];
        while let Some((folder, trees)) = pending.pop() {
            let [old, new] = trees.map(|id| id.map(|id| self.repository.find_tree(id)).transpose());
            for (name, sides) in differences([&old?, &new?]) {
                let only = |is_folder| sides.map(|side| side.filter(|(mode, _)| (*mode == FOLDER) == is_folder));
                if only(true) != [None; 2] {
                    pending.push((format!("{folder}{name}/"), only(true).map(|side| Some(side?.1))));
                }
                change.files.extend((only(false) != [None; 2]).then(|| (format!("{folder}{name}"), only(false))));
            }
        }
        Ok(change)
    }

    pub(super) fn oid(&self, sha: &str) -> Result<Oid, git2::Error> {
        Oid::from_str_ext(sha, self.repository.object_format())
    }
}

/// Of a raw commit's author and committer.
pub fn earliest_date(commit: &[u8]) -> Option<Timestamp> {
    let text = String::from_utf8_lossy(commit);
    let headers = text.lines().take_while(|line| !line.is_empty());
    let signatures = headers.filter(|line| line.starts_with("author ") || line.starts_with("committer "));
    signatures.filter_map(|line| Timestamp::from_second(line.rsplit(' ').nth(1)?.parse().ok()?).ok()).min()
}

pub(super) fn described(commit: &git2::Commit) -> Commit {
    Commit {
        sha: commit.id().to_string(),
        tree: commit.tree_id().to_string(),
        time: Timestamp::from_second(commit.time().seconds()).unwrap_or_default(),
        was_rewritten: commit.author().when().seconds() != commit.time().seconds(),
        message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
        parents: commit.parent_ids().map(|id| id.to_string()).collect(),
    }
}

/// libgit2's own diff would go through every folder, changed or not.
fn differences(trees: [&Option<Tree>; 2]) -> BTreeMap<String, Sides> {
    let mut found = BTreeMap::<_, Sides>::new();
    let [mut old, mut new] = trees.map(|tree| tree.iter().flat_map(Tree::iter).peekable());
    loop {
        let side = match (old.peek(), new.peek()) {
            (None, None) => return found,
            (Some(a), Some(b)) if (a.id(), a.filemode(), a.name_bytes()) == (b.id(), b.filemode(), b.name_bytes()) => {
                drop((old.next(), new.next()));
                continue;
            }
            (a, b) => usize::from(a.is_none_or(|a| b.is_some_and(|b| b < a))),
        };
        if let Some(entry) = [&mut old, &mut new][side].next() {
            let name = String::from_utf8_lossy(entry.name_bytes()).into_owned();
            found.entry(name).or_default()[side] = Some((entry.filemode(), entry.id()));
        }
    }
}

impl Change<'_> {
    pub fn base_tree(&self) -> String {
        self.trees[0].to_string()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(path, _)| path.as_str())
    }

    /// How many files changed, and unless those are over `most_files`, how many lines were added and removed.
    /// A rename is one file, and its moved lines do not count.
    pub fn size(&self, most_files: usize) -> Result<(usize, usize), git2::Error> {
        let lacks = |side: usize| self.files.iter().any(|(_, sides)| sides[side].is_none());
        if lacks(0) && lacks(1) {
            let [old, new] = self.trees.map(|id| self.repository.find_tree(id));
            let mut diff = self.repository.diff_tree_to_tree(Some(&old?), Some(&new?), None)?;
            diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
            let stats = (diff.deltas().len() <= most_files).then(|| diff.stats()).transpose()?;
            return Ok((diff.deltas().len(), stats.map_or(0, |it| it.insertions() + it.deletions())));
        }
        let mut lines = 0;
        for (_, sides) in self.files.iter().filter(|_| self.files.len() <= most_files) {
            let blob = |(mode, id)| (mode != SUBMODULE).then(|| self.repository.find_blob(id));
            let [old, new] = sides.map(|side| side.and_then(blob).transpose());
            lines += match (old?, new?) {
                (Some(old), Some(new)) => {
                    // Given blobs, libgit2 would look for attribute files each time.
                    let patch = Patch::from_buffers(
                        old.content(),
                        None,
                        new.content(),
                        None,
                        Some(DiffOptions::new().context_lines(0)),
                    )?;
                    patch.line_stats().map(|(_, added, removed)| added + removed)?
                }
                (old, new) => {
                    let text = old.or(new).filter(|blob| !blob.is_binary());
                    text.map_or(0, |blob| blob.content().split_inclusive(|byte| *byte == b'\n').count())
                }
            };
        }
        Ok((self.files.len(), lines))
    }
}
