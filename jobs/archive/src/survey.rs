//! Brings all that is derived up to date with `raw/`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, thread};

use anyhow::Result;
use retro_agents::sessions::{Kin, Log, SOURCES, inherited, is_session_id};
use retro_orchestrator::{Failure, Job, Plan, Spec, blocking};
use retro_store::{Digest, Object, Store};

use crate::layout::is_host_id;
use crate::normalize::{Archived, Discount, Normalize, Reader, Scan, Scanned};
use crate::{Facts, Key, Layout, Preferences, Problem, Rendering, catalog};

#[derive(Default)]
pub struct Refresh {
    pub rendering: Rendering,
    /// Read again, though nothing has changed.
    pub forced: BTreeSet<Key>,
    /// Publish the signals of excluded sessions too. `None` leaves that as it was.
    pub with_excluded: Option<bool>,
}

/// The archive's sessions, after a refresh.
pub struct Survey {
    pub sessions: Sessions,
    pub excluded: usize,
    /// Those that were read this time, each with its number of bad rows.
    pub fresh: Vec<(Key, u64)>,
    pub problems: Vec<Problem>,
    /// Each session's log, and the marks of the history that it copied.
    pub(crate) logs: BTreeMap<Key, (Archived, Option<Digest>)>,
}

/// Sessions with their facts, which are loaded when they are first needed. Clones share those.
#[derive(Clone)]
pub struct Sessions {
    store: Store,
    digests: Arc<BTreeMap<Key, Digest>>,
    loaded: Arc<Mutex<HashMap<Digest, Arc<Facts>>>>,
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.digests.len()
    }

    pub fn digest(&self) -> Digest {
        let parts =
            self.digests.iter().flat_map(|(key, it)| [key.host().as_bytes(), key.id().as_bytes(), it.as_bytes()]);
        Digest::of(Vec::from_iter(parts).concat())
    }

    pub(crate) fn fingerprint(&self, key: &Key) -> String {
        self.digests[key].prefix(16)
    }

    pub fn facts(&self, key: &Key) -> Result<Arc<Facts>> {
        let digest = self.digests[key];
        let loaded = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(facts) = loaded().get(&digest) {
            return Ok(Arc::clone(facts));
        }
        let facts = Arc::new(self.store.get_json(digest)?);
        Ok(loaded().entry(digest).or_insert(facts).clone())
    }

    pub fn load(&self) -> Result<BTreeMap<&Key, Arc<Facts>>> {
        let half = |start| self.digests.keys().skip(start).step_by(2).map(|key| Ok((key, self.facts(key)?)));
        let (even, odd) = side_by_side(|| half(0).collect::<Result<Vec<_>>>(), || half(1).collect::<Result<Vec<_>>>());
        Ok(even?.into_iter().chain(odd?).collect())
    }
}

/// A job over all sessions runs alone, so it may use a second core.
pub(crate) fn side_by_side<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap_or_else(|panic| resume_unwind(panic)), second)
    })
}

/// Every session that has a conversation, by key.
pub fn archived(layout: Layout) -> Vec<Archived> {
    of_hosts(layout, is_host_id)
}

/// The normalized events of the hosts that extensions provide.
pub fn extension_logs(layout: Layout) -> Vec<(Key, Arc<Log>)> {
    let sessions = of_hosts(layout, |host| is_host_id(host) && SOURCES.iter().all(|source| source.host != host));
    sessions.into_iter().map(|session| (session.key, session.log)).collect()
}

fn of_hosts(layout: Layout, is_wanted: fn(&str) -> bool) -> Vec<Archived> {
    let names = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
    };
    let mut keys = BTreeSet::new();
    for (layer, suffix) in [("raw", ""), ("normalized", ".events.jsonl")] {
        let layer = layout.0.join(layer);
        for host in names(&layer).filter(|host| is_wanted(host)) {
            let key =
                |name: String| name.strip_suffix(suffix).filter(|id| is_session_id(id)).map(|id| Key::known(&host, id));
            keys.extend(names(&layer.join(&host)).filter_map(key));
        }
    }
    keys.into_iter().filter_map(|key| Archived::find(layout, key)).collect()
}

