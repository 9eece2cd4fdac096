//! The commits of all a repository's branches, for a caller that must find one by what it holds.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use git2::Oid;
use retro_store::Digest;

use super::history::described;
use super::{Commit, History, Repo, cannot_read, open};

/// The newest of these are looked at.
const MOST_COMMITS: usize = 20_000;
const BRANCHES: [&str; 2] = ["refs/heads/*", "refs/remotes/*"];

pub struct Branches {
    /// Newest first.
    pub commits: Vec<Commit>,
    places: BTreeMap<String, usize>,
    children: HashMap<String, Vec<usize>>,
}

impl Branches {
    /// Changes whenever a branch moves.
    pub fn state(repo: &Repo) -> Result<Digest> {
        Ok(Digest::of_json(&Vec::from_iter(tips(&open(&repo.root)?, repo)?.iter().map(Oid::to_string))))
    }

    pub fn read(repo: &Repo) -> Result<Self> {
        let (repository, mut children) = (open(&repo.root)?, HashMap::<_, Vec<_>>::new());
        let mut walk = repository.revwalk()?;
        tips(&repository, repo)?.into_iter().try_for_each(|tip| walk.push(tip))?;
        let commits = walk.take(MOST_COMMITS).map(|id| Ok(described(&repository.find_commit(id?)?)));
        let commits = commits.collect::<Result<Vec<_>, git2::Error>>().map_err(cannot_read(&repo.root))?;
        for (place, commit) in commits.iter().enumerate() {
            commit.parents.iter().take(1).for_each(|parent| children.entry(parent.clone()).or_default().push(place));
        }
        let places = commits.iter().enumerate().map(|(place, commit)| (commit.sha.clone(), place)).collect();
        Ok(Self { commits, places, children })
    }

    /// The one commit whose id starts so.
    pub fn find(&self, start: &str) -> Option<&Commit> {
        let mut found = self.places.range(start.to_owned()..).take_while(|(sha, _)| sha.starts_with(start));
        found.next().filter(|_| found.next().is_none()).map(|(_, place)| &self.commits[*place])
    }

    pub fn children_of(&self, sha: &str) -> impl Iterator<Item = &Commit> {
        self.children.get(sha).into_iter().flatten().map(|place| &self.commits[*place])
    }
}

fn tips(repository: &git2::Repository, repo: &Repo) -> Result<Vec<Oid>> {
    let mut tips = vec![Oid::from_str_ext(&repo.head, repository.object_format())?];
    for pattern in BRANCHES {
        let branches = repository.references_glob(pattern).map_err(cannot_read(&repo.root))?;
        tips.extend(branches.flatten().filter_map(|branch| Some(branch.peel_to_commit().ok()?.id())));
    }
    Ok(tips)
}

impl History<'_> {
    /// Each changed file's text before and after, with line ends of `\n`. `None` if it is not there.
    pub fn changed_texts(&self, base: &str, outcome: &str) -> Result<BTreeMap<String, [Option<String>; 2]>> {
        let texts = |path: &str| Ok((path.to_owned(), [self.text(base, path)?, self.text(outcome, path)?]));
        self.change(base, outcome)?.paths().map(texts).collect()
    }

    pub fn text(&self, sha: &str, path: &str) -> Result<Option<String>> {
        let tree = self.repository.find_commit(self.oid(sha)?)?.tree()?;
        let Ok(entry) = tree.get_path(path.as_ref()) else { return Ok(None) };
        let text = |blob: git2::Blob| String::from_utf8_lossy(blob.content()).replace("\r\n", "\n");
        // A submodule has its commit for a text.
        Ok(Some(self.repository.find_blob(entry.id()).map_or_else(|_| entry.id().to_string(), text)))
    }

    pub fn changed_paths(&self, base: &str, outcome: &str) -> Result<Vec<String>> {
        Ok(self.change(base, outcome)?.paths().map(Into::into).collect())
    }

    pub fn descends(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(self.repository.graph_descendant_of(self.oid(commit)?, self.oid(ancestor)?)?)
    }
}
