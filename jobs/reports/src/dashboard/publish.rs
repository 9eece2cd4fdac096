//! Writes the site's files, as jobs, and removes those that have gone from it. It removes nothing that it did not write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use retro_agents::sessions::Stamp;
use retro_orchestrator::{Handle, Job, Plan, Spec, blocking};
use retro_store::{At, Digest, Store, read_json};
use serde::{Deserialize, Serialize};

use super::{File, Press};
use crate::templates;

pub(super) const INDEX: &str = "index.html";
const MANIFEST: &str = "site.json";
/// A page that is open keeps the data that it began with, for one more build.
pub(super) const DATA: &str = "data/";

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    schema_version: u32,
    files: BTreeSet<String>,
    earlier_data: BTreeSet<String>,
}

pub(super) struct Publisher<'a> {
    pub plan: &'a Plan,
    folder: Arc<Path>,
    press: Press,
    before: Manifest,
    jobs: Vec<Handle<Written>>,
}

type Written = BTreeMap<String, Option<Stamp>>;
type Render = dyn Fn(&Press, &Store) -> Result<Vec<File>> + Send + Sync;

impl<'a> Publisher<'a> {
    pub fn open(plan: &'a Plan, folder: &Path, press: Press) -> Result<Self> {
        let before = read_json(&folder.join(MANIFEST))?;
        // The Python retro's site has that link.
        let is_free = before.is_some()
            || folder.join("current").is_symlink()
            || fs::read_dir(folder).is_ok_and(|mut it| it.next().is_none());
        ensure!(
            is_free || !folder.exists(),
            "{} has other files\nhint: give --out a new or empty folder",
            folder.display()
        );
        if before.is_none() {
            write(
                &folder.join(MANIFEST),
                &serde_json::to_string(&Manifest { schema_version: 1, ..Manifest::default() })?,
            )?;
        }
        Ok(Self { plan, folder: folder.into(), press, before: before.unwrap_or_default(), jobs: Vec::new() })
    }

    /// `state` covers all that `render` reads.
    pub fn add(
        &mut self,
        name: String,
        state: &impl Serialize,
        render: impl Fn(&Press, &Store) -> Result<Vec<File>> + Send + Sync + 'static,
    ) {
        let state = Digest::of_json(&(state, templates::digest(), self.folder.to_string_lossy()));
        let job =
            Pages { name, state, folder: self.folder.clone(), press: self.press.clone(), render: Arc::new(render) };
        self.jobs.push(self.plan.add(job));
    }

    /// For a page whose content is at hand.
    pub fn page(&mut self, path: String, template: &'static str, section: &'static str, content: &impl Serialize) {
        let content = serde_json::json!(content);
        let state = Digest::of(content.to_string());
        self.add(path.clone(), &state, move |press, _| Ok(vec![press.page(&*path, template, section, &content)?]));
    }

    /// Returns how many files the site has.
    pub async fn finish(self) -> Result<usize> {
        let mut files = BTreeSet::new();
        for job in &self.jobs {
            files.extend(job.output().await?.keys().cloned());
        }
        let Manifest { files: before, earlier_data, .. } = self.before;
        let replaced = BTreeSet::from_iter(before.difference(&files).filter(|path| path.starts_with(DATA)).cloned());
        let kept = if replaced.is_empty() { earlier_data.clone() } else { replaced };
        for path in before.union(&earlier_data).filter(|path| !files.contains(*path) && !kept.contains(*path)) {
            if Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
                let _ = fs::remove_file(self.folder.join(path));
                let _ = fs::remove_dir(self.folder.join(path).with_file_name(""));
            }
        }
        let count = files.len();
        write(
            &self.folder.join(MANIFEST),
            &serde_json::to_string(&Manifest { schema_version: 1, files, earlier_data: kept })?,
        )?;
        Ok(count)
    }
}

/// In one step.
fn write(path: &Path, text: &str) -> Result<()> {
    let mut draft = PathBuf::from(path);
    draft.add_extension(format!("{}.tmp", std::process::id()));
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&draft, text));
    Ok(written.and_then(|()| fs::rename(&draft, path)).at(path)?)
}

#[derive(Clone)]
struct Pages {
    name: String,
    state: Digest,
    folder: Arc<Path>,
    press: Press,
    render: Arc<Render>,
}

impl Job for Pages {
    type Output = Written;
    const KIND: &str = "pages";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("name", &self.name).param("state", &self.state);
    }

    async fn run(&self, store: &Store) -> Result<Written> {
        let (Self { folder, press, render, .. }, store) = (self.clone(), store.clone());
        let save = move |(path, text): File| {
            write(&folder.join(&path), &text).map(|()| (path.clone(), Stamp::of(&folder.join(path))))
        };
        blocking(move || render(&press, &store)?.into_iter().map(save).collect()).await
    }

    fn still_holds(&self, written: &Written) -> bool {
        written.iter().all(|(path, stamp)| *stamp == Stamp::of(&self.folder.join(path)))
    }
}
