//! Which files and lines have changed, in a work tree or in a patch.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, anyhow};
use git2::{Delta, Diff, DiffOptions, Patch};

use super::{cannot_open, cannot_read, trust_object_ids};

pub struct Changed {
    pub path: String,
    /// As they are numbered now. `None` is all of them.
    pub lines: Option<Vec<RangeInclusive<u32>>>,
    /// What it held, if it is gone.
    pub removed: Option<Vec<u8>>,
}

/// From where `revision` and `HEAD` parted, to the work tree, with untracked files. Only those in `folder`, and named
/// from there.
pub fn changed_since(folder: &Path, revision: &str) -> Result<Vec<Changed>> {
    trust_object_ids();
    let repository = git2::Repository::discover(folder).map_err(cannot_open(folder))?;
    let commit = |name: &str| repository.revparse_single(name)?.peel_to_commit();
    let named = commit(revision).map_err(|error| {
        anyhow!("{revision} is no commit here: {}\nhint: name one, such as HEAD~1 or main", error.message())
    })?;
    let top = repository.workdir().and_then(|top| top.canonicalize().ok()).unwrap_or_default();
    let read = || {
        let base = repository.merge_base(named.id(), commit("HEAD")?.id()).unwrap_or(named.id());
        let mut options = DiffOptions::new();
        options.context_lines(0).include_untracked(true).recurse_untracked_dirs(true).ignore_submodules(true);
        let diff = repository
            .diff_tree_to_workdir_with_index(Some(&repository.find_commit(base)?.tree()?), Some(&mut options))?;
        let mut changes = Vec::new();
        for (number, delta) in diff.deltas().enumerate() {
            let whole = top.join(delta.new_file().path().unwrap_or(Path::new("")));
            let Ok(path) = whole.strip_prefix(folder) else { continue };
            let (mut lines, mut removed) = (None, None);
            if delta.status() == Delta::Deleted {
                removed = Some(
                    repository.find_blob(delta.old_file().id()).map(|blob| blob.content().to_vec()).unwrap_or_default(),
                );
            } else if let Some(patch) = Patch::from_diff(&diff, number)?.filter(|_| delta.status() == Delta::Modified) {
                let hunks = (0..patch.num_hunks()).filter_map(|number| patch.hunk(number).ok());
                lines = Some(
                    hunks.map(|(it, _)| it.new_start()..=it.new_start() + it.new_lines().saturating_sub(1)).collect(),
                );
            }
            changes.push(Changed { path: path.to_string_lossy().into(), lines, removed });
        }
        Ok(changes)
    };
    read().map_err(cannot_read(folder))
}

/// The files that a patch changes.
pub fn paths_in(patch: &str) -> Vec<String> {
    let diff = Diff::from_buffer(patch.as_bytes()).ok();
    diff.iter()
        .flat_map(Diff::deltas)
        .filter_map(|delta| Some(delta.old_file().path()?.to_string_lossy().into()))
        .collect()
}
