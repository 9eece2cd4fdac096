//! A task's readable folder: what an agent may know in `public/`, and the rest in `private/`.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use retro_store::{Digest, Folder};
use retro_tasksets::{Task, WALL_TIME};
use serde_json::json;

use crate::Taskset;

const SCORER: &str = "private/scorer/scorer.json";

pub fn publish(taskset: &Taskset, task: &Task) -> Result<()> {
    let assignment = &task.assignment;
    let environment = json!({
        "image": assignment.blueprint.image.id,
        "platform": assignment.blueprint.image.platform,
        "setup_command": assignment.blueprint.setup,
        "network": "disabled",
        "limits": assignment.blueprint.limits,
        "env": BTreeMap::from_iter(assignment.blueprint.env.iter().chain(&assignment.env)),
    });
    let public = json!({
        "schema_version": "retro-benchmark-task-v1",
        "task_id": task.task_id,
        "kind": "replay",
        "prompt": assignment.prompt,
        "repository": {
            "repo_id": task.repo_id,
            "base_sha": assignment.base.sha,
            "base_tree": assignment.base.git_tree,
            "subdir": "",
        },
        "environment": environment,
        "limits": {"wall_time_seconds": WALL_TIME.as_secs()},
        "scoring": {"score_range": [0, 1], "pass_threshold": 1.0},
    });
    let provenance = json!({
        "schema_version": "retro-task-provenance-v1",
        "source_id": task.source_id,
        "outcome_sha": task.outcome_sha,
        "scorer_package_sha256": task.scorer,
        "fairness": task.evidence,
        "base_bundle_sha256": assignment.base.tree,
        "public_task_sha256": Digest::of_json(&public),
    });
    let folder = Folder::default()
        .json("public/task.json", &public)
        .json("public/environment.json", &environment)
        .text("public/prompt.txt", format!("{}\n", assignment.prompt))
        .json("private/provenance.json", &provenance)
        .blob(SCORER, task.scorer);
    taskset.publish(&format!("tasks/{}", task.task_id), folder)
}

/// Mends the stored scorer from its readable copy, if that is whole.
pub fn restore_scorer(taskset: &Taskset, task: &Task) -> Result<()> {
    let copy = fs::read(taskset.path(&format!("tasks/{}/{SCORER}", task.task_id)));
    if let Some(whole) = copy.ok().filter(|bytes| Digest::of(bytes) == task.scorer) {
        taskset.store.put(&whole)?;
    }
    Ok(())
}
