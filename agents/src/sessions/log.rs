//! A session's files, at their source or in the archive.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

const BUFFER: usize = 128 << 10;

#[derive(Clone)]
pub struct Log {
    pub id: String,
    pub main: LogFile,
    pub sidecars: Vec<LogFile>,
    pub hints: Hints,
}

/// What is known of a session from outside its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hints {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The working folder's [`slug`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_slug: Option<String>,
    /// When the file was made, which a fork cannot copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_created_at: Option<Timestamp>,
}

#[derive(Clone)]
pub struct LogFile {
    /// Its path in the session's raw folder.
    pub name: String,
    pub path: PathBuf,
    pub stamp: Stamp,
    created: Option<Timestamp>,
    /// Makes the content, where that is not the file's own.
    export: Option<Arc<Export>>,
}

type Export = dyn Fn(&Path) -> io::Result<Vec<u8>> + Send + Sync;

/// Changes when a file does: its size, and when its content and its inode last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub u64, pub i64, pub i64);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    pub fn size(self) -> u64 {
        self.0
    }

    pub fn modified(self) -> Timestamp {
        Timestamp::from_nanosecond(self.1.into()).unwrap_or_default()
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self(file.len(), nanos(file.mtime(), file.mtime_nsec()), nanos(file.ctime(), file.ctime_nsec()))
    }
}

impl Log {
    /// `None` if there is no such file.
    pub fn at(id: &str, name: &str, path: PathBuf) -> Option<Self> {
        LogFile::at(name, path).map(|main| Self::of(id, name, main))
    }

    pub(super) fn of(id: &str, name: &str, main: LogFile) -> Self {
        let hints = Hints { source_created_at: main.created, ..Hints::default() };
        Self { id: id.into(), main: LogFile { name: name.into(), ..main }, sidecars: Vec::new(), hints }
    }

    pub fn files(&self) -> impl Iterator<Item = &LogFile> {
        std::iter::once(&self.main).chain(&self.sidecars)
    }

    pub fn modified(&self) -> Timestamp {
        self.main.stamp.modified()
    }

    pub(super) fn sidecar(&self, name: &str) -> Option<&LogFile> {
        self.sidecars.iter().find(|file| file.name == name)
    }
}

impl LogFile {
    pub(super) fn at(name: &str, path: PathBuf) -> Option<Self> {
        let file = fs::metadata(&path).ok().filter(Metadata::is_file)?;
        let created = file.created().ok().and_then(|time| time.try_into().ok());
        Some(Self { name: name.into(), path, stamp: (&file).into(), created, export: None })
    }

    pub(super) fn exported(
        name: &str,
        path: &Path,
        stamp: Stamp,
        export: impl Fn(&Path) -> io::Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), path: path.to_owned(), stamp, created: None, export: Some(Arc::new(export)) }
    }

    /// Whether the file at `path` holds the content as it is.
    pub fn is_plain(&self) -> bool {
        self.export.is_none() && self.path.extension().is_none_or(|it| it != "zst")
    }

    pub fn open(&self) -> io::Result<Box<dyn BufRead>> {
        Ok(match &self.export {
            Some(export) => Box::new(Cursor::new(export(&self.path)?)),
            None if self.is_plain() => Box::new(BufReader::with_capacity(BUFFER, File::open(&self.path)?)),
            None => Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::new(File::open(&self.path)?)?)),
        })
    }
}

/// The regular files at any depth, by name, each with its path from `folder` after `prefix`.
pub fn files_below(folder: &Path, prefix: &str) -> io::Result<Vec<LogFile>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|it| it.kind() == ErrorKind::NotFound) => continue,
            entry => entry?,
        };
        if entry.file_type().is_file() {
            let name = format!("{prefix}{}", entry.path().strip_prefix(folder).unwrap_or(entry.path()).display());
            files.extend(LogFile::at(&name, entry.into_path()));
        }
    }
    Ok(files)
}

/// A folder's name as Claude Code and Cursor spell it.
pub fn slug(folder: &str) -> String {
    folder.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// It is fit to name a file, with room for an extension.
pub fn is_session_id(id: &str) -> bool {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    id.len() <= 240 && id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.bytes().all(is_fit)
}

/// The result of looking for logs.
#[derive(Default)]
pub struct Found {
    pub logs: Vec<Log>,
    /// What could not be looked into, and why.
    pub problems: Vec<(PathBuf, String)>,
}

impl Found {
    /// The names and paths in `folder`, if it exists.
    pub(super) fn list(&mut self, folder: &Path) -> Vec<(String, PathBuf)> {
        let entries = self.attempt(folder, fs::read_dir(folder)).into_iter().flatten().flatten();
        entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect()
    }

    pub(super) fn below(&mut self, folder: &Path, prefix: &str) -> Vec<LogFile> {
        self.attempt(folder, files_below(folder, prefix)).unwrap_or_default()
    }

    pub(super) fn attempt<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        let problem = |error: &io::Error| {
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
                self.problems.push((path.to_owned(), error.to_string()));
            }
        };
        result.inspect_err(problem).ok()
    }
}
