//! `retro mine`: candidates for memories, from one session at a time.

mod candidate;
mod codex_headless;
mod memp_procedural;
mod reme_refine;
mod risk_aware;
mod skill_pro;
mod story;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use retro_agents::sessions::{Stamp, host_named};
use retro_archive::answer::Adviser;
use retro_archive::catalog::{Repository, find};
use retro_archive::rounds::Rounds;
use retro_archive::{Key, Layout, Preferences, Problem, Refresh};
use retro_orchestrator::{Failure, Handle, Job, Plan, Spec, blocking};
use retro_store::{At, Store};
use retro_tasksets::count;
use serde::{Deserialize, Serialize};

pub use self::candidate::{Candidate, Kind, Mined, Risk, Scope};
pub(crate) use self::candidate::{PROMPT_HEADING, prompt_line};
pub use self::codex_headless::PAID_KIND;
use self::codex_headless::{Codex, Consultation};
pub(crate) use self::reme_refine::workarounds;
pub(crate) use self::story::{Setting, Story};
use crate::Session;

#[derive(Serialize)]
pub struct Method {
    pub name: &'static str,
    pub description: &'static str,
    #[serde(skip)]
    way: Way,
}

enum Way {
    Rules(fn(&Story) -> Vec<Candidate>),
    Codex,
}

#[derive(Serialize)]
pub struct Filter {
    pub name: &'static str,
    pub description: &'static str,
    #[serde(skip)]
    apply: fn(&mut Vec<Candidate>),
}

pub static METHODS: [Method; 4] =
    [reme_refine::METHOD, skill_pro::METHOD, memp_procedural::METHOD, codex_headless::METHOD];
pub static FILTERS: [Filter; 1] = [risk_aware::FILTER];

/// What is `None` selects any.
pub struct Selector {
    pub host: Option<String>,
    /// Or its start.
    pub id: Option<String>,
    pub with_excluded: bool,
}

pub struct Mining {
    pub selector: Selector,
    pub preferences: Preferences,
    pub methods: Vec<&'static Method>,
    pub filters: Vec<&'static Filter>,
    pub adviser: Adviser,
}

