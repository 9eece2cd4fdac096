//! The stages that run agents and judge them.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::{GhostlabFlags, Named};

#[derive(Subcommand)]
pub enum Evaluate {
    /// Run agents on the tasks, and score them
    #[command(after_help = "Examples:\n  \
        retro benchmark taskset run --name app --agent claude --agent codex:gpt-5.5 --seeds 0,1,2 --max-cost 200\n  \
        retro benchmark taskset run --name app --agent new.json --baseline old.json --max-regression 0.05")]
    #[command(
        mut_arg("max_regression", |it| it.requires("baseline")),
        mut_arg("min_coverage", |it| it.requires("baseline")),
        mut_arg("strict", |it| it.requires("baseline"))
    )]
    Run(Run),
    /// Print the scores of an evaluation, and which differences are beyond noise
    #[command(after_help = "Example:\n  retro benchmark taskset report --name app --format html > report.html")]
    Report {
        #[command(flatten)]
        taskset: Named,
        /// An evaluation's id, such as eval-0002
        #[arg(long, default_value = "latest", value_name = "ID")]
        eval: String,
        #[command(flatten)]
        presentation: Presentation,
    },
    /// Compare two agents, task by task
    #[command(after_help = "Examples:\n  \
        retro benchmark taskset compare --name app claude codex\n  \
        retro benchmark taskset compare --name app eval-0001/mine eval-0002/mine --max-regression 0.05")]
    Compare(Compare),
    /// Show an agent's attempts on a task: transcript, diff, failing tests, tokens and cost
    #[command(after_help = "Example:\n  retro benchmark taskset attempt --name app --task 3f2a --agent claude")]
    Attempt(Inspect),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub taskset: Named,
    /// oracle, noop, claude, codex, copilot, opencode (each CLI takes :MODEL) or a definition file; repeat it for more
    #[arg(long = "agent", value_name = "AGENT", required = true)]
    pub agents: Vec<String>,
    /// List what would run, what is cached, and the likely cost and time
    #[arg(long, conflicts_with = "format")]
    pub dry_run: bool,
    #[command(flatten)]
    pub attempts: Attempts,
    #[command(flatten)]
    pub lessons: Lessons,
    #[command(flatten)]
    pub gate: GateFlags,
    #[command(flatten)]
    pub presentation: Presentation,
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub taskset: Named,
    /// An agent's id, EVAL/ID, or what followed --agent. It is the baseline, unless --baseline names one
    #[arg(value_name = "A")]
    pub first: String,
    /// The other agent
    #[arg(value_name = "B", required_unless_present = "baseline")]
    pub second: Option<String>,
    /// Take both from this evaluation [default: the newest that has each]
    #[arg(long, value_name = "ID")]
    pub eval: Option<String>,
    /// Caps the evaluation, if the baseline has to be run
    #[arg(long, value_name = "USD", value_parser = amount, requires = "baseline")]
    pub max_cost: Option<f64>,
    #[command(flatten)]
    pub ghostlab: GhostlabFlags,
    #[command(flatten)]
    pub gate: GateFlags,
    #[command(flatten)]
    pub presentation: Presentation,
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    pub taskset: Named,
    /// The start of a task's id, or of its commit
    #[arg(long)]
    pub task: String,
    /// An agent's id, EVAL/ID, or what followed --agent
    #[arg(long)]
    pub agent: String,
    /// Only this seed
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// An evaluation's id [default: the newest that has the agent]
    #[arg(long, value_name = "ID")]
    pub eval: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Attempts")]
pub struct Attempts {
    /// Each agent tries each task once for each seed
    #[arg(long, value_delimiter = ',', default_value = "0", value_name = "N,N", value_parser = seed)]
    pub seeds: Vec<u64>,
    /// How long an agent may work on a task [default: its definition's, or 1800]
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<NonZeroU64>,
    /// Stop when the evaluation has spent this much, over all its runs
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub max_cost: Option<f64>,
    /// Stop an attempt that has spent this much, and score it as it stands
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub max_attempt_cost: Option<f64>,
    /// Make fresh attempts. The old ones stay in their evaluation
    #[arg(long)]
    pub resample: bool,
    #[command(flatten)]
    pub ghostlab: GhostlabFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Lessons (each --agent becomes a variant, such as claude+playbook)")]
pub struct Lessons {
    /// Give it the rules that were learned before each task's work began
    #[arg(long)]
    pub with_playbook: bool,
    /// Give it the memories from before then that fit the prompt
    #[arg(long)]
    pub with_memory: bool,
    /// Give it this file as instructions; repeat it for more
    #[arg(long, value_name = "PATH")]
    pub with_file: Vec<PathBuf>,
    /// The project whose playbook it is [default: each task's repository]
    #[arg(long, value_name = "DIR", requires = "with_playbook")]
    pub dir: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Gate (exits with 3 if it is not met)")]
pub struct GateFlags {
    /// The agent to hold the others against. It is run where it is not cached
    #[arg(long, value_name = "AGENT")]
    pub baseline: Option<String>,
    /// Fail if the interval shows a loss of score greater than this [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub max_regression: Option<f64>,
    /// Fail if a smaller share of either agent's attempts has a score [default: 0.9]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub min_coverage: Option<f64>,
    /// Fail if the interval does not rule that loss out
    #[arg(long)]
    pub strict: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Report")]
pub struct Presentation {
    /// What to print [default: text]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "json")]
    pub format: Option<Format>,
    /// Also give the score with dearer attempts counted as 0 [default: near the quartiles]
    #[arg(long, value_delimiter = ',', value_name = "USD", value_parser = amount)]
    pub cost_budget: Vec<f64>,
    /// The same for tokens
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = amount)]
    pub token_budget: Vec<f64>,
    /// The same for time
    #[arg(long, value_delimiter = ',', value_name = "SECONDS", value_parser = amount)]
    pub time_budget: Vec<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For a pull request
    #[value(alias = "md")]
    Markdown,
    Junit,
    /// One page, with plots and diffs
    Html,
}

impl Format {
    pub fn of_file(path: &str) -> Self {
        let extension = path.rsplit('.').next().unwrap_or_default();
        Self::from_str(if extension == "xml" { "junit" } else { extension }, true).unwrap_or(Self::Text)
    }
}

fn seed(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.trim().parse()
}

pub(super) fn amount(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it: &f64| it.is_finite() && *it > 0.0)
        .ok_or("write a number above 0, such as 2.50")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it| (0.0..=1.0).contains(it))
        .ok_or("write a number from 0 to 1, such as 0.05 for 5%")
}
