//! Stored files as git objects.

use anyhow::Result;
use git2::{ObjectFormat, ObjectType, Oid};
use retro_store::{Entry, Kind, Store};

const FOLDER: u32 = 0o40000;

/// A file of a git tree.
pub struct Leaf<'a> {
    pub path: &'a str,
    pub mode: u32,
    pub id: Oid,
    pub size: usize,
}

/// Takes an object and returns its id.
pub type Writer<'a> = dyn FnMut(ObjectType, &[u8]) -> Result<Oid> + 'a;

pub fn format_of(sha: &str) -> ObjectFormat {
    if sha.len() == 64 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
}

pub fn write_blobs<'a>(
    store: &Store,
    files: impl Iterator<Item = (&'a str, Entry)>,
    write: &mut Writer,
) -> Result<Vec<Leaf<'a>>> {
    let leaf = |(path, entry): (&'a str, Entry)| {
        let mode = match entry.kind {
            Kind::File => 0o100644,
            Kind::Executable => 0o100755,
            Kind::Symlink => 0o120000,
        };
        let content = store.get(entry.digest)?;
        Ok(Leaf { path, mode, id: write(ObjectType::Blob, &content)?, size: content.len() })
    };
    files.map(leaf).collect()
}

/// Writes the trees above `leaves`, which are sorted by path. libgit2's own builder would refuse some
/// names that an agent can give a file.
pub fn write_trees(leaves: &[Leaf], write: &mut Writer) -> Result<Oid> {
    write_folder(leaves, 0, write)
}

fn write_folder(leaves: &[Leaf], prefix: usize, write: &mut Writer) -> Result<Oid> {
    let mut tree = Vec::new();
    for group in leaves.chunk_by(|a, b| a.component(prefix) == b.component(prefix)) {
        let (first, name) = (&group[0], group[0].component(prefix));
        let (mode, id) = if first.path.len() == prefix + name.len() {
            (first.mode, first.id)
        } else {
            (FOLDER, write_folder(group, prefix + name.len() + 1, write)?)
        };
        tree.extend(format!("{mode:o} {name}\0").bytes());
        tree.extend(id.as_bytes());
    }
    write(ObjectType::Tree, &tree)
}

impl Leaf<'_> {
    fn component(&self, start: usize) -> &str {
        self.path[start..].split('/').next().unwrap_or_default()
    }
}
