//! Finds sessions at their hosts, and brings them into the archive.

mod capture;
mod extension;
pub(crate) mod raw;
mod staging;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use retro_agents::Host;
use retro_agents::sessions::{Depth, Log, SOURCES, Source};
use retro_orchestrator::{Failure, Plan};
use retro_store::Store;
use serde::Serialize;

use self::capture::Capture;
pub use self::extension::{API_VERSION, Extension, Offer};
pub use self::raw::Change;
use crate::{Key, Layout, Problem, Survey};

/// A session as its host has it.
pub struct Listed {
    pub key: Key,
    pub modified: Timestamp,
    pub origin: Origin,
}

pub enum Origin {
    BuiltIn(&'static Source, Arc<Log>),
    Extension(Arc<Extension>, Offer),
}

#[derive(Default)]
pub struct Discovery {
    /// Newest first.
    pub sessions: Vec<Arc<Listed>>,
    pub problems: Vec<Problem>,
    /// Extensions that are unfit, and were passed over.
    pub unfit: Vec<Problem>,
}

impl Discovery {
    /// At every host, or at the one with this id.
    pub async fn of(machine: &Host, host: Option<&str>) -> Result<Self> {
        let mut discovery = Self::built_in(machine, host);
        let extensions = Extension::find(machine);
        let is_built_in = SOURCES.iter().any(|source| Some(source.host) == host);
        if let Some(host) = host.filter(|host| !is_built_in && !extensions.iter().any(|it| it.host == *host)) {
            bail!("there is no host {host:?}\nhint: `retro extensions list` has them");
        }
        for extension in extensions.into_iter().filter(|it| !is_built_in && host.is_none_or(|host| host == it.host)) {
            match extension.check().await {
                Ok(_) => discovery.add_offers(Arc::new(extension)).await,
                Err(error) if host.is_some() => return Err(error),
                Err(error) => discovery.unfit.push(Problem::new(extension.host, error)),
            }
        }
        Ok(discovery.ordered())
    }

    pub fn built_in(machine: &Host, host: Option<&str>) -> Self {
        let mut discovery = Self::default();
        for source in SOURCES.into_iter().filter(|source| host.is_none_or(|host| host == source.host)) {
            let found = source.discover(machine);
            discovery.problems.extend(found.problems.iter().map(|(path, cause)| Problem::new(path.display(), cause)));
            discovery.sessions.extend(found.logs.into_iter().map(|log| {
                let (key, modified) = (Key::known(source.host, &log.id), log.modified());
                Arc::new(Listed { key, modified, origin: Origin::BuiltIn(source, Arc::new(log)) })
            }));
        }
        discovery.ordered()
    }

    async fn add_offers(&mut self, extension: Arc<Extension>) {
        let offers = extension.discover().await.inspect_err(|it| self.problems.push(Problem::new(&extension.host, it)));
        for offer in offers.unwrap_or_default() {
            match Key::new(&extension.host, &offer.session_id) {
                Ok(key) => {
                    let (modified, origin) = (offer.modified_at, Origin::Extension(extension.clone(), offer));
                    self.sessions.push(Arc::new(Listed { key, modified, origin }));
                }
                Err(error) => self.problems.push(Problem::new(&extension.host, error)),
            }
        }
    }

    /// Of two sources that have one session, the first is believed.
    fn ordered(mut self) -> Self {
        let mut seen = HashSet::new();
        self.sessions.retain(|session| seen.insert(session.key.clone()));
        self.sessions.sort_by_key(|session| Reverse(session.modified));
        self
    }

    /// The newest `limit` of each host, not counting synthetic ones.
    pub fn newest(&self, limit: usize) -> Vec<Arc<Listed>> {
        let mut taken = BTreeMap::new();
        let has_room = |session: &&Arc<Listed>| {
            let count = taken.entry(session.key.host().to_owned()).or_insert(0);
            (*count < limit && !session.is_synthetic()).then(|| *count += 1).is_some()
        };
        self.sessions.iter().filter(has_room).cloned().collect()
    }
}

/// A line of `retro list`.
#[derive(Serialize)]
pub struct Preview {
    pub key: Key,
    pub host: String,
    pub session_id: String,
    pub modified_at: Timestamp,
    pub size_bytes: Option<u64>,
    pub imported: bool,
    pub cwd: Option<String>,
    pub title: Option<String>,
}

impl Listed {
    pub fn is_synthetic(&self) -> bool {
        matches!(&self.origin, Origin::BuiltIn(source, log) if source.is_synthetic(log))
    }

