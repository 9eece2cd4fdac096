//! The catalog and the signals, as the site's data, and the pages about them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use retro_agents::secrets::Redactor;
use retro_agents::sessions::Stamp;
use retro_archive::catalog::{self, Record, read_text};
use retro_archive::signals::{self, CostMode, SIGNALS};
use retro_archive::{Key, Layout, Sessions, Survey, archived};
use retro_store::{Digest, Store, read_json};
use retro_tasksets::tally;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::overview::{Figures, Overview, Period, today};
use super::publish::{DATA, INDEX, Publisher};
use super::{File, Press};
use crate::figures::shortened;
use crate::templates;

/// The details of this many sessions are in one file.
const SHARD: usize = 100;
const LONGEST_TITLE: usize = 120;

/// Newest first.
pub(super) struct Rows(Vec<Row>);

pub(super) struct Row {
    pub record: Record,
    /// Of its start, here.
    pub day: Option<Date>,
    pub cost: Option<f64>,
    /// Its line of signals, as JSON.
    line: String,
    /// As JSON, in the order of [`SIGNALS`]. One that it lacks is empty.
    values: Vec<Box<str>>,
    /// Its signals are not of the log that the catalog has.
    is_stale: bool,
}

#[derive(Deserialize)]
struct Line<'a> {
    key: Key,
    fingerprint: &'a str,
    #[serde(borrow)]
    values: HashMap<&'a str, &'a RawValue>,
}

impl Row {
    fn value(&self, id: &str) -> Option<&str> {
        Some(&**self.values.get(SIGNALS.iter().position(|signal| signal.id == id)?)?).filter(|json| !json.is_empty())
    }

    pub fn number(&self, id: &str) -> Option<f64> {
        self.value(id)?.parse().ok()
    }

    pub fn label(&self, id: &str) -> &str {
        self.value(id).unwrap_or("unknown").trim_matches('"')
    }

    pub fn title(&self) -> String {
        shortened(self.record.title.as_deref().unwrap_or(&self.record.session_id), LONGEST_TITLE)
    }
}

impl Rows {
    pub fn read(store: &Store, sessions: &Sessions, mode: CostMode) -> Result<Self> {
        let (layout, zone) = (Layout(store.root()), TimeZone::system());
        let (costs, text) = (signals::costs(sessions, mode)?, read_text(&signals::path(layout))?);
        let parse = |text| serde_json::from_str::<Line>(text).map(|line| (line.key.clone(), (text, line)));
        let lines = text.lines().map(parse).collect::<Result<HashMap<_, _>, _>>()?;
        let row = |record: Record| {
            let line = lines.get(&record.key);
            let values = line.map(|(_, it)| {
                SIGNALS.iter().map(|signal| it.values.get(signal.id).map_or("", |it| it.get()).into()).collect()
            });
            Row {
                day: record.started_at.map(|at| zone.to_datetime(at).date()),
                cost: costs.get(&record.key).copied(),
                line: line.map_or("null", |(text, _)| text).into(),
                values: values.unwrap_or_default(),
                is_stale: !record.excluded && line.is_none_or(|(_, line)| line.fingerprint != record.fingerprint),
                record,
            }
        };
        let mut rows = Vec::from_iter(catalog::read(layout)?.into_iter().map(row));
        rows.sort_by_key(|row| Reverse(row.record.started_at));
        Ok(Self(rows))
    }

    pub fn included(&self) -> Vec<&Row> {
        self.0.iter().filter(|row| !row.record.excluded).collect()
    }

