//! The source files of a work tree.

use std::path::Path;

use ignore::WalkBuilder;

/// Sorted, from `root`. Without links, hidden files, those that git ignores, and the folders of these names.
pub fn files_in(root: &Path, left_out: &[String]) -> Vec<String> {
    let (left_out, mut walk) = (left_out.to_vec(), WalkBuilder::new(root));
    walk.require_git(false).git_global(false).parents(false).ignore(false);
    walk.filter_entry(move |entry| !left_out.iter().any(|name| entry.file_name() == name.as_str()));
    let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let mut paths =
        Vec::from_iter(files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_str()?.to_owned())));
    paths.sort_unstable();
    paths
}
