//! The flat files, and the memories that they add up to.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashMap;
use retro_agents::sessions::Stamp;
use retro_archive::catalog::{self, Repository, read_text};
use retro_store::{At, Digest, read_json};
use retro_tasksets::tally;
use serde_json::Value;
use walkdir::WalkDir;

use super::record::VERSION;
use super::{Census, Memories, Memory, Reward, Source, Status};
use crate::mining::{Candidate, Mined, change_marker};

#[derive(Default)]
pub(super) struct Truth {
    pub memories: Vec<Memory>,
    /// The place of each id. Memories that were merged, and their candidates, have several.
    pub places: HashMap<String, usize>,
    /// Each with its memory's place.
    pub rewards: Vec<(usize, Reward)>,
    problems: Vec<String>,
    /// What each `origin_repo` that is a folder stands for.
    origins: HashMap<String, String>,
}

impl Memories {
    pub(super) fn items_path(&self) -> PathBuf {
        self.folder().join("items.jsonl")
    }

    pub(super) fn events_path(&self) -> PathBuf {
        self.folder().join("events.jsonl")
    }

    /// Changes when the memories may have.
    pub fn state(&self) -> Digest {
        let layout = self.layout();
        let files = [self.items_path(), self.events_path(), change_marker(layout), catalog::exclusions_path(layout)];
        Digest::of_json(&files.map(|path| Stamp::of(&path)))
    }

    /// Other lines stay as they are, even one that cannot be read.
    pub(super) fn save_items(&self, mut items: Vec<Memory>) -> Result<()> {
        let (path, mut lines) = (self.items_path(), String::new());
        let places = HashMap::from_iter(items.iter().enumerate().map(|(place, item)| (item.id.clone(), place)));
        for line in read_text(&path)?.lines() {
            let old = serde_json::from_str::<Memory>(line.trim_start_matches('\u{feff}')).ok();
            match old.and_then(|old| Some((&mut items[*places.get(&old.id)?], old))) {
                Some((new, old)) if (&new.text, &new.when_to_use) == (&old.text, &old.when_to_use) => {
                    new.created_at = new.created_at.into_iter().chain(old.created_at).min();
                }
                Some(_) => {}
                None => lines.extend([line, "\n"]),
            }
        }
        Ok(self.store.write_durably(&path, (lines + &as_lines(&items)?).as_bytes())?)
    }

    pub(super) fn append_events(&self, rewards: &[Reward]) -> Result<()> {
        let path = self.events_path();
        // A line that was torn must not swallow the next.
        let is_torn = fs::read(&path).is_ok_and(|bytes| bytes.last().is_some_and(|byte| *byte != b'\n'));
        let lines = [if is_torn { "\n" } else { "" }, &as_lines(rewards)?].concat();
        let mut file = File::options().append(true).create(true).open(&path).at(&path)?;
        Ok(file.write_all(lines.as_bytes()).and_then(|()| file.sync_data()).at(&path)?)
    }
}

fn as_lines(values: &[impl serde::Serialize]) -> Result<String> {
    values.iter().map(|value| Ok(serde_json::to_string(value)? + "\n")).collect()
}

impl Truth {
    pub fn read(files: &Memories) -> Result<Self> {
        let mut truth = Self::default();
        truth.each_line(&files.items_path(), |truth, line| {
            let item = serde_json::from_str::<Memory>(line)?;
            ensure!(item.schema_version <= VERSION, "a newer retro wrote it");
            ensure!(!item.text.trim().is_empty(), "it has no text");
            truth.add(item, None);
            Ok(())
        })?;
        truth.add_mined(files)?;
        truth.each_line(&files.events_path(), |truth, line| {
            let reward = Reward::from_event(serde_json::from_str::<Value>(line)?).transpose()?;
            if let Some((place, reward)) = reward.and_then(|it| Some((*truth.places.get(&it.memory_id)?, it))) {
                truth.memories[place].apply(&reward);
                truth.rewards.push((place, reward));
            }
            Ok(())
        })?;
        Ok(truth)
    }