impl Refresh {
    pub async fn run(&self, plan: &Plan, preferences: &Preferences) -> Result<Survey> {
        let (store, prices) = (plan.store().clone(), preferences.prices.clone());
        Layout(store.root()).make_private()?;
        let reader = Arc::new(Reader { store: store.clone(), prices_digest: Digest::of_json(&prices), prices });
        let jobs = BTreeMap::from_iter(archived(Layout(store.root())).into_iter().map(|session| {
            let (rendering, force) = (self.rendering, self.forced.contains(&session.key));
            let job = plan.add(Normalize { reader: reader.clone(), session: session.clone(), rendering, force });
            (session.key.clone(), (session, job))
        }));

        let (mut digests, mut cwds, mut fresh, mut problems) = (BTreeMap::new(), BTreeSet::new(), vec![], vec![]);
        for (key, (_, job)) in &jobs {
            let output = job.output().await;
            if let Some(scan) = accept(key, output.as_ref().map(|it| &it.scanned), &mut problems)? {
                digests.insert(key.clone(), scan.facts);
                cwds.extend(scan.cwd.clone());
                fresh.extend(output.as_ref().is_ok_and(|it| it.is_fresh).then(|| (key.clone(), scan.bad_rows)));
            }
        }

        let whole = Sessions { store, digests: Arc::new(digests.clone()), loaded: Arc::default() };
        let forks = plan.run(Lineage(whole.clone())).await?;
        let discount = |(key, inherited): &(Key, Digest)| {
            plan.add(Discount { reader: reader.clone(), session: jobs[key].0.clone(), inherited: *inherited })
        };
        for ((key, _), job) in forks.iter().zip(Vec::from_iter(forks.iter().map(discount))) {
            match accept(key, job.output().await.as_deref(), &mut problems)? {
                Some(scan) => digests.insert(key.clone(), scan.facts),
                None => digests.remove(key),
            };
        }

        let sessions = Sessions { digests: Arc::new(digests), ..whole };
        let excluded = catalog::publish(plan, &sessions, &cwds, preferences, self.with_excluded).await?;
        let mut logs = BTreeMap::from_iter(jobs.into_iter().map(|(key, (session, _))| (key, (session, None))));
        for (key, inherited) in forks.iter() {
            logs.entry(key.clone()).and_modify(|log| log.1 = Some(*inherited));
        }
        Ok(Survey { sessions, excluded, fresh, problems, logs })
    }
}

fn accept<'a>(
    key: &Key,
    output: Result<&'a Scanned, &Failure>,
    problems: &mut Vec<Problem>,
) -> Result<Option<&'a Scan>> {
    match output {
        Ok(Ok(scan)) => return Ok(Some(scan)),
        Ok(Err(cause)) => problems.push(Problem::new(key, cause)),
        Err(Failure::Error { cause, .. }) => problems.push(Problem::new(key, cause)),
        Err(failure) => return Err(failure.clone().into()),
    }
    Ok(None)
}

/// Finds the sessions that hold copied history, each with the stored set of those marks.
struct Lineage(Sessions);

impl Job for Lineage {
    type Output = Vec<(Key, Digest)>;
    const KIND: &str = "lineage";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        "all".into()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("sessions", &self.0.digest());
    }

    async fn run(&self, _: &Store) -> Result<Self::Output> {
        let sessions = self.0.clone();
        blocking(move || {
            let all = sessions.load()?;
            let kin = Vec::from_iter(all.iter().map(|(key, facts)| Kin {
                id: key.id(),
                about: &facts.about,
                created: facts.hints.source_created_at,
                marks: &facts.marks,
            }));
            let forks = all.keys().zip(inherited(&kin)).filter(|(_, marks)| !marks.is_empty());
            forks.map(|(key, marks)| Ok(((*key).clone(), sessions.store.put_json(&marks)?))).collect()
        })
        .await
    }

    fn objects(forks: &Self::Output) -> Vec<Object> {
        forks.iter().map(|(_, marks)| Object::Blob(*marks)).collect()
    }
}
