//! `ghostlab scorer-run`: for a scorer package, and for the commands of a task that is scored by its tests.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use retro_containers::{Blueprint, Files, PORTABLE_GUEST, Player, Script, WORKSPACE};
use retro_store::Tree;
use serde_json::{Value, json};

use super::{Ghostlab, Invocation, RUN, outage};

pub struct Scoring<'a> {
    /// The package is its workspace.
    pub package: Files,
    /// The package's `scorer.json`. It is given its `runtime` here.
    pub manifest: Value,
    pub task: &'a Value,
    pub candidate: &'a Tree,
    pub blueprint: &'a Blueprint,
    pub time: Duration,
    pub seed: u64,
}

pub struct Scored {
    /// In the format `retro-score-report-v1`.
    pub report: Value,
    /// Why it has no score.
    pub detail: String,
    pub printed: String,
}

impl Ghostlab {
    /// An `Err` is neither the scorer's doing nor the candidate's.
    pub async fn score(
        &self,
        Scoring { mut package, mut manifest, task, candidate, blueprint, time, seed }: Scoring<'_>,
    ) -> Result<Scored> {
        manifest["runtime"] = json!({
            "image": self.engine.sealed_image(&self.store, blueprint).await?.id,
            "timeout_seconds": time.as_secs(),
            "cpu": blueprint.limits.cpus,
            "memory_mb": blueprint.limits.memory_mb,
        });
        let mut files = package.take_workspace_into("scorer");
        files.add_bytes(format!("{WORKSPACE}/scorer/scorer.json"), manifest.to_string().into());
        files.add_bytes(format!("{WORKSPACE}/task.json"), task.to_string().into());
        files.add_tree(&format!("{WORKSPACE}/candidate"), candidate, false);
        if candidate.is_empty() {
            files.add_bytes(format!("{WORKSPACE}/candidate/.keep"), Vec::new());
        }
        let line = format!(
            "scorer-run --task task.json --scorer scorer/scorer.json --candidate candidate \
             --output {RUN}/score-report.json --run-dir {RUN} --attempt-id retro --seed {seed}"
        );
        let ran = self
            .invoke(Invocation { ignore: &["scorer-staging".into()], ..Invocation::new(files, &line, time) })
            .await?;

        let (mut report, run) = (self.report(&ran, "score-report.json")?, self.report(&ran, "scorer-run.json")?);
        let (detail, isolation) = (run["error"]["detail"].as_str().unwrap_or_default().to_owned(), &run["isolation"]);
        // The scorer has started once its launcher has left its mark.
        let has_started = isolation["scorer_launcher"] == "landlock" && isolation["candidate_mount"] == "read_only";
        ensure!(has_started || report["status"] == "invalid_candidate_artifact", outage(&detail));
        ensure!(
            [&run["task_id"], &run["status"]] == [&task["task_id"], &report["status"]],
            outage("its two reports disagree")
        );
        if detail.starts_with("scorer entrypoint exited 124") {
            report["status"] = "scorer_timeout".into();
        } else if report["status"] == "scored" {
            // Ghostlab's own account counts a gate with no value as failed.
            report = self.report(&ran, "deterministic-report.json")?;
        }
        Ok(Scored { report, detail, printed: self.text(&ran, "scorer-stdout.txt")? })
    }
}

/// The package's one job is to have the guest replay the script. The verdict is read from what that prints.
impl Player for Ghostlab {
    fn play<'a>(&'a self, blueprint: &'a Blueprint, script: Vec<u8>, time: Duration) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move {
            let task = json!({"schema_version": "retro-benchmark-task-v1", "task_id": "tests"});
            let report = json!({"schema_version": "retro-score-report-v1", "task_id": "tests", "status": "scored",
                "components": [{"id": "ran", "value": 1}]});
            let replay =
                format!("{PORTABLE_GUEST} replay /fixtures/script && echo '{report}' > /output/score-report.json");
            let manifest = json!({
                "schema_version": "retro-scorer-v1",
                "task_id": "tests",
                "mode": "deterministic",
                "entrypoint": ["/bin/sh", "-c", replay],
                "components": [{"id": "ran", "kind": "deterministic", "weight": 1}],
            });
            let mut package = Files::default();
            package.add_bytes(format!("{WORKSPACE}/fixtures/script"), script);
            let scoring =
                Scoring { package, manifest, task: &task, candidate: &Tree::default(), blueprint, time, seed: 0 };
            let Scored { detail, printed, .. } = self.score(scoring).await?;
            ensure!(!Script::outcomes(&printed).is_empty(), outage(&detail));
            Ok(printed)
        })
    }
}
