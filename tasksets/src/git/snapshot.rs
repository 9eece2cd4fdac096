//! Copies commits into the store, so that tasks outlive the repository.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use git2::{ObjectType, Oid};
use retro_store::{Digest, Entry, Kind, Object, Store, TreeId};
use serde::{Deserialize, Serialize};

use super::{cannot_read, open};

const MAX_DEPTH: usize = 100;

/// One commit, in the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub sha: String,
    /// Git's id of the tree.
    pub git_tree: String,
    pub tree: TreeId,
    /// The raw commit object.
    pub commit: Digest,
    /// The commit that each submodule is at. Their files are not in `tree`.
    pub submodules: BTreeMap<String, String>,
}

impl Snapshot {
    pub fn objects(&self) -> [Object; 2] {
        [Object::Tree(self.tree), Object::Blob(self.commit)]
    }
}

/// Takes snapshots, copying each git object once.
#[derive(Default)]
pub struct Snapshots(Mutex<Copied>);

#[derive(Default)]
struct Copied {
    blobs: HashMap<Oid, Digest>,
    folders: HashMap<Oid, Folder>,
}

#[derive(Clone)]
struct Folder {
    /// `None` if it holds no file.
    id: Option<TreeId>,
    submodules: BTreeMap<String, String>,
}

impl Snapshots {
    pub fn take<const N: usize>(&self, store: &Store, root: &Path, commits: [&str; N]) -> Result<[Snapshot; N]> {
        let repository = open(root)?;
        let mut copied = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut copier = Copier { store, root, repository: &repository, copied: &mut copied };
        let snapshots: Vec<_> = commits.iter().map(|sha| copier.commit(sha)).collect::<Result<_>>()?;
        Ok(snapshots.try_into().expect("there is one for each commit"))
    }
}

struct Copier<'a> {
    store: &'a Store,
    root: &'a Path,
    repository: &'a git2::Repository,
    copied: &'a mut Copied,
}

impl Copier<'_> {
    fn commit(&mut self, sha: &str) -> Result<Snapshot> {
        let id = Oid::from_str_ext(sha, self.repository.object_format())?;
        let git_tree = self.repository.find_commit(id).map_err(cannot_read(self.root))?.tree_id();
        let Folder { id: tree, submodules } = self.folder(git_tree, 0)?;
        Ok(Snapshot {
            sha: sha.to_owned(),
            git_tree: git_tree.to_string(),
            tree: tree.map_or_else(|| TreeId::of_folder(self.store, BTreeMap::new(), BTreeMap::new()), Ok)?,
            commit: self.object(id)?,
            submodules,
        })
    }

    fn folder(&mut self, id: Oid, depth: usize) -> Result<Folder> {
        if let Some(folder) = self.copied.folders.get(&id) {
            return Ok(folder.clone());
        }
        ensure!(depth <= MAX_DEPTH, "{} has folders more than {MAX_DEPTH} deep", self.root.display());
        let (mut files, mut folders, mut submodules) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for entry in &self.repository.find_tree(id).map_err(cannot_read(self.root))? {
            let Some(name) = entry.name().ok().filter(|name| is_plain(name)).map(str::to_owned) else { continue };
            match entry.kind() {
                Some(ObjectType::Tree) => {
                    let inner = self.folder(entry.id(), depth + 1)?;
                    submodules.extend(inner.submodules.into_iter().map(|(path, sha)| (format!("{name}/{path}"), sha)));
                    folders.extend(inner.id.map(|id| (name, id)));
                }
                Some(ObjectType::Commit) => drop(submodules.insert(name, entry.id().to_string())),
                _ => {
                    let kind = match entry.filemode() {
                        0o120000 => Kind::Symlink,
                        0o100755 => Kind::Executable,
                        _ => Kind::File,
                    };
                    files.insert(name, Entry { kind, digest: self.object(entry.id())? });
                }
            }
        }
        // A crafted tree can give a link and a folder one name.
        files.retain(|name, _| !folders.contains_key(name));
        let holds_files = !(files.is_empty() && folders.is_empty());
        let folder =
            Folder { id: holds_files.then(|| TreeId::of_folder(self.store, files, folders)).transpose()?, submodules };
        self.copied.folders.insert(id, folder.clone());
        Ok(folder)
    }

    fn object(&mut self, id: Oid) -> Result<Digest> {
        if let Some(digest) = self.copied.blobs.get(&id) {
            return Ok(*digest);
        }
        let digest = self.store.put(self.repository.odb()?.read(id).map_err(cannot_read(self.root))?.data())?;
        self.copied.blobs.insert(id, digest);
        Ok(digest)
    }
}

/// Whether git itself would check this name out.
fn is_plain(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/') && !name.eq_ignore_ascii_case(".git")
}
