//! The commands that fill the session archive.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use globset::Glob;
use jiff::{SignedDuration, Timestamp};
use retro_archive::parse_time;

#[derive(Subcommand)]
pub enum Archive {
    /// Save the archive's place, and schedule `sync`
    #[command(after_help = "Example:\n  retro setup --periodic 30m --capture-hooks")]
    Setup(Setup),
    /// Archive every session that is new or has changed
    #[command(after_help = "Example:\n  retro sync")]
    Sync,
    /// List the sessions that the hosts have, newest first
    #[command(after_help = "Example:\n  retro list --host codex --limit 5")]
    List {
        /// Only this host's
        #[arg(long, value_parser = host)]
        host: Option<String>,
        /// How many to list
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: usize,
    },
    /// Archive some sessions, or read the archived logs again
    #[command(after_help = "Example:\n  retro import claude --latest")]
    Import(Import),
    /// Write a session's transcript again, and print its path
    #[command(after_help = "Example:\n  retro render claude dd288b9d")]
    Render(Named),
    /// Show a session's files and count its events
    #[command(after_help = "Example:\n  retro show claude dd288b9d")]
    Show(Named),
    /// Write what users typed as one numbered document, with secrets redacted
    #[command(after_help = "Example:\n  retro extract --since 2027-01-01 --shards 4 --out history.md")]
    Extract(Extract),
    /// Record the state of a session's repository
    #[command(subcommand, after_help = "Example:\n  retro capture hooks install")]
    Capture(Capture),
    /// See which hosts can be imported
    #[command(subcommand, after_help = "Example:\n  retro extensions doctor")]
    Extensions(Extensions),
}

pub(super) fn host(name: &str) -> Result<String, std::convert::Infallible> {
    Ok(retro_agents::sessions::host_named(name))
}

#[derive(Args)]
pub struct Named {
    /// claude, codex, copilot, cursor, opencode or an extension
    pub host: String,
    /// The session's id, or its start
    pub id: String,
}

#[derive(Args)]
pub struct Setup {
    /// The archive's folder [default: the present one]
    #[arg(long, value_name = "DIR")]
    pub archive_root: Option<PathBuf>,
    /// How often to sync, such as 15m or 1h [default: as it was, or 15m]
    #[arg(long, value_name = "INTERVAL", value_parser = interval)]
    pub periodic: Option<u64>,
    /// Save the settings only
    #[arg(long)]
    pub no_schedule: bool,
    /// Also install the capture hooks
    #[arg(long)]
    pub capture_hooks: bool,
    /// Remove the schedule and the hooks. The archive and the settings stay
    #[arg(long, conflicts_with_all = ["archive_root", "periodic", "no_schedule", "capture_hooks"])]
    pub undo: bool,
}

fn interval(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()).map(|days| i64::from(days) * 86_400);
    let seconds = text.parse().ok().or(days).or(text.parse::<SignedDuration>().ok().map(|it| it.as_secs()));
    let seconds = seconds.ok_or("write it as 15m or 1h")?;
    u64::try_from(seconds).ok().filter(|seconds| *seconds >= 60).ok_or("it must be at least a minute")
}

#[derive(Args)]
#[command(subcommand_negates_reqs = true, group = ArgGroup::new("which").required(true))]
pub struct Import {
    #[command(subcommand)]
    pub every: Option<Every>,
    /// claude, codex, copilot, cursor, opencode or an extension
    #[arg(required = true, value_parser = host)]
    pub host: Option<String>,
    /// The session's id, or its start
    #[arg(group = "which")]
    pub id: Option<String>,
    /// The same, as a flag
    #[arg(long, visible_alias = "thread-id", value_name = "ID", group = "which")]
    pub session_id: Option<String>,
    /// The newest session
    #[arg(long, group = "which")]
    pub latest: bool,
    /// Every session
    #[arg(long, group = "which")]
    pub all: bool,
    /// With --all, only the newest N
    #[arg(long, value_name = "N", conflicts_with_all = ["id", "session_id", "latest"])]
    pub limit: Option<usize>,
    /// Compare and read the logs, even if they seem unchanged
    #[arg(long, global = true)]
    pub force: bool,
    /// Write no transcripts
    #[arg(long, global = true)]
    pub no_render: bool,
}

