//! The pages of runs.

use std::path::Path;

use anyhow::Result;
use retro_agents::sessions::Stamp;
use retro_orchestrator::history::{History, Run, RunState, run_folder};
use serde_json::json;

use super::publish::Publisher;
use super::{File, Press};
use crate::runs::{Retro, Timeline};

const MOST_RUNS: usize = 50;
/// How far back they are looked for.
const MOST_READ: u32 = 1000;
const LIST: &str = "runs.html";

/// Without those that only looked, as this one does.
fn shown(history: &History) -> Result<Vec<Run>> {
    let is_shown = |run: &Run| {
        let only_looked =
            run.state == RunState::Finished && run.counts.ran == 0 && !run_folder(history.root(), run.id).exists();
        !only_looked && !["serve", "dashboard-build", "dashboard-view"].contains(&&*run.workflow)
    };
    let runs = history.ids(None, MOST_READ)?.into_iter().filter_map(|id| history.find(id).transpose());
    runs.filter(|run| run.as_ref().map_or(true, is_shown)).take(MOST_RUNS).collect()
}

pub(super) fn publish(publisher: &mut Publisher) -> Result<()> {
    let history = History::open(publisher.plan.store().root())?;
    let runs = shown(&history)?;
    for run in &runs {
        let (id, narration) = (run.id, Stamp::of(&run_folder(history.root(), run.id).join("retro.json")));
        publisher.add(format!("run-{id}"), &(run, narration), move |press, store| {
            let history = History::open(store.root())?;
            Ok(vec![page(press, &history, &history.run(Some(id))?, None)?])
        });
    }
    publisher.page(LIST.into(), "site/runs.html", "runs", &json!({"runs": runs}));
    Ok(())
}

/// As it is now, if `path` is that of a page about runs. It loads itself again while there is more to come.
pub(crate) fn live_page(press: &Press, root: &Path, path: &str) -> Result<Option<String>> {
    const SECONDS: u32 = 2;
    let id = path.strip_prefix("runs/").and_then(|name| name.strip_suffix(".html")?.parse().ok());
    let (_, text) = match id {
        _ if path == LIST => {
            let runs = shown(&History::open(root)?)?;
            let refresh = if runs.iter().any(|run| run.state == RunState::Running) { SECONDS } else { 5 * SECONDS };
            press.page(LIST, "site/runs.html", "runs", &json!({"runs": runs, "refresh": refresh}))?
        }
        Some(id) => {
            let history = History::open(root)?;
            let Some(run) = history.find(id)? else { return Ok(None) };
            page(press, &history, &run, (run.state == RunState::Running).then_some(SECONDS))?
        }
        None => return Ok(None),
    };
    Ok(Some(text))
}

fn page(press: &Press, history: &History, run: &Run, refresh: Option<u32>) -> Result<File> {
    let (retro, timeline) = (Retro::find(history, run.id)?, Timeline::of(history, run)?);
    let content = json!({"run": run, "retro": retro, "timeline": timeline, "refresh": refresh});
    press.page(format!("runs/{}.html", run.id), "site/run.html", "runs", &content)
}
