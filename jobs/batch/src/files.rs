//! The user's files that a command reads and writes. Paths start at the batch's folder, which is the working one.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Result, anyhow};
use globset::{GlobBuilder, GlobMatcher};
use retro_store::{At, Digest};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// Of a file that is being put in place. One that a kill leaves is neither input nor output.
const UNFINISHED: &str = ".retro-unfinished";

/// A file, a folder or a glob.
#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    /// Its start, up to the first part with a wildcard.
    pub base: String,
    glob: Option<GlobMatcher>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    File,
    Folder,
    Link,
}

/// What changes when a file is written to. A folder has only its form and permissions.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Stamp {
    pub form: Form,
    pub permissions: u32,
    pub size: u64,
    inode: u64,
    modified: (i64, i64),
    pub changed: (i64, i64),
}

pub type Listing = BTreeMap<String, Stamp>;

/// Without `./` and surplus slashes.
pub fn tidy(path: &str) -> String {
    let parts = Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part))).join("/");
    match parts {
        _ if path.starts_with('/') => format!("/{parts}"),
        _ if parts.is_empty() => ".".into(),
        _ => parts,
    }
}

/// `path`, and each folder that it is in.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    [path].into_iter().chain(path.rmatch_indices('/').map(|(end, _)| &path[..end]))
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, globset::Error> {
        let text = tidy(text);
        let Some(wildcard) = text.find(['*', '?', '[', '{']) else {
            return Ok(Self { base: text.clone(), text, glob: None });
        };
        let glob = GlobBuilder::new(&text).literal_separator(true).build()?.compile_matcher();
        Ok(Self { base: tidy(&text[..text[..wildcard].rfind('/').map_or(0, |end| end + 1)]), text, glob: Some(glob) })
    }

    /// Whether it can name `output`, which lies below its base, or a file in it. One with no extension may be a folder.
    pub fn may_reach(&self, output: &str) -> bool {
        let is_deeper = self.text.contains("**") || self.text.matches('/').count() > output.matches('/').count();
        self.matches(output) || is_deeper && Path::new(output).extension().is_none()
    }

    /// Links are followed, and `.git` is passed over. Naming nothing is an error.
    pub fn list(&self, listing: &mut Listing) -> Result<()> {
        let unusable = |cause: &dyn std::fmt::Display| {
            anyhow!(
                "cannot read the input {}: {cause}\nhint: correct the step's inputs, or add a step that makes it",
                self.text
            )
        };
        let mut found = walk(&self.base, true).map_err(|error| unusable(&error))?;
        found.retain(|path, _| self.matches(path));
        if found.is_empty() {
            return Err(unusable(&"it matches no file"));
        }
        listing.extend(found);
        Ok(())
    }

    /// Real names have brackets and braces too.
    fn matches(&self, path: &str) -> bool {
        self.glob.as_ref().is_none_or(|glob| ancestors(path).any(|path| path == self.text || glob.is_match(path)))
    }
}

impl Stamp {
    /// `None` for a pipe, a socket or a device.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let (permissions, never) = (metadata.mode() & 0o777, (0, 0));
        if metadata.is_dir() {
            return Some(Self { form: Form::Folder, permissions, size: 0, inode: 0, modified: never, changed: never });
        }
        let form = if metadata.is_symlink() { Form::Link } else { metadata.is_file().then_some(Form::File)? };
        let (modified, changed) =
            ((metadata.mtime(), metadata.mtime_nsec()), (metadata.ctime(), metadata.ctime_nsec()));
        Some(Self { form, permissions, size: metadata.len(), inode: metadata.ino(), modified, changed })
    }
}

/// All that is at or below `path`. A link that is followed and leads nowhere is left out.
pub fn walk(path: &str, follow_links: bool) -> io::Result<Listing> {
    let describe = |path: &str| if follow_links { fs::metadata(path) } else { fs::symlink_metadata(path) };
    let top = Stamp::of(&describe(path)?).ok_or_else(|| io::Error::other("it is neither a file nor a folder"))?;
    let mut listing = Listing::from([(path.into(), top)]);
    if top.form != Form::Folder {
        return Ok(listing);
    }
    let is_wanted = |entry: &walkdir::DirEntry| !follow_links || entry.file_name() != ".git";
    for entry in WalkDir::new(path).min_depth(1).follow_links(follow_links).into_iter().filter_entry(is_wanted) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => match error.io_error() {
                Some(cause) if cause.kind() == ErrorKind::NotFound => continue,
                Some(cause) => return Err(io::Error::other(format!("{error}: {cause}"))),
                None => return Err(error.into()),
            },
        };
        let unnamed = || io::Error::other(format!("{} has a name that is not UTF-8", entry.path().display()));
        let name = entry.path().to_str().ok_or_else(unnamed)?;
        listing.extend(
            Stamp::of(&describe(name)?).filter(|_| !name.ends_with(UNFINISHED)).map(|stamp| (tidy(name), stamp)),
        );
    }
    Ok(listing)
}

/// A link's is its target, and a folder's is empty.
pub fn content(path: &str, form: Form) -> io::Result<Box<dyn Read>> {
    Ok(match form {
        Form::File => Box::new(File::open(path)?),
        Form::Folder => Box::new(io::empty()),
        Form::Link => Box::new(io::Cursor::new(fs::read_link(path)?.into_os_string().into_encoded_bytes())),
    })
}

pub fn hash(path: &str, form: Form) -> Result<Digest> {
    content(path, form)
        .and_then(Digest::of_reader)
        .map_err(|error| anyhow!("cannot read {path}: {error}\nhint: check its permissions"))
}

/// In one step. The umask applies to `permissions`.
pub fn put(path: &str, form: Form, permissions: u32, mut content: impl Read) -> Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut write = || {
        fs::create_dir_all(&folder)?;
        let mut builder = tempfile::Builder::new();
        builder.suffix(UNFINISHED).permissions(Permissions::from_mode(permissions & 0o777));
        match form {
            Form::Folder => fs::rename(
                builder.permissions(Permissions::from_mode(permissions & 0o777 | 0o700)).tempdir_in(&folder)?.keep(),
                path,
            ),
            Form::Link => {
                let target = io::read_to_string(&mut content)?;
                Ok(builder.make_in(&folder, |link| symlink(&target, link))?.persist(path).map(drop)?)
            }
            Form::File => {
                let mut file = builder.tempfile_in(&folder)?;
                io::copy(&mut content, &mut file)?;
                Ok(file.persist(path).map(drop)?)
            }
        }
    };
    write().at(path).map_err(|error| match error {
        retro_store::Error::Io { cause, .. } => {
            anyhow!("cannot write {path}: {cause}\nhint: check that path and its permissions")
        }
        error => error.into(),
    })
}
