//! Lays files out, and finds what a command changed by comparing their bytes.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, DirEntry, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown, lchown, symlink};
use std::path::Path;
use std::time::SystemTime;

use crate::about;
use crate::cache::{Cache, PARKED};
use crate::protocol::{Bytes, File, FileKind, MAX_FILE, ROOT, Reply, USER};
use crate::stream::Stream;
use crate::sys::user;

const WRITABLE: [&str; 5] = [ROOT, "/tmp", "/var/tmp", "/run/lock", "/dev/shm"];

pub struct Files {
    blobs: Vec<Vec<u8>>,
    laid: BTreeMap<String, File>,
    cache: Cache,
    /// The time of every file: later than all of the image, and earlier than all that is built here.
    started: SystemTime,
}

impl Files {
    pub fn new() -> Self {
        Self { blobs: Vec::new(), laid: BTreeMap::new(), cache: Cache::default(), started: SystemTime::now() }
    }

    pub fn add_blob(&mut self, content: Vec<u8>) {
        self.blobs.push(content);
    }

    pub fn lay(&mut self, name: String, folders: &[String], files: Vec<File>) -> io::Result<()> {
        self.cache.park()?;
        WRITABLE.into_iter().try_for_each(|folder| empty(folder).map_err(about(folder)))?;
        self.cache.open(name)?;

        // Whether each folder holds a locked file. Sorted, so that parents come first.
        let mut locks: BTreeMap<&Path, bool> = folders.iter().map(|folder| (folder.as_ref(), false)).collect();
        for file in &files {
            for folder in Path::new(&file.path).ancestors().skip(1).take_while(|it| *it != Path::new(ROOT)) {
                *locks.entry(folder).or_default() |= file.locked;
            }
        }
        for (folder, holds_lock) in locks {
            create_folder(folder, holds_lock).map_err(about(folder))?;
        }
        for file in &files {
            create_file(file, self.content(file), self.started).map_err(about(&file.path))?;
        }
        self.laid = files.into_iter().map(|file| (file.path.clone(), file)).collect();
        Ok(())
    }

    /// Sends each difference, with its path relative to `root`. Nothing named `.git` is looked at.
    pub fn collect(&self, root: &str, ignore: &[String], host: &mut Stream) -> io::Result<()> {
        let relative = |path: &str| path[root.len() + 1..].to_owned();
        let mut present = HashSet::new();
        let mut pending = vec![root.to_owned()];
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(&folder).map_err(about(&folder))? {
                let entry = entry?;
                // No task has a name that is not UTF-8, so such a file is a by-product.
                let Some(name) = entry.file_name().into_string().ok().filter(|name| name != ".git") else { continue };
                let path = format!("{folder}/{name}");
                if entry.file_type()?.is_dir() {
                    if !ignore.contains(&name) || self.laid_below(&path).next().is_some() {
                        pending.push(path);
                    }
                } else if let Some((kind, content)) = read(&entry).map_err(about(&path))? {
                    if !self.laid.get(&path).is_some_and(|laid| laid.kind == kind && self.content(laid) == content) {
                        host.send(&Reply::Changed { path: relative(&path), kind, content: Bytes(content) });
                    }
                    present.insert(path);
                }
            }
        }
        let deleted = self.laid_below(root).filter(|path| !present.contains(*path) && !path.contains("/.git/"));
        deleted.for_each(|path| host.send(&Reply::Deleted { path: relative(path) }));
        Ok(())
    }

    fn laid_below(&self, folder: &str) -> impl Iterator<Item = &str> {
        // '0' is the character after '/'.
        self.laid.range(format!("{folder}/")..format!("{folder}0")).map(|(path, _)| path.as_str())
    }

    fn content(&self, file: &File) -> &[u8] {
        &self.blobs[file.blob as usize]
    }
}

fn empty(folder: &str) -> io::Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        if entry.path() == Path::new(PARKED) {
            continue;
        }
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
    }
    Ok(())
}

/// A folder with a locked file is root's and sticky: commands can add to it, but not move that file.
fn create_folder(folder: &Path, holds_lock: bool) -> io::Result<()> {
    fs::create_dir(folder)?;
    if holds_lock {
        fs::set_permissions(folder, Permissions::from_mode(0o1775))?;
    }
    chown(folder, (!holds_lock).then_some(USER), Some(USER))
}

pub fn create_file(file: &File, content: &[u8], time: SystemTime) -> io::Result<()> {
    let write = |mode| {
        let mut created = fs::File::options().write(true).create_new(true).mode(mode).open(&file.path)?;
        created.write_all(content).and_then(|()| created.set_modified(time))
    };
    match file.kind {
        FileKind::Plain => write(0o644),
        FileKind::Executable => write(0o755),
        FileKind::Symlink => symlink(OsStr::from_bytes(content), &file.path),
    }?;
    if file.locked { Ok(()) } else { lchown(&file.path, user(), user()) }
}

/// `None` for a socket, a pipe or a device.
fn read(entry: &DirEntry) -> io::Result<Option<(FileKind, Vec<u8>)>> {
    let found = entry.metadata()?;
    if found.is_symlink() {
        return Ok(Some((FileKind::Symlink, fs::read_link(entry.path())?.into_os_string().into_vec())));
    }
    if !found.is_file() {
        return Ok(None);
    }
    if found.len() > MAX_FILE as u64 {
        return Err(io::Error::other(format!("larger than {} MiB", MAX_FILE >> 20)));
    }
    let kind = if found.permissions().mode() & 0o100 == 0 { FileKind::Plain } else { FileKind::Executable };
    Ok(Some((kind, fs::read(entry.path())?)))
}
