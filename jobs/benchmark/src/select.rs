//! `taskset select`: which sessions and commits to try.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use futures_util::future::OptionFuture;
use jiff::SignedDuration;
use retro_archive::Preferences;
use retro_containers::Engine;
use retro_orchestrator::{Job, Plan, Spec, blocking};
use retro_store::Store;
use retro_tasksets::git::Repo;
use retro_tasksets::mining::{self, Dropped, Gates, Label, Rejected, Sampling, Scan, Source, SourceKind};
use retro_tasksets::{Code, tally};
use serde::{Deserialize, Serialize};

use crate::sessions::{self, SessionChoice, Sessions};
use crate::taskset::Record;
use crate::{EnvironmentOptions, Taskset, image};

const FILE: &str = "selection.json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sources {
    Sessions,
    Commits,
    Both,
}

pub struct SelectOptions {
    /// `None` takes sessions if the archive has any, and otherwise commits.
    pub sources: Option<Sources>,
    /// With none, those of the catalog, or else the one that the working folder is in.
    pub repos: Vec<Repo>,
    pub sessions: SessionChoice,
    pub preferences: Preferences,
    /// A session that ended this long before a commit can still be linked to it.
    pub link_window: SignedDuration,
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
    let (sessions, mut environment) =
        (Sessions::survey(plan, &options.preferences).await?, options.environment.clone());
    let pin = async |name: &String| image::pin(plan, engine, name).await.map(|image| image.id);
    let (scan, pinned) =
        tokio::join!(gather(plan, &sessions, options), OptionFuture::from(environment.base_image.as_ref().map(pin)));
    let Scan { passed, rejected: mut rejections, .. } = scan?;
    environment.base_image = pinned.transpose()?;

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

async fn gather(plan: &Plan, sessions: &Sessions, options: &SelectOptions) -> Result<Scan> {
    options.sessions.check(&sessions.records)?;
    let sources = options.sources.unwrap_or(if sessions.is_empty() { Sources::Commits } else { Sources::Sessions });
    let (mut all, owners) = match sources {
        Sources::Commits => Default::default(),
        _ => sessions::as_sources(plan, sessions, &options.sessions, &options.gates).await?,
    };
    let repos = match sources {
        Sources::Sessions => Vec::new(),
        _ if !options.repos.is_empty() => options.repos.clone(),
        _ => Some(sessions.repos(&options.sessions))
            .filter(|it| !it.is_empty())
            .map_or_else(|| Repo::discover(".".as_ref()).map(|it| vec![it]), Ok)?,
    };
    let scans = Vec::from_iter(
        repos.iter().map(|repo| plan.add(ScanHistory { repo: repo.clone(), gates: options.gates.clone() })),
    );
    // Two clones of one repository share their commits.
    let mut seen = HashSet::new();
    for (repo, scan) in repos.iter().zip(scans) {
        let mut scan = Scan::clone(&*scan.output().await?);
        sessions::link(
            plan,
            (sessions, &options.sessions),
            repo,
            &mut scan,
            (&options.gates, options.link_window, sources == Sources::Both),
        )
        .await?;
        all.passed.extend(scan.passed.into_iter().filter(|it| seen.insert(it.name.source_id.clone())));
        all.rejected.extend(scan.rejected.into_iter().filter(|it| seen.insert(it.name.source_id.clone())));
    }
    drop_duplicates(&mut all, &owners);
    Ok(all)
}

/// A session with several pieces of work gives way to its commits, which make smaller tasks. Any other stands for them.
/// `owners` has the session of each commit.
fn drop_duplicates(all: &mut Scan, owners: &HashMap<String, String>) {
    let owner = |source: &Source| owners.get(&source.outcome.sha).filter(|_| source.source_kind == SourceKind::Commit);
    let pieces = tally(all.passed.iter().filter_map(owner));
    let is_split = |session: &str| pieces.iter().any(|(owner, pieces)| *owner == session && *pieces > 1);
    let duplicate_of = |source: &Source| match owner(source) {
        Some(session) => (!is_split(session)).then(|| format!("{session} holds its work")),
        None => is_split(source.id()).then(|| "each of its commits is a source".into()),
    };
    let (passed, rejected) = (&mut all.passed, &mut all.rejected);
    passed.retain(|source| {
        duplicate_of(source).map(|why| rejected.push(source.rejected(Code::DuplicateWork.because(why)))).is_none()
    });
}

struct ScanHistory {
    repo: Repo,
    gates: Gates,
}

impl Job for ScanHistory {
    type Output = Scan;
    const KIND: &str = "scan";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.repo.root.display().to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("repo", &self.repo).param("gates", &self.gates);
    }

    async fn run(&self, _: &Store) -> Result<Scan> {
        let (repo, gates) = (self.repo.clone(), self.gates.clone());
        blocking(move || mining::scan(&repo, &gates)).await
    }

    /// Objects that a partial clone lacked may have been fetched since.
    fn still_holds(&self, scan: &Scan) -> bool {
        scan.is_whole
    }
}
