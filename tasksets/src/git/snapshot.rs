//! Copies commits into the store, so that tasks outlive the repository.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use git2::{ErrorCode, ObjectType, Oid};
use retro_store::{Digest, Entry, Kind, Object, Store, TreeId};
use serde::{Deserialize, Serialize};

use super::{cannot_read, open};
use crate::{Code, Verdict};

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
}

impl Snapshot {
    pub fn objects(&self) -> [Object; 2] {
        [Object::Tree(self.tree), Object::Blob(self.commit)]
    }
}

/// Takes snapshots, copying each git object once. Submodules and LFS files are filled in from the clone's own objects.
#[derive(Default)]
pub struct Snapshots(Mutex<Copied>);

#[derive(Default)]
struct Copied {
    blobs: HashMap<Oid, Blob>,
    folders: HashMap<Oid, Folder>,
}

#[derive(Clone, Copy)]
struct Blob {
    digest: Digest,
    /// It reads as an LFS pointer, and the clone has nothing under that id.
    is_dangling: bool,
}

#[derive(Clone, Default)]
struct Folder {
    /// `None` if it holds no file.
    id: Option<TreeId>,
    uses_lfs: bool,
    /// The path of the first submodule or LFS file that the clone lacks.
    lacks: BTreeMap<Code, String>,
}

impl Snapshots {
    pub fn take(&self, store: &Store, root: &Path, sha: &str) -> Result<Verdict<Snapshot>> {
        let repository = open(root)?;
        let mut copied = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut copier = Copier { store, root, repository: &repository, copied: &mut copied };
        match copier.commit(sha) {
            Err(error) => match error.downcast::<git2::Error>() {
                Ok(error) if error.code() == ErrorCode::NotFound => {
                    Ok(Err(Code::CommitObjectsMissing.because(error.message())))
                }
                Ok(error) => Err(cannot_read(root)(error)),
                Err(error) => Err(error),
            },
            taken => taken,
        }
    }
}

struct Copier<'a> {
    store: &'a Store,
    root: &'a Path,
    repository: &'a git2::Repository,
    copied: &'a mut Copied,
}

impl Copier<'_> {
    fn commit(&mut self, sha: &str) -> Result<Verdict<Snapshot>> {
        let id = Oid::from_str_ext(sha, self.repository.object_format())?;
        let git_tree = self.repository.find_commit(id)?.tree_id();
        let Folder { id: tree, uses_lfs, lacks } = self.folder(git_tree, "")?;
        if let Some((code, path)) = lacks.into_iter().find(|(code, _)| uses_lfs || *code != Code::LfsObjectMissing) {
            return Ok(Err(code.because(format!("the clone does not have {path} as it is at {}", &sha[..12]))));
        }
        Ok(Ok(Snapshot {
            sha: sha.to_owned(),
            git_tree: git_tree.to_string(),
            tree: tree.map_or_else(|| TreeId::of_folder(self.store, BTreeMap::new(), BTreeMap::new()), Ok)?,
            commit: self.object(id)?.digest,
        }))
    }

    /// `place` is empty, or ends in `/`.
    fn folder(&mut self, id: Oid, place: &str) -> Result<Folder> {
        if let Some(folder) = self.copied.folders.get(&id) {
            return Ok(folder.clone());
        }
        ensure!(
            place.matches('/').count() <= MAX_DEPTH,
            "{} has folders more than {MAX_DEPTH} deep",
            self.root.display()
        );
        let (mut files, mut folders, mut folder) = (BTreeMap::new(), BTreeMap::new(), Folder::default());
        for entry in &self.repository.find_tree(id)? {
            let Some(name) = entry.name().ok().filter(|name| is_plain(name)).map(str::to_owned) else { continue };
            let path = format!("{place}{name}");
            let inner = match entry.kind() {
                Some(ObjectType::Tree) => self.folder(entry.id(), &format!("{path}/"))?,
                Some(ObjectType::Commit) => self.submodule(entry.id(), &path)?,
                _ => {
                    let Blob { digest, is_dangling } = self.object(entry.id())?;
                    folder.lacks.extend(is_dangling.then_some((Code::LfsObjectMissing, path)));
                    folder.uses_lfs |= name == ".gitattributes"
                        && String::from_utf8_lossy(&self.store.get(digest)?).contains("filter=lfs");
                    let kind = match entry.filemode() {
                        0o120000 => Kind::Symlink,
                        0o100755 => Kind::Executable,
                        _ => Kind::File,
                    };
                    files.insert(name, Entry { kind, digest });
                    continue;
                }
            };
            folder.uses_lfs |= inner.uses_lfs;
            folder.lacks.extend(inner.lacks);
            folders.extend(inner.id.map(|id| (name, id)));
        }
        // A crafted tree can give a link and a folder one name.
        files.retain(|name, _| !folders.contains_key(name));
        let holds_files = !(files.is_empty() && folders.is_empty());
        folder.id = holds_files.then(|| TreeId::of_folder(self.store, files, folders)).transpose()?;
        self.copied.folders.insert(id, folder.clone());
        Ok(folder)
    }

    /// Its name and place may have changed since, so every repository of the clone is asked for the commit.
    fn submodule(&mut self, commit: Oid, path: &str) -> Result<Folder> {
        let mut pending = vec![self.repository.commondir().join("modules"), self.repository.path().join("modules")];
        pending.push(self.root.join(path).join(".git"));
        while let Some(folder) = pending.pop() {
            let Ok(repository) = git2::Repository::open_bare(&folder) else {
                pending.extend(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
                continue;
            };
            if let Ok(tree) = repository.find_commit(commit).map(|it| it.tree_id()) {
                let mut copier =
                    Copier { store: self.store, root: self.root, repository: &repository, copied: self.copied };
                return copier.folder(tree, &format!("{path}/"));
            }
        }
        Ok(Folder { lacks: BTreeMap::from([(Code::SubmoduleMissing, path.into())]), ..Folder::default() })
    }

    fn object(&mut self, id: Oid) -> Result<Blob> {
        if let Some(blob) = self.copied.blobs.get(&id) {
            return Ok(*blob);
        }
        let odb = self.repository.odb()?;
        let object = odb.read(id)?;
        let pointed = lfs_id(object.data()).map(|id| {
            let path = self.repository.commondir().join(format!("lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]));
            fs::read(path).ok().filter(|content| Digest::of(content).to_string() == id)
        });
        let is_dangling = pointed == Some(None);
        let blob = Blob { digest: self.store.put(pointed.flatten().as_deref().unwrap_or(object.data()))?, is_dangling };
        self.copied.blobs.insert(id, blob);
        Ok(blob)
    }
}

fn lfs_id(content: &[u8]) -> Option<&str> {
    let pointer =
        str::from_utf8(Some(content).filter(|it| it.len() < 1024 && it.starts_with(b"version https://git-lfs"))?)
            .ok()?;
    let id = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    (id.len() == 64 && id.chars().all(|c| c.is_ascii_hexdigit())).then_some(id)
}

/// Whether git itself would check this name out.
fn is_plain(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/') && !name.eq_ignore_ascii_case(".git")
}
