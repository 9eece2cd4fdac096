//! `retro benchmark`, and the stages that make tasks.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::{Attempts, Builders, EnvironmentFlags, Evaluate, GhostlabFlags};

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
        /// As for `taskset run`. With none, the tasks are only built
        #[arg(long = "agent", value_name = "AGENT")]
        agents: Vec<String>,
        #[command(flatten)]
        attempts: Attempts,
        #[command(flatten)]
        environment: EnvironmentFlags,
        #[command(flatten)]
        commits: Commits,
    },
    /// Do one stage at a time
    #[command(subcommand, after_help = "Example:\n  retro benchmark taskset show --name app")]
    Taskset(Stage),
}

#[derive(Subcommand)]
pub enum Stage {
    /// Choose the sessions and commits to try
    #[command(
        after_help = "Examples:\n  retro benchmark taskset select --name mine --host codex --session-file sessions.txt\n  \
        retro benchmark taskset select --name app --commit-repo ~/src/app --commit-scan 100"
    )]
    Select {
        #[command(flatten)]
        taskset: Named,
        #[command(flatten)]
        origins: Origins,
        #[command(flatten)]
        environment: EnvironmentFlags,
        #[command(flatten)]
        commits: Commits,
    },
    /// Copy the selected work into the archive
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
    /// Make tasks of the selected work, by running its tests or with builder agents
    #[command(after_help = "Examples:\n  retro benchmark taskset build --name app --base-image app-dev\n  \
        retro benchmark taskset build --name mine --builder claude --max-cost 100")]
    Build {
        #[command(flatten)]
        taskset: Named,
        #[command(flatten)]
        environment: EnvironmentFlags,
        #[command(flatten)]
        builders: Builders,
        #[command(flatten)]
        ghostlab: GhostlabFlags,
    },
    /// Show what was detected and tried for each commit's environment, and what failed
    #[command(after_help = "Example:\n  retro benchmark taskset env --name app --write ~/app-environment.json")]
    Env {
        #[command(flatten)]
        taskset: Named,
        /// Show only this commit, with the whole output of a step that failed
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
        /// Write a config to edit, for --environment-config
        #[arg(long, value_name = "FILE")]
        write: Option<PathBuf>,
    },
    /// Score the reference solution and the base again, and undo each hunk to see whether the tests notice
    #[command(after_help = "Example:\n  retro benchmark taskset check --name app")]
    Check {
        #[command(flatten)]
        taskset: Named,
    },
    /// List the tasks, and why each other commit made none
    #[command(after_help = "Example:\n  retro benchmark taskset show --name app")]
    Show {
        #[command(flatten)]
        taskset: Named,
    },
    #[command(flatten)]
    Evaluate(Evaluate),
}

#[derive(Args)]
pub struct Named {
    /// The taskset's name
    #[arg(long)]
    pub name: String,
}

#[derive(Args, Default)]
pub struct Origins {
    /// Where tasks come from [default: what the next three flags ask for; with none, sessions if the archive has any]
    #[arg(long, value_enum, ignore_case = true)]
    pub sources: Option<Sources>,
    /// A repository to mine; repeat it for more [default: those of the catalog, or else this one]
    #[arg(long = "commit-repo", value_name = "PATH")]
    pub repos: Vec<PathBuf>,
    /// Only this host's sessions; repeat it for more
    #[arg(long = "host", value_name = "HOST", value_parser = super::archive::host)]
    pub hosts: Vec<String>,
    /// Only the sessions in this file, one HOST/ID or ID on each line
    #[arg(long, value_name = "FILE")]
    pub session_file: Option<PathBuf>,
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
    /// Link a commit to a session that edited its files and ended at most this long before it
    #[arg(long, default_value_t = 6, value_name = "HOURS")]
    pub commit_link_window_hours: u32,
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
    Sessions,
    Commits,
    Both,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Strategy {
    /// In turn from each repository, kind of work and size
    Stratified,
    /// By source id
    Lexicographic,
}
