//! `retro playbook`.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::llm::Llm;
use retro_learning::Project;
use retro_learning::playbook::daemon::{self, Post};
use retro_learning::playbook::{self, Change, Learner, Update};
use retro_orchestrator::Failure;
use serde_json::json;

use super::Context;
use crate::ask::{pick, picked};
use crate::cli::Global;
use crate::cli::learning::{Playbook, PlaybookFiles};
use crate::commands::archive::name_problems;
use crate::commands::{benchmark, detach};
use crate::session::Runner;
use crate::views::{local_time, playbook as views};
use crate::{Exit, output};

const AT_A_TIME: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub async fn run(global: &Global, command: Playbook) -> Result<Exit> {
    match command {
        Playbook::Update { files, interactive } => update(global, &files, interactive).await,
        Playbook::Show(files) => global
            .print(&playbook::rules(&Context::with_files(global, &files)?.1.project)?, |rules| views::rules(rules)),
        Playbook::Sync(files) => {
            let synced = playbook::sync(&Context::with_files(global, &files)?.1.project)?;
            global.print(&json!({"synced": synced}), |_| views::synced(&synced))
        }
        Playbook::Up { foreground: false, .. } if !detach::is_the_detached_one() => detach::start(),
        Playbook::Up { files, .. } => serve(global, &files).await,
        Playbook::Down(folder) => {
            // A mistake in the settings must not keep it running.
            let opened = Context::in_folder(global, &folder.dir).map(|(_, project)| project);
            let project = opened.or_else(|_| Project::open(&folder.dir, Default::default()))?;
            let was_running = daemon::stop(&project).await?;
            let text = if was_running { "The daemon has stopped." } else { "No daemon was running." };
            global.print(&json!({"was_running": was_running}), |_| text.into())
        }
        Playbook::Status(folder) => {
            global.print(&daemon::state(&Context::in_folder(global, &folder.dir)?.1)?, views::daemon)
        }
        Playbook::Evaluate(flags) => benchmark::Context::open(global, ".".as_ref())?.try_playbook(flags).await,
    }
}

async fn update(global: &Global, files: &PlaybookFiles, is_interactive: bool) -> Result<Exit> {
    let (context, study) = Context::with_files(global, files)?;
    let learner = Learner { study, adviser: context.adviser() };
    let mut proposal = context.run(async |plan| learner.propose(plan, 0).await).await?;
    let was_reviewed_whole = !is_interactive || review(&mut proposal.changes)?;
    let update = proposal.apply(&learner.study.project, was_reviewed_whole)?;
    global.print(&update, views::update)?;
    name_problems("Failed:", &update.failures);
    Ok(Exit::done_if(update.failures.is_empty()))
}

/// Keeps those that the user picks. Returns whether the user saw them all.
fn review(changes: &mut Vec<Change>) -> Result<bool> {
    let proposed = std::mem::take(changes);
    for (batch, first) in proposed.chunks(AT_A_TIME).zip((1..).step_by(AT_A_TIME)) {
        output::note(views::candidates(batch, first, proposed.len()));
        let question = "  Enter numbers to keep (e.g. 1,2), 'a' for all, 's' to skip all, or 'q' to quit:\n  > ";
        let Some(places) = pick(question, batch.len())? else { return Ok(false) };
        changes.extend(picked(batch.iter().cloned(), &places));
    }
    Ok(true)
}

async fn serve(global: &Global, files: &PlaybookFiles) -> Result<Exit> {
    let (context, study) = Context::with_files(global, files)?;
    let (adviser, project) = (context.adviser(), &study.project);
    Llm::choose(&adviser.host, &adviser.choice)?;
    let (mut post, runner) = (Post::take(project).await?, Runner::open(&context.store()?, &context.settings)?);
    let (stop, dismissal) = (runner.interrupt(), post.dismissal()?);
    tokio::spawn({
        let stop = stop.clone();
        async move { (dismissal.await, stop.cancel()) }
    });
    let announce = |log: Option<_>| {
        let (pid, folder) = (std::process::id(), project.folder.display());
        global.print(&json!({"pid": pid, "log": log}), |_| {
            format!("The daemon for {folder} is running, as process {pid}.")
        })
    };
    if detach::is_the_detached_one() {
        let (path, log) = daemon::log(project)?;
        announce(Some(path))?;
        detach::leave_terminal(&log)?;
    } else {
        announce(None)?;
    }

    let interval = Duration::from_secs_f64(project.settings.daemon.poll_interval);
    let mut wait = Duration::ZERO;
    while stop.run_until_cancelled(tokio::time::sleep(wait)).await.is_some() {
        let outcome = match poll(global, files, &runner).await {
            Err(error) if error.downcast_ref() == Some(&Failure::Stopped) => break,
            Err(error) => Err(format!("{error:#}")),
            Ok(update) => {
                if update.reflections > 0 {
                    output::note(format!("{}\n{}", local_time(Timestamp::now()), views::update(&update)));
                }
                update
                    .failures
                    .first()
                    .map_or(Ok(!update.changes.is_empty()), |it| Err(format!("{}: {}", it.subject, it.error)))
            }
        };
        // An answer that is of no use costs money each time.
        wait = if outcome.is_ok() { interval } else { (wait.max(interval) * 2).min(LONGEST_WAIT.max(interval)) };
        if let Err(error) = &outcome {
            output::note(format!("{} error: {error}", local_time(Timestamp::now())));
        }
        post.note_poll(outcome)?;
    }
    Ok(Exit::Done)
}

/// The settings are read again, so that a new rule for exclusion holds at once.
async fn poll(global: &Global, files: &PlaybookFiles, runner: &Runner) -> Result<Update> {
    let (context, study) = Context::with_files(global, files)?;
    let (fewest_rounds, learner) =
        (study.project.settings.daemon.min_rounds, Learner { study, adviser: context.adviser() });
    runner.run(async |plan| learner.propose(plan, fewest_rounds).await).await.0?.apply(&learner.study.project, true)
}
