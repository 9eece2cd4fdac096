mod archive;
mod benchmark;
mod builders;
mod cache;
mod detach;
mod doctor;
mod environment;
mod evaluation;
mod jobs;
mod learning;
mod selection;
mod teaching;

use std::path::Path;

use anyhow::Result;
use retro_agents::secrets::Redactor;
use retro_reports::serve::{Server, TOKEN_VARIABLE};
use serde::Serialize;
use serde_json::json;

pub use self::archive::hook;
use crate::cli::jobs::Serve;
use crate::cli::{Cli, Command, Global};
use crate::settings::{self, Settings};
use crate::{Exit, output};

pub async fn run(Cli { global, command }: Cli) -> Result<Exit> {
    match command {
        Command::Benchmark(command) => benchmark::run(&global, *command).await,
        Command::Archive(command) => archive::fill(&global, command).await,
        Command::Catalog(command) => archive::consult(&global, command).await,
        Command::Learning(command) => learning::run(&global, *command).await,
        Command::Jobs(command) => jobs::run(&global, command).await,
        Command::Cache(command) => cache::run(&global, command).await,
        Command::Serve(flags) => serve(&global, flags).await,
        Command::Doctor => doctor::run(&global).await,
    }
}

async fn serve(global: &Global, Serve { host, port }: Serve) -> Result<Exit> {
    let (root, machine) = (Settings::load(global, Path::new("."))?.root, settings::host());
    let server =
        Server::bind(root, (host, port).into(), machine.variable(TOKEN_VARIABLE), Redactor::of(&machine)).await?;
    let url = server.url()?;
    if global.json {
        output::print_json_line(&json!({"url": url}))
    } else {
        output::print(format!("Serving {url}/api/v1/runs"))
    }?;
    server.serve().await.map(|()| Exit::Done)
}

impl Global {
    fn print<T: Serialize>(&self, result: &T, view: impl FnOnce(&T) -> String) -> Result<Exit> {
        if self.json {
            output::print_json(result)?;
        } else if !self.quiet {
            output::print(view(result))?;
        }
        Ok(Exit::Done)
    }
}
