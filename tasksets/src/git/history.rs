//! Commits, and what each changed.

use anyhow::Result;
use git2::{Diff, DiffFindOptions, Oid};
use jiff::Timestamp;

use super::{Repo, cannot_read, open};

pub(crate) struct Commit {
    pub sha: String,
    pub tree: String,
    pub time: Timestamp,
    pub message: String,
    /// Empty also where a shallow clone is cut off.
    pub parents: Vec<String>,
}

pub(crate) struct History<'a> {
    repo: &'a Repo,
    repository: git2::Repository,
}

/// A commit against its first parent.
pub(crate) struct Change<'a> {
    pub base_tree: String,
    diff: Diff<'a>,
}

impl<'a> History<'a> {
    pub fn open(repo: &'a Repo) -> Result<Self> {
        Ok(Self { repo, repository: open(&repo.root)? })
    }

    /// Newest first, as `git log` lists them. Only as much history is read as is asked for.
    pub fn commits(&self) -> Result<impl Iterator<Item = Result<Commit>>> {
        let mut walk = self.repository.revwalk()?;
        walk.push(self.oid(&self.repo.head)?).map_err(cannot_read(&self.repo.root))?;
        Ok(walk.map(|id| {
            let commit = id.and_then(|id| self.repository.find_commit(id)).map_err(cannot_read(&self.repo.root))?;
            Ok(Commit {
                sha: commit.id().to_string(),
                tree: commit.tree_id().to_string(),
                time: Timestamp::from_second(commit.time().seconds()).unwrap_or_default(),
                message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
                parents: commit.parent_ids().map(|id| id.to_string()).collect(),
            })
        }))
    }

    pub fn change(&self, base: &str, outcome: &str) -> Result<Change<'_>, git2::Error> {
        let tree = |sha| self.repository.find_commit(self.oid(sha)?)?.tree();
        let (base, outcome) = (tree(base)?, tree(outcome)?);
        let diff = self.repository.diff_tree_to_tree(Some(&base), Some(&outcome), None)?;
        Ok(Change { base_tree: base.id().to_string(), diff })
    }

    fn oid(&self, sha: &str) -> Result<Oid, git2::Error> {
        Oid::from_str_ext(sha, self.repository.object_format())
    }
}

impl Change<'_> {
    /// Reads no file's content.
    pub fn paths(&self) -> Vec<String> {
        let paths = self.diff.deltas().filter_map(|delta| delta.new_file().path_bytes());
        paths.map(|path| String::from_utf8_lossy(path).into_owned()).collect()
    }

    /// How many files changed, with a rename counted once.
    pub fn files(&mut self) -> Result<usize, git2::Error> {
        self.diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
        Ok(self.diff.deltas().len())
    }

    /// Lines added and removed. After [`Self::files`], moved ones do not count.
    pub fn lines(&self) -> Result<usize, git2::Error> {
        self.diff.stats().map(|stats| stats.insertions() + stats.deletions())
    }
}
