//! A run as files: what `jobs dump` writes, and all that its narrator can read. Secrets are redacted.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use retro_agents::secrets::Redactor;
use retro_orchestrator::history::{History, Run, log_folder};
use retro_orchestrator::{Entry, Event, RunId};
use retro_store::{Digest, Store};
use serde::Serialize;

use super::{Graph, RETRO_STAGE, Retro, Saved, line};

/// Of a longer output, this much of its end is given.
const LONGEST_OUTPUT: u64 = 16 << 20;

enum Content {
    Redacted(String),
    Blobs(Vec<Digest>),
    File(PathBuf),
}

pub struct Files {
    store: Store,
    redactor: Redactor,
    contents: BTreeMap<String, Content>,
    /// Each output's file, with its job or step.
    outputs: Vec<(String, String)>,
}

/// Where a batch's step prints to.
pub fn command_log(root: &Path, run: RunId, step: &str) -> PathBuf {
    log_folder(root, run).join(format!("{step}.log"))
}

impl Files {
    /// With the narration, if there is one.
    pub fn whole(store: &Store, history: &History, run: Run, redactor: &Redactor) -> Result<Self> {
        let (id, entries) = (run.id, history.all_entries(run.id)?);
        let mut files = Self::of(store, history, run, &entries, redactor)?;
        files.add_json("retro.json", &Retro::find(history, id)?);
        if let Some(Saved { prompt: Some(prompt), retro, .. }) = Saved::load(store.root(), id)? {
            let response = retro.narrative.map(|it| it.markdown()).or(retro.narration_error).unwrap_or_default();
            files.add_text("stages/retro/prompt.md", &prompt);
            files.add_text("stages/retro/response.md", &response);
        }
        Ok(files)
    }

    pub(super) fn of(
        store: &Store,
        history: &History,
        run: Run,
        entries: &[Entry],
        redactor: &Redactor,
    ) -> Result<Self> {
        let mut files =
            Self { store: store.clone(), redactor: redactor.clone(), contents: BTreeMap::new(), outputs: Vec::new() };
        let events = entries.iter().map(|entry| format!("{}\n", redactor.json(entry))).collect();
        files.contents.insert("events.jsonl".into(), Content::Redacted(events));
        files.add_text("graph.dot", &Graph::of_run(history, &run, entries, false)?.dot());
        files.add_json("run.json", &run);

        let mut by_stage = HashMap::<_, Vec<_>>::new();
        entries.iter().for_each(|entry| by_stage.entry(entry.stage_id()).or_default().push(entry));
        for stage in Retro::derive(&run, entries).stages {
            let (id, entries) = (&stage.stage_id, &by_stage[&Some(&*stage.stage_id)]);
            let visit = entries.iter().filter(|entry| entry.event == Event::StageStarted).count().max(1);
            let folder = format!("stages/{id}@{visit}");
            files.add_json(&format!("{folder}/status.json"), &stage);
            let log: String = entries.iter().map(|entry| format!("{} {}\n", entry.at, line(entry))).collect();
            files.add_text(&format!("{folder}/events.log"), &log);
            if command_log(store.root(), run.id, id).exists() {
                files.add_output(
                    format!("{folder}/output.log"),
                    id,
                    Content::File(command_log(store.root(), run.id, id)),
                );
            }
            for entry in entries {
                if let Event::Finished { job, trace, .. } = &entry.event
                    && !trace.logs.is_empty()
                {
                    let name = job.replace(|c: char| !c.is_alphanumeric() && !"-.".contains(c), "_");
                    files.add_output(format!("{folder}/{name:.200}.log"), job, Content::Blobs(trace.logs.clone()));
                }
            }
        }
        Ok(files)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.contents.keys().map(String::as_str)
    }

    /// Each job or step that printed something, with its file.
    pub fn outputs(&self) -> &[(String, String)] {
        &self.outputs
    }

    pub fn read(&self, path: &str) -> Option<String> {
        let bytes = match self.contents.get(path)? {
            Content::Redacted(text) => return Some(text.clone()),
            Content::File(path) => end_of(path, LONGEST_OUTPUT).ok(),
            Content::Blobs(blobs) => {
                blobs.iter().map(|blob| self.store.get(*blob).ok()).collect::<Option<Vec<_>>>().map(|it| it.concat())
            }
        };
        Some(bytes.map_or("(cleaned up)\n".into(), |bytes| self.redactor.text(&String::from_utf8_lossy(&bytes))))
    }

    /// Into a folder that is new or empty.
    pub fn write_to(&self, folder: &Path) -> Result<()> {
        let is_free = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
        ensure!(is_free, "{} is not empty\nhint: name a new folder with --output", folder.display());
        for name in self.paths() {
            let path = folder.join(name);
            let written = fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| fs::write(&path, self.read(name).unwrap_or_default()));
            written.map_err(|error| {
                anyhow!("cannot write {}: {error}\nhint: name another folder with --output", path.display())
            })?;
        }
        Ok(())
    }

    fn add_text(&mut self, path: &str, text: &str) {
        self.contents.insert(path.into(), Content::Redacted(self.redactor.text(text)));
    }

    fn add_json(&mut self, path: &str, value: &impl Serialize) {
        self.contents.insert(path.into(), Content::Redacted(format!("{:#}\n", self.redactor.json(value))));
    }

    fn add_output(&mut self, path: String, of: &str, content: Content) {
        self.outputs.push((of.into(), path.clone()));
        self.contents.insert(path, content);
    }
}

/// All but the narration's.
pub(super) fn own_entries(history: &History, run: RunId) -> Result<Vec<Entry>> {
    let entries = history.all_entries(run)?.into_iter();
    Ok(entries.take_while(|entry| entry.stage_id() != Some(RETRO_STAGE)).collect())
}

/// Its last `length` bytes.
pub fn end_of(path: &Path, length: u64) -> std::io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(length)))?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}
