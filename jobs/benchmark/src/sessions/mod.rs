//! Sessions as sources, and as the origin of commits.
//!
//! ```text
//! normalize ─ trail ─ prove ─┬─ a source for the whole session
//!                            └─ the user's turns, as the prompt of a commit that it made
//! ```
//!
//! Nothing is taken from a session that the catalog excludes.

mod choice;
mod links;
mod proof;
mod replay;
mod sources;
mod trail;
mod walk;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;
use retro_agents::hooks::Moment;
use retro_archive::catalog::{self, Record};
use retro_archive::repo_state::RepoState;
use retro_archive::{Archived, Key, Layout, Preferences, Refresh, Survey};
use retro_orchestrator::{Failure, Plan};
use retro_store::Store;
use retro_tasksets::git::Repo;
use retro_tasksets::mining::Source;
use retro_tasksets::{Code, Verdict};

pub use self::choice::SessionChoice;
pub(crate) use self::links::link;
use self::proof::{Findings, Known, Prove};
pub(crate) use self::sources::as_sources;
use self::trail::Follow;

/// The archive's sessions.
#[derive(Default)]
pub(crate) struct Sessions {
    /// `None` if there are none.
    survey: Option<Survey>,
    pub records: Vec<Record>,
    /// By working folder.
    repos: HashMap<PathBuf, Option<Arc<Known>>>,
}

/// A session, with what it did to its repository.
pub(crate) struct Examined<'a> {
    record: &'a Record,
    known: Arc<Known>,
    found: Arc<Findings>,
}

impl Sessions {
    pub async fn survey(plan: &Plan, preferences: &Preferences) -> Result<Self> {
        let layout = Layout(plan.store().root());
        if !layout.has_sessions() {
            return Ok(Self::default());
        }
        let survey = Some(Refresh::default().run(plan, preferences).await?);
        let (records, mut by_root) = (catalog::read(layout)?, HashMap::new());
        let folders = BTreeSet::from_iter(records.iter().filter(|it| !it.excluded).filter_map(folder_of));
        let mut known = |folder: &Path| {
            let repo = Repo::discover(folder).ok()?;
            by_root.entry(repo.root.clone()).or_insert_with(|| Known::of(repo).ok().map(Arc::new)).clone()
        };
        let repos = folders.into_iter().map(|folder| (folder.to_owned(), known(folder))).collect();
        Ok(Self { survey, records, repos })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Those that the chosen sessions worked in.
    pub fn repos(&self, choice: &SessionChoice) -> Vec<Repo> {
        let mut repos = Vec::from_iter(
            choice.among(&self.records).0.into_iter().filter_map(|it| Some(self.known(it).ok()?.repo.clone())),
        );
        repos.sort_by(|a, b| a.root.cmp(&b.root));
        repos.dedup();
        repos
    }

    fn known(&self, record: &Record) -> Verdict<&Arc<Known>> {
        if record.excluded {
            return Err(Code::ExcludedByCatalog.because("excluded by catalog"));
        }
        let cwd = record.cwd.as_ref().ok_or(Code::NoRepoCwd.because("its log names no working folder"))?;
        let folder = folder_of(record).ok_or_else(|| Code::NoRepoCwd.because(format!("its folder {cwd} is gone")))?;
        let known = self.repos.get(folder).and_then(Option::as_ref);
        known.ok_or_else(|| Code::NotGitRepository.because(format!("{cwd} is in no git repository that has a commit")))
    }

    async fn examine<'a>(&'a self, plan: &Plan, record: &'a Record) -> Result<Verdict<Examined<'a>>> {
        let (layout, key) = (Layout(plan.store().root()), &record.key);
        let known = match self.known(record) {
            Ok(known) => known.clone(),
            Err(why) => return Ok(Err(why)),
        };
        let logs = self.with_subagents(key).into_iter().filter_map(|key| Archived::find(layout, key.clone()));
        let (start, end) = (RepoState::read(layout, key, Moment::Start), RepoState::read(layout, key, Moment::End));
        let prove = async {
            let trails =
                try_join_all(logs.map(|log| plan.run(Follow(log)))).await?.iter().map(|trail| **trail).collect();
            plan.run(Prove { key: key.clone(), known: known.clone(), trails, start, end }).await
        };
        match prove.await {
            Ok(found) => Ok(Ok(Examined { record, known, found })),
            Err(Failure::Error { cause, .. }) => Ok(Err(Code::HarnessError.because(&*cause))),
            Err(stop) => Err(stop.into()),
        }
    }

    fn with_subagents<'a>(&'a self, key: &'a Key) -> Vec<&'a Key> {
        let (mut keys, mut done) = (vec![key], 0);
        while let Some(&parent) = keys.get(done) {
            let children =
                self.records.iter().filter(|it| it.parent_key.as_ref() == Some(parent) && !keys.contains(&&it.key));
            keys.extend(Vec::from_iter(children.map(|child| &child.key)));
            done += 1;
        }
        keys
    }
}

/// The sources whose sessions the catalog has come to exclude since they were selected.
pub(crate) fn excluded_among<'a>(store: &Store, sources: &'a [Source]) -> Result<HashSet<&'a str>> {
    let private = Vec::from_iter(sources.iter().filter(|source| source.is_from_session()));
    let records = if private.is_empty() { Vec::new() } else { catalog::read(Layout(store.root()))? };
    let keys = HashSet::<_>::from_iter(records.iter().filter(|it| it.excluded).map(|it| Some(it.key.to_string())));
    Ok(private
        .into_iter()
        .filter(|it| keys.contains(&it.provenance.prompt_provenance.session_key))
        .map(Source::id)
        .collect())
}

/// Where it worked, or if that is gone, the repository that it was in.
fn folder_of(record: &Record) -> Option<&Path> {
    [&record.cwd_resolved, &record.git.root].into_iter().flatten().map(Path::new).find(|folder| folder.is_dir())
}
