//! The environments that were tried for a source, and how each went. They are kept in `environments.json`.

use std::collections::{BTreeMap, BTreeSet};

use retro_containers::AllowedHost;
use retro_store::Digest;
use retro_tasksets::environment::{Config, Contracts, RepoLaunch, Setback};
use retro_tasksets::{Code, Rejection};
use serde::{Deserialize, Serialize};

use crate::taskset::Record;

/// Where environments may come from. `select` keeps these for `build`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EnvironmentOptions {
    pub contracts: Option<Contracts>,
    pub config: Option<Config>,
    pub base_image: Option<String>,
    pub ci_base_image: Option<String>,
    pub repolaunch: Option<RepoLaunch>,
    pub allowlist: BTreeSet<AllowedHost>,
    pub network_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Explicit,
    BaseImage,
    ProjectContainer,
    CiDerived,
    Repolaunch,
    Detected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dependencies {
    AsItStands,
    OfTheirDay,
    Newest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub source: Origin,
    pub dependencies: Dependencies,
    /// What was detected, and why.
    pub reasons: Vec<String>,
    /// The image that it started from, and the one that it got to.
    pub base_image: Option<String>,
    pub image: Option<String>,
    /// `None` if the tests ran.
    pub failure: Option<Rejection>,
    /// The output of the step that failed.
    pub log: Option<Digest>,
    pub refused_hosts: BTreeSet<AllowedHost>,
}

/// By source id, in the order of trying.
#[derive(Default, Serialize, Deserialize)]
pub struct Trials {
    pub sources: BTreeMap<String, Vec<Trial>>,
}

impl Record for Trials {
    const SCHEMA: &str = "retro-environment-trials-v1";
}

impl EnvironmentOptions {
    pub fn or(self, earlier: Self) -> Self {
        let has_new_source = self.contracts.is_some() || self.config.is_some() || self.base_image.is_some();
        Self {
            contracts: self.contracts.or(earlier.contracts.filter(|_| !has_new_source)),
            config: self.config.or(earlier.config),
            base_image: self.base_image.or(earlier.base_image),
            ci_base_image: self.ci_base_image.or(earlier.ci_base_image),
            repolaunch: self.repolaunch.or(earlier.repolaunch),
            allowlist: &self.allowlist | &earlier.allowlist,
            network_name: self.network_name.or(earlier.network_name),
        }
    }
}

impl Trial {
    pub(super) fn new(source: Origin, dependencies: Dependencies) -> Self {
        let (reasons, base_image, image, failure, log, refused_hosts) = Default::default();
        Self { source, dependencies, reasons, base_image, image, failure, log, refused_hosts }
    }

    pub(super) fn suffer(&mut self, setback: Setback) -> Rejection {
        (self.log, self.refused_hosts) = (Some(setback.log), setback.refused);
        Code::EnvironmentUnavailable.because(setback.cause)
    }

    pub fn title(&self) -> String {
        let source = match self.source {
            Origin::Explicit => "the configured image",
            Origin::BaseImage => "the base image",
            Origin::ProjectContainer => "the dev container",
            Origin::CiDerived => "the CI image",
            Origin::Repolaunch => "RepoLaunch's image",
            Origin::Detected => "the toolchain image",
        };
        let dependencies = match self.dependencies {
            Dependencies::AsItStands => "as it stands",
            Dependencies::OfTheirDay => "with the dependencies of the commit's day",
            Dependencies::Newest => "with the newest dependencies",
        };
        format!("{source} {dependencies}")
    }
}

/// The failure that got furthest comes first. Of equals that is the user's own choice, or else the later one.
pub(super) fn verdict(trials: &[Trial]) -> Option<Rejection> {
    let mut failures: Vec<_> = trials.iter().rev().filter_map(|trial| Some((trial, trial.failure.as_ref()?))).collect();
    failures.sort_by_key(|(trial, why)| {
        (std::cmp::Reverse(why.code), trial.source != Origin::Explicit, trial.dependencies == Dependencies::Newest)
    });
    let mut gists: Vec<_> =
        failures.iter().map(|(trial, why)| (trial, why.detail.lines().next().unwrap_or_default())).collect();
    gists.dedup_by_key(|(_, gist)| *gist);
    let ((_, first), others) = gists.split_first()?;
    let others: String = others.iter().map(|(trial, gist)| format!("; in {}, {gist}", trial.title())).collect();
    Some(failures[0].1.code.because(format!("{first}{others}")))
}
