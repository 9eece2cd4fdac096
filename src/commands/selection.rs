//! The flags of `taskset select`.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp, TimestampRound, Unit};
use retro_benchmark::{self as benchmark, SelectOptions, SessionChoice};
use retro_tasksets::git::Repo;
use retro_tasksets::mining::{self, Gates, Sampling};

use super::environment;
use crate::cli::{Commits, EnvironmentFlags, Origins, Sources, Strategy};
use crate::settings::Settings;

pub fn select_options(
    settings: &Settings,
    origins: Origins,
    commits: Commits,
    environment: EnvironmentFlags,
) -> Result<SelectOptions> {
    let repos: Vec<_> = origins.repos.iter().map(|path| Repo::discover(path)).collect::<Result<_>>()?;
    let sessions = SessionChoice {
        hosts: origins.hosts,
        listed: origins.session_file.as_deref().map(SessionChoice::read_list).transpose()?,
    };
    let sources = match (origins.sources, !sessions.hosts.is_empty() || sessions.listed.is_some(), !repos.is_empty()) {
        (Some(Sources::Both), ..) | (None, true, true) => Some(benchmark::Sources::Both),
        (Some(Sources::Sessions), ..) | (None, true, false) => Some(benchmark::Sources::Sessions),
        (Some(Sources::Commits), ..) | (None, false, true) => Some(benchmark::Sources::Commits),
        (None, false, false) => None,
    };
    let environment = environment::options(environment, repos.iter().map(|repo| &*repo.root))?;
    // Whole hours, so that a scan stays cached between runs.
    let this_hour = Timestamp::now().round(TimestampRound::new().smallest(Unit::Hour).mode(jiff::RoundMode::Floor))?;
    let days_ago = |days| this_hour.checked_sub(SignedDuration::from_hours(24 * i64::from(days))).ok();
    let gates = Gates {
        scan: commits.commit_scan.get(),
        since: commits.commit_window_days.and_then(days_ago),
        max_files: commits.commit_max_files,
        max_lines: commits.commit_max_lines,
        include_merges: commits.commit_include_merges,
    };
    let sampling = Sampling {
        strategy: match commits.strategy {
            Strategy::Stratified => mining::Strategy::Stratified,
            Strategy::Lexicographic => mining::Strategy::Lexicographic,
        },
        seed: commits.seed,
        limit: commits.limit.map(usize::from),
        max_per_repo: commits.max_per_repo.map(usize::from),
    };
    let (preferences, link_window) =
        (settings.preferences()?, SignedDuration::from_hours(commits.commit_link_window_hours.into()));
    Ok(SelectOptions { sources, repos, sessions, preferences, link_window, gates, sampling, environment })
}
