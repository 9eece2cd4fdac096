//! One package of a stored tree, and the files that describe it.

use anyhow::Result;
use retro_store::{Store, Tree};
use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) struct Package<'a> {
    pub store: &'a Store,
    /// The whole repository.
    pub tree: &'a Tree,
    /// Empty, or ending in `/`.
    pub folder: &'a str,
}

impl<'a> Package<'a> {
    /// `path` is relative to the repository.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = self.tree.get(path).map(|entry| self.store.get(entry.digest)).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()))
    }

    /// A file in the package's own folder.
    pub fn own(&self, name: &str) -> Result<Option<String>> {
        self.text(&self.path(name))
    }

    /// Null if it is absent or malformed. The project's own tools then say what is wrong with it.
    pub fn data(&self, path: &str) -> Result<Value> {
        let text = self.text(path)?.unwrap_or_default();
        Ok(if path.ends_with(".json") { serde_json::from_str(&text).ok() } else { toml::from_str(&text).ok() }
            .unwrap_or_default())
    }

    pub fn path(&self, name: &str) -> String {
        join(self.folder, name)
    }

    /// The first of `names` in the package's folder, or else in the nearest one above.
    pub fn nearest(&self, names: &[&str]) -> Option<String> {
        let mut paths =
            folders_above(self.folder).flat_map(|folder| names.iter().map(move |name| format!("{folder}{name}")));
        paths.find(|path| self.tree.contains(path))
    }

    /// The paths inside the package.
    pub fn paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let folder = self.folder;
        self.tree.paths().filter(move |path| path.starts_with(folder))
    }
}

/// The folders that `path` is in, innermost first. Each is empty or ends in `/`.
pub(crate) fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..=end]).chain([""])
}

pub(crate) fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |end| end + 1)]
}

pub(crate) fn file_name(path: &str) -> &str {
    &path[folder_of(path).len()..]
}

/// Resolves `.` and `..`, which cannot leave the repository.
pub(crate) fn join(folder: &str, relative: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The strings of an array.
pub(crate) fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The entries of an object.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
