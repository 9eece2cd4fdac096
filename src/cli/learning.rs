//! The commands that learn from sessions.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use retro_learning::mining::{FILTERS, METHODS};

use super::{Attempts, Named};

#[derive(Subcommand)]
pub enum Learning {
    /// List the mining methods and filters
    #[command(after_help = "Example:\n  retro methods")]
    Methods,
    /// Find candidates for memories in archived sessions
    #[command(
        after_help = "Examples:\n  retro mine claude dd288b9d\n  retro mine '*' '*' --method skill_pro --filter risk_aware"
    )]
    Mine(Mine),
    /// Keep lessons, and look them up for a prompt
    #[command(subcommand, after_help = "Example:\n  retro memory weave --query 'add a migration' --cwd .")]
    Memory(Memory),
    /// Learn rules from friction, put them in CLAUDE.md or AGENTS.md, and measure them
    #[command(subcommand, after_help = "Example:\n  retro playbook update --interactive")]
    Playbook(Playbook),
    /// Find the agent's habits that go with rejection, and share them
    #[command(subcommand, after_help = "Example:\n  retro hypotheses generate --no-llm")]
    Hypotheses(Hypotheses),
    /// Write skills from sessions and code, and take in a teammate's
    #[command(subcommand, after_help = "Example:\n  retro skills export -o skills.tar.gz")]
    Skills(Skills),
}

#[derive(Args)]
pub struct Mine {
    /// claude, codex, another host, or '*'
    pub host: String,
    /// The session's id, its start, or '*'
    pub id: String,
    #[command(flatten)]
    pub how: Mining,
}

#[derive(Args)]
pub struct Mining {
    /// `all` includes codex_headless, if Codex is installed
    #[arg(long = "method", value_name = "METHOD", value_delimiter = ',', default_value = METHODS[0].name, ignore_case = true)]
    #[arg(value_parser = Vec::from_iter(METHODS.iter().map(|it| it.name).chain(["all"])))]
    pub methods: Vec<String>,
    /// What to do with the candidates that are found
    #[arg(long = "filter", value_name = "FILTER", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = FILTERS.each_ref().map(|it| it.name))]
    pub filters: Vec<String>,
    /// Also mine the sessions that the catalog excludes
    #[arg(long)]
    pub include_excluded: bool,
}

#[derive(Subcommand)]
pub enum Memory {
    /// Make the memories' files
    #[command(after_help = "Example:\n  retro memory init")]
    Init,
    /// Build the index again from the files
    #[command(after_help = "Example:\n  retro memory reindex")]
    Reindex,
    /// Check the files and the index, and list what needs review
    #[command(after_help = "Example:\n  retro memory doctor")]
    Doctor,
    /// Take in memories that people wrote, one for each Markdown file
    #[command(after_help = "Example:\n  retro memory import-authored docs/memories")]
    ImportAuthored {
        /// Every .md file below it is read
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// List the memories that fit a query, best first
    #[command(after_help = "Example:\n  retro memory retrieve --query 'flaky tests' --cwd .")]
    #[command(mut_arg("limit", |it| it.default_value("10")))]
    Retrieve(Lookup),
    /// Print those memories as a part of a prompt
    #[command(after_help = "Example:\n  retro memory weave --query 'flaky tests' --cwd .")]
    Weave(Lookup),
    /// Say how well a memory served
    #[command(after_help = "Example:\n  retro memory update-utility --memory-id m-3f2a91c04b7de655 --reward 0.8")]
    UpdateUtility {
        /// As `retrieve` shows it
        #[arg(long, value_name = "ID")]
        memory_id: String,
        /// From 0 to 1; others are clamped
        #[arg(long, allow_negative_numbers = true, value_parser = reward)]
        reward: f64,
        /// The session that used it
        #[arg(long, value_name = "ID")]
        session_id: Option<String>,
        /// Kept with the reward
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(Args)]
pub struct Lookup {
    /// Plain words, any of which may match
    #[arg(long, allow_hyphen_values = true)]
    pub query: String,
    /// Leave out the memories of other repositories than this one
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// How many to give
    #[arg(long, default_value = "6", value_name = "N")]
    pub limit: usize,
    /// Leave out mined candidates
    #[arg(long)]
    pub accepted_only: bool,
}

#[derive(Args, Clone)]
pub struct Folder {
    /// The project's folder
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub dir: PathBuf,
}

#[derive(Args, Clone)]
pub struct PlaybookFiles {
    #[command(flatten)]
    pub folder: Folder,
    /// The playbook [default: .retro/playbook.txt]
    #[arg(long, value_name = "FILE")]
    pub playbook: Option<PathBuf>,
    /// The file to sync in place of CLAUDE.md
    #[arg(long, value_name = "FILE")]
    pub claude_md: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Playbook {
    /// Learn from the project's new sessions, and sync the rule files
    #[command(after_help = "Example:\n  retro playbook update --dir ~/src/app --interactive")]
    Update {
        #[command(flatten)]
        files: PlaybookFiles,
        /// Show the changes five at a time, and keep those that you pick
        #[arg(long)]
        interactive: bool,
    },
    /// List the rules, each with the sessions behind it
    #[command(after_help = "Example:\n  retro playbook show")]
    Show(PlaybookFiles),
    /// Copy the playbook into the rule files, after you have edited it
    #[command(after_help = "Example:\n  retro playbook sync")]
    Sync(PlaybookFiles),
    /// Start a daemon that updates the playbook as sessions come
    #[command(after_help = "Example:\n  retro playbook up")]
    Up {
        #[command(flatten)]
        files: PlaybookFiles,
        /// Stay in this terminal
        #[arg(long)]
        foreground: bool,
    },
    /// Stop the daemon
    #[command(after_help = "Example:\n  retro playbook down")]
    Down(Folder),
    /// Say whether the daemon is running, and how its last poll went
    #[command(after_help = "Example:\n  retro playbook status")]
    Status(Folder),
    /// Run an agent with and without the playbook, and say whether it helps
    #[command(after_help = "Example:\n  retro playbook evaluate --name app --agent claude --seeds 0,1,2 --ablate")]
    Evaluate(Trial),
}

#[derive(Args)]
pub struct Trial {
    #[command(flatten)]
    pub taskset: Named,
    /// claude, codex, copilot, opencode (each takes :MODEL) or a definition file
    #[arg(long)]
    pub agent: String,
    /// Also run it without each section
    #[arg(long)]
    pub ablate: bool,
    /// The project whose playbook it is [default: each task's repository]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    #[command(flatten)]
    pub attempts: Attempts,
}

#[derive(Args)]
pub struct Sample {
    #[command(flatten)]
    pub folder: Folder,
    /// Read the sessions of every project
    #[arg(long)]
    pub all_projects: bool,
}

#[derive(Args)]
pub struct Generate {
    #[command(flatten)]
    pub sample: Sample,
    /// Ask no model for new hypotheses
    #[arg(long)]
    pub no_llm: bool,
    /// How many times the model is asked
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=20))]
    pub max_iter: u8,
}

