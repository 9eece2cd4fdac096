//! The user's files that a command reads and writes. Paths start at the batch's folder, which is the working one.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use globset::{GlobBuilder, GlobMatcher};
use retro_store::{At, Digest, Entry, Kind, Store};
use serde::Serialize;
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

/// What changes when a file is written to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Stamp {
    #[serde(skip)]
    pub kind: Kind,
    pub size: u64,
    inode: u64,
    modified: (i64, i64),
    pub changed: (i64, i64),
}

pub type Listing = BTreeMap<String, Stamp>;

/// Without `./` and surplus slashes, so that one file has one spelling.
pub fn tidy(path: &str) -> String {
    let parts = Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part))).join("/");
    if path.starts_with('/') {
        format!("/{parts}")
    } else if parts.is_empty() {
        ".".into()
    } else {
        parts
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

    /// Links are followed, and `.git` is passed over. Naming no file is an error, unless it is an empty folder.
    pub fn list(&self, listing: &mut Listing) -> Result<()> {
        let mut found = self.glob.is_none();
        let walked = walk(&self.base, true, |path, stamp| {
            if self.matches(&path) {
                found = true;
                listing.insert(path, stamp);
            }
        });
        let unusable = |cause: &dyn std::fmt::Display| {
            anyhow!(
                "cannot read the input {}: {cause}\nhint: correct the step's inputs, or add a step that makes it",
                self.text
            )
        };
        walked.map_err(|error| unusable(&error))?;
        if found { Ok(()) } else { Err(unusable(&"it matches no file")) }
    }

    fn matches(&self, path: &str) -> bool {
        self.glob.as_ref().is_none_or(|glob| ancestors(path).any(|path| glob.is_match(path)))
    }
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let kind = match metadata.mode() & 0o100 {
            _ if metadata.is_symlink() => Kind::Symlink,
            0 => Kind::File,
            _ => Kind::Executable,
        };
        let (modified, changed) =
            ((metadata.mtime(), metadata.mtime_nsec()), (metadata.ctime(), metadata.ctime_nsec()));
        Self { kind, size: metadata.len(), inode: metadata.ino(), modified, changed }
    }
}

/// Every file and link at or below `path`.
pub fn walk(path: &str, follow_links: bool, mut visit: impl FnMut(String, Stamp)) -> io::Result<()> {
    let describe = |path: &str| if follow_links { fs::metadata(path) } else { fs::symlink_metadata(path) };
    let top = describe(path)?;
    if !top.is_dir() {
        visit(path.into(), Stamp::of(&top));
        return Ok(());
    }
    let is_wanted = |entry: &walkdir::DirEntry| entry.depth() == 0 || !follow_links || entry.file_name() != ".git";
    for entry in WalkDir::new(path).follow_links(follow_links).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        let unnamed = || io::Error::other(format!("{} has a name that is not UTF-8", entry.path().display()));
        let name = entry.path().to_str().ok_or_else(unnamed)?;
        if (entry.file_type().is_file() || entry.file_type().is_symlink()) && !name.ends_with(UNFINISHED) {
            visit(tidy(name), Stamp::of(&describe(name)?));
        }
    }
    Ok(())
}

fn content(path: &str, kind: Kind) -> io::Result<Box<dyn Read>> {
    Ok(match kind {
        Kind::Symlink => Box::new(io::Cursor::new(fs::read_link(path)?.into_os_string().into_encoded_bytes())),
        _ => Box::new(File::open(path)?),
    })
}

pub fn hash(path: &str, kind: Kind) -> Result<Digest> {
    content(path, kind)
        .and_then(Digest::of_reader)
        .map_err(|error| anyhow!("cannot read {path}: {error}\nhint: check its permissions"))
}

pub fn store(store: &Store, path: &str, Stamp { kind, size, .. }: Stamp) -> Result<Entry> {
    const SMALL: u64 = 1 << 20;
    let mut content = content(path, kind).with_context(|| format!("cannot read the output {path}"))?;
    if size < SMALL {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes).at(path)?;
        return Ok(Entry { kind, digest: store.put(&bytes)? });
    }
    let mut object = store.incoming()?;
    io::copy(&mut content, &mut object).at(store.root())?;
    Ok(Entry { kind, digest: object.finish()? })
}

/// Makes `path` what `entry` says, unless it is already.
pub fn restore(store: &Store, path: &str, entry: Entry) -> Result<()> {
    if is_in_place(path, entry) { Ok(()) } else { put(path, entry.kind, store.outgoing(entry.digest)?) }
}

pub fn is_in_place(path: &str, entry: Entry) -> bool {
    let present = fs::symlink_metadata(path).ok().map(|metadata| Stamp::of(&metadata).kind);
    present == Some(entry.kind) && hash(path, entry.kind).is_ok_and(|digest| digest == entry.digest)
}

/// In one step.
pub fn put(path: &str, kind: Kind, mut content: impl Read) -> Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut write = || {
        fs::create_dir_all(&folder)?;
        let mut builder = tempfile::Builder::new();
        builder.suffix(UNFINISHED).permissions(Permissions::from_mode(if kind == Kind::File { 0o666 } else { 0o777 }));
        let staged = if kind == Kind::Symlink {
            let target = io::read_to_string(&mut content)?;
            builder.make_in(&folder, |link| symlink(&target, link))?.into_temp_path()
        } else {
            let mut file = builder.tempfile_in(&folder)?;
            io::copy(&mut content, &mut file).map(|_| file.into_temp_path())?
        };
        staged.persist(path).map_err(io::Error::from)
    };
    write().at(path).map_err(|error| match error {
        retro_store::Error::Io { cause, .. } => {
            anyhow!("cannot write {path}: {cause}\nhint: check that path and its permissions")
        }
        error => error.into(),
    })
}
