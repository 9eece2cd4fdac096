//! `retro jobs`: batches, and what can be asked of any run.

mod batch;
mod control;
mod follow;
mod steps;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use retro_agents::secrets::Redactor;
use retro_batch::Batch;
use retro_orchestrator::RunId;
use retro_orchestrator::history::History;
use retro_reports::runs::{Files, Graph, Retro};
use retro_store::Store;
use retro_tasksets::count;
use serde_json::json;

use crate::cli::Global;
use crate::cli::jobs::{GraphFormat, Jobs};
use crate::session::Session;
use crate::settings::{self, Settings};
use crate::views::runs as views;
use crate::{Exit, output};

struct Context<'a> {
    global: &'a Global,
    settings: Settings,
    history: History,
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        if self.history.take_rebuilt() {
            output::note(
                "warning: the ledger was damaged, and is rebuilt. Earlier runs are not listed, but no paid work is lost.",
            );
        }
    }
}

pub async fn run(global: &Global, command: Jobs) -> Result<Exit> {
    let open = || {
        let settings = Settings::load(global, Path::new("."))?;
        anyhow::Ok(Context { global, history: History::open(&settings.root)?, settings })
    };
    match command {
        Jobs::Run(flags) => batch::run(global, flags).await,
        Jobs::Status { run, limit } => open()?.status(run, limit),
        Jobs::Watch { run } => open()?.watch(run).await,
        Jobs::Logs { run, job, follow } => open()?.logs(run, job.as_deref(), follow).await,
        Jobs::Graph { of, format, every_job } => open()?.graph(of, format, every_job),
        Jobs::Resume(flags) => open()?.again(flags, false),
        Jobs::Retry(flags) => open()?.again(flags, true),
        Jobs::Cancel { run } => open()?.cancel(run).await,
        Jobs::Why { job, run } => global.print(&open()?.history.why(&job, run)?, views::explanation),
        Jobs::Retro { run, narrate } => open()?.retro(run, narrate).await,
        Jobs::Dump { run, output } => open()?.dump(run, output),
    }
}

impl Context<'_> {
    fn status(&self, run: Option<RunId>, limit: u32) -> Result<Exit> {
        let runs = if run.is_some() { vec![self.history.run(run)?] } else { self.history.recent(limit)? };
        let view = |_: &_| if run.is_some() { views::run(&runs[0]) } else { views::runs(&runs) };
        self.global.print(&json!({"runs": runs}), view)
    }

    fn graph(&self, of: Option<String>, format: GraphFormat, every_job: bool) -> Result<Exit> {
        let mut graph = Graph::default();
        if let Some(file) = of.as_deref().filter(|of| of.parse::<RunId>().is_err()) {
            let steps = Batch::load(Path::new(file))?.steps;
            steps.iter().for_each(|step| graph.set(&step.name, ""));
            steps
                .iter()
                .for_each(|step| step.needs.iter().for_each(|need| graph.connect(&steps[*need].name, &step.name)));
        } else {
            let run = self.history.run(of.and_then(|of| of.parse().ok()))?;
            graph = Graph::of_run(&self.history, &run, &self.history.all_entries(run.id)?, every_job)?;
        }
        self.global.print(&graph, if let GraphFormat::Dot = format { Graph::dot } else { Graph::mermaid })
    }

    async fn retro(&self, run: Option<RunId>, narrate: bool) -> Result<Exit> {
        let id = run.map_or_else(|| self.history.run(None).map(|run| run.id), Ok)?;
        if narrate {
            let session = Session::open(&Store::open(&self.settings.root)?, &self.settings)?;
            session
                .runner
                .narrate(&self.settings.narrator(), id)
                .await
                .with_context(|| format!("cannot narrate run {id}"))?;
        }
        let retro = Retro::find(&self.history, id)?;
        self.global.print(
            &retro.with_context(|| format!("there is no run {id}\nhint: `retro jobs status` lists them"))?,
            views::retro,
        )
    }

    fn dump(&self, run: Option<RunId>, folder: Option<PathBuf>) -> Result<Exit> {
        let id = self.history.run(run)?.id;
        let (files, folder) = (self.files(id)?, folder.unwrap_or_else(|| format!("run-{id}").into()));
        files.write_to(&folder)?;
        let paths = Vec::from_iter(files.paths());
        let summary =
            |_: &_| format!("Wrote {} to {}", count(paths.len(), "file"), output::one_line(&folder.to_string_lossy()));
        self.global.print(&json!({"folder": folder.to_string_lossy(), "files": paths}), summary)
    }

    fn files(&self, run: RunId) -> Result<Files> {
        let (store, run) = (Store::open(&self.settings.root)?, self.history.run(Some(run))?);
        Files::whole(&store, &self.history, run, &Redactor::of(&settings::host()))
    }
}