#[derive(Subcommand)]
pub enum Hypotheses {
    /// Test the built-in hypotheses, and a model's, on the project's sessions
    #[command(after_help = "Example:\n  retro hypotheses generate --all-projects")]
    Generate(Generate),
    /// Offer your findings to the community, in a pull request
    #[command(after_help = "Example:\n  retro hypotheses submit")]
    Submit(Sharing),
    /// Test the community's hypotheses on your sessions
    #[command(after_help = "Example:\n  retro hypotheses pull")]
    Pull(Sample),
    /// Offer the counts that `pull` found, in a pull request
    #[command(after_help = "Example:\n  retro hypotheses contribute")]
    Contribute(Sharing),
}

#[derive(Args)]
pub struct Sharing {
    #[command(flatten)]
    pub folder: Folder,
    /// Show all that could be sent, and send nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    pub files: PlaybookFiles,
    /// Also bundle them, as a .tar.gz or a .zip
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write them by rule
    #[arg(long)]
    pub no_llm: bool,
}

#[derive(Subcommand)]
pub enum Skills {
    /// Write skills into .retro/skills
    #[command(after_help = "Example:\n  retro skills export --no-llm -o skills.zip")]
    Export(Export),
    /// Bring skills into .claude/skills, from .retro/skills and from what you name
    #[command(after_help = "Example:\n  retro skills import -i teammate.tar.gz --strategy merge --dry-run")]
    Import {
        #[command(flatten)]
        folder: Folder,
        /// A bundle
        #[arg(short, long, value_name = "FILE")]
        input: Option<PathBuf>,
        /// A folder of skills; repeat it for more
        #[arg(long, value_name = "DIR")]
        source: Vec<PathBuf>,
        /// What to do with a skill that you have already
        #[arg(long, value_enum, default_value = "local-first", ignore_case = true)]
        strategy: Strategy,
        /// Say what would be written
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Strategy {
    /// Keep yours
    LocalFirst,
    /// Take the shared one
    RetroFirst,
    /// Add to yours what it lacks
    Merge,
    /// Ask for each
    Interactive,
}

/// What a batch's `do` can name, besides the stages of a taskset.
#[derive(Subcommand)]
pub enum LearningStep {
    Mine {
        #[arg(long, default_value = "*")]
        host: String,
        #[command(flatten)]
        how: Mining,
    },
    Reindex,
    Playbook(PlaybookFiles),
    Hypotheses(Generate),
    Skills(Export),
    Evaluate(Trial),
}

fn reward(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|it: &f64| it.is_finite()).ok_or("write a number from 0 to 1, such as 0.8")
}
