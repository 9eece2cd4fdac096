//! Changes as a patch that `git apply` takes.

use anyhow::Result;
use git2::{DiffFormat, DiffOptions, Odb, Repository};
use retro_store::{Changes, Store, Tree};

use super::Snapshot;
use super::objects::{format_of, write_blobs, write_trees};

/// A larger file is written as binary, because a diff of its lines could take minutes.
const LARGEST_TEXT: i64 = 8 << 20;

/// Works in memory from stored files alone, so no `.git`, attribute or ignore rule has a say.
pub fn patch(store: &Store, base: &Snapshot, changes: &Changes) -> Result<Vec<u8>> {
    let before = base.tree.load(store)?;
    let after = before.clone().with(changes);
    let changes = before.changes_to(&after);

    super::trust_object_ids();
    let odb = Odb::new_ext(format_of(&base.sha))?;
    odb.add_new_mempack_backend(1)?;
    let repository = Repository::from_odb(odb)?;
    let odb = repository.odb()?;
    let side = |tree: &Tree| -> Result<git2::Tree> {
        let write = &mut |kind, bytes: &[u8]| Ok(odb.write(kind, bytes)?);
        let changed = changes.paths().filter_map(|path| Some((path, tree.get(path)?)));
        Ok(repository.find_tree(write_trees(&write_blobs(store, changed, write)?, write)?)?)
    };
    let mut options = DiffOptions::new();
    options.show_binary(true).max_size(LARGEST_TEXT).id_abbrev(12);
    let diff = repository.diff_tree_to_tree(Some(&side(&before)?), Some(&side(&after)?), Some(&mut options))?;

    let mut text = Vec::new();
    diff.print(DiffFormat::Patch, |_, _, line| {
        if let origin @ ('+' | '-' | ' ') = line.origin() {
            text.push(origin as u8);
        }
        text.extend(line.content());
        true
    })?;
    Ok(text)
}
