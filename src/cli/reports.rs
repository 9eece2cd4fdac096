//! The commands that show the archive and the code.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};

use super::learning::{Folder, Sample};

#[derive(Subcommand)]
pub enum Reports {
    /// See sessions, benchmarks, runs and lessons, in a browser or here
    #[command(subcommand, after_help = "Example:\n  retro dashboard build")]
    Dashboard(Dashboard),
    /// Your persona, tools, hours and patience, on nine cards
    #[command(after_help = "Example:\n  retro wrapped --all-projects --save-html")]
    Wrapped {
        #[command(flatten)]
        sample: Sample,
        /// Also write .retro/wrapped.html, which holds no prompt, path or secret
        #[arg(long)]
        save_html: bool,
    },
    /// Show what depends on changed code, and the tests that cover it
    #[command(after_help = "Examples:\n  retro blast-radius src/db.py\n  retro blast-radius --diff main --serve")]
    BlastRadius(BlastRadius),
}

#[derive(Subcommand)]
pub enum Dashboard {
    /// Write a site that works from file://, and print where it is
    #[command(after_help = "Example:\n  retro dashboard build --mode calculate")]
    Build(Site),
    /// Show the main figures in the terminal
    #[command(after_help = "Example:\n  retro dashboard view --days 7")]
    View {
        /// Where costs come from
        #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
        mode: CostMode,
        /// Up to today; 0 for all time [default: 30, or all time if those have no session]
        #[arg(long, value_name = "N")]
        days: Option<u16>,
    },
}

#[derive(Args, Default)]
pub struct Site {
    /// Where costs come from
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    pub mode: CostMode,
    /// Its folder [default: RETRO_DASHBOARD_DIR, or ~/.local/share/retro/dashboard]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum CostMode {
    /// The host's own cost where it logged one, and otherwise from the tokens
    #[default]
    Auto,
    /// Always from the tokens
    Calculate,
    /// Only the host's own
    Display,
}

#[derive(Args)]
#[command(group(ArgGroup::new("subject").args(["paths", "diff", "session"])))]
pub struct BlastRadius {
    /// Files or folders [default: what is not committed]
    pub paths: Vec<PathBuf>,
    /// What has changed since this revision, committed or not
    #[arg(long, value_name = "REV")]
    pub diff: Option<String>,
    /// What this session edited
    #[arg(long, value_name = "KEY")]
    pub session: Option<String>,
    #[command(flatten)]
    pub folder: Folder,
    /// Also write the page to this file
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Serve the page on loopback, and keep it up to date
    #[arg(long, conflicts_with_all = ["html", "edges"])]
    pub serve: bool,
    /// For --serve; 0 takes any that is free [default: monitoring.port, or 8585]
    #[arg(long, requires = "serve")]
    pub port: Option<u16>,
    /// List each file with those that it uses
    #[arg(long)]
    pub edges: bool,
}
