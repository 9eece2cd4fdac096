//! An agent's run, through `ghostlab artifact-run`.
//!
//! Ghostlab guesses how an agent ended from its status and its words, and its own export drops folders such as
//! `build`. So its command is the guest, which runs the agent and says how that ended, and the workspace is exported as
//! a plain folder.

use anyhow::Result;
use retro_containers::{Command, Files, HOME, PORTABLE_GUEST, Script, WORKSPACE};
use retro_store::{Changes, Tree};
use serde_json::json;

use super::{Ghostlab, Invocation, RUN, direct, is_gits, outage};
use crate::launch::{OUTPUT, PLACEHOLDER};
use crate::{Cli, Ending, Interruption, Launch, Process, Work};

/// In Ghostlab's account of a failed export, these are the doing of what was in the workspace.
const UNUSABLE: [&str; 4] = ["Traceback", "Permission denied", "Too many levels", "no such file or directory"];

impl Ghostlab {
    /// An `Err` is never the agent's doing.
    pub async fn launch(
        &self,
        mut launch: Launch<'_>,
        process: &Process,
        cli: Option<&Cli>,
    ) -> Result<(Work, Option<Interruption>)> {
        let (store, blueprint) = (&self.store, launch.blueprint);
        let process = direct::without_gateway(process, store, &self.host)?;
        launch.add_files_of(&process);
        let mut others = launch.files.clone().with_links(blueprint);
        let before = others.tree_in(WORKSPACE).filtered(|path| !is_gits(path));
        let expected = others.clone().take_workspace_into(&format!("{RUN}/repo"));
        let mut files = others.take_workspace_into("repo");

        let mut script = Script::default();
        script.lay(store, &others, &[HOME])?;
        blueprint.setup.iter().for_each(|argv| script.run(blueprint, &Command::setting_up(argv)));
        script.run(blueprint, &launch.command(&process));
        // Whatever the agent has done to these folders, they can then be exported.
        let mend = format!("mkdir -p {WORKSPACE} {OUTPUT}; chmod -R u+rwX {WORKSPACE} {OUTPUT}");
        script.run(blueprint, &Command { folder: "/".into(), ..Command::setting_up(["/bin/sh", "-c", &mend]) });
        self.describe(&mut files, &launch, &process, &script)?;

        let line = format!(
            "artifact-run --agent agent.json --workspace repo --prompt-file prompt.txt --run-dir {RUN} \
             --export {WORKSPACE}=repo {} --sandbox-image {} --timeout {}",
            if launch.has_output { format!("--optional-export {OUTPUT}=output") } else { String::new() },
            self.engine.sealed_image(store, blueprint).await?.id,
            script.time().as_secs(),
        );
        let ran = self
            .invoke(Invocation { expected, ignore: launch.by_products, ..Invocation::new(files, &line, script.time()) })
            .await?;
        let (report, mut work) = (self.report(&ran, "artifact-run.json")?, Work::instant(store, Changes::default())?);
        let outcome = Script::outcomes(&self.text(&ran, "stdout.txt")?).into_iter().nth(blueprint.setup.len());
        let Some(outcome) = outcome else {
            return Err(outage(report["error"].as_str().unwrap_or(&self.text(&ran, "stderr.txt")?)));
        };
        match outcome {
            Some(finished) => work.record(store, finished)?,
            // The guest is the same user, so the agent can end it.
            None => {
                (work.ending, work.wall_time_ms) =
                    (Ending::Killed { signal: 9 }, report["duration_ms"].as_u64().unwrap_or(0))
            }
        }
        match report["export_error"].as_str() {
            Some(cause) if !UNUSABLE.iter().any(|sign| cause.contains(sign)) => return Err(outage(cause)),
            Some(cause) => work.ending = Ending::Wrecked { cause: cause.lines().last().unwrap_or_default().into() },
            None => {
                work.changes = before.changes_to(&ran.run.inside("repo"));
                work.output = Tree::filtered(&ran.run.inside("output"), |path| path != PLACEHOLDER);
            }
        }
        let interruption =
            cli.zip(process.access.as_ref()).map(|(cli, access)| direct::account_for(&mut work, store, cli, access));
        Ok((work, interruption.transpose()?.flatten()))
    }

    /// Adds the files that Ghostlab's arguments name.
    fn describe(&self, files: &mut Files, launch: &Launch, process: &Process, script: &Script) -> Result<()> {
        let (limits, (mut sandbox, policy)) = (launch.blueprint.limits, process.openshell_terms()?);
        let mut add = |name: &str, content: Vec<u8>| files.add_bytes(format!("{WORKSPACE}/{name}"), content);
        if let Some(policy) = policy {
            add("policy.yaml", policy.into());
            sandbox["policy"] = "policy.yaml".into();
        }
        sandbox["uploads"] = json!([{"source": "retro", "target": "/sandbox"}]);
        (sandbox["cpu"], sandbox["memory"]) = (limits.cpus.into(), format!("{}Mi", limits.memory_mb).into());
        let runner = json!({"kind": "process", "command": [PORTABLE_GUEST, "replay", "/sandbox/retro/script"]});
        add("agent.json", json!({"id": "retro", "runner": runner, "sandbox": sandbox}).to_string().into());
        add("prompt.txt", launch.prompt.into());
        add("retro/script", script.bytes());
        Ok(())
    }
}