#[derive(Default, Serialize)]
pub struct Harvest {
    pub sessions: usize,
    pub excluded: usize,
    /// Those that have a candidate.
    pub results: Vec<Yield>,
    pub failures: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Yield {
    pub key: Key,
    pub method: &'static str,
    pub candidates: usize,
    pub path: PathBuf,
}

impl Method {
    /// Why it cannot be used here.
    pub fn obstacle(&self, adviser: &Adviser) -> Option<anyhow::Error> {
        matches!(self.way, Way::Codex).then(|| Codex::find(adviser).err()).flatten()
    }
}

/// It is rewritten with anything in `mined/`, so that the index of memories can tell in one look.
pub(crate) fn change_marker(layout: Layout) -> PathBuf {
    layout.0.join("mined/.changed")
}

fn result_path(layout: Layout, method: &Method, key: &Key, extension: &str) -> PathBuf {
    layout.0.join(format!("mined/{}/{key}.{extension}", method.name))
}

impl Harvest {
    pub fn summary(&self) -> String {
        let (candidates, sessions) =
            (self.results.iter().map(|it| it.candidates).sum(), count(self.sessions, "session"));
        let excluded = (self.excluded > 0).then(|| format!(", without {} that the catalog excludes", self.excluded));
        format!("{} from {sessions}{}", count(candidates, "candidate"), excluded.unwrap_or_default())
    }
}

impl Yield {
    /// The candidates, as a list.
    pub fn listing(&self) -> String {
        fs::read_to_string(self.path.with_extension("prompt.md")).unwrap_or_default().replace(PROMPT_HEADING, "")
    }
}

impl Selector {
    /// And how many more are excluded.
    fn choose(&self, mut sessions: Vec<Session>) -> Result<(Vec<Session>, usize)> {
        const HINT: &str = "`retro sessions list` has those in the archive, and `retro sync` brings new ones";
        if let Some(host) = self.host.as_deref().map(host_named) {
            sessions.retain(|session| session.record.host == host);
            ensure!(!sessions.is_empty(), "the archive has no session of {host}\nhint: {HINT}");
        }
        if let Some(id) = &self.id {
            sessions = vec![find(sessions, |session| &session.record.key, id, HINT)?];
        }
        let excluded = sessions.extract_if(.., |session| session.record.excluded && !self.with_excluded).count();
        Ok((sessions, excluded))
    }
}

impl Mining {
    pub async fn run(&self, plan: &Plan) -> Result<Harvest> {
        let survey = Refresh::default().run(plan, &self.preferences).await?;
        let (sessions, excluded) = self.selector.choose(Session::all(plan, &survey)?)?;
        let uses_codex = self.methods.iter().any(|method| matches!(method.way, Way::Codex));
        let codex = uses_codex.then(|| Codex::find(&self.adviser)).transpose()?.map(Arc::new);
        let (store, filters) = (plan.store(), Arc::from(&*self.filters));
        let (mut origins, mut names, mut jobs) = (HashMap::new(), Vec::new(), Vec::new());
        for Session { record, conversation } in &sessions {
            let place = (&record.git.remote, &record.cwd_resolved);
            let origin = origins.entry(place).or_insert_with(|| Repository::name_for(record)).clone();
            let (setting, rounds) = (Arc::new(Setting::of(record, origin)), conversation.rounds(plan));
            for &method in &self.methods {
                let consultation = codex.clone().filter(|_| matches!(method.way, Way::Codex));
                let (setting, rounds, filters) = (setting.clone(), rounds.clone(), Arc::clone(&filters));
                let job = Mine { store: store.clone(), method, filters, setting, rounds, consultation: None };
                names.push((&record.key, method));
                jobs.push(job.add(plan, consultation));
            }
        }

        let mut harvest = Harvest { sessions: sessions.len(), excluded, ..Harvest::default() };
        for ((key, method), job) in names.into_iter().zip(try_join_all(jobs).await?) {
            match job.output().await.map(|written| written.candidates) {
                Ok(0) => {}
                Ok(candidates) => {
                    let path = result_path(Layout(store.root()), method, key, "json");
                    harvest.results.push(Yield { key: key.clone(), method: method.name, candidates, path });
                }
                Err(Failure::Error { cause, .. }) => harvest.failures.push(Problem::new(key, cause)),
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(harvest)
    }
}

#[derive(Clone)]
struct Mine {
    store: Store,
    method: &'static Method,
    filters: Arc<[&'static Filter]>,
    setting: Arc<Setting>,
    rounds: Handle<Rounds>,
    /// What Codex answered, if it was asked.
    consultation: Option<Handle<Consultation>>,
}

#[derive(Serialize, Deserialize)]
struct Written {
    candidates: usize,
    file: Option<Stamp>,
}

impl Job for Mine {
    type Output = Written;
    const KIND: &str = "mine";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        format!("{}/{}", self.method.name, self.setting.key)
    }

    fn describe(&self, spec: &mut Spec) {
        let filters = Vec::from_iter(self.filters.iter().map(|filter| filter.name));
        spec.param("method", &self.method.name).param("filters", &filters).param("session", &self.setting);
        spec.input("rounds", &self.rounds);
        if let Some(consultation) = &self.consultation {
            spec.input("consultation", consultation);
        }
    }

    async fn run(&self, _: &Store) -> Result<Written> {
        let (job, rounds) = (self.clone(), self.rounds.output().await?);
        let consultation = match &self.consultation {
            Some(consultation) => Some(consultation.output().await?),
            None => None,
        };
        blocking(move || job.write(&rounds, consultation.as_deref())).await
    }

    fn still_holds(&self, written: &Written) -> bool {
        written.file == Stamp::of(&self.path("json"))
    }
}

impl Mine {
    async fn add(mut self, plan: &Plan, codex: Option<Arc<Codex>>) -> Result<Handle<Written>> {
        if let Some(codex) = codex
            && let Ok(rounds) = self.rounds.output().await
        {
            self.consultation =
                codex.consult(plan, &Story { setting: &self.setting, rounds: rounds.load(&self.store)? });
        }
        Ok(plan.add(self))
    }

    fn path(&self, extension: &str) -> PathBuf {
        result_path(Layout(self.store.root()), self.method, &self.setting.key, extension)
    }

    fn write(&self, rounds: &Rounds, consultation: Option<&Consultation>) -> Result<Written> {
        let story = Story { setting: &self.setting, rounds: rounds.load(&self.store)? };
        let found = match self.method.way {
            Way::Rules(find) => find(&story),
            Way::Codex => consultation.map(|it| it.candidates(&story)).unwrap_or_default(),
        };
        let mut mined = Mined::new(&story, self.method.name, found);
        for filter in self.filters.iter() {
            (filter.apply)(&mut mined.candidates);
            mined.filters_applied.push(filter.name.into());
        }
        let (json, prompt) = (self.path("json"), self.path("prompt.md"));
        if mined.candidates.is_empty() && !json.exists() {
            return Ok(Written { candidates: 0, file: None });
        }
        if mined.candidates.is_empty() {
            let _ = fs::remove_file(&prompt);
            fs::remove_file(&json).at(&json)?;
        } else {
            self.store.write(&prompt, mined.as_prompt().as_bytes())?;
            self.store.write_json(&json, &mined)?;
        }
        let marker = change_marker(Layout(self.store.root()));
        let touch = fs::File::options().append(true).create(true).open(&marker);
        touch.and_then(|file| file.set_modified(std::time::SystemTime::now())).at(&marker)?;
        Ok(Written { candidates: mined.candidates.len(), file: Stamp::of(&json) })
    }
}
