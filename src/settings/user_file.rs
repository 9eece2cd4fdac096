//! Changes the user's `config.toml`, and leaves the rest of it as it is.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use retro_archive::catalog::Policy;
use serde_json::{Map, Value};
use toml_edit::{ArrayOfTables, DocumentMut, Item};

/// The keys of upstream's `config.json` that mean the same here.
const SHARED_KEYS: [&str; 7] =
    ["archive_root", "dashboard_dir", "sync_interval_seconds", "exclude_tags", "disabled_rules", "rules", "projects"];
pub(super) const TAKEN_OVER: &str = "took_over";

pub type Keys = Map<String, Value>;

pub struct UserFile {
    pub path: PathBuf,
    pub(super) data_folder: PathBuf,
}

impl UserFile {
    /// Nothing is written if `change` fails.
    pub fn change(&self, change: impl FnOnce(&mut Keys) -> Result<()>) -> Result<()> {
        let cannot_write = |error: anyhow::Error| {
            anyhow!("cannot change {}: {error}\nhint: check that file and its permissions", self.path.display())
        };
        let open = || -> Result<(File, DocumentMut, Keys)> {
            fs::create_dir_all(self.data_folder.join("state"))?;
            let lock = File::options().append(true).create(true).open(self.data_folder.join("state/archive.lock"))?;
            lock.lock()?;
            let text = if self.path.exists() { fs::read_to_string(&self.path)? } else { String::new() };
            Ok((lock, text.parse()?, toml::from_str(&text)?))
        };
        let (_lock, mut document, before) = open().map_err(cannot_write)?;
        let mut after = before.clone();
        change(&mut after)?;
        let mut write = || -> Result<()> {
            for (key, value) in after.iter().filter(|(key, value)| before.get(*key) != Some(value)) {
                let kept =
                    before.get(key).and_then(Value::as_array).zip(document.get(key).and_then(Item::as_array_of_tables));
                let item = item(value, kept)?;
                match (item, document.get_mut(key).and_then(Item::as_table_mut)) {
                    (Some(Item::Table(fields)), Some(table)) => {
                        let changed = fields.into_iter().filter(|(name, _)| before[key][&**name] != value[&**name]);
                        changed.for_each(|(name, item)| table[&name] = item);
                    }
                    (Some(item), _) => document[key] = item,
                    (None, _) => drop(document.remove(key)),
                }
            }
            Ok(retro_store::replace_users_file(&self.path, document.to_string().as_bytes())?)
        };
        if after == before { Ok(()) } else { write().map_err(cannot_write) }
    }

    pub fn change_policy(&self, change: impl FnOnce(&mut Policy) -> Result<()>) -> Result<()> {
        self.change(|keys| {
            let mut policy: Policy = serde_json::from_value(keys.clone().into())?;
            let before = serde_json::to_value(&policy)?;
            change(&mut policy)?;
            policy
                .check()
                .map_err(|error| anyhow!("cannot use {}: {error:#}\nhint: correct that file", self.path.display()))?;
            let Value::Object(after) = serde_json::to_value(policy)? else { unreachable!("it is a struct") };
            keys.extend(after.into_iter().filter(|(key, value)| before[key] != *value));
            Ok(())
        })
    }

    /// Copies the settings of the Python `retro`, so that its exclusions keep holding. Its file is not changed.
    pub(super) fn take_over(&self, upstream: &std::path::Path) -> Result<()> {
        let read = || -> Result<Keys> {
            let mut theirs: Value = serde_json::from_str(fs::read_to_string(upstream)?.trim_start_matches('\u{feff}'))?;
            drop_nulls(&mut theirs);
            serde_json::from_value::<Policy>(theirs.clone())?;
            Ok(serde_json::from_value(theirs)?)
        };
        let theirs = read().map_err(|error| {
            anyhow!("cannot take over {}: {error}\nhint: correct or remove that file", upstream.display())
        })?;
        // The usual archive may hold tasksets already, which must not drop out of sight.
        let is_usual_in_use = self.data_folder.join("rollout-memory/store").exists();
        self.change(|ours| {
            for (key, value) in theirs.into_iter().filter(|(key, _)| SHARED_KEYS.contains(&key.as_str())) {
                match (ours.get_mut(&key), value) {
                    (Some(Value::Array(list)), Value::Array(mut more)) => {
                        more.retain(|new| {
                            !list.iter().any(|old| old.get("id").unwrap_or(old) == new.get("id").unwrap_or(new))
                        });
                        list.extend(more);
                    }
                    (None, value) if key != "archive_root" || !is_usual_in_use => drop(ours.insert(key, value)),
                    _ => {}
                }
            }
            ours.insert(TAKEN_OVER.into(), upstream.to_string_lossy().into());
            Ok(())
        })
    }
}

/// `None` for an empty list or table. A table of `kept` whose id is still there keeps its comments.
fn item(value: &Value, kept: Option<(&Vec<Value>, &ArrayOfTables)>) -> Result<Option<Item>> {
    let inline =
        |value: &Value| serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new()).map(Item::from);
    let table = |value: &Value| inline(value)?.into_table().ok().context("it is not a table");
    Ok(Some(match value {
        Value::Array(list) if list.first().is_some_and(Value::is_object) => {
            let same = |new: &Value| {
                let is_same =
                    |old: &Value| old["id"] == new["id"] && (old["enabled"] == false) == (new["enabled"] == false);
                kept.and_then(|(values, tables)| tables.get(values.iter().position(is_same)?)).cloned()
            };
            list.iter().map(|new| same(new).map_or_else(|| table(new), Ok)).collect::<Result<ArrayOfTables>>()?.into()
        }
        Value::Array(list) if list.is_empty() && kept.is_some() => return Ok(None),
        Value::Object(_) => table(value)?.into(),
        _ => inline(value)?,
    }))
}

/// TOML has none.
pub(super) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
