//! `retro cache`: what the archive and its images take, and what can go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use retro_benchmark::{Build, Vault};
use retro_containers::{Engine, OwnImage};
use retro_orchestrator::cache::{self, Holding, Rules, Sweep, Tally, Verified};
use retro_store::{At, Digest, Lease, Object, Store};
use serde::Serialize;
use walkdir::WalkDir;

/// The kinds of jobs whose outputs were paid for.
const PAID: [&str; 6] = {
    let [attempt, definer, builder, auditor] = retro_benchmark::PAID_KINDS;
    [attempt, definer, builder, auditor, retro_archive::answer::PAID_KIND, retro_learning::mining::PAID_KIND]
};

/// The archive, as a clean-up sees it.
#[derive(Serialize)]
pub struct Survey {
    /// Never removed.
    pub data: BTreeMap<&'static str, Tally>,
    pub cache: BTreeMap<&'static str, Tally>,
    /// What the clean-up removes.
    pub garbage: BTreeMap<&'static str, Tally>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    sweep: Sweep,
    #[serde(skip)]
    doomed: Vec<Doomed>,
}

enum Doomed {
    Image(OwnImage),
    Copy(PathBuf),
}

impl Survey {
    /// `max_bytes` is for the store and the images together.
    pub async fn take(store: &Store, engine: &Engine, unused_since: Timestamp, max_bytes: Option<u64>) -> Result<Self> {
        let (published, mut warnings) = (mentioned_in(&store.root().join("benchmarks"))?, Vec::new());
        let is_published = |id: &String| Digest::all_in(id.as_bytes()).any(|digest| published.contains(&digest));
        let images = engine.own_images().await.unwrap_or_else(|error| {
            warnings.push(format!("images are left out: {}", error.to_string().lines().next().unwrap_or_default()));
            Vec::new()
        });
        let needed =
            Vec::from_iter(images.iter().filter(|image| is_published(&image.id)).map(|image| image.layers.clone()));

        let (mut holdings, mut things) = (Vec::new(), Vec::new());
        for image in images {
            let is_data = needed.iter().any(|layers| layers.starts_with(&image.layers));
            let used_at = Timestamp::from_second(image.created)?;
            holdings.push(Holding { class: "images", is_data, used_at, bytes: image.bytes, mentions: Vec::new() });
            things.push(Doomed::Image(image));
        }
        for (path, copy) in Vault::records(store) {
            let (metadata, is_data) = (path.metadata().at(&path)?, copy.image_ids.iter().any(is_published));
            let used_at = metadata.modified().at(&path)?.try_into()?;
            holdings.push(Holding {
                class: "image copies",
                is_data,
                used_at,
                bytes: metadata.len(),
                mentions: copy.objects(),
            });
            things.push(Doomed::Copy(path));
        }

        let sweep = Sweep::plan(store, &Rules { data_kinds: &PAID, published, unused_since, max_bytes }, holdings)?;
        let places = sweep.doomed_foreign();
        let doomed =
            things.into_iter().enumerate().filter(|(place, _)| places.contains(place)).map(|(_, it)| it).collect();
        let (data, cache, garbage) = (sweep.data.clone(), sweep.cache.clone(), sweep.garbage.clone());
        Ok(Self { data, cache, garbage, warnings, sweep, doomed })
    }

    /// The lease must be older than the survey.
    pub async fn clean_up(&mut self, store: &Store, engine: &Engine, sole: &Lease) -> Result<()> {
        // An engine keeps an image until those on top of it are gone.
        self.doomed.sort_by_key(|it| if let Doomed::Image(image) = it { usize::MAX - image.layers.len() } else { 0 });
        for doomed in &self.doomed {
            match doomed {
                Doomed::Copy(path) => fs::remove_file(path).at(path)?,
                Doomed::Image(image) => {
                    if let Err(error) = engine.remove_image(image).await {
                        self.warnings.extend(error.to_string().lines().next().map(Into::into));
                        let tally = self.garbage.entry("images").or_default();
                        *tally = Tally { count: tally.count - 1, bytes: tally.bytes - image.bytes };
                    }
                }
            }
        }
        self.sweep.carry_out(store, sole)
    }
}

/// Also checks that every published task and copy of an image has its objects.
pub fn verify(store: &Store, progress: impl Fn(u64, u64)) -> Result<Verified> {
    let mut verified = cache::verify(store, progress)?;
    let is_whole = |objects: &[Object]| store.closure(objects).is_ok_and(|all| all.into_iter().all(|it| store.has(it)));
    for (taskset, build) in Build::all(store)? {
        for task in &build.tasks {
            let objects = task
                .assignment
                .base
                .objects()
                .into_iter()
                .chain(task.solution.objects())
                .chain([Object::Blob(task.scorer)]);
            if !is_whole(&Vec::from_iter(objects)) {
                verified.problems.push(format!("the task {} of {} lacks an object", task.task_id, taskset.name()));
            }
        }
    }
    for (path, copy) in Vault::records(store) {
        if !copy.objects().into_iter().all(|object| store.has(object)) {
            verified.problems.push(format!("the copy of an image {} lacks an object", path.display()));
        }
    }
    Ok(verified)
}

/// The digests in the JSON files below `folder`. One that cannot be read stops the clean-up, as it may hold any.
fn mentioned_in(folder: &Path) -> Result<BTreeSet<Digest>> {
    let mut digests = BTreeSet::new();
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|it| !is_laid_out_tree(it.path())) {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound) => continue,
            entry => entry.at(folder)?,
        };
        if entry.file_type().is_file() && entry.path().extension().is_some_and(|it| it == "json") {
            digests.extend(Digest::all_in(&fs::read(entry.path()).at(entry.path())?));
        }
    }
    Ok(digests)
}

fn is_laid_out_tree(path: &Path) -> bool {
    path.ends_with("repo/base") || path.ends_with("repo/outcome")
}
