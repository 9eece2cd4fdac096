//! `retro blast-radius`: what depends on the code that has changed.

mod outlines;
mod rating;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use retro_agents::secrets::Redactor;
use retro_archive::catalog::{Record, find};
use retro_archive::{Key, Survey};
use retro_learning::Study;
use retro_orchestrator::Plan;
use retro_tasksets::code::{CodeMap, files_in};
use retro_tasksets::git::{Changed, changed_since};
use serde::Serialize;

pub use self::outlines::StoredMaps;
pub use self::rating::{Impact, Rating, Risk, Tier};
use crate::templates;

const MOST_SESSIONS: usize = 100;

pub enum Subject {
    /// Files or folders.
    Paths(Vec<PathBuf>),
    /// What has changed since this revision.
    Diff(String),
    Session(String),
    /// What is not committed, if the project is in a repository.
    WorkTree,
}

pub struct Inquiry {
    pub study: Study,
    pub subject: Subject,
    pub lists_edges: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub project: String,
    pub subject: String,
    pub files_analysed: usize,
    #[serde(flatten)]
    pub impact: Impact,
    /// Of the files that sessions have edited, the riskiest first.
    pub review_queue: Vec<Rating>,
    /// Newest first.
    pub sessions: Vec<SessionRisk>,
    /// Each file, with one that it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edges: Option<Vec<(String, String)>>,
}

#[derive(Serialize)]
pub struct SessionRisk {
    pub key: Key,
    pub title: Option<String>,
    pub started_at: Option<Timestamp>,
    pub risk: Risk,
    pub must_review: Vec<String>,
    pub worth_checking: Vec<String>,
    pub probably_fine: Vec<String>,
    pub not_analysed: Vec<String>,
}

impl Inquiry {
    pub async fn run(&self, plan: &Plan) -> Result<Report> {
        let project = &self.study.project;
        let (sessions, survey) = self.study.sessions(plan).await?;
        let edited = |record: &Record| edited_in(&project.folder, &survey, record);
        let touched =
            sessions.iter().rev().map(|it| Ok((&it.record, edited(&it.record)?))).collect::<Result<Vec<_>>>()?;
        let paths = files_in(&project.folder, &project.settings.monitoring.exclude_dirs);
        let whole = |path: String| Changed { path, lines: None, removed: None };
        let (subject, changes) = match &self.subject {
            Subject::Paths(named) => (
                "the files that were named".into(),
                expand(&project.folder, named, &paths)?.into_iter().map(whole).collect(),
            ),
            Subject::Diff(revision) => {
                (format!("the changes since {revision}"), changed_since(&project.folder, revision)?)
            }
            Subject::WorkTree => {
                ("the uncommitted changes".into(), changed_since(&project.folder, "HEAD").unwrap_or_default())
            }
            Subject::Session(wanted) => {
                let hint = "it must be an included session of this project; name its folder with --dir";
                let (record, paths) = find(&touched, |(record, _)| &record.key, wanted, hint)?;
                (format!("the edits of {}", record.key), paths.iter().cloned().map(whole).collect())
            }
        };
        let map = outlines::of_folder(plan, &project.folder, &paths, &changes).await?;

        let edits = retro_tasksets::tally(touched.iter().flat_map(|(_, paths)| paths));
        let rate = |path: &String| Rating::of(&map, path, edits.get(path).copied().unwrap_or(0));
        let ratings = BTreeMap::from_iter(edits.keys().map(|path| (*path, rate(path))));
        let mut review_queue = Vec::from_iter(ratings.values().flatten().filter(|it| it.needs_review()).cloned());
        review_queue.sort_by(|a, b| b.risk.total_cmp(&a.risk));
        let editing = touched.iter().filter(|(_, paths)| !paths.is_empty()).take(MOST_SESSIONS);
        Ok(Report {
            project: project.folder.file_name().unwrap_or_default().to_string_lossy().into(),
            subject,
            files_analysed: map.file_count(),
            impact: Impact::of(&map, &changes, rate),
            sessions: editing.map(|(record, paths)| SessionRisk::of(record, paths, &ratings)).collect(),
            edges: self.lists_edges.then(|| edges(&map)),
            review_queue,
        })
    }
}

fn edges(map: &CodeMap) -> Vec<(String, String)> {
    map.edges().into_iter().map(|(from, to)| (from.into(), to.into())).collect()
}

/// From the project's folder, or from the top of the clone or worktree that the session ran in.
fn edited_in(folder: &Path, survey: &Survey, record: &Record) -> Result<BTreeSet<String>> {
    let (facts, git) = (survey.sessions.facts(&record.key)?, &record.git);
    let own = git
        .worktree
        .as_ref()
        .or(git.root.as_ref())
        .or(record.cwd.as_ref())
        .map(Path::new)
        .filter(|top| !folder.starts_with(top));
    let resolved = |path: &Path| {
        Some(Path::new(record.cwd_resolved.as_ref()?).join(path.strip_prefix(record.cwd.as_ref()?).ok()?))
    };
    let inside = |path: &PathBuf| {
        let path = resolved(path).unwrap_or(path.clone());
        let own = own.filter(|top| git.root.is_some() || !top.starts_with(folder));
        Some(own.into_iter().chain([folder]).find_map(|top| path.strip_prefix(top).ok())?.to_string_lossy().into())
    };
    Ok(facts.profile.edited_paths.iter().filter_map(inside).collect())
}

fn expand(folder: &Path, named: &[PathBuf], known: &[String]) -> Result<BTreeSet<String>> {
    let mut paths = BTreeSet::new();
    for given in named {
        let mut found = [given.clone(), folder.join(given)].into_iter().filter_map(|path| path.canonicalize().ok());
        let inside = found.find_map(|path| Some(path.strip_prefix(folder).ok()?.to_owned()));
        ensure!(
            inside.is_some(),
            "{} is not in {}\nhint: check that path, or name its project with --dir",
            given.display(),
            folder.display()
        );
        match inside.unwrap_or_default() {
            inside if folder.join(&inside).is_dir() => {
                paths.extend(known.iter().filter(|it| Path::new(it).starts_with(&inside)).cloned())
            }
            inside => paths.extend([inside.to_string_lossy().into()]),
        }
    }
    Ok(paths)
}

impl SessionRisk {
    fn of(record: &Record, paths: &BTreeSet<String>, ratings: &BTreeMap<&String, Option<Rating>>) -> Self {
        let tier = |path: &String| ratings[path].as_ref().map(|rating| rating.tier);
        let those = |is: fn(Option<Tier>) -> bool| Vec::from_iter(paths.iter().filter(|path| is(tier(path))).cloned());
        Self {
            key: record.key.clone(),
            title: record.title.clone(),
            started_at: record.started_at,
            risk: Risk::of(paths.iter().map(tier)),
            must_review: those(|tier| tier == Some(Tier::CRITICAL)),
            worth_checking: those(|tier| tier == Some(Tier::SHARED)),
            probably_fine: those(|tier| tier > Some(Tier::SHARED)),
            not_analysed: those(|tier| tier.is_none()),
        }
    }
}

impl Report {
    /// With `refresh`, the page loads itself again after that many seconds.
    pub fn html(&self, redactor: &Redactor, refresh: Option<u32>) -> Result<String> {
        templates::render("blast.html", serde_json::json!({"it": redactor.json(self), "refresh": refresh}))
    }
}