    fn each_line(&mut self, path: &Path, take: impl Fn(&mut Self, &str) -> Result<()>) -> Result<()> {
        let text = read_text(path)?;
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            if let Some(Err(error)) = (!line.trim().is_empty()).then(|| take(self, line)) {
                self.problems.push(format!("{}:{number} is passed over: {error}", path.display()));
            }
        }
        Ok(())
    }

    fn add_mined(&mut self, files: &Memories) -> Result<()> {
        let excluded: BTreeSet<String> = read_json(&catalog::exclusions_path(files.layout()))?.unwrap_or_default();
        let found = WalkDir::new(files.store.root().join("mined")).min_depth(3).sort_by_file_name().into_iter();
        for file in found.flatten().filter(|file| file.path().extension().is_some_and(|it| it == "json")) {
            let read = || {
                let mined: Mined = serde_json::from_slice(&fs::read(file.path())?)?;
                ensure!(mined.schema_version <= Mined::VERSION, "a newer retro wrote it");
                Ok(mined)
            };
            let passed_over =
                |error: &_| self.problems.push(format!("{} is passed over: {error}", file.path().display()));
            let Ok(mined) = read().inspect_err(passed_over) else { continue };
            let key = format!("{}/{}", mined.host, mined.session_id);
            // Upstream writes a placeholder where it finds nothing.
            let is_real = |it: &Candidate| mined.schema_version > 0 || it.priority > 1;
            for it in mined.candidates.iter().filter(|it| !excluded.contains(&key) && is_real(it)).cloned() {
                let Candidate { kind, scope, text, origin_repo, confidence, priority, risk, structured, .. } = it;
                let memory = Memory {
                    when_to_use: Some(it.when_to_use).filter(|when| !when.is_empty()),
                    evidence_refs: it.evidence_refs,
                    sessions: vec![key.clone()],
                    created_at: mined.session_ended_at,
                    updated_at: mined.session_ended_at,
                    ..Memory {
                        kind,
                        scope,
                        text,
                        origin_repo,
                        confidence,
                        priority,
                        risk,
                        structured,
                        ..Memory::default()
                    }
                };
                self.add(memory, Some(it.id));
            }
        }
        Ok(())
    }

    fn add(&mut self, mut memory: Memory, alias: Option<String>) {
        if let Some(folder) = memory.origin_repo.take_if(|origin| origin.starts_with('/')) {
            let name = |folder: &String| Repository::of(folder.as_ref()).names.remove(0);
            memory.origin_repo = Some(self.origins.entry(folder).or_insert_with_key(name).clone());
        }
        let mut memory = memory.sealed();
        let (by_content, end) = (memory.id_by_content(), self.memories.len());
        if memory.id.is_empty() {
            memory.id = by_content.clone();
        }
        let place = *self.places.entry(by_content).or_insert(end);
        for id in alias.into_iter().chain([memory.id.clone()]) {
            self.places.entry(id).or_insert(place);
        }
        match self.memories.get_mut(place) {
            Some(known) => known.absorb(memory),
            None => self.memories.push(memory),
        }
    }

    pub fn census(&self) -> Census {
        let suspects = self.memories.iter().filter(|memory| memory.status == Status::NeedsReview);
        Census {
            memories: self.memories.len(),
            by_status: tally(self.memories.iter().map(|memory| memory.status)),
            by_source: tally(self.memories.iter().map(|memory| memory.source)),
            rewards: self.rewards.len(),
            needs_review: suspects.filter_map(|it| Some((it.id.clone(), it.suspicion()?.into()))).collect(),
            problems: self.problems.clone(),
        }
    }
}

impl Memory {
    /// Takes in one with the same text. The elder's wording stays, since that is what was known at its date.
    fn absorb(&mut self, mut other: Self) {
        let is_elder = other.created_at.is_some_and(|theirs| self.created_at.is_none_or(|ours| theirs < ours));
        if is_elder && self.source == Source::Mined && other.source == Source::Mined {
            (other.id, other.status) = (self.id.clone(), other.status.max(self.status));
            std::mem::swap(self, &mut other);
        }
        self.sessions.extend(other.sessions.into_iter().filter(|key| !self.sessions.contains(key)).collect::<Vec<_>>());
        self.evidence_refs
            .extend(other.evidence_refs.into_iter().take(24usize.saturating_sub(self.evidence_refs.len())));
        (self.confidence, self.priority) = (self.confidence.max(other.confidence), self.priority.max(other.priority));
        self.updated_at = self.updated_at.max(other.updated_at);
    }
}
