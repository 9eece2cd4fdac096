//! Commands and flags.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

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
    /// How many containers may run at once [default: the number of CPUs]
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
    Benchmark(Benchmark),
    /// See what is running and what ran
    #[command(subcommand, after_help = "Example:\n  retro jobs status")]
    Jobs(Jobs),
    /// Check the engine, the disk and the archive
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

#[derive(Subcommand)]
pub enum Benchmark {
    /// Select, bundle, build, run and report in one go. Run it again to continue
    #[command(
        after_help = "Example:\n  retro benchmark repo ~/src/app --base-image app-dev --agent oracle --agent mine.json"
    )]
    Repo {
        /// A git repository
        #[arg(default_value = ".")]
        path: PathBuf,
        /// The taskset's name [default: the repository's folder]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        image: BaseImage,
        /// oracle, noop or a definition file; repeat it for more. With none, the tasks are only built
        #[arg(long = "agent", value_name = "AGENT")]
        agents: Vec<String>,
        #[command(flatten)]
        attempts: Attempts,
        #[command(flatten)]
        commits: Commits,
    },
    /// Do one stage at a time
    #[command(subcommand, after_help = "Example:\n  retro benchmark taskset show --name app")]
    Taskset(Stage),
}

#[derive(Subcommand)]
pub enum Stage {
    /// Choose the commits to try
    #[command(
        after_help = "Example:\n  retro benchmark taskset select --name app --commit-repo ~/src/app --commit-scan 100"
    )]
    Select {
        #[command(flatten)]
        taskset: Named,
        /// Where tasks come from
        #[arg(long, value_enum, default_value_t = Sources::Commits)]
        sources: Sources,
        /// A repository to mine; repeat it for more
        #[arg(long = "commit-repo", value_name = "PATH", default_value = ".")]
        repos: Vec<PathBuf>,
        #[command(flatten)]
        image: BaseImage,
        #[command(flatten)]
        commits: Commits,
    },
    /// Copy the selected commits into the archive
    #[command(after_help = "Example:\n  retro benchmark taskset bundle --name app --trees")]
    Bundle {
        #[command(flatten)]
        taskset: Named,
        /// Bundle only the selected sources, which is also the default
        #[arg(long)]
        selected_only: bool,
        /// Also lay out each base and outcome as a folder
        #[arg(long)]
        trees: bool,
    },
    /// Run each commit's tests, and keep the commits that make a task
    #[command(after_help = "Example:\n  retro benchmark taskset build --name app --base-image app-dev")]
    Build {
        #[command(flatten)]
        taskset: Named,
        #[command(flatten)]
        image: BaseImage,
    },
    /// Run agents on the tasks, and score them
    #[command(
        after_help = "Example:\n  retro benchmark taskset run --name app --agent a.json --agent b.json --seeds 0,1,2"
    )]
    Run {
        #[command(flatten)]
        taskset: Named,
        /// oracle, noop or a definition file; repeat it for more
        #[arg(long = "agent", value_name = "AGENT", required = true)]
        agents: Vec<String>,
        #[command(flatten)]
        attempts: Attempts,
    },
    /// Print the scores of an evaluation
    #[command(after_help = "Example:\n  retro benchmark taskset report --name app --eval latest --json")]
    Report {
        #[command(flatten)]
        taskset: Named,
        /// An evaluation's id, such as eval-0002
        #[arg(long, default_value = "latest", value_name = "ID")]
        eval: String,
    },
    /// List the tasks, and why each other commit made none
    #[command(after_help = "Example:\n  retro benchmark taskset show --name app")]
    Show {
        #[command(flatten)]
        taskset: Named,
    },
}

#[derive(Args)]
pub struct Named {
    /// The taskset's name
    #[arg(long)]
    pub name: String,
}

#[derive(Args)]
pub struct BaseImage {
    /// An image with pytest and the project's dependencies. It is pulled if absent
    #[arg(long, value_name = "IMAGE")]
    pub base_image: Option<String>,
}

#[derive(Args)]
pub struct Attempts {
    /// Each agent tries each task once for each seed
    #[arg(long, value_delimiter = ',', default_value = "0", value_name = "N,N", value_parser = trimmed_number)]
    pub seeds: Vec<u64>,
    /// How long an agent may work on a task [default: its definition's, or 1800]
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<NonZeroU64>,
}

#[derive(Args)]
#[command(next_help_heading = "Which commits")]
pub struct Commits {
    /// Look at the last N commits, not counting merges
    #[arg(long, default_value = "200", value_name = "N")]
    pub commit_scan: NonZeroUsize,
    /// Stop at commits older than this
    #[arg(long, value_name = "DAYS")]
    pub commit_window_days: Option<u32>,
    /// Reject commits that change more files
    #[arg(long, default_value_t = 50, value_name = "N")]
    pub commit_max_files: usize,
    /// Reject commits that add and remove more lines
    #[arg(long, default_value_t = 2000, value_name = "N")]
    pub commit_max_lines: usize,
    /// Try merges too, against their first parent
    #[arg(long)]
    pub commit_include_merges: bool,
    /// The order in which commits are kept
    #[arg(long, value_enum, default_value_t = Strategy::Stratified)]
    pub strategy: Strategy,
    /// Seeds that order
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// Keep at most N commits
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// Keep at most N of one repository [default for `select`: a quarter of --limit]
    #[arg(long, value_name = "N")]
    pub max_per_repo: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Sources {
    Commits,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Strategy {
    /// In turn from each repository, kind of work and size
    Stratified,
    /// By source id
    Lexicographic,
}

fn trimmed_number(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.trim().parse()
}
