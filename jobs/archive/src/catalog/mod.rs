//! Who ran each session, in which project, with which tags, and whether it counts.

mod annotations;
mod markers;
mod places;
mod projects;
mod query;
mod record;
mod repository;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use retro_agents::sessions::Stamp;
use retro_orchestrator::{Job, Plan, Spec, blocking};
use retro_store::{At, Digest, Store, read_json};
use serde::{Deserialize, Serialize};

pub use self::annotations::{Annotation, Operation};
use self::markers::Directive;
pub use self::markers::Marker;
use self::places::Place;
use self::projects::Member;
pub use self::projects::{ProjectSummary, find_project, projects};
pub use self::query::{Filter, find};
pub use self::record::Record;
pub(crate) use self::record::title;
pub use self::repository::Repository;
pub use self::rules::{Policy, Rule};
use crate::signals::{self, Evaluator, SIGNALS};
use crate::survey::{Sessions, side_by_side};
use crate::{Key, Layout, Preferences};

pub fn path(layout: Layout) -> PathBuf {
    layout.0.join("catalog/sessions.jsonl")
}

/// The keys of the excluded sessions. The file is rewritten only when they change.
pub fn exclusions_path(layout: Layout) -> PathBuf {
    layout.0.join("catalog/excluded.json")
}

/// As it was last published, by key.
pub fn read(layout: Layout) -> Result<Vec<Record>> {
    let damaged = |error| anyhow!("cannot read {}: {error}\nhint: run `retro sync`", path(layout).display());
    read_text(&path(layout))?.lines().map(|line| serde_json::from_str(line).map_err(damaged)).collect()
}

/// A file that is not there is empty.
pub fn read_text(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => Ok(read.at(path)?),
    }
}

/// `catalog/state.json`.
#[derive(Default, Serialize, Deserialize)]
struct State {
    schema: u32,
    #[serde(default)]
    with_excluded: bool,
    places: BTreeMap<String, Place>,
}

/// Publishes the catalog and the signals. Returns how many sessions are excluded.
pub(crate) async fn publish(
    plan: &Plan,
    sessions: &Sessions,
    cwds: &BTreeSet<String>,
    preferences: &Preferences,
    with_excluded: Option<bool>,
) -> Result<usize> {
    let (store, layout) = (plan.store(), Layout(plan.store().root()));
    let state_path = layout.0.join("catalog/state.json");
    let mut state: State = read_json(&state_path).ok().flatten().unwrap_or_default();
    for cwd in cwds {
        state.places.insert(cwd.clone(), Place::of(cwd, state.places.get(cwd)));
    }
    (state.schema, state.with_excluded) = (1, with_excluded.unwrap_or(state.with_excluded));
    store.write_json(&state_path, &state)?;
    let publication = Publication {
        store: store.clone(),
        sessions: sessions.clone(),
        places: state.places,
        annotations: Annotation::read_all(layout)?,
        preferences: preferences.clone(),
        with_excluded: state.with_excluded,
    };
    Ok(plan.run(Publish(Arc::new(publication))).await?.excluded)
}

struct Publish(Arc<Publication>);

struct Publication {
    store: Store,
    sessions: Sessions,
    places: BTreeMap<String, Place>,
    annotations: Vec<Annotation>,
    preferences: Preferences,
    with_excluded: bool,
}

#[derive(Serialize, Deserialize)]
struct Published {
    excluded: usize,
    files: [Option<Stamp>; 4],
}

impl Job for Publish {
    type Output = Published;
    const KIND: &str = "catalog";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        "all".into()
    }

    fn describe(&self, spec: &mut Spec) {
        let Publication { sessions, places, annotations, preferences, with_excluded, .. } = &*self.0;
        spec.param("sessions", &sessions.digest()).param("with_excluded", with_excluded);
        spec.param("places", &Digest::of_json(places)).param("annotations", &Digest::of_json(annotations));
        let folders = [Some(&preferences.home), preferences.temp_folder.as_ref()];
        spec.param("policy", &preferences.policy)
            .param("folders", &folders.map(|it| it.map(|it| it.to_string_lossy())));
        spec.param("signals", &signals::VERSION);
    }

    async fn run(&self, _: &Store) -> Result<Published> {
        let publication = self.0.clone();
        blocking(move || publication.write()).await
    }

    fn still_holds(&self, published: &Published) -> bool {
        published.files == self.0.paths().map(|path| Stamp::of(&path))
    }
}

impl Publication {
    fn paths(&self) -> [PathBuf; 4] {
        let layout = Layout(self.store.root());
        [path(layout), signals::path(layout), layout.0.join("signals/definitions.json"), exclusions_path(layout)]
    }

