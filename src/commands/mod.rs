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
mod reports;
mod selection;
mod teaching;

use anyhow::Result;
use serde::Serialize;

pub use self::archive::hook;
use crate::cli::{Cli, Command, Global};
use crate::{Exit, output};

pub async fn run(Cli { global, command }: Cli) -> Result<Exit> {
    match command {
        Command::Benchmark(command) => benchmark::run(&global, *command).await,
        Command::Archive(command) => archive::fill(&global, command).await,
        Command::Catalog(command) => archive::consult(&global, command).await,
        Command::Learning(command) => learning::run(&global, *command).await,
        Command::Reports(command) => reports::run(&global, command).await,
        Command::Jobs(command) => jobs::run(&global, command).await,
        Command::Cache(command) => cache::run(&global, command).await,
        Command::Serve(flags) => reports::serve(&global, flags).await,
        Command::Doctor => doctor::run(&global).await,
    }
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