#[derive(Subcommand)]
pub enum Every {
    /// Archive the sessions of every host
    #[command(after_help = "Example:\n  retro import all --limit-per-host 20")]
    All {
        /// Only the newest N of each
        #[arg(long, value_name = "N")]
        limit_per_host: Option<usize>,
    },
    /// Make events and transcripts again from the archived logs
    #[command(after_help = "Example:\n  retro import renormalize --host codex --dry-run")]
    Renormalize(Renormalize),
}

#[derive(Args)]
pub struct Renormalize {
    /// Only this host's
    #[arg(long, value_parser = host)]
    pub host: Option<String>,
    /// Only this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only those that were active since then
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// List them, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Extract {
    /// Sessions that changed since then [default: the last retro run, or 30 days ago]
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Projects whose slug matches. A slug is the working folder, with dashes for slashes
    #[arg(long, value_name = "GLOB", allow_hyphen_values = true, value_parser = Glob::new)]
    pub project: Option<Glob>,
    /// Split it into up to N files of about equal size
    #[arg(long, value_name = "N", requires = "out")]
    pub shards: Option<NonZeroUsize>,
    /// Write to this file, not to stdout
    #[arg(short, long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Capture {
    /// Record the state before the agent's first action
    #[command(after_help = "Example:\n  retro capture start --host codex --session-id 01a2e1f3 --cwd ~/src/app")]
    Start(Captured),
    /// Record the state after its last
    #[command(after_help = "Example:\n  retro capture end --host codex --session-id 01a2e1f3 --cwd ~/src/app")]
    End(Captured),
    /// Have the hosts do both
    #[command(subcommand, after_help = "Example:\n  retro capture hooks install --host claude")]
    Hooks(Hooks),
    /// What an installed hook runs
    #[command(hide = true)]
    Hook(Hook),
}

#[derive(Args)]
pub struct Hook {
    #[arg(long, value_parser = host)]
    pub host: Option<String>,
    #[arg(long)]
    pub event: Option<HookEvent>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum HookEvent {
    Start,
    End,
}

#[derive(Args)]
pub struct Captured {
    /// claude, codex, copilot, cursor, opencode or an extension
    #[arg(long)]
    pub host: String,
    /// The session's whole id
    #[arg(long, value_name = "ID")]
    pub session_id: String,
    /// A folder in the repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub cwd: PathBuf,
}

#[derive(Subcommand)]
pub enum Hooks {
    /// Show which hooks are installed, and when each last fired
    #[command(after_help = "Example:\n  retro capture hooks status")]
    Status(HookHosts),
    /// Add the hooks to the hosts' settings, after a backup
    #[command(after_help = "Example:\n  retro capture hooks install --dry-run")]
    Install(HookEdit),
    /// Remove them, and nothing else
    #[command(after_help = "Example:\n  retro capture hooks uninstall")]
    Uninstall(HookEdit),
}

#[derive(Args, Default)]
pub struct HookHosts {
    /// claude, codex or copilot; may be repeated [default: all three]
    #[arg(long, value_parser = hooked_host)]
    pub host: Vec<String>,
}

fn hooked_host(name: &str) -> Result<String, &'static str> {
    let Ok(host) = host(name);
    let is_hooked = retro_agents::hooks::HOOKS.iter().any(|hooks| hooks.host == host);
    is_hooked.then_some(host).ok_or("only claude, codex and copilot take hooks")
}

#[derive(Args, Default)]
pub struct HookEdit {
    #[command(flatten)]
    pub hosts: HookHosts,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum Extensions {
    /// List the built-in hosts and the retro-source-* programs on the PATH
    #[command(after_help = "Example:\n  retro extensions list")]
    List,
    /// Run each, and fail if one is unfit
    #[command(after_help = "Example:\n  retro extensions doctor")]
    Doctor,
}