    fn write(&self) -> Result<Published> {
        let all = self.sessions.load()?;
        let mut annotations = BTreeMap::<_, Vec<_>>::new();
        self.annotations.iter().for_each(|it| annotations.entry(&it.key).or_default().push(it));
        let nowhere = Place::default();
        let place = |cwd: &Option<String>| cwd.as_ref().and_then(|cwd| self.places.get(cwd)).unwrap_or(&nowhere);
        let mut members = Vec::from_iter(all.iter().map(|(key, facts)| Member {
            record: Record::new(key, facts, self.sessions.fingerprint(key), place(&facts.about.cwd)),
            slug: facts.hints.project_slug.as_deref(),
            annotations: annotations.get(key).map_or(&[], Vec::as_slice),
        }));
        projects::assign(&mut members, &self.preferences)?;

        let policy = &self.preferences.policy;
        let enabled = policy.all_rules().into_iter().filter(|rule| rule.enabled);
        let rules = enabled.map(|rule| Ok((rule.test(&self.preferences)?, rule))).collect::<Result<Vec<_>>>()?;
        // Parents first: a subagent's log holds its parent's text, and is excluded with it.
        let parent = |key: &Key| Some(Key::known(key.host(), all.get(key)?.about.parent.as_ref()?));
        let mut by_depth = Vec::from_iter(&mut members);
        by_depth.sort_by_cached_key(|it| std::iter::successors(parent(&it.record.key), parent).take(64).count());
        let mut exclusions = BTreeMap::<Key, String>::new();
        for Member { record, annotations, .. } in by_depth {
            let matching = rules.iter().filter(|(test, _)| test(record)).map(|(_, rule)| rule);
            let given = matching.flat_map(|rule| rule.tags.iter().map(|tag| (tag, format!("rule:{}", rule.id))));
            let inherited =
                record.parent_key.iter().filter_map(|key| Some((exclusions.get(key)?, format!("parent:{key}"))));
            record.tag_sources = tags(given.chain(inherited), place(&record.cwd), &record.markers, annotations);
            record.tags = record.tag_sources.keys().cloned().collect();
            let exclusion = policy.exclude_tags.iter().find(|tag| record.tags.contains(&tag.to_lowercase()));
            record.excluded = exclusion.is_some();
            exclusions.extend(exclusion.map(|tag| (record.key.clone(), tag.clone())));
        }

        let records = || members.iter().map(|member| &member.record);
        let evaluator = Evaluator::new(&self.sessions, &all);
        let measured = records().filter(|record| self.with_excluded || !record.excluded);
        let [catalog, lines, definitions, excluded] = self.paths();
        self.store.write_json(&excluded, &Vec::from_iter(exclusions.keys()))?;
        self.store.write_json(&definitions, &signals::definitions(&Vec::from_iter(SIGNALS)))?;
        let written = side_by_side(
            || self.write_lines(&lines, measured.map(|record| evaluator.line(&record.key))),
            || self.write_lines(&catalog, records()),
        );
        written.0.and(written.1)?;
        Ok(Published { excluded: exclusions.len(), files: self.paths().map(|path| Stamp::of(&path)) })
    }

    fn write_lines(&self, path: &Path, lines: impl Iterator<Item = impl Serialize>) -> Result<()> {
        let mut out = BufWriter::with_capacity(128 << 10, self.store.stage()?);
        for line in lines {
            serde_json::to_writer(&mut out, &line).at(path)?;
            out.write_all(b"\n").at(path)?;
        }
        out.flush().at(path)?;
        Ok(out.into_parts().0.place(path)?)
    }
}

/// Each tag with its sources. Those `given` by rules and parents come first, then the dotfile, markers and annotations.
fn tags<'a>(
    given: impl Iterator<Item = (&'a String, String)>,
    place: &Place,
    markers: &[Marker],
    annotations: &[&Annotation],
) -> BTreeMap<String, Vec<String>> {
    fn add(tags: &mut BTreeMap<String, Vec<String>>, tag: &str, source: String) {
        let sources = tags.entry(tag.to_lowercase()).or_default();
        sources.extend(Some(source).filter(|source| !sources.contains(source)));
    }
    let mut tags = BTreeMap::new();
    given.for_each(|(tag, source)| add(&mut tags, tag, source));
    if let Some((path, listed)) = &place.dotfile {
        listed.iter().for_each(|tag| add(&mut tags, tag, format!("dotfile:{path}")));
    }
    if markers.iter().any(|marker| marker.directive == Directive::Keep) {
        tags.remove("ignore");
    }
    for marker in markers.iter().filter(|it| matches!(it.directive, Directive::Ignore | Directive::Tag)) {
        add(&mut tags, marker.value.as_deref().unwrap_or("ignore"), "marker".into());
    }
    let mut last_word = BTreeMap::new();
    for annotation in annotations.iter().filter(|it| matches!(it.op, Operation::Tag | Operation::Untag)) {
        last_word.extend(annotation.value.as_ref().map(|tag| (tag.to_lowercase(), annotation.op)));
    }
    for (tag, op) in last_word {
        if op == Operation::Tag { add(&mut tags, &tag, "manual".into()) } else { drop(tags.remove(&tag)) }
    }
    tags
}
