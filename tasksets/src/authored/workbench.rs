//! The folders and helpers that a scorer finds, which are those of Ghostlab's `scorer-run`.

use std::collections::BTreeMap;

use anyhow::Result;
use retro_containers::{Blueprint, GUEST_PATH, MOVED_ROOT, SEED, confinement, moved};
use retro_store::{Entry, Kind, Store, Tree};
use serde_json::{Value, json};

use super::manifest::Runtime;
use super::{stored, stored_json};
use crate::runners::quoted;

pub(super) const RUN_CANDIDATE: &str = "run-candidate";
pub(super) const FOLDERS: [&str; 5] = ["candidate", "scorer", "fixtures", "input", "output"];
const LAUNCHER: &str = "ghostlab-secure-exec";
/// Where `try-scorer` makes those folders.
const TRIAL: &str = "/tmp/trial";

/// A task's environment, for scorers and for the agents that write them.
#[derive(Clone, serde::Serialize)]
pub struct Workbench {
    /// With the variables that make the project resolve to the workspace.
    pub project: Blueprint,
    pub task: Value,
}

impl Workbench {
    /// For an agent. `try-scorer` fills these folders.
    pub fn blueprint_for(project: &Blueprint) -> Blueprint {
        let mut blueprint = with_folders(project.moved(), TRIAL);
        blueprint.links.insert("/fixtures".into(), format!("{TRIAL}/scorer/fixtures"));
        blueprint
    }

    /// `try-scorer` and what it needs, for the package in the folder `package`.
    pub fn tools(&self, store: &Store, package: &str) -> Result<Tree> {
        let variables = Vec::from_iter(variables().into_iter().map(|(name, value)| format!("{name}={value}")));
        let values = [("TRIAL", TRIAL), ("PACKAGE", package), ("VARIABLES", &variables.join(" "))];
        let mut tools = Tree::from_iter([
            ("try-scorer".into(), script(store, include_str!("try-scorer.sh"), &values)?),
            (format!(".trial/{RUN_CANDIDATE}"), self.run_candidate(store, Runtime::default().timeout_seconds)?),
        ]);
        tools.add_below(".trial/input", &input(store, &self.task, 0)?);
        Ok(tools)
    }

    pub(super) fn run_candidate(&self, store: &Store, scorers_seconds: u64) -> Result<Entry> {
        let Blueprint { env, setup, .. } = &self.project;
        let variables = Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={value}")));
        let links = self.project.fresh_links().map(|(path, target)| format!("link {}", quoted([&**path, target])));
        let setup = setup.iter().map(|argv| format!("confined {} || true", quoted(argv.iter().map(String::as_str))));
        let values = [
            ("CONFINEMENT", &*quoted(confinement(&[], &[MOVED_ROOT]))),
            ("VARIABLES", &moved(&quoted(variables.iter().map(String::as_str)))),
            ("SEED", SEED),
            ("SECONDS", &(scorers_seconds * 3 / 4).max(1).to_string()),
            ("PREPARATION", &moved(&Vec::from_iter(links.chain(setup)).join("\n    "))),
        ];
        script(store, include_str!("run-candidate.sh"), &values)
    }
}

pub(super) fn with_folders(mut blueprint: Blueprint, parent: &str) -> Blueprint {
    blueprint.links.extend(FOLDERS.map(|name| (format!("/{name}"), format!("{parent}/{name}"))));
    blueprint
}

pub(super) fn variables() -> BTreeMap<String, String> {
    let roots = FOLDERS.map(|name| (format!("GHOSTLAB_{}_ROOT", name.to_uppercase()), format!("/{name}")));
    roots.into_iter().chain([("GHOSTLAB_SECURE_EXEC".into(), format!("/input/{LAUNCHER}"))]).collect()
}

pub(super) fn input(store: &Store, task: &Value, seed: u64) -> Result<Tree> {
    let input = json!({
        "schema_version": "retro-score-input-v1",
        "task_id": task["task_id"],
        "attempt_id": "retro",
        "repo_path": "/candidate/repo",
        "task_path": "/input/task.json",
        "trace_path": null,
        "resource_usage_path": null,
        "seed": seed,
    });
    Ok(Tree::from_iter([
        ("score-input.json", stored_json(store, &input)?),
        ("task.json", stored_json(store, task)?),
        (LAUNCHER, script(store, &format!("#!/bin/sh\nexec {GUEST_PATH} confine \"$@\"\n"), &[])?),
    ]))
}

/// Fills in each `@NAME@`.
fn script(store: &Store, template: &str, values: &[(&str, &str)]) -> Result<Entry> {
    let fill = |text: String, (name, value): &(&str, &str)| text.replace(&format!("@{name}@"), value);
    let text = [("ROOT", MOVED_ROOT)].iter().chain(values).fold(template.into(), fill);
    Ok(Entry { kind: Kind::Executable, ..stored(store, text)? })
}
