//! `taskset show`: the tasks with their tests, and the rejections.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retro_tasksets::authored::{Manifest, ScorerPackage};
use retro_tasksets::fairness::Evidence;
use retro_tasksets::mining::Rejected;
use retro_tasksets::{Scorer, Task, TaskKind};
use serde::Serialize;

use crate::{Build, Checks, Taskset};

#[derive(Serialize)]
pub struct Overview {
    pub name: String,
    pub build_id: String,
    pub tasks: Vec<TaskOverview>,
    pub rejections: Vec<Rejected>,
}

#[derive(Serialize)]
pub struct TaskOverview {
    pub task_id: String,
    pub source_id: String,
    pub base_sha: String,
    pub outcome_sha: String,
    pub prompt: String,
    pub image: String,
    pub kind: TaskKind,
    /// `None` if agents built it.
    pub runner: Option<String>,
    /// `None` if they did not.
    pub scorer: Option<Manifest>,
    /// With the flags of its latest check.
    #[serde(flatten)]
    pub evidence: Evidence,
    pub fail_to_pass: BTreeSet<String>,
    pub pass_to_pass: BTreeSet<String>,
    /// Tests that varied in validation, and how.
    pub left_out: BTreeMap<String, String>,
}

pub fn show(taskset: &Taskset, build: &Build) -> Result<Overview> {
    let checks = Checks::load(taskset)?;
    let overview = |task: Task| {
        let scorer = task.authorship.as_ref().map(|_| ScorerPackage::load(&taskset.store, task.scorer)).transpose()?;
        let tests = scorer.is_none().then(|| Scorer::load(&taskset.store, task.scorer)).transpose()?;
        let (runner, fail_to_pass, pass_to_pass, left_out) = tests
            .map(|it| (Some(it.project.runner().into()), it.fail_to_pass, it.pass_to_pass, it.left_out))
            .unwrap_or_default();
        Ok(TaskOverview {
            kind: task.kind(),
            runner,
            scorer: scorer.map(|package| package.manifest),
            evidence: Evidence { flags: checks.flags(&task), ..task.evidence },
            task_id: task.task_id,
            source_id: task.source_id,
            base_sha: task.assignment.base.sha,
            outcome_sha: task.outcome_sha,
            prompt: task.assignment.prompt,
            image: task.assignment.blueprint.image.id,
            fail_to_pass,
            pass_to_pass,
            left_out,
        })
    };
    let tasks = build.tasks.iter().cloned().map(overview).collect::<Result<_>>()?;
    Ok(Overview {
        name: taskset.name().into(),
        build_id: build.build_id.clone(),
        tasks,
        rejections: build.rejections.clone(),
    })
}
