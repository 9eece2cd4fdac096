//! All that the map needs of one file.

use serde::{Deserialize, Serialize};

use super::{Language, walk};
use crate::package::file_name;
use crate::syntax::Parsed;

#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    pub(super) lines: u32,
    pub(super) is_entry_point: bool,
    pub(super) imports: Vec<Import>,
    /// The first stands for the code outside any other. A file that is not analysed has none.
    pub(super) items: Vec<Item>,
    pub(super) manifest: Option<Manifest>,
}

/// The name that it binds, the file that it comes from, and a path from there.
///
/// The name is `*` for all of them, and empty if the file is only run. With no file, the path starts in this one.
#[derive(Serialize, Deserialize)]
pub(super) struct Import(pub String, pub String, pub String);

/// Its name, with any type that it belongs to before a dot; its first and last lines; and the paths that it mentions,
/// with spaces between them. A path that starts with a dot is a member of something unknown.
#[derive(Serialize, Deserialize)]
pub(super) struct Item(pub String, pub Role, pub [u32; 2], pub String);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    Function,
    Test,
    /// A type, a value, a field, or code outside any of those.
    Other,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub name: String,
    /// The files that its name may stand for.
    pub mains: Vec<String>,
    pub programs: Vec<String>,
    /// Patterns of imports, each with the path that it stands for.
    pub aliases: Vec<(String, String)>,
}

impl Outline {
    /// Raise it when the same file would give another outline.
    pub const VERSION: u32 = 1;

    /// What decides how a file is read, besides its content. `None` if it is of no use to a map.
    pub fn format_of(path: &str) -> Option<&str> {
        let manifest = Language::of_manifest(path).map(|_| file_name(path));
        manifest.or(Language::of_source(path).and(path.rsplit('.').next()))
    }

    pub fn of(path: &str, content: &[u8]) -> Self {
        let text = String::from_utf8_lossy(content);
        let text = text.trim_start_matches('\u{feff}');
        if let Some(language) = Language::of_manifest(path) {
            return Self { manifest: (language.manifest)(text), ..Self::default() };
        }
        let Some((language, parsed)) = Language::of_source(path).zip(Parsed::of(path, text.into())) else {
            return Self::default();
        };
        let (imports, items) = walk::read(language, path, &parsed);
        let is_entry_point = (language.is_entry_point)(text) || text.starts_with("#!/");
        Self { lines: text.lines().count() as u32, is_entry_point, imports, items, manifest: None }
    }
}

impl Import {
    pub fn new(name: &str, from: &str, path: &str) -> Self {
        Self(name.into(), from.into(), path.into())
    }
}

impl Item {
    /// The type that it belongs to, and its own name.
    pub fn names(&self) -> (Option<&str>, &str) {
        self.0.split_once('.').map_or((None, &*self.0), |(owner, name)| (Some(owner), name))
    }
}
