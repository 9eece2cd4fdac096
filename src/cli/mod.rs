//! Commands and flags.

pub mod archive;
mod benchmark;
mod builders;
pub mod catalog;
mod environment;
mod evaluation;
pub mod jobs;
pub mod learning;
pub mod reports;
mod retrocode;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use benchmark::{Benchmark, Commits, Named, Origins, Sources, Stage, Strategy};
pub use builders::{Builders, GhostlabFlags};
pub use environment::EnvironmentFlags;
pub use evaluation::{Attempts, Compare, Evaluate, Format, GateFlags, Inspect, Lessons, Presentation, Run};

/// Tells a team which coding agent works best on its own code
#[derive(Parser)]
#[command(version, max_term_width = 120, args_override_self = true)]
#[command(
    after_help = "Example:\n  retro benchmark repo ~/src/app --base-image app-dev --agent oracle --agent mine.json"
)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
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
    /// Do not narrate this run, whatever the settings say
    #[arg(long, global = true, display_order = 103)]
    pub no_retro: bool,
    /// Print no result, unless as JSON
    #[arg(short, long, global = true, display_order = 104)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Turn commits and sessions into tasks, and score agents on them
    #[command(subcommand, after_help = "Example:\n  retro benchmark repo . --base-image app-dev --agent mine.json")]
    Benchmark(Box<Benchmark>),
    #[command(flatten)]
    Archive(archive::Archive),
    #[command(flatten)]
    Catalog(catalog::Catalog),
    #[command(flatten)]
    Learning(Box<learning::Learning>),
    #[command(flatten)]
    Reports(reports::Reports),
    /// Run a batch, and see what ran, why, and how it went
    #[command(subcommand, after_help = "Example:\n  retro jobs run night.toml --detach")]
    Jobs(jobs::Jobs),
    /// Measure, check and clean up the store and the images
    #[command(subcommand, after_help = "Example:\n  retro cache gc --dry-run")]
    Cache(jobs::Cache),
    /// Serve the dashboard, with live runs, and their events and retros as JSON
    #[command(after_help = "Example:\n  retro serve --port 7387")]
    Serve(jobs::Serve),
    /// Check the engine, the disk, the archive and the hooks
    #[command(after_help = "Example:\n  retro doctor")]
    Doctor,
}

/// Such as `benchmark-taskset-run`.
static COMMAND_NAME: OnceLock<String> = OnceLock::new();

impl Cli {
    pub fn read() -> Result<Self, clap::Error> {
        let line = Vec::from_iter(std::env::args_os());
        let matches = Self::command().try_get_matches_from(retrocode::translate(&line).unwrap_or(line))?;
        let names = std::iter::successors(matches.subcommand(), |(_, matches)| matches.subcommand());
        COMMAND_NAME.get_or_init(|| Vec::from_iter(names.map(|(name, _)| name)).join("-"));
        Self::from_arg_matches(&matches)
    }
}

pub fn command_name() -> String {
    COMMAND_NAME.get().cloned().unwrap_or_default()
}