    /// What the browser filters, a column of each signal, and each session's details.
    fn data(&self, folder: &str, redactor: &Redactor) -> Result<Vec<File>> {
        let (mut names, mut places) = (Vec::new(), HashMap::new());
        let mut name = |text: &str| {
            *places.entry(text.to_owned()).or_insert_with(|| (names.push(redactor.text(text)), names.len() - 1).1)
        };
        let listed = |row: &Row| {
            let Record { key, project, agent, client, tags, models, excluded, started_at, active_s, counts, .. } =
                &row.record;
            let labels = [
                &project.id,
                &project.name,
                agent,
                client.as_deref().unwrap_or("unknown"),
                row.label("outcome.status"),
                row.label("work.kind"),
            ];
            let (labels, [tags, sources, models]) = (
                labels.map(&mut name),
                [tags, &tag_sources(&row.record), models].map(|all| Vec::from_iter(all.iter().map(|it| name(it)))),
            );
            let (title, started) = (
                shortened(&redactor.text(row.record.title.as_deref().unwrap_or_default()), LONGEST_TITLE),
                started_at.map(Timestamp::as_second),
            );
            json!([
                key,
                title,
                row.day,
                started,
                labels,
                tags,
                sources,
                models,
                row.cost,
                active_s.map(f64::round),
                counts.user_messages,
                u8::from(*excluded)
            ])
        };
        let rows = Value::from_iter(self.0.iter().map(listed));
        let index = json!({"rows": rows, "names": names, "signals": SIGNALS, "shard": SHARD});
        let mut files = vec![Press::script(format!("{folder}/sessions.js"), &index.to_string())];
        for (place, signal) in SIGNALS.iter().enumerate() {
            let column = Vec::from_iter(
                self.0
                    .iter()
                    .map(|row| row.values.get(place).map(|it| &**it).filter(|it| !it.is_empty()).unwrap_or("null")),
            );
            files.push(Press::script(format!("{folder}/{}.js", signal.id), &format!("[{}]", column.join(","))));
        }

        let mut children = BTreeMap::<_, Vec<_>>::new();
        for record in self.0.iter().map(|row| &row.record) {
            record.parent_key.iter().for_each(|parent| children.entry(parent).or_default().push(&record.key));
        }
        let details = |Row { record, line, .. }: &Row| {
            let Record { cwd, git, project, markers, tag_sources, parent_key, duration_s, .. } = record;
            let about = json!({
                "cwd": cwd, "branch": git.branch, "project_source": project.source, "markers": markers, "tags": tag_sources,
                "parent": parent_key, "subagents": children.get(&record.key), "duration_s": duration_s,
            });
            format!("[{},{line}]", redactor.json(&about))
        };
        for (number, shard) in self.0.chunks(SHARD).enumerate() {
            files.push(Press::script(
                format!("{folder}/details-{number}.js"),
                &format!("[{}]", Vec::from_iter(shard.iter().map(details)).join(",")),
            ));
        }
        Ok(files)
    }

    fn overviews(&self, press: &Press, mode: CostMode) -> Result<Vec<File>> {
        let (included, mut files) = (self.included(), Vec::new());
        let page = |path: String, section, overview: &Overview, project: Option<Value>| {
            let periods = Period::ALL
                .map(|it| json!({"page": it.page(), "name": it.name(), "is_current": it == overview.period}));
            press.page(
                path,
                "site/overview.html",
                section,
                &json!({"it": overview, "periods": periods, "project": project, "mode": mode}),
            )
        };
        let mut by_project = BTreeMap::<_, Vec<_>>::new();
        included.iter().for_each(|row| by_project.entry(&row.record.project.id).or_default().push(*row));
        let mut projects = Vec::new();
        for (id, rows) in by_project {
            let (path, last) = (
                format!("projects/{}.html", Digest::of(id).prefix(12)),
                rows.iter().filter_map(|it| it.record.ended_at).max(),
            );
            let project = json!({"id": id, "name": rows[0].record.project.name, "page": path, "last": last, "figures": Figures::of(&rows)});
            files.push(page(path, "projects", &Overview::of(&rows, Period::All), Some(project.clone()))?);
            projects.push((Reverse(last), project));
        }
        projects.sort_by_key(|(last, _)| *last);
        let projects = Value::from_iter(projects.into_iter().map(|(_, project)| project));
        files.push(press.page("projects.html", "site/projects.html", "projects", &json!({"projects": projects}))?);
        for (path, period) in
            Period::ALL.map(|it| (it.page(), it)).into_iter().chain([(INDEX.into(), Period::usual(&included))])
        {
            files.push(page(path, "overview", &Overview::of(&included, period), None)?);
        }
        Ok(files)
    }

