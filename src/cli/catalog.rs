//! The commands that read and label archived sessions.

use clap::{Args, Subcommand};
use jiff::Timestamp;
use retro_archive::parse_time;
use retro_archive::signals::{SIGNALS, Signal as Definition};

use super::archive::{Named, host};

#[derive(Subcommand)]
pub enum Catalog {
    /// Find, explain and tag archived sessions
    #[command(subcommand, after_help = "Example:\n  retro sessions list --project app --included")]
    Sessions(Sessions),
    /// Tag or exclude sessions by rule
    #[command(subcommand, after_help = "Example:\n  retro rules list")]
    Rules(Rules),
    /// See, merge and rename projects
    #[command(subcommand, after_help = "Example:\n  retro projects list")]
    Projects(Projects),
    /// Tokens, cost, outcome, friction and risk of each session
    #[command(subcommand, after_help = "Example:\n  retro signal summary")]
    Signal(Signal),
    /// Show which commands and tools are used, and fail, most
    #[command(after_help = "Example:\n  retro analyze --project app")]
    Analyze {
        #[command(flatten)]
        filter: Filter,
        /// How many rows each table has
        #[arg(long, default_value_t = 15, value_name = "N")]
        limit: usize,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Of this host
    #[arg(long)]
    pub host: Option<String>,
    /// Of this agent, such as codex
    #[arg(long)]
    pub agent: Option<String>,
    /// From this client, such as codex-exec
    #[arg(long)]
    pub client: Option<String>,
    /// In this project
    #[arg(long, value_name = "ID_OR_NAME")]
    pub project: Option<String>,
    /// With this tag; may be repeated
    #[arg(long)]
    pub tag: Vec<String>,
    /// Only the excluded ones
    #[arg(long, conflicts_with = "included")]
    pub excluded: bool,
    /// Only those that count
    #[arg(long)]
    pub included: bool,
    /// Only those that nobody attended
    #[arg(long, conflicts_with = "interactive")]
    pub automated: bool,
    /// Only those that somebody did
    #[arg(long)]
    pub interactive: bool,
    /// Started since then
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// With this in the title, first prompt, folder, project or id
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
}

#[derive(Args)]
pub struct Session {
    /// Its key. The start of the id is enough
    #[arg(value_name = "HOST/ID")]
    pub key: String,
}

#[derive(Subcommand)]
pub enum Sessions {
    /// List sessions, newest first
    #[command(after_help = "Example:\n  retro sessions list --since 2027-01-01 --search login")]
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many to list; 0 for all
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: usize,
    },
    /// Show a session's record
    #[command(after_help = "Example:\n  retro sessions show claude/dd288b9d")]
    Show(Session),
    /// Say why a session has its tags and its project
    #[command(after_help = "Example:\n  retro sessions explain claude/dd288b9d")]
    Explain(Session),
    /// Add a tag. `ignore` excludes the session
    #[command(after_help = "Example:\n  retro sessions tag claude/dd288b9d ignore")]
    Tag(Tagged),
    /// Take a tag away, whatever gave it
    #[command(after_help = "Example:\n  retro sessions untag claude/dd288b9d ignore")]
    Untag(Tagged),
    /// Put a session in a project
    #[command(after_help = "Example:\n  retro sessions set-project claude/dd288b9d app")]
    SetProject {
        #[command(flatten)]
        session: Session,
        /// A project's id or name, or a new one
        #[arg(required_unless_present = "clear", conflicts_with = "clear")]
        project: Option<String>,
        /// Let its project be worked out again
        #[arg(long)]
        clear: bool,
    },
}

#[derive(Args)]
pub struct Tagged {
    #[command(flatten)]
    pub session: Session,
    /// Up to 64 letters, digits and . _ / -
    pub tag: String,
}

#[derive(Args)]
pub struct RuleId {
    /// As `retro rules list` shows it
    pub id: String,
}

