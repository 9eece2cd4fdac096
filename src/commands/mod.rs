mod archive;
mod benchmark;
mod doctor;
mod environment;
mod evaluation;

use std::path::Path;

use anyhow::Result;
use retro_orchestrator::recent_runs;
use serde_json::json;

pub use self::archive::hook;
use crate::cli::{Cli, Command, Jobs};
use crate::settings::Settings;
use crate::{Exit, output, views};

pub async fn run(Cli { global, command }: Cli) -> Result<Exit> {
    match command {
        Command::Benchmark(command) => benchmark::run(&global, *command).await,
        Command::Archive(command) => archive::fill(&global, command).await,
        Command::Catalog(command) => archive::consult(&global, command).await,
        Command::Doctor => doctor::run(&global).await,
        Command::Jobs(Jobs::Status { limit }) => {
            let runs = recent_runs(&Settings::load(&global, Path::new("."))?.root, limit)?;
            if global.json { output::print_json(&json!({"runs": runs})) } else { output::print(views::runs(&runs)) }?;
            Ok(Exit::Done)
        }
    }
}
