use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempDir};

use crate::{At, Digest, Error, Lease, Result, Staged, TreeId, canonical_json};

const OBJECTS: &str = "store/objects";
/// No write takes this long, so an older staged file belongs to a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Something in the store that a job's output refers to.
#[derive(Clone, Copy, Debug)]
pub enum Object {
    Blob(Digest),
    Tree(TreeId),
}

/// The objects of one archive. Clones share it.
#[derive(Clone, Debug)]
pub struct Store {
    root: Arc<Path>,
}

impl Store {
    /// Opens the archive at `root`, or creates it for its owner's eyes only.
    pub fn open(root: &Path) -> Result<Self> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(root).at(root)?;
        let store = Self { root: root.canonicalize().at(root)?.into() };
        private.create(store.staging()).at(store.staging())?;
        Ok(store)
    }

    /// The archive's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        self.write(&self.path(digest), bytes)?;
        Ok(digest)
    }

    pub fn get(&self, digest: Digest) -> Result<Vec<u8>> {
        let path = self.path(digest);
        match fs::read(&path) {
            Ok(bytes) if Digest::of(&bytes) == digest => return Ok(bytes),
            Ok(_) => drop(fs::remove_file(&path)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).at(path),
        }
        Err(Error::Damaged(digest))
    }

    pub fn put_json(&self, value: &impl Serialize) -> Result<Digest> {
        self.put(canonical_json(value).as_bytes())
    }

    pub fn get_json<T: DeserializeOwned>(&self, digest: Digest) -> Result<T> {
        serde_json::from_slice(&self.get(digest)?)
            .map_err(|cause| Error::Unreadable { path: self.path(digest), cause: cause.to_string() })
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.path(digest).exists()
    }

    /// Every object, with the space that it takes.
    pub fn sizes(&self) -> Result<HashMap<Digest, u64>> {
        let size = |(digest, file): (Digest, fs::DirEntry)| Some((digest, file.metadata().ok()?.len()));
        Ok(spread_out(&self.root.join(OBJECTS))?.into_iter().filter_map(size).collect())
    }

    pub fn remove(&self, digest: Digest, _sole: &Lease) -> Result<()> {
        fs::remove_file(self.path(digest)).at(self.path(digest))
    }

    /// Checks that `objects` exist, without reading their contents.
    pub fn require(&self, objects: &[Object]) -> Result<()> {
        let tops = objects.iter().map(|object| match *object {
            Object::Blob(digest) | Object::Tree(TreeId(digest)) => digest,
        });
        let missing = tops.into_iter().find(|digest| !self.has(*digest));
        missing.map_or(Ok(()), |digest| Err(Error::Damaged(digest)))
    }

    /// Reads all that `objects` hold and checks it against its digests.
    pub fn verify(&self, objects: &[Object]) -> Result<()> {
        self.closure(objects)?.into_iter().try_for_each(|digest| self.check(digest))
    }

    /// Makes all that `objects` hold survive a power cut.
    pub fn persist(&self, objects: &[Object]) -> Result<()> {
        let files: Vec<_> = self.closure(objects)?.into_iter().map(|it| self.path(it)).collect();
        let folders: BTreeSet<_> = files.iter().flat_map(|it| it.ancestors().skip(1).take(2)).collect();
        files.iter().map(PathBuf::as_path).chain(folders).try_for_each(sync)
    }

    /// Replaces the file at `path` in one step, unless it holds `bytes` already.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if fs::read(path).is_ok_and(|present| present == bytes) {
            return Ok(());
        }
        self.stage_for(path, bytes)?.place(path)
    }

    /// Like [`Store::write`], and on disk by the time it returns.
    pub fn write_durably(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut staged = self.stage_for(path, bytes)?;
        staged.file().sync_data().at(path)?;
        staged.place(path)?;
        path.parent().map_or(Ok(()), sync)
    }

    /// An empty file on the archive's file system.
    pub fn stage(&self) -> Result<Staged> {
        NamedTempFile::new_in(self.staging()).map(Staged).at(self.staging())
    }

    /// An empty folder on the archive's file system, removed when dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        TempDir::new_in(self.staging()).at(self.staging())
    }

    /// The space that is left on the archive's file system.
    pub fn free_bytes(&self) -> Result<u64> {
        rustix::fs::statvfs(self.root()).map(|disk| disk.f_bavail * disk.f_frsize).at(self.root())
    }

    /// Removes what killed processes left half written.
    pub fn sweep(&self) {
        for entry in fs::read_dir(self.staging()).into_iter().flatten().flatten() {
            let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    /// The digests of all that `objects` hold.
    pub fn closure(&self, objects: &[Object]) -> Result<BTreeSet<Digest>> {
        let mut digests = BTreeSet::new();
        for object in objects {
            match *object {
                Object::Blob(digest) => drop(digests.insert(digest)),
                Object::Tree(tree) => tree.gather(self, &mut digests)?,
            }
        }
        Ok(digests)
    }

    fn stage_for(&self, destination: &Path, bytes: &[u8]) -> Result<Staged> {
        let mut file = self.stage()?;
        file.write_all(bytes).at(destination)?;
        Ok(file)
    }

    pub(crate) fn staging(&self) -> PathBuf {
        self.root.join("store/staging")
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        let name = digest.to_string();
        self.root.join(format!("{OBJECTS}/{}/{}", &name[..2], &name[2..]))
    }
}

/// The files of a folder that names them `ab/cdef…` after their digests.
pub fn spread_out(folder: &Path) -> Result<Vec<(Digest, fs::DirEntry)>> {
    let mut files = Vec::new();
    let subfolders = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(files),
        read => read.at(folder)?,
    };
    for subfolder in subfolders {
        let subfolder = subfolder.at(folder)?;
        if subfolder.path().is_dir() {
            for file in fs::read_dir(subfolder.path()).at(subfolder.path())? {
                let file = file.at(subfolder.path())?;
                let name = [subfolder.file_name().as_encoded_bytes(), file.file_name().as_encoded_bytes()].concat();
                files.extend(Digest::all_in(&name).next().map(|digest| (digest, file)));
            }
        }
    }
    Ok(files)
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_truncated_object_is_noticed_and_can_be_put_again() {
        let folder = TempDir::new().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let digest = store.put(b"whole").unwrap();
        fs::write(store.path(digest), b"who").unwrap();
        assert!(matches!(store.get(digest), Err(Error::Damaged(it)) if it == digest));

        fs::write(store.path(digest), b"wholE").unwrap();
        store.put(b"whole").unwrap();
        assert_eq!(store.get(digest).unwrap(), b"whole");
    }
}
