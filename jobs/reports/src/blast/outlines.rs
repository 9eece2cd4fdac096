//! Maps of a work tree and of a stored one. Each distinct file is parsed once.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use retro_orchestrator::{Job, Plan, Spec, blocking};
use retro_store::{Digest, Store, TreeId};
use retro_tasksets::code::{CodeMap, Outline};
use retro_tasksets::git::Changed;

/// A file that a change has removed is in the map, so that what needed it is found.
pub(super) async fn of_folder(plan: &Plan, folder: &Path, paths: &[String], changes: &[Changed]) -> Result<CodeMap> {
    let mut jobs = Vec::new();
    for path in paths.iter().filter(|path| Outline::format_of(path).is_some()) {
        let whole = folder.join(path);
        let Ok(digest) = fs::File::open(&whole).and_then(Digest::of_reader) else { continue };
        jobs.push((path.clone(), plan.add(Parse { path: path.clone(), whole, digest })));
    }
    let removed =
        changes.iter().filter_map(|it| Some((it.path.clone(), Arc::new(Outline::of(&it.path, it.removed.as_ref()?)))));
    let mut outlines = Vec::from_iter(removed);
    for (path, job) in jobs {
        outlines.push((path, job.output().await?));
    }
    blocking(move || Ok(CodeMap::new(outlines))).await
}

#[derive(Clone)]
struct Parse {
    path: String,
    whole: PathBuf,
    digest: Digest,
}

impl Job for Parse {
    type Output = Outline;
    const KIND: &str = "outline";
    const VERSION: u32 = Outline::VERSION;

    fn subject(&self) -> String {
        self.path.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("format", &Outline::format_of(&self.path)).param("content", &self.digest);
    }

    async fn run(&self, _: &Store) -> Result<Outline> {
        let Self { path, whole, digest } = self.clone();
        blocking(move || {
            let content = fs::read(&whole).unwrap_or_default();
            ensure!(
                Digest::of(&content) == digest,
                "{} changed while it was read\nhint: run the command again",
                whole.display()
            );
            Ok(Outline::of(&path, &content))
        })
        .await
    }
}

/// Tasks of one repository share most of their files.
#[derive(Default)]
pub struct StoredMaps(Mutex<HashMap<(String, Digest), Arc<Outline>>>);

impl StoredMaps {
    pub fn of_tree(&self, store: &Store, tree: TreeId) -> Result<CodeMap> {
        let (tree, mut outlines) = (tree.load(store)?, Vec::new());
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (path, entry) in tree.iter() {
            let Some(key) = Outline::format_of(path).map(|format| (format.to_owned(), entry.digest)) else { continue };
            let cached = known().get(&key).cloned();
            let outline = cached
                .map_or_else(|| store.get(entry.digest).map(|content| Arc::new(Outline::of(path, &content))), Ok)?;
            known().insert(key, outline.clone());
            outlines.push((path.to_owned(), outline));
        }
        Ok(CodeMap::new(outlines))
    }
}