    fn quality(&self, layout: Layout) -> Value {
        let (records, included) = (|| self.0.iter().map(|row| &row.record), self.included());
        let excluded = || records().filter(|record| record.excluded);
        let mut hosts = BTreeMap::<_, [u64; 4]>::new();
        for Record { agent, counts, .. } in included.iter().map(|row| &row.record) {
            let sums = hosts.entry(agent).or_default();
            sums.iter_mut()
                .zip([1, counts.events, counts.unknown_events, counts.bad_rows])
                .for_each(|(sum, more)| *sum += more);
        }
        json!({
            "sessions": self.0.len(),
            "excluded": excluded().count(),
            "by_tag": tally(excluded().flat_map(|record| &record.tags)),
            "by_source": tally(excluded().flat_map(tag_sources)),
            "hosts": hosts,
            "cost_bases": tally(included.iter().map(|row| row.label("quality.cost_basis"))),
            "stale": self.0.iter().filter(|row| row.is_stale).count(),
            "sync": read_json::<Value>(&layout.0.join("sync/latest.json")).ok().flatten(),
        })
    }
}

/// A rule by its id, and any other source of a tag by its kind.
fn tag_sources(record: &Record) -> BTreeSet<String> {
    let kind = |source: &String| {
        if source.starts_with("rule:") { source } else { source.split(':').next().unwrap_or(source) }.to_owned()
    };
    record.tag_sources.values().flatten().map(kind).collect()
}

pub(super) fn publish(publisher: &mut Publisher, survey: &Survey, mode: CostMode) -> Result<()> {
    let (layout, sessions) = (Layout(publisher.plan.store().root()), survey.sessions.clone());
    let stamps =
        [catalog::path(layout), signals::path(layout), layout.0.join("sync/latest.json")].map(|path| Stamp::of(&path));
    let state = (sessions.digest(), stamps, mode, today(), TimeZone::system().to_datetime(Timestamp::UNIX_EPOCH));
    let folder = format!("{DATA}{}", Digest::of_json(&(&state, templates::digest())).prefix(12));
    publisher.add("sessions".into(), &state, move |press, store| {
        let rows = Rows::read(store, &sessions, mode)?;
        let browser = |name: &str, section| {
            press.page(format!("{name}.html"), "site/browser.html", section, &json!({"view": name, "data": folder}))
        };
        let pages = [
            ("app.js".into(), templates::source("site/app.js").into()),
            browser("sessions", "sessions")?,
            browser("session", "sessions")?,
            browser("signals", "signals")?,
            press.page("quality.html", "site/quality.html", "quality", &rows.quality(Layout(store.root())))?,
        ];
        // The data is in place before any page that names it.
        Ok([rows.data(&folder, &press.redactor)?, pages.into(), rows.overviews(press, mode)?]
            .into_iter()
            .flatten()
            .collect())
    });

    let excluded: BTreeSet<Key> = read_json(&catalog::exclusions_path(layout))?.unwrap_or_default();
    for key in archived(layout).into_iter().map(|session| session.key).filter(|key| !excluded.contains(key)) {
        let (source, path) = (layout.rendered(&key), format!("transcripts/{key}.js"));
        publisher.add(key.to_string(), &Stamp::of(&source), move |press, _| {
            Ok(vec![Press::script(path.clone(), &json!(press.redactor.text(&read_text(&source)?)).to_string())])
        });
    }
    Ok(())
}
