//! Figures about each session, with the events that they rest on.

mod definitions;
mod guesses;
mod profile;
mod profiler;
mod summary;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use self::definitions::{Context, Reading};
pub use self::definitions::{SIGNALS, Signal};
pub(crate) use self::definitions::{VERSION, rounded};
use self::profile::Spending;
pub use self::profile::{CostMode, Habits, Profile, Use};
pub(crate) use self::profiler::Profiler;
pub use self::summary::{Summary, summarize};
use crate::survey::Sessions;
use crate::{Facts, Key, Layout};

pub fn path(layout: Layout) -> PathBuf {
    layout.0.join("signals/sessions.jsonl")
}

pub fn definitions(signals: &[&Signal]) -> Value {
    json!({"schema": 2, "version": VERSION, "signals": signals})
}

/// A line of `signals/sessions.jsonl`.
#[derive(Serialize)]
pub(crate) struct Line<'a> {
    key: &'a Key,
    fingerprint: String,
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage_counted_in: Option<&'a Key>,
    values: ById<Value>,
    evidence: ById<&'a [String]>,
    confidence: ById<f64>,
}

struct ById<T>(Vec<(&'static str, T)>);

impl<T: Serialize> Serialize for ById<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(id, value)| (id, value)))
    }
}

/// Reads the signals of any session. A subagent's usage counts in its topmost parent's line, and only there.
pub(crate) struct Evaluator<'a> {
    sessions: &'a Sessions,
    all: &'a BTreeMap<&'a Key, Arc<Facts>>,
    tops: BTreeMap<&'a Key, &'a Key>,
    spending: BTreeMap<&'a Key, Spending>,
}

impl<'a> Evaluator<'a> {
    pub fn new(sessions: &'a Sessions, all: &'a BTreeMap<&'a Key, Arc<Facts>>) -> Self {
        let parent =
            |key: &&'a Key| Some(*all.get_key_value(&Key::known(key.host(), all[key].about.parent.as_ref()?))?.0);
        // Sessions that name each other as parents have no top, and count by themselves.
        let top = |key: &'a Key| std::iter::successors(parent(&key), parent).take(64).find(|it| parent(it).is_none());
        let tops = BTreeMap::from_iter(all.keys().filter_map(|key| Some((*key, top(key)?))));
        let mut spending = BTreeMap::new();
        for (subagent, top) in &tops {
            let total = spending.entry(*top).or_insert_with(|| all[top].profile.spending.clone());
            total.include(&all[subagent].profile.spending);
        }
        Self { sessions, all, tops, spending }
    }

    fn spending(&self, key: &'a Key) -> Option<&Spending> {
        let spending = Some(self.spending.get(key).unwrap_or(&self.all[key].profile.spending));
        spending.filter(|it| !self.tops.contains_key(key) && !it.bases.is_empty())
    }

    pub fn line(&self, key: &'a Key) -> Line<'_> {
        let (facts, usage_counted_in) = (&self.all[key], self.tops.get(key).copied());
        let context = Context { spending: self.spending(key), is_cut_short: facts.bad_rows > 0 };
        let (mut values, mut evidences, mut confidences) = (Vec::new(), Vec::new(), Vec::new());
        for signal in SIGNALS {
            let Some(Reading { value, evidence, confidence }) = (signal.read)(&facts.profile, context) else {
                continue;
            };
            values.push((signal.id, value));
            evidences.extend((!evidence.is_empty()).then_some((signal.id, evidence)));
            confidences.extend(confidence.map(|confidence| (signal.id, confidence)));
        }
        Line {
            key,
            fingerprint: self.sessions.fingerprint(key),
            version: VERSION,
            usage_counted_in,
            values: ById(values),
            evidence: ById(evidences),
            confidence: ById(confidences),
        }
    }
}

/// Of the sessions whose cost is known in that mode.
pub fn costs(sessions: &Sessions, mode: CostMode) -> Result<BTreeMap<Key, f64>> {
    let all = sessions.load()?;
    let evaluator = Evaluator::new(sessions, &all);
    let cost = |key: &&Key| {
        let (dollars, has_gaps) = evaluator.spending(key)?.by_mode[mode as usize];
        (!has_gaps).then(|| ((*key).clone(), rounded(dollars)))
    };
    Ok(all.keys().filter_map(cost).collect())
}

/// A session's line. That of an excluded one is not published, and is worked out here.
pub fn of_session(layout: Layout, sessions: &Sessions, key: &Key) -> Result<Value> {
    let (published, start) = (crate::catalog::read_text(&path(layout))?, format!("{{\"key\":\"{key}\""));
    if let Some(line) = published.lines().find(|line| line.starts_with(&start)) {
        return serde_json::from_str(line).with_context(|| format!("cannot read {}", path(layout).display()));
    }
    let all = sessions.load()?;
    Ok(json!(Evaluator::new(sessions, &all).line(key)))
}
