//! The command line: parse, call, print.

mod ask;
mod cli;
mod commands;
mod output;
mod progress;
mod schedule;
mod session;
mod settings;
mod views;

use retro_orchestrator::Failure;

use crate::cli::archive::{Archive, Capture};
use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Usage errors exit with 2, in clap.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    GateNotMet = 3,
    Interrupted = 130,
}

impl Exit {
    fn done_if(success: bool) -> Self {
        if success { Self::Done } else { Self::Failed }
    }
}

fn main() {
    let names_hook = || Vec::from_iter(std::env::args_os()).array_windows().any(|words| *words == ["capture", "hook"]);
    match Cli::read() {
        // A hook neither prints nor fails, whatever its arguments.
        Ok(Cli { global, command: Command::Archive(Archive::Capture(Capture::Hook(flags))) }) => {
            commands::hook(Ok((global, flags)));
        }
        Err(error) if names_hook() => commands::hook(Err(error.into())),
        parsed => run(parsed.unwrap_or_else(|error| error.exit())),
    }
}

#[tokio::main]
async fn run(cli: Cli) {
    let exit = commands::run(cli).await.unwrap_or_else(|error| {
        if error.downcast_ref() == Some(&Failure::Stopped) {
            output::note("Interrupted. Finished work is kept, and the same command continues from here.");
            return Exit::Interrupted;
        }
        output::note(format!("error: {error:#}"));
        Exit::Failed
    });
    // Returning would wait for blocking work whose result nobody wants.
    std::process::exit(exit as i32);
}
