//! What depends on what in a tree of source files. It goes by names alone, with no compiler and no types.
//!
//! Each file is read by itself into an [`Outline`], which can be cached by its digest. A [`CodeMap`] then resolves the
//! names in all of them.

mod go;
mod javascript;
mod map;
mod outline;
mod python;
mod resolve;
mod rust;
mod walk;

use std::path::Path;

use ignore::WalkBuilder;
use tree_sitter::Node;

pub use self::map::{CodeMap, Function};
pub use self::outline::Outline;
use self::outline::{Import, Manifest};
use self::resolve::Index;
use self::walk::Definition;
use crate::package::file_name;
use crate::syntax::Parsed;

struct Language {
    extensions: &'static [&'static str],
    /// The files that name its packages.
    manifests: &'static [&'static str],
    manifest: fn(&str) -> Option<Manifest>,
    /// `None` if the node brings in no name.
    imports: fn(&Parsed, Node) -> Option<Vec<Import>>,
    definition: fn(&Parsed, Node) -> Option<Definition>,
    /// The file that an import's `from` leads to, from the file at a place.
    locate: fn(&Index, usize, &str) -> Option<usize>,
    /// Whether an import runs a whole file. Otherwise a file depends on those that define what it names.
    runs_imports: bool,
    is_entry_point: fn(&str) -> bool,
}

static LANGUAGES: [&Language; 4] = [&python::LANGUAGE, &rust::LANGUAGE, &go::LANGUAGE, &javascript::LANGUAGE];

impl Language {
    fn of_source(path: &str) -> Option<&'static Self> {
        let extension = path.rsplit_once('.')?.1;
        LANGUAGES.into_iter().find(|language| language.extensions.contains(&extension))
    }

    fn of_manifest(path: &str) -> Option<&'static Self> {
        LANGUAGES.into_iter().find(|language| language.manifests.contains(&file_name(path)))
    }

    fn is(&self, other: &Self) -> bool {
        self.extensions[0] == other.extensions[0]
    }
}

/// Sorted, from `root`. Without links, hidden files, those that git ignores, and the folders of these names.
pub fn files_in(root: &Path, left_out: &[String]) -> Vec<String> {
    let (left_out, mut walk) = (left_out.to_vec(), WalkBuilder::new(root));
    walk.require_git(false).git_global(false).parents(false).ignore(false);
    // A `build` or a `dist` that is a package or a module is source.
    let is_left_out = move |entry: &ignore::DirEntry| {
        left_out.iter().any(|name| entry.file_name() == name.as_str())
            && !["__init__.py", "mod.rs"].iter().any(|name| entry.path().join(name).exists())
    };
    walk.filter_entry(move |entry| !is_left_out(entry));
    let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let mut paths =
        Vec::from_iter(files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_str()?.to_owned())));
    paths.sort_unstable();
    paths
}

/// With no `/` at its end.
fn folder_of(path: &str) -> &str {
    crate::package::folder_of(path).trim_end_matches('/')
}
