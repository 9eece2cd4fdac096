use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Digest, Object, Result, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Executable,
    /// Its content is its target.
    Symlink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub digest: Digest,
}

impl Entry {
    pub fn file(digest: Digest) -> Self {
        Self { kind: Kind::File, digest }
    }
}

/// Files by relative path. No path lies below another, so laying a tree out never follows a link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tree(BTreeMap<String, Entry>);

/// What turns one tree into another. `None` deletes a path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes(pub BTreeMap<String, Option<Entry>>);

/// A stored tree: one listing for each folder, so that commits share their unchanged folders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeId(pub(crate) Digest);

#[derive(Default, Serialize, Deserialize)]
struct Listing {
    files: BTreeMap<String, Entry>,
    folders: BTreeMap<String, TreeId>,
}

impl TreeId {
    /// Stores one folder whose subfolders are stored already.
    pub fn of_folder(store: &Store, files: BTreeMap<String, Entry>, folders: BTreeMap<String, TreeId>) -> Result<Self> {
        store.put_json(&Listing { files, folders }).map(Self)
    }

    pub fn digest(self) -> Digest {
        self.0
    }

    pub fn load(self, store: &Store) -> Result<Tree> {
        let mut tree = BTreeMap::new();
        let mut pending = vec![(String::new(), self)];
        while let Some((prefix, id)) = pending.pop() {
            let Listing { files, folders } = store.get_json(id.0)?;
            tree.extend(files.into_iter().map(|(name, entry)| (format!("{prefix}{name}"), entry)));
            pending.extend(folders.into_iter().map(|(name, id)| (format!("{prefix}{name}/"), id)));
        }
        Ok(Tree(tree))
    }

    pub(crate) fn gather(self, store: &Store, digests: &mut BTreeSet<Digest>) -> Result<()> {
        let Listing { files, folders } = store.get_json(self.0)?;
        digests.insert(self.0);
        digests.extend(files.values().map(|entry| entry.digest));
        folders.values().try_for_each(|folder| folder.gather(store, digests))
    }
}

impl Tree {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, path: &str) -> Option<Entry> {
        self.0.get(path).copied()
    }

    pub fn contains(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Entry)> {
        self.0.iter().map(|(path, entry)| (path.as_str(), *entry))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The paths inside `folder`, at any depth.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        // '0' is the character after '/'.
        self.0.range(format!("{folder}/")..format!("{folder}0")).map(|(path, _)| path.as_str())
    }

    /// Puts a file at `path`, in place of any file, link or folder that is in its way.
    pub fn insert(&mut self, path: &str, entry: Entry) {
        for (end, _) in path.match_indices('/') {
            self.0.remove(&path[..end]);
        }
        for inside in self.below(path).map(str::to_owned).collect::<Vec<_>>() {
            self.0.remove(&inside);
        }
        self.0.insert(path.to_owned(), entry);
    }

    /// What lies in `folder`, by paths relative to that.
    pub fn inside(&self, folder: &str) -> Self {
        Self(self.below(folder).map(|path| (path[folder.len() + 1..].to_owned(), self.0[path])).collect())
    }

    pub fn add_below(&mut self, folder: &str, tree: &Self) {
        self.extend(tree.iter().map(|(path, entry)| (format!("{folder}/{path}"), entry)));
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.0.values().map(|entry| Object::Blob(entry.digest))
    }

    pub fn filtered(&self, mut keep: impl FnMut(&str) -> bool) -> Self {
        Self(self.iter().filter(|(path, _)| keep(path)).map(|(path, it)| (path.to_owned(), it)).collect())
    }

    pub fn changes_to(&self, other: &Self) -> Changes {
        let paths = self.paths().chain(other.paths());
        let differing = paths.filter(|path| self.get(path) != other.get(path));
        Changes(differing.map(|path| (path.to_owned(), other.get(path))).collect())
    }

    pub fn with(mut self, changes: &Changes) -> Self {
        for (path, change) in &changes.0 {
            match change {
                Some(entry) => self.insert(path, *entry),
                None => drop(self.0.remove(path)),
            }
        }
        self
    }
}

impl<S: AsRef<str>> Extend<(S, Entry)> for Tree {
    fn extend<I: IntoIterator<Item = (S, Entry)>>(&mut self, files: I) {
        files.into_iter().for_each(|(path, entry)| self.insert(path.as_ref(), entry));
    }
}

impl<S: AsRef<str>> FromIterator<(S, Entry)> for Tree {
    fn from_iter<I: IntoIterator<Item = (S, Entry)>>(files: I) -> Self {
        let mut tree = Self::default();
        tree.extend(files);
        tree
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        BTreeMap::<String, Entry>::deserialize(deserializer).map(Self::from_iter)
    }
}

impl Changes {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.0.values().flatten().map(|entry| Object::Blob(entry.digest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(paths: &[&str]) -> Tree {
        paths.iter().map(|path| (path, Entry::file(Digest::of(path)))).collect()
    }

    #[test]
    fn a_file_replaces_whatever_is_in_its_way() {
        assert_eq!(tree(&["tests", "tests/a.py"]), tree(&["tests/a.py"]));
        assert_eq!(tree(&["a/b/c", "a/b.txt", "a/b0", "a/b"]), tree(&["a/b", "a/b.txt", "a/b0"]));
    }

    #[test]
    fn changes_lead_from_one_tree_to_the_other() {
        let (from, to) = (tree(&["a", "b/c", "d"]), tree(&["a/x", "b", "d"]));
        let changes = from.changes_to(&to);
        assert_eq!(changes.paths().collect::<Vec<_>>(), ["a", "a/x", "b", "b/c"]);
        assert_eq!(from.with(&changes), to);
    }
}
