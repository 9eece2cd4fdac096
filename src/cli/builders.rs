//! The flags for builder agents, and for Ghostlab.

use std::path::PathBuf;

use clap::{Args, value_parser};

use super::evaluation::amount;

#[derive(Args)]
#[command(next_help_heading = "Builder agents (naming any turns all three on)")]
pub struct Builders {
    /// Plays each role that is not named below: a CLI, such as codex:gpt-5.5, or a definition file [default: claude]
    #[arg(long, value_name = "AGENT")]
    pub builder: Option<String>,
    /// Says which tasks a source holds. agents/task-definer.json is built in
    #[arg(long, value_name = "AGENT")]
    pub task_definer_agent: Option<String>,
    /// Writes each task's scorer. agents/scorer-builder.json is built in
    #[arg(long, value_name = "AGENT")]
    pub scorer_builder_agent: Option<String>,
    /// Tries to fool each scorer. agents/scorer-auditor.json is built in
    #[arg(long, value_name = "AGENT")]
    pub scorer_auditor_agent: Option<String>,
    /// Stop when the builders have spent this much, over all builds of the taskset
    #[arg(long, value_name = "USD", value_parser = amount)]
    pub max_cost: Option<f64>,
    /// How many tries an agent gets at work that is sent back, the first included
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=10))]
    pub builder_rounds: u32,
    /// The most tasks that replay the work of one source
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=3))]
    pub max_replay_tasks: u8,
    /// The most tasks that are modelled on each of those
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(0..=1))]
    pub adjacent_per_replay: u8,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Ghostlab")]
pub struct GhostlabFlags {
    /// Run agents and scorers through this program [default: retro's own sandbox]
    #[arg(long, value_name = "PATH", env = "RETRO_GHOSTLAB_BIN")]
    pub ghostlab_bin: Option<PathBuf>,
    /// Or through the one in this image. It can reach nothing but what these flags grant
    #[arg(long, value_name = "IMAGE")]
    pub ghostlab_image: Option<String>,
    /// A Docker network for that container
    #[arg(long, value_name = "NETWORK", requires = "ghostlab_image")]
    pub ghostlab_network: Option<String>,
    /// A file or folder for it, as /HOST/PATH:/PATH or /HOST/PATH:/PATH:ro; repeat it for more
    #[arg(long, value_name = "MOUNT", requires = "ghostlab_image", value_parser = mount)]
    pub ghostlab_mount: Vec<String>,
    /// The name of a variable to pass on to it; repeat it for more
    #[arg(long, value_name = "NAME", requires = "ghostlab_image")]
    pub ghostlab_env: Vec<String>,
}

fn mount(text: &str) -> Result<String, &'static str> {
    match text.split_once(":/") {
        Some((source, _)) if source.starts_with('/') => Ok(text.into()),
        _ => Err("write two absolute paths, such as /home/me/.config/openshell:/etc/openshell:ro"),
    }
}
