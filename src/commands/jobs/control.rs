//! `retro jobs resume`, `retry` and `cancel`.

use std::collections::HashSet;
use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context as _, Result, bail, ensure};
use retro_orchestrator::RunId;
use retro_orchestrator::history::{Run, RunState};
use retro_reports::runs::{Retro, Status};
use serde_json::json;

use super::Context;
use super::follow::POLL;
use crate::cli::jobs::{Again, BatchTerms};
use crate::{Exit, output};

/// How far back a run is looked for when none is named.
const RECENT: u32 = 200;

impl Context<'_> {
    /// Resuming is planning again, so this process becomes the run's command.
    pub(super) fn again(&self, Again { run, terms }: Again, only_failures: bool) -> Result<Exit> {
        let is_wanted = |run: &Run| match run.state {
            RunState::Running => false,
            RunState::Failed => true,
            RunState::Finished => terms.max_cost.is_some() && is_batch(run) && !only_failures,
            _ => !only_failures,
        };
        let run = if run.is_some() { self.history.run(run)? } else { self.newest(is_wanted)? };
        let id = run.id;
        ensure!(run.state != RunState::Running, "run {id} is live\nhint: `retro jobs watch {id}` follows it");
        let mut words = shlex::split(&run.command).unwrap_or_default().split_off(1);
        let BatchTerms { max_cost, deadline, detach } = terms;
        if let Some(retro) = Retro::find(&self.history, id)?.filter(|_| is_batch(&run)) {
            words.retain(|word| word != "--detach");
            words.extend(
                (!words.iter().any(|word| word.starts_with("--continues"))).then(|| format!("--continues={id}")),
            );
            words.extend(
                max_cost
                    .map(|cap| format!("--max-cost={cap}"))
                    .into_iter()
                    .chain(deadline.map(|it| format!("--deadline={it}"))),
            );
            words.extend(detach.then(|| "--detach".into()));
            let failed = retro.stages.iter().filter(|stage| matches!(stage.status, Status::Failed | Status::Blocked));
            words.extend(failed.filter(|_| only_failures).map(|stage| format!("--only={}", stage.stage_id)));
        } else if max_cost.is_some() || deadline.is_some() || detach {
            bail!("run {id} is no batch\nhint: leave those flags out, or run `{}` with others", run.command);
        }
        if only_failures && run.failures.is_empty() && run.state != RunState::Failed {
            bail!("nothing failed in run {id}\nhint: `retro jobs resume {id}` does whatever is left");
        }
        words.extend(
            [(self.global.json, "--json"), (self.global.no_retro, "--no-retro")]
                .iter()
                .filter(|it| it.0)
                .map(|it| it.1.into()),
        );
        words.extend(self.global.jobs.map(|jobs| format!("--jobs={jobs}")));

        output::note(format!("Continuing run {id}: {}", output::one_line(&run.command)));
        let mut command = Command::new(env::current_exe()?);
        command.args(words).env("RETRO_ROOT", std::path::absolute(&self.settings.root)?);
        let folder = run.folder.unwrap_or(".".into());
        let error = command.current_dir(&folder).exec();
        bail!("cannot continue in {}: {error}\nhint: run `{}` where its files are now", folder.display(), run.command)
    }

    pub(super) async fn cancel(&self, run: Option<RunId>) -> Result<Exit> {
        let id = match (run, &self.live()?[..]) {
            (Some(id), _) | (None, &[id]) => id,
            (None, []) => bail!("no run is live\nhint: `retro jobs status` lists those that have ended"),
            (None, several) => bail!("several runs are live\nhint: name one of {several:?}"),
        };
        self.history.ask_to_stop(id)?;
        loop {
            let run = self.history.run(Some(id))?;
            if run.state != RunState::Running {
                let text = |_: &_| format!("Run {id} is {}.", run.state.name());
                return self.global.print(&json!({"runs": [&run]}), text);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Of each workflow in each folder only the last run counts, since it has done what those before it left.
    fn newest(&self, is_wanted: impl Fn(&Run) -> bool) -> Result<Run> {
        let mut seen = HashSet::new();
        let mut lasts = self
            .history
            .recent(RECENT)?
            .into_iter()
            .filter(|run| seen.insert((run.workflow.clone(), run.folder.clone())));
        lasts.find(is_wanted).context("no recent run needs that\nhint: name one of `retro jobs status`")
    }

    /// Newest first.
    pub(super) fn live(&self) -> Result<Vec<RunId>> {
        Ok(self.history.recent(RECENT)?.iter().filter(|run| run.state == RunState::Running).map(|run| run.id).collect())
    }
}

fn is_batch(run: &Run) -> bool {
    shlex::split(&run.command).unwrap_or_default().array_windows().any(|words| *words == ["jobs", "run"])
}
