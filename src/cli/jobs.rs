//! `retro jobs`, `retro cache` and `retro serve`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use retro_batch::{parse_deadline, parse_duration};
use retro_orchestrator::RunId;

use super::evaluation::amount;

#[derive(Subcommand)]
pub enum Jobs {
    /// Run the steps of a batch file as one graph
    #[command(after_help = "Example:\n  retro jobs run night.toml --max-cost 200 --deadline 07:00 --detach")]
    Run(RunBatch),
    /// List runs, newest first, with the time left and the money spent
    #[command(after_help = "Example:\n  retro jobs status --limit 3")]
    Status {
        /// Only this run, with all its failures
        run: Option<RunId>,
        /// How many runs to list
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: u32,
    },
    /// Show a run as it goes, until it ends
    #[command(after_help = "Example:\n  retro jobs watch")]
    Watch {
        /// [default: the newest that is live, or else the newest]
        run: Option<RunId>,
    },
    /// Print a run's events, or what a job printed
    #[command(after_help = "Examples:\n  retro jobs logs --follow\n  retro jobs logs 12 chart")]
    Logs {
        /// [default: the newest]
        #[arg(value_parser = run_before_job)]
        run: Option<RunId>,
        /// A step, or a part of a job's name
        job: Option<String>,
        /// Go on until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Print the graph of a run or a batch file
    #[command(after_help = "Example:\n  retro jobs graph night.toml | dot -Tsvg > night.svg")]
    Graph {
        /// A run or a batch file [default: the newest run]
        #[arg(value_name = "RUN|FILE")]
        of: Option<String>,
        #[arg(long, value_enum, ignore_case = true, default_value_t = GraphFormat::Dot)]
        format: GraphFormat,
        /// Show a batch's jobs instead of its steps
        #[arg(long)]
        every_job: bool,
    },
    /// Continue a run that was killed, stopped or capped
    #[command(after_help = "Example:\n  retro jobs resume 12 --max-cost 300")]
    Resume(Again),
    /// Try again what failed in a run, and what that blocked
    #[command(after_help = "Example:\n  retro jobs retry 12")]
    Retry(Again),
    /// Stop a live run. Finished work is kept
    #[command(after_help = "Example:\n  retro jobs cancel 12")]
    Cancel {
        /// [default: the one that is live]
        run: Option<RunId>,
    },
    /// Follow a job that ran back to the input that changed
    #[command(after_help = "Example:\n  retro jobs why chart")]
    Why {
        /// A step, a job's name or a part of one
        job: String,
        /// In this run [default: the last in which it ran]
        #[arg(long)]
        run: Option<RunId>,
    },
    /// Show a run's stages, times, cost and failures, and its narration
    #[command(after_help = "Example:\n  retro jobs retro 12 --narrate")]
    Retro {
        /// [default: the newest]
        run: Option<RunId>,
        /// Have a model narrate it, or narrate it again
        #[arg(long)]
        narrate: bool,
    },
    /// Write a run's events, stages and retro as files, with secrets redacted
    #[command(after_help = "Example:\n  retro jobs dump 12 --output night")]
    Dump {
        /// [default: the newest]
        run: Option<RunId>,
        /// A new or empty folder [default: run-RUN]
        #[arg(short, long, visible_alias = "out", value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct RunBatch {
    /// A batch file
    pub file: PathBuf,
    /// Check the file, and list what would run and what that is likely to cost
    #[arg(long, conflicts_with = "detach")]
    pub dry_run: bool,
    /// Only these steps, and those that they need
    #[arg(long, value_name = "STEP,...", value_delimiter = ',')]
    pub only: Vec<String>,
    #[command(flatten)]
    pub terms: BatchTerms,
    /// The run that this one resumes
    #[arg(long, hide = true)]
    pub continues: Option<RunId>,
}

#[derive(Args)]
pub struct BatchTerms {
    /// Start no model call that could take the batch past this [default: the file's max_cost]
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub max_cost: Option<f64>,
    /// Stop by then, such as 07:00, 8h or 2027-01-04T07:00 [default: the file's deadline]
    #[arg(long, value_name = "WHEN", value_parser = deadline)]
    pub deadline: Option<String>,
    /// Print the run's number, and go on in the background
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct Again {
    /// [default: the newest that did not finish]
    pub run: Option<RunId>,
    #[command(flatten, next_help_heading = "For a batch")]
    pub terms: BatchTerms,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Dot,
    Mermaid,
}

#[derive(Subcommand)]
pub enum Cache {
    /// Show what the store and the images take, and how much of that can go
    #[command(after_help = "Example:\n  retro cache stats")]
    Stats,
    /// Check everything in the store against its digest
    #[command(after_help = "Example:\n  retro cache verify")]
    Verify,
    /// Remove cache and images that are not needed. Data and paid results always stay
    #[command(after_help = "Example:\n  retro cache gc --max-size 20GB --dry-run")]
    Gc(Gc),
}

pub const USUAL_AGE: &str = "30d";

#[derive(Args)]
pub struct Gc {
    /// Only say what would go
    #[arg(long)]
    pub dry_run: bool,
    /// Remove the oldest cache until the store and the images fit in this, such as 20GB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_size: Option<u64>,
    /// Remove cache and runs that are older than this
    #[arg(long, value_name = "AGE", default_value = USUAL_AGE, value_parser = parse_duration)]
    pub max_age: Duration,
    /// Wait for live runs to end [default: remove nothing while one is live]
    #[arg(long)]
    pub wait: bool,
}

#[derive(Args)]
pub struct Serve {
    /// Any but a loopback address needs a token in RETRO_SERVE_TOKEN
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS", value_parser = address)]
    pub host: IpAddr,
    /// 0 takes any that is free
    #[arg(long, default_value_t = 7387)]
    pub port: u16,
}

fn run_before_job(text: &str) -> Result<RunId, &'static str> {
    text.parse().map_err(|_| "the run's number comes first, and `retro jobs status` lists those")
}

fn deadline(text: &str) -> Result<String, String> {
    parse_deadline(text).map(|_| text.into())
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { "127.0.0.1" } else { text }.parse()
}

fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim_end_matches('b');
    let (base, prefix) = unit.strip_suffix('i').map_or((1000f64, unit), |prefix| (1024.0, prefix));
    let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == prefix);
    let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0);
    number
        .zip(power)
        .map(|(number, power)| (number * base.powi(power as i32)) as u64)
        .ok_or("write it as 500MB or 20GB")
}