#[derive(Subcommand)]
pub enum Rules {
    /// List the built-in rules and your own
    #[command(after_help = "Example:\n  retro rules list")]
    List,
    /// Add a rule
    #[command(after_help = r#"Example:
  retro rules add '{"id": "evals", "match": {"cwd": ["~/evals/**"], "prompt": "(?i)^solve"}, "tags": ["ignore"]}'"#)]
    Add {
        /// A JSON object with id, match and tags, or a file that holds one
        #[arg(value_name = "JSON_OR_FILE")]
        rule: String,
    },
    /// Remove one of your rules
    #[command(after_help = "Example:\n  retro rules remove evals")]
    Remove(RuleId),
    /// Switch a rule on
    #[command(after_help = "Example:\n  retro rules enable builtin.empty")]
    Enable(RuleId),
    /// Switch a rule off
    #[command(after_help = "Example:\n  retro rules disable builtin.temp-dir")]
    Disable(RuleId),
    /// Show what a rule would match, and write nothing
    #[command(after_help = "Example:\n  retro rules test rule.json --samples 3")]
    Test {
        /// As for `add` [default: every rule]
        #[arg(value_name = "JSON_OR_FILE")]
        rule: Option<String>,
        /// How many matching sessions to show for each
        #[arg(long, default_value_t = 5, value_name = "N")]
        samples: usize,
    },
}

#[derive(Subcommand)]
pub enum Projects {
    /// List projects, the last active first
    #[command(after_help = "Example:\n  retro projects list")]
    List,
    /// Show a project's folders, aliases and latest sessions
    #[command(after_help = "Example:\n  retro projects show app")]
    Show {
        /// Its id or name
        project: String,
    },
    /// Count one project's sessions as another's
    #[command(after_help = "Example:\n  retro projects merge /home/me/old-app example.com/acme/app")]
    Merge {
        /// The project that goes
        source: String,
        /// The one that stays
        target: String,
    },
    /// Change the name that a project is shown by
    #[command(after_help = "Example:\n  retro projects rename example.com/acme/app Storefront")]
    Rename {
        /// Its id or name
        project: String,
        /// The new name
        name: String,
    },
}

const CATEGORIES: [&str; 9] =
    ["usage", "activity", "outcome", "friction", "efficiency", "collaboration", "risk", "quality", "work"];

#[derive(Subcommand)]
pub enum Signal {
    /// List the signals
    #[command(after_help = "Example:\n  retro signal list --category friction --describe")]
    List {
        /// Only this category's
        #[arg(long, value_parser = CATEGORIES, ignore_case = true)]
        category: Option<String>,
        /// Say what each means
        #[arg(long)]
        describe: bool,
    },
    /// Bring the signals up to date. `sync` does that too
    #[command(after_help = "Example:\n  retro signal run --host codex --force")]
    Run(SignalRun),
    /// Sum up each signal over the included sessions
    #[command(after_help = "Example:\n  retro signal summary --signal usage.cost_usd,outcome.status")]
    Summary {
        /// Only these
        #[arg(long, value_name = "ID,...", value_delimiter = ',', value_parser = signal)]
        signal: Vec<&'static Definition>,
    },
    /// Show a session's signals, with their evidence
    #[command(after_help = "Example:\n  retro signal show claude dd288b9d")]
    Show(Named),
}

#[derive(Args)]
pub struct SignalRun {
    /// Only this host's sessions
    #[arg(long, value_parser = host)]
    pub host: Option<String>,
    /// Only these sessions
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    pub session_id: Vec<String>,
    /// Read their logs again, even if nothing has changed
    #[arg(long)]
    pub force: bool,
    /// Also publish the signals of excluded sessions, until the next sync
    #[arg(long)]
    pub include_scratch: bool,
}

fn signal(id: &str) -> Result<&'static Definition, String> {
    let id = id.trim().to_lowercase();
    let nearest = || retro_batch::nearest(&id, SIGNALS.iter().map(|signal| signal.id));
    SIGNALS.iter().find(|signal| signal.id == id).ok_or_else(|| format!("did you mean {}?", nearest()))
}
