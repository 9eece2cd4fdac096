//! Checks what an extension wrote, and publishes it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use retro_agents::sessions::normalized::Line;
use retro_agents::sessions::{Hints, files_below};
use retro_store::{At, Store};
use serde::de::IgnoredAny;

use super::raw::{Change, RawFolder};
use crate::{Key, Layout};

/// `retro` writes these itself.
const RESERVED: [&str; 3] = ["import_meta.json", "repo_start.json", "repo_end.json"];

pub(super) fn validate(staged: &Path, key: &Key) -> Result<()> {
    // The walk follows no link, so one that points out of the folder is simply not there.
    let names = HashSet::<_>::from_iter(files_below(staged, "")?.into_iter().map(|file| file.name));
    let (raw, events) = (format!("raw/{key}/"), format!("normalized/{key}.events.jsonl"));
    ensure!(names.contains(&events), "it wrote no {events}");
    ensure!(names.len() > 1, "it wrote no file in {raw}");
    for name in names.iter().filter(|name| **name != events) {
        let inside = name.strip_prefix(&raw).with_context(|| format!("it wrote {name}, outside {raw}"))?;
        ensure!(!RESERVED.contains(&inside), "it wrote {name}, which is retro's own");
    }
    let mut ids = HashSet::new();
    for (number, line) in (1..).zip(BufReader::new(File::open(staged.join(&events))?).lines()) {
        let mut check = |line: &str| {
            let event: Line<BTreeMap<String, IgnoredAny>> = serde_json::from_str(line)?;
            ensure!(event.host == key.host() && event.session_id == key.id(), "it is not of {key}");
            ensure!(names.contains(&*event.raw_ref.path), "its raw_ref names no file that was written");
            ensure!(ids.insert(event.event_id.into_owned()), "its event_id is not unique");
            Ok(())
        };
        let checked = line.map_err(Into::into).and_then(|it| if it.trim().is_empty() { Ok(()) } else { check(&it) });
        checked.with_context(|| format!("line {number} of {events}"))?;
    }
    Ok(())
}

/// Renaming the events is the one step that makes the new session the archive's. Raw files go first, and
/// only add to what was there.
pub(super) fn publish(store: &Store, staged: &Path, key: &Key, program: &Path, hints: Hints) -> Result<Change> {
    let (from, to) = (Layout(staged), Layout(store.root()));
    let (folder, is_new) = (RawFolder::lock(store, key)?, !to.normalized(key).exists());
    let mut change = Change::Unchanged;
    for file in files_below(&from.raw(key), "").at(staged)? {
        change = change.max(match folder.take(&file)? {
            Change::New if !is_new => Change::Grew,
            its => its,
        });
    }
    folder.describe(program, hints, change)?;
    let (events, published) = (from.normalized(key), to.normalized(key));
    fs::set_permissions(&events, Permissions::from_mode(0o600)).at(&events)?;
    fs::create_dir_all(published.with_file_name("")).and_then(|()| fs::rename(events, &published)).at(&published)?;
    Ok(change)
}
