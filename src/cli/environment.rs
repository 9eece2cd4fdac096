//! The flags that say where a task's environment comes from.

use std::path::PathBuf;

use clap::Args;
use retro_containers::AllowedHost;

#[derive(Args)]
#[command(next_help_heading = "Environment")]
pub struct EnvironmentFlags {
    /// The toolchain image. What it already holds is not installed again [default: the language's official one]
    #[arg(long, value_name = "IMAGE")]
    pub base_image: Option<String>,
    /// Hosts that installs may reach, such as example.com, example.com:8443 or *.example.com [default: none]
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    pub build_network_allowlist: Vec<AllowedHost>,
    /// A Docker network that you filter yourself, for a project's Dockerfile. It needs an allowlist too
    #[arg(long, value_name = "NETWORK")]
    pub build_network_name: Option<String>,
    /// An image and its commands, as `taskset env --write` writes them
    #[arg(long, value_name = "FILE")]
    pub environment_config: Option<PathBuf>,
    /// Validated environments, one for each base commit. Nothing else is tried
    #[arg(long, value_name = "FILE")]
    pub environment_file: Option<PathBuf>,
    /// Try the steps of the repository's GitHub workflow in this image
    #[arg(long, value_name = "IMAGE")]
    pub ci_base_image: Option<String>,
    /// A program that works an environment out
    #[arg(long, value_name = "PATH", env = "RETRO_REPOLAUNCH_BIN")]
    pub repolaunch_bin: Option<PathBuf>,
}