    pub fn preview(&self, layout: Layout) -> Preview {
        let (size_bytes, cwd, title) = match &self.origin {
            Origin::Extension(_, offer) => (offer.size_bytes, offer.cwd.clone(), offer.title.clone()),
            Origin::BuiltIn(source, log) => {
                let about = source.read(log, Depth::Opening, &mut |_| ()).unwrap_or_default().about;
                let size = log.main.is_plain().then(|| log.files().map(|file| file.stamp.size()).sum());
                (size, about.cwd, about.title.or(about.first_prompt).as_deref().map(crate::catalog::title))
            }
        };
        let (key, imported) = (self.key.clone(), layout.normalized(&self.key).exists());
        let (host, session_id) = (key.host().into(), key.id().into());
        Preview { key, host, session_id, modified_at: self.modified, size_bytes, imported, cwd, title }
    }
}

/// What an import or a sync did.
#[derive(Default, Serialize)]
pub struct Report {
    schema_version: u32,
    pub finished_at: Timestamp,
    /// New to the archive.
    pub imported: Vec<Key>,
    pub updated: Vec<Key>,
    /// Those of the updated whose earlier revision was set aside.
    pub rewritten: Vec<Key>,
    pub unchanged: usize,
    pub synthetic: usize,
    /// Of the logs that were read this time.
    pub bad_rows: BTreeMap<Key, u64>,
    pub sessions: usize,
    pub excluded: usize,
    /// Extensions that are unfit.
    pub passed_over: Vec<Problem>,
    pub failures: Vec<Problem>,
}

/// Copies `sessions` to `raw/`. The archive is then to be refreshed, and the report finished with that.
pub async fn capture(plan: &Plan, sessions: &[Arc<Listed>], force: bool) -> Result<Report> {
    let job = |session: &Arc<Listed>| Capture { store: plan.store().clone(), session: session.clone(), force };
    let jobs = Vec::from_iter(sessions.iter().map(|session| (&session.key, plan.add(job(session)))));
    let mut report = Report { schema_version: 1, ..Report::default() };
    for (key, job) in jobs {
        match job.output().await.as_deref() {
            Ok(captured) if captured.is_synthetic => report.synthetic += 1,
            Ok(captured) => {
                match captured.change {
                    Change::Unchanged => report.unchanged += 1,
                    Change::New => report.imported.push(key.clone()),
                    Change::Grew | Change::Rewritten => report.updated.push(key.clone()),
                }
                report.rewritten.extend((captured.change == Change::Rewritten).then(|| key.clone()));
            }
            Err(Failure::Error { cause, .. }) => report.failures.push(Problem::new(key, cause)),
            Err(failure) => return Err(failure.clone().into()),
        }
    }
    Ok(report)
}

impl Report {
    /// Only the problems of `sessions` are this command's.
    pub fn finish(mut self, discovery: &Discovery, sessions: &[Arc<Listed>], survey: &Survey) -> Self {
        let is_ours = |problem: &&Problem| sessions.iter().any(|session| session.key.to_string() == problem.subject);
        self.failures.extend(survey.problems.iter().filter(is_ours).chain(&discovery.problems).cloned());
        self.passed_over = discovery.unfit.clone();
        self.bad_rows = survey.fresh.iter().filter(|(_, bad_rows)| *bad_rows > 0).cloned().collect();
        (self.sessions, self.excluded) = (survey.sessions.count(), survey.excluded);
        Self { finished_at: Timestamp::now(), ..self }
    }

    /// As the latest sync, and for good if it changed the archive.
    pub fn save(&self, store: &Store) -> Result<()> {
        if !self.imported.is_empty() || !self.updated.is_empty() {
            let name = self.finished_at.strftime("sync/runs/%Y%m%dT%H%M%S%.3fZ.json").to_string();
            store.write_json(&store.root().join(name), self)?;
        }
        Ok(store.write_json(&store.root().join("sync/latest.json"), self)?)
    }
}

pub fn last_sync(layout: Layout) -> Option<Timestamp> {
    Some(retro_agents::sessions::Stamp::of(&layout.0.join("sync/latest.json"))?.modified())
}
