//! Environments on the command line: their flags, `taskset env`, and asking for hosts.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use retro_benchmark::{self as benchmark, Build, BuildOptions, EnvironmentOptions, Taskset};
use retro_containers::{AllowedHost, Engine, configured_endpoint};
use retro_tasksets::environment::{Config, Contracts, RepoLaunch};
use retro_tasksets::{count, tally};

use super::benchmark::Context;
use crate::ask::ask;
use crate::cli::EnvironmentFlags;
use crate::{Exit, output, settings, views};

/// A config may not lie in one of `repos`, where a commit could have changed it.
pub fn options<'a>(flags: EnvironmentFlags, mut repos: impl Iterator<Item = &'a Path>) -> Result<EnvironmentOptions> {
    if let Some(path) = flags.environment_config.as_deref().and_then(|path| path.canonicalize().ok()) {
        ensure!(
            !repos.any(|repo| path.starts_with(repo)),
            "the environment config {} is inside the repository\nhint: move it out, where no commit can change it",
            path.display()
        );
    }
    Ok(EnvironmentOptions {
        contracts: flags.environment_file.as_deref().map(Contracts::load).transpose()?,
        config: flags.environment_config.as_deref().map(Config::load).transpose()?,
        repolaunch: flags.repolaunch_bin.as_deref().map(RepoLaunch::at).transpose()?,
        base_image: flags.base_image,
        ci_base_image: flags.ci_base_image,
        allowlist: flags.build_network_allowlist.into_iter().collect(),
        network_name: flags.build_network_name,
    })
}

impl Context<'_> {
    pub fn build_options(&self, mut environment: EnvironmentOptions) -> Result<BuildOptions> {
        environment.base_image = environment.base_image.or(self.settings.base_image.clone());
        environment.allowlist.extend(self.settings.allowlist.iter().cloned());
        ensure!(
            environment.network_name.is_none() || !environment.allowlist.is_empty(),
            "--build-network-name gives no network by itself\nhint: add --build-network-allowlist with the hosts that it lets through"
        );
        let (mirrors, upstream) = (settings::mirrors(), settings::proxies());
        Ok(BuildOptions {
            environment,
            mirrors,
            upstream,
            limits: self.settings.limits,
            keep_images: self.settings.keep_images,
            crew: None,
        })
    }

    /// Offers the hosts that installs were refused. Returns whether they were added to `options`.
    pub fn offer_hosts(&self, build: &Build, options: &mut BuildOptions) -> Result<bool> {
        let hosts = &build.refused_hosts;
        output::note("To install dependencies, the build asked for:");
        hosts.iter().for_each(|host| output::note(format!("  {host}")));
        let answer = ask("Allow them? [y]es, [a]lways (remembered in config.toml), [N]o: ")?.unwrap_or_default();
        if answer.starts_with('a') {
            self.settings.remember_hosts(hosts)?;
        } else if !answer.starts_with('y') {
            return Ok(false);
        }
        options.environment.allowlist.extend(hosts.iter().cloned());
        Ok(true)
    }

    pub fn show_environments(&self, taskset: &Taskset, commit: Option<&str>, write: Option<&Path>) -> Result<Exit> {
        let found = benchmark::environments(taskset, commit)?;
        self.print(&found, || views::environments(&found, commit.is_some()))?;
        if let Some(path) = write {
            let config =
                found.config().context("no image was found to start from\nhint: build with --base-image first")?;
            let text = format!("{}\n", serde_json::to_string_pretty(&config)?);
            fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
                anyhow!("cannot write {}: {error}\nhint: name a new file, outside the repository", path.display())
            })?;
            self.suggest("build", taskset, &["--environment-config", &path.to_string_lossy()]);
        }
        Ok(Exit::Done)
    }
}

/// The flag that would let the refused installs through.
pub fn allowlist_hint(allowed: &BTreeSet<AllowedHost>, refused: &BTreeSet<AllowedHost>) -> Option<String> {
    let hosts = Vec::from_iter(allowed.union(refused).map(ToString::to_string)).join(",");
    let hosts = if hosts.contains(['*', '[']) { format!("'{hosts}'") } else { hosts };
    (!refused.is_empty())
        .then(|| format!("hint: to let the install reach its hosts, add --build-network-allowlist {hosts}"))
}

/// Tests of another platform are slow, and some of them fail for that alone.
pub async fn emulation_warnings(build: &Build) -> Vec<String> {
    let engine = configured_endpoint().map(|endpoint| Engine::new(endpoint, Default::default()));
    let Some(native) = async { engine.ok()?.platform().await.ok() }.await else { return Vec::new() };
    let platforms = tally(build.tasks.iter().map(|task| &task.assignment.blueprint.image.platform));
    let foreign = platforms.into_iter().filter(|(platform, _)| **platform != native);
    foreign
        .map(|(it, tasks)| {
            format!("warning: {} run in emulation: the image is {it}, and the engine {native}", count(tasks, "task"))
        })
        .collect()
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}
