//! A task's readable folder: what an agent may know in `public/`, and the rest in `private/`.

use std::fs;

use anyhow::{Context, Result, bail};
use retro_agents::Host;
use retro_agents::llm::Llm;
use retro_store::{At, Digest, Entry, Folder, Store, Tree};
use retro_tasksets::Task;
use retro_tasksets::authored::{ScorerPackage, is_litter, stored, stored_json};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::Taskset;

pub fn publish(taskset: &Taskset, task: &Task) -> Result<()> {
    let files = files(&taskset.store, task)?;
    if difference(taskset, task, &files).is_some() {
        let path = taskset.path(&folder_of(task));
        path.exists().then(|| fs::remove_dir_all(&path)).transpose().at(&path)?;
    }
    taskset.publish(
        &folder_of(task),
        files.iter().fold(Folder::default(), |folder, (path, entry)| folder.entry(path, entry)),
    )
}

pub fn recheck(taskset: &Taskset, task: &Task, host: &Host) -> Result<()> {
    if let Some(file) = difference(taskset, task, &files(&taskset.store, task)?) {
        bail!(
            "{} is not as it was published\nhint: run the same `taskset build` again, which restores it at no cost",
            taskset.path(&folder_of(task)).join(file).display()
        );
    }
    let judge = ScorerPackage::load(&taskset.store, task.scorer)?.model.map(|model| Llm::named(host, &model));
    judge.transpose().map(drop).with_context(|| format!("cannot reach the judge of the task {}", task.task_id))
}

/// Mends the stored scorer from its readable copy, as far as that is whole.
pub fn restore_scorer(taskset: &Taskset, task: &Task) -> Result<()> {
    published(taskset, task).try_for_each(|(_, content)| Ok(taskset.store.put(&content).map(drop)?))
}

fn folder_of(task: &Task) -> String {
    format!("tasks/{}", task.task_id)
}

fn files(store: &Store, task: &Task) -> Result<Tree> {
    let (public, mut files) = (task.record(), Tree::default());
    let mut provenance = json!({
        "schema_version": "retro-task-provenance-v1",
        "source_id": task.source_id,
        "outcome_sha": task.outcome_sha,
        "scorer_package_sha256": task.package_sha256(),
        "fairness": task.evidence,
        "base_bundle_sha256": task.assignment.base.tree,
        "public_task_sha256": Digest::of_json(&public),
    });
    match &task.authorship {
        None => files.insert("private/scorer/scorer.json", Entry::file(task.scorer)),
        Some(authorship) => {
            provenance["task_definition"] = store.get_json::<Value>(authorship.definition)?;
            provenance["audit"] = store.get_json::<Value>(authorship.audit)?;
            files.add_below("private/scorer", &ScorerPackage::load(store, task.scorer)?.files);
            files.insert("private/scorer-record.json", Entry::file(task.scorer));
            files.insert("private/scorer-validation.json", Entry::file(authorship.validation));
        }
    }
    files.extend([
        ("public/task.json", stored_json(store, &public)?),
        ("public/environment.json", stored_json(store, &public["environment"])?),
        ("public/prompt.txt", stored(store, format!("{}\n", task.assignment.prompt))?),
        ("private/provenance.json", stored_json(store, &provenance)?),
    ]);
    Ok(files)
}

/// A file that is missing, changed or new.
fn difference(taskset: &Taskset, task: &Task, files: &Tree) -> Option<String> {
    let digests = published(taskset, task).map(|(path, content)| (path, Entry::file(Digest::of(content))));
    let expected = Tree::from_iter(files.iter().map(|(path, entry)| (path, Entry::file(entry.digest))));
    expected.changes_to(&digests.collect()).paths().next().map(Into::into)
}

fn published(taskset: &Taskset, task: &Task) -> impl Iterator<Item = (String, Vec<u8>)> {
    let folder = taskset.path(&folder_of(task));
    WalkDir::new(&folder).into_iter().flatten().filter_map(move |file| {
        let name = file.path().strip_prefix(&folder).ok()?.to_str().filter(|name| !is_litter(name))?;
        Some((name.into(), fs::read(file.path()).ok()?))
    })
}
