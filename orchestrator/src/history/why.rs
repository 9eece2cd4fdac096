//! Why a job ran: what differs from the job that it replaced, and which job that difference came from.

use std::collections::HashSet;

use anyhow::{Result, bail};
use retro_store::Digest;
use rusqlite::Params;
use serde::Serialize;
use serde_json::Value;

use super::{History, Recorded};
use crate::RunId;

const MOST_CHANGES: usize = 10;
/// How many jobs before it are searched for the source of a change.
const MOST_SEARCHED: u32 = 5000;
/// A shorter value could be in another job's output by chance.
const TELLING_LENGTH: usize = 12;

#[derive(Serialize)]
pub struct Explanation {
    pub job: String,
    pub run: String,
    #[serde(flatten)]
    pub reason: Reason,
}

#[derive(Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Reason {
    FirstRun,
    /// Its key is as it was, but its result or what that stands for was gone.
    ResultLost {
        since_run: String,
    },
    /// What it was asked, now or before, has been cleaned up.
    Forgotten,
    Changed {
        since_run: String,
        changes: Vec<Change>,
        more_changes: usize,
    },
}

#[derive(Serialize)]
pub struct Change {
    /// A parameter, an input or `version`, with the way to the part that changed.
    pub path: Vec<String>,
    pub before: Value,
    pub after: Value,
    /// The job that made the new value. Each is explained once.
    pub source: Option<Box<Explanation>>,
}

/// A time that a job ran.
#[derive(Clone)]
struct Past {
    place: i64,
    run: RunId,
    series: String,
    job: String,
    key: Digest,
}

impl History {
    /// For the last time, in `run` if one is given, that a job ran which `name` names or is part of the name of.
    pub fn why(&self, name: &str, run: Option<RunId>) -> Result<Explanation> {
        let matches = "WHERE run = coalesce(?2, run) AND instr(job, ?1)";
        let exact = "(job = ?1 OR job LIKE '%/' || ?1) DESC";
        let in_step = "WHERE run = coalesce(?2, run)
            AND (run, job) IN (SELECT run, event ->> 'job' FROM events WHERE stage = ?1) ORDER BY rowid DESC LIMIT 100";
        let mut found = self.past(&format!("{matches} ORDER BY {exact}, rowid DESC LIMIT 100"), (name, run))?;
        if found.is_empty() {
            found = self.past(in_step, (name, run))?;
        }
        let Some(last) = found.first() else {
            let within = run.map(|run| format!(" in run {run}")).unwrap_or_default();
            bail!("no job named {name} has finished{within}\nhint: `retro jobs logs` lists those of a run");
        };
        let is_exact = |it: &Past| it.job == name || it.job.ends_with(&format!("/{name}"));
        let rivals = Vec::from_iter(found.iter().filter(|it| it.run == last.run && is_exact(it) == is_exact(last)));
        if rivals.iter().any(|it| it.job != last.job) {
            let names = Vec::from_iter(rivals.iter().take(10).map(|it| &*it.job));
            bail!("{name} stands for several jobs\nhint: name one, such as\n  {}", names.join("\n  "));
        }
        self.explain(last, &mut HashSet::from([last.place]))
    }

    fn explain(&self, now: &Past, explained: &mut HashSet<i64>) -> Result<Explanation> {
        Ok(Explanation { job: now.job.clone(), run: now.run.to_string(), reason: self.reason(now, explained)? })
    }

    fn reason(&self, now: &Past, explained: &mut HashSet<i64>) -> Result<Reason> {
        let earlier =
            self.past("WHERE series = ?1 AND run < ?2 ORDER BY rowid DESC LIMIT 50", (&now.series, now.run))?;
        let Some(last_run) = earlier.first().map(|it| it.run) else { return Ok(Reason::FirstRun) };
        if let Some(same) = earlier.iter().find(|it| it.key == now.key) {
            return Ok(Reason::ResultLost { since_run: same.run.to_string() });
        }
        let manifest =
            |past: &Past| Ok(self.recorded(past.key)?.and_then(|it| serde_json::from_str(&it.manifest).ok()));
        let Some(after): Option<Value> = manifest(now)? else { return Ok(Reason::Forgotten) };
        // A series can have several jobs in one run, and the likest is the one that was replaced.
        let befores = earlier.iter().filter(|it| it.run == last_run).map(manifest).collect::<Result<Vec<_>>>()?;
        let likest = befores.iter().flatten().map(|before| differences(before, &after)).min_by_key(Vec::len);
        let Some(mut changes) = likest else { return Ok(Reason::Forgotten) };

        let more_changes = changes.split_off(changes.len().min(MOST_CHANGES)).len();
        let candidates = self
            .past("WHERE rowid < ?1 AND run > ?2 ORDER BY rowid DESC LIMIT ?3", (now.place, last_run, MOST_SEARCHED))?;
        for change in &mut changes {
            if let Some(source) = self.source_of(&change.after, &candidates)?.filter(|it| explained.insert(it.place)) {
                change.source = Some(self.explain(source, explained)?.into());
            }
        }
        Ok(Reason::Changed { since_run: last_run.to_string(), changes, more_changes })
    }

    fn source_of<'a>(&self, value: &Value, candidates: &'a [Past]) -> Result<Option<&'a Past>> {
        let text = value.to_string();
        let token = Digest::all_in(text.as_bytes()).next().map_or(text.clone(), |digest| digest.to_string());
        for candidate in candidates.iter().filter(|_| token.len() >= TELLING_LENGTH) {
            if let Some(Recorded { manifest, output }) = self.recorded(candidate.key)?
                && (output.contains(&token) && !manifest.contains(&token) || Digest::of(&output).to_string() == token)
            {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    fn past(&self, clauses: &str, parameters: impl Params + Copy) -> Result<Vec<Past>> {
        let read = |row: &rusqlite::Row| {
            let (place, run, series, job, key) = row.try_into()?;
            Ok(Past { place, run, series, job, key: Digest::from_bytes(key) })
        };
        let query = format!("SELECT rowid, run, series, job, key FROM history {clauses}");
        self.ledger.read(|db| db.prepare(&query)?.query_map(parameters, read)?.collect())
    }
}

fn differences(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(before, after, &[], &mut changes);
    for change in changes.iter_mut().filter(|change| change.path.len() > 1) {
        // Nobody needs to know whether it is among the `params` or the `inputs`.
        change.path.remove(0);
    }
    changes
}

fn compare(before: &Value, after: &Value, path: &[String], changes: &mut Vec<Change>) {
    let below = |step: String| [path, &[step]].concat();
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                compare(&before[key], &after[key], &below(key.clone()), changes);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &below(index.to_string()), changes);
            }
        }
        _ => changes.push(Change { path: path.into(), before: before.clone(), after: after.clone(), source: None }),
    }
}
