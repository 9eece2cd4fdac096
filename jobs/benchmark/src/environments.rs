//! `taskset env`: the environments of the latest build, with sources that fared alike as one group.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use retro_tasksets::environment::Config;
use serde::Serialize;

use crate::build::{Trial, Trials};
use crate::{Selection, Taskset};

#[derive(Serialize)]
pub struct Environments {
    /// The largest first.
    pub groups: Vec<Group>,
}

#[derive(Serialize)]
pub struct Group {
    /// Newest first.
    pub commits: Vec<String>,
    /// How many different images their tests ran in.
    pub images: usize,
    /// Those of the newest commit.
    pub trials: Vec<Tried>,
}

#[derive(Serialize)]
pub struct Tried {
    #[serde(flatten)]
    pub trial: Trial,
    /// Of the step that failed.
    pub output: Option<String>,
}

/// With `commit`, only the one whose id starts so.
pub fn environments(taskset: &Taskset, commit: Option<&str>) -> Result<Environments> {
    let (mut sources, Trials { sources: trials }) = (Selection::load(taskset)?.selected, Trials::load(taskset)?);
    sources.sort_by_key(|source| std::cmp::Reverse(source.ended_at));
    sources.retain(|it| {
        trials.contains_key(it.id()) && it.outcome.sha.starts_with(&commit.unwrap_or_default().to_lowercase())
    });
    ensure!(
        !sources.is_empty(),
        "no environment was tried for {}\nhint: `retro benchmark taskset show --name {}` says how far each commit got",
        commit.unwrap_or("any commit"),
        taskset.name()
    );
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for source in &sources {
        let course =
            |it: &Trial| (it.source, it.dependencies, it.reasons.clone(), it.failure.as_ref().map(|why| why.code));
        alike.entry(Vec::from_iter(trials[source.id()].iter().map(course))).or_default().push(source);
    }
    let mut groups = Vec::new();
    for sources in alike.into_values() {
        let images =
            sources.iter().filter_map(|it| trials[it.id()].last().filter(|it| it.failure.is_none())?.image.as_ref());
        let with_log = |trial: &Trial| {
            let log = trial.log.map(|log| taskset.store.get(log)).transpose()?;
            Ok(Tried { trial: trial.clone(), output: log.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()) })
        };
        groups.push(Group {
            commits: sources.iter().map(|it| it.outcome.sha.clone()).collect(),
            images: retro_tasksets::tally(images).len(),
            trials: trials[sources[0].id()].iter().map(with_log).collect::<Result<_>>()?,
        });
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.commits.len()));
    Ok(Environments { groups })
}

impl Environments {
    /// `None` if no trial got as far as an image.
    pub fn config(&self) -> Option<Config> {
        let trials = self.groups.iter().flat_map(|group| group.trials.iter().rev());
        trials.filter_map(|it| it.trial.base_image.as_deref()).map(Config::template).next()
    }
}
