//! `taskset select`: which commits to try.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use retro_containers::Engine;
use retro_orchestrator::{Job, Plan, Spec, blocking};
use retro_store::Store;
use retro_tasksets::git::Repo;
use retro_tasksets::mining::{self, Dropped, Gates, Label, Rejected, Sampling, Source, SourceKind};
use retro_tasksets::{Code, tally};
use serde::{Deserialize, Serialize};

use crate::taskset::Record;
use crate::{EnvironmentOptions, Taskset, image};

const FILE: &str = "selection.json";

pub struct SelectOptions {
    pub repos: Vec<Repo>,
    pub gates: Gates,
    pub sampling: Sampling,
    /// For the build. Its base image is pinned now.
    pub environment: EnvironmentOptions,
}

#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub name: String,
    pub selected: Vec<Source>,
    pub rejections: Vec<Rejected>,
    counts: Counts,
    pub environment: EnvironmentOptions,
    gates: Gates,
    sampling: SamplingRecord,
}

#[derive(Serialize, Deserialize)]
struct Counts {
    selected: usize,
    rejected: usize,
    by_code: BTreeMap<Code, usize>,
    by_kind: BTreeMap<SourceKind, usize>,
    by_label: BTreeMap<Label, usize>,
}

#[derive(Serialize, Deserialize)]
struct SamplingRecord {
    #[serde(flatten)]
    rules: Sampling,
    kept: usize,
    dropped: Vec<Dropped>,
}

impl Record for Selection {
    const SCHEMA: &str = "retro-taskset-selection-v1";
}

impl Selection {
    pub fn load(taskset: &Taskset) -> Result<Self> {
        taskset.require(FILE, "select")
    }
}

pub async fn select(plan: &Plan, engine: &Engine, taskset: &Taskset, options: &SelectOptions) -> Result<Selection> {
    let scan = |repo: &Repo| plan.add(Scan { repo: repo.clone(), gates: options.gates.clone() });
    let scans: Vec<_> = options.repos.iter().map(scan).collect();
    let mut environment = options.environment.clone();
    if let Some(name) = &mut environment.base_image {
        *name = image::pin(plan, engine, name).await?.id;
    }

    // Two clones of one repository share their commits.
    let (mut seen, mut passed, mut rejections) = (HashSet::new(), Vec::new(), Vec::new());
    for scan in scans {
        let scan = scan.output().await?;
        passed.extend(scan.passed.iter().filter(|it| seen.insert(it.name.source_id.clone())).cloned());
        rejections.extend(scan.rejected.iter().filter(|it| seen.insert(it.name.source_id.clone())).cloned());
    }
    let rules = options.sampling.with_default_cap();
    let sample = rules.draw(passed);
    let (dropped, sampled_out): (_, Vec<_>) = sample.dropped.into_iter().unzip();
    rejections.extend(sampled_out);

    let selection = Selection {
        name: taskset.name().into(),
        counts: Counts {
            selected: sample.kept.len(),
            rejected: rejections.len(),
            by_code: tally(rejections.iter().map(|it| it.why.code)),
            by_kind: tally(sample.kept.iter().map(|it| it.source_kind)),
            by_label: tally(sample.kept.iter().map(|it| it.outcome_labels.label)),
        },
        sampling: SamplingRecord { rules, kept: sample.kept.len(), dropped },
        selected: sample.kept,
        rejections,
        environment,
        gates: options.gates.clone(),
    };
    taskset.write(FILE, &selection)?;
    Ok(selection)
}

struct Scan {
    repo: Repo,
    gates: Gates,
}

impl Job for Scan {
    type Output = mining::Scan;
    const KIND: &str = "scan";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.repo.root.display().to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("repo", &self.repo).param("gates", &self.gates);
    }

    async fn run(&self, _: &Store) -> Result<mining::Scan> {
        let (repo, gates) = (self.repo.clone(), self.gates.clone());
        blocking(move || mining::scan(&repo, &gates)).await
    }

    /// Objects that a partial clone lacked may have been fetched since.
    fn still_holds(&self, scan: &mining::Scan) -> bool {
        scan.is_whole
    }
}
