//! Commands and flags.

pub mod archive;
mod benchmark;
pub mod catalog;
mod environment;
mod evaluation;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use benchmark::{Benchmark, Commits, Named, Stage, Strategy};
pub use environment::EnvironmentFlags;
pub use evaluation::{Attempts, Compare, Evaluate, Format, GateFlags, Inspect, Presentation, Run};

/// Tells a team which coding agent works best on its own code
#[derive(Parser)]
#[command(version, max_term_width = 120)]
#[command(
    after_help = "Example:\n  retro benchmark repo ~/src/app --base-image app-dev --agent oracle --agent mine.json"
)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The archive's folder [default: RETRO_ROOT, or ~/.local/share/retro/rollout-memory]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub root: Option<PathBuf>,
    /// How many jobs and containers may run at once [default: the number of CPUs]
    #[arg(short, long, global = true, value_name = "N", display_order = 101)]
    pub jobs: Option<NonZeroUsize>,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 102)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Turn commits into tasks, and score agents on them
    #[command(subcommand, after_help = "Example:\n  retro benchmark repo . --base-image app-dev --agent mine.json")]
    Benchmark(Box<Benchmark>),
    #[command(flatten)]
    Archive(archive::Archive),
    #[command(flatten)]
    Catalog(catalog::Catalog),
    /// See what is running and what ran
    #[command(subcommand, after_help = "Example:\n  retro jobs status")]
    Jobs(Jobs),
    /// Check the engine, the disk, the archive and the hooks
    #[command(after_help = "Example:\n  retro doctor")]
    Doctor,
}

#[derive(Subcommand)]
pub enum Jobs {
    /// List live, finished and killed runs, newest first
    #[command(after_help = "Example:\n  retro jobs status --limit 3")]
    Status {
        /// How many runs to list
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
    },
}
