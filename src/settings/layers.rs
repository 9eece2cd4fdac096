//! A file of settings, in TOML or, for `retro_config.yaml`, in YAML.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use retro_batch::nearest;
use serde_json::{Map, Value};

use super::user_file::drop_nulls;
use super::{File, PROJECT_KEYS, USER_KEYS};

/// In rising precedence.
const PROJECT_FILES: [&str; 2] = ["retro_config.yaml", ".retro/project.toml"];

/// The keys of some files, each of which has been checked.
#[derive(Clone, Default)]
pub(super) struct Layers(Map<String, Value>);

impl Layers {
    /// Those of the nearest folder, at or above `folder`, that has any.
    pub fn of_project(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().unwrap_or_default();
        let top = folder.ancestors().find(|it| PROJECT_FILES.iter().any(|name| it.join(name).exists()));
        let mut paths = top.into_iter().flat_map(|top| PROJECT_FILES.map(|name| top.join(name)));
        paths.try_fold(Self::default(), |below, path| Ok(below.under(Self::read(&path, &[])?)))
    }

    pub fn read(path: &Path, further_keys: &[&str]) -> Result<Self> {
        let unreadable = |cause: &dyn Display| {
            anyhow!(
                "cannot read {}: {}\nhint: correct or remove that file",
                path.display(),
                cause.to_string().trim_end()
            )
        };
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|error| unreadable(&error))?,
        };
        let is_yaml = path.extension().is_some_and(|it| it == "yaml");
        let mut keys: Value = match is_yaml {
            true => serde_saphyr::from_str(&text).map_err(|error| unreadable(&error))?,
            false => toml::from_str(&text).map_err(|error| unreadable(&error))?,
        };
        drop_nulls(&mut keys);
        let keys: Option<Map<_, _>> = serde_json::from_value(keys).map_err(|error| unreadable(&error))?;
        let (layer, known) = (Self(keys.unwrap_or_default()), [&PROJECT_KEYS, further_keys].concat());
        if let Some(key) = unknown_key(&layer.0, "", &known) {
            if USER_KEYS.contains(&key.as_str()) {
                bail!("{} cannot set {key}\nhint: move it to your own config.toml", path.display());
            }
            bail!("{} has the unknown key {key}\nhint: did you mean {}?", path.display(), nearest(&key, known));
        }
        // TOML's own message has the line.
        let file = if is_yaml { layer.file() } else { toml::from_str(&text).map_err(Into::into) };
        file.and_then(|file| file.learning.check()).map(|()| layer).map_err(|error| unreadable(&error))
    }

    /// A table of `above` adds to the one here, key by key.
    pub fn under(mut self, above: Self) -> Self {
        for (key, value) in above.0 {
            match (self.0.get_mut(&key), value) {
                (Some(Value::Object(table)), Value::Object(more)) => table.extend(more),
                (_, value) => drop(self.0.insert(key, value)),
            }
        }
        self
    }

    pub fn file(&self) -> Result<File> {
        Ok(serde_json::from_value(self.0.clone().into())?)
    }
}

/// As `table.key`. A table is looked into only if some of its keys are `known`.
fn unknown_key(table: &Map<String, Value>, prefix: &str, known: &[&str]) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        let (key, inside) = (format!("{prefix}{key}"), format!("{prefix}{key}."));
        match value.as_object() {
            Some(table) if known.iter().any(|known| known.starts_with(&inside)) => unknown_key(table, &inside, known),
            _ => (!known.contains(&&*key)).then_some(key),
        }
    })
}
