//! Changes as a patch that `git apply` takes.

use anyhow::Result;
use git2::{Diff, DiffFormat, DiffOptions, ObjectFormat, Odb, Repository};
use retro_store::{Changes, Entry, Kind, Store, Tree, TreeId};

use super::Snapshot;
use super::objects::{format_of, write_blobs, write_trees};

/// A larger file is written as binary, because a diff of its lines could take minutes.
const LARGEST_TEXT: i64 = 8 << 20;

/// Works in memory from stored files alone, so no `.git`, attribute or ignore rule has a say.
pub fn patch(store: &Store, base: &Snapshot, changes: &Changes) -> Result<Vec<u8>> {
    in_format(store, base.tree, format_of(&base.sha), changes)
}

/// For reading, where no commit is at hand.
pub fn patch_of(store: &Store, base: TreeId, changes: &Changes) -> Result<Vec<u8>> {
    in_format(store, base, ObjectFormat::Sha1, changes)
}

fn in_format(store: &Store, base: TreeId, format: ObjectFormat, changes: &Changes) -> Result<Vec<u8>> {
    let before = base.load(store)?;
    let after = before.clone().with(changes);
    let changes = before.changes_to(&after);

    let repository = in_memory(format)?;
    let side =
        |tree: &Tree| written(&repository, store, changes.paths().filter_map(|path| Some((path, tree.get(path)?))));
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

/// The inner error says why `patch` does not fit `tree`.
pub(crate) fn apply(store: &Store, tree: Tree, patch: &[u8]) -> Result<Result<Tree, String>> {
    let diff = match Diff::from_buffer(patch) {
        Ok(diff) => diff,
        Err(error) => return Ok(Err(error.message().into())),
    };
    let named = diff.deltas().flat_map(|delta| [delta.old_file(), delta.new_file()]);
    let mut changes = Changes(named.filter_map(|file| Some((file.path()?.to_str()?.to_owned(), None))).collect());
    let (repository, touched) = (in_memory(ObjectFormat::Sha1)?, tree.filtered(|path| changes.0.contains_key(path)));
    let index = match repository.apply_to_tree(&written(&repository, store, touched.iter())?, &diff, None) {
        Ok(index) => index,
        Err(error) => return Ok(Err(error.message().into())),
    };
    for file in index.iter() {
        let kind = match file.mode {
            0o100755 => Kind::Executable,
            0o120000 => Kind::Symlink,
            _ => Kind::File,
        };
        let (path, digest) =
            (String::from_utf8_lossy(&file.path), store.put(repository.find_blob(file.id)?.content())?);
        if path.split('/').any(|part| matches!(part, "" | "." | ".." | ".git")) {
            return Ok(Err(format!("{path} is no path in a repository")));
        }
        changes.0.insert(path.into(), Some(Entry { kind, digest }));
    }
    Ok(Ok(tree.with(&changes)))
}

fn in_memory(format: ObjectFormat) -> Result<Repository> {
    super::trust_object_ids();
    let odb = Odb::new_ext(format)?;
    odb.add_new_mempack_backend(1)?;
    Ok(Repository::from_odb(odb)?)
}

fn written<'a, 'b>(
    repository: &'a Repository,
    store: &Store,
    files: impl Iterator<Item = (&'b str, Entry)>,
) -> Result<git2::Tree<'a>> {
    let odb = repository.odb()?;
    let write = &mut |kind, bytes: &[u8]| Ok(odb.write(kind, bytes)?);
    Ok(repository.find_tree(write_trees(&write_blobs(store, files, write)?, write)?)?)
}
