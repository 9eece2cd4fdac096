//! A session's rounds, and the phrases that the methods tell them in.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};
use retro_archive::Key;
use retro_archive::catalog::Record;
use retro_archive::rounds::{Deed, Round, Step};
use retro_tasksets::some_of;
use serde::Serialize;

use super::Risk;
use crate::text::{brief, sentences};

/// In characters.
const LONGEST_GOAL: usize = 160;
const LONGEST_SUBJECT: usize = 120;

/// All of a session, but for its rounds, that can change what is mined.
#[derive(Serialize)]
pub(crate) struct Setting {
    pub key: Key,
    cwd: Option<String>,
    pub origin: Option<String>,
    pub ended_at: Option<Timestamp>,
}

impl Setting {
    pub fn of(record: &Record, origin: Option<String>) -> Self {
        let cwd = record.cwd.as_ref().map(|cwd| format!("{}/", cwd.trim_end_matches('/'))).filter(|cwd| cwd != "/");
        Self { key: record.key.clone(), cwd, origin, ended_at: record.ended_at }
    }
}

pub(crate) struct Story<'a> {
    pub setting: &'a Setting,
    pub rounds: Vec<Round>,
}

impl Story<'_> {
    /// What a round was for. A correction does not say, so that is the prompt before it.
    pub fn goal(&self, round: usize) -> String {
        let is_new = |at: &usize| *at == 0 || !self.rounds[at - 1].is_rejected();
        let asking = (0..=round).rfind(is_new).and_then(|at| self.rounds.get(at));
        asking.map(|round| brief(&round.prompt.text, LONGEST_GOAL)).unwrap_or_default()
    }

    /// Without the session's folder, so that it holds in any clone.
    pub fn local(&self, text: &str) -> String {
        let Some(cwd) = &self.setting.cwd else { return text.into() };
        text.replace(&format!("cd {} && ", cwd.trim_end_matches('/')), "").replace(cwd, "")
    }

    pub fn subject(&self, step: &Step) -> String {
        let subject = if step.paths.is_empty() { step.subject.clone() } else { step.paths.join(", ") };
        brief(&self.local(&subject), LONGEST_SUBJECT)
    }

    /// A phrase for each run of like steps.
    pub fn phrases<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> Vec<String> {
        let steps = Vec::from_iter(steps.into_iter().filter(|step| step.deed != Deed::Other));
        let phrase = |run: &[&Step]| {
            let mut subjects = Vec::<String>::new();
            for subject in run.iter().map(|step| format!("`{}`", self.subject(step))) {
                subjects.extend(Some(subject).filter(|it| !subjects.contains(it)));
            }
            let verb = match run[0].deed {
                Deed::Read if !run[0].paths.is_empty() => "read",
                Deed::Search => "search",
                Deed::Edit => "edit",
                Deed::Write => "write",
                Deed::Delegate => "delegate",
                _ => "run",
            };
            format!("{verb} {}", some_of(subjects))
        };
        steps.chunk_by(|a, b| a.deed == b.deed).map(phrase).collect()
    }

    pub fn edits_inside<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> bool {
        let edits = steps.into_iter().filter(|step| step.deed.changes_files());
        edits.flat_map(|step| &step.paths).any(|path| !self.local(path).starts_with('/'))
    }

    /// The user's sentences that lay down a rule, each with its event.
    pub fn standing_orders(&self) -> impl Iterator<Item = (String, &str)> {
        const ORDER: &str = concat!(
            r"^\W*(?:(?:no|and|also|please|but|ok|we|you should|you must)\W+)*",
            r"(?:always|never(?: mind)?|avoid|from now on|going forward|in (?:the )?future|i prefer|prefer|don(?:'|’)?t ever)\b"
        );
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            RegexBuilder::new(ORDER).unicode(false).case_insensitive(true).build().expect("it is valid")
        });
        let is_order = |sentence: &&str| {
            let opening = PATTERN.find(sentence.as_bytes());
            opening.is_some_and(|it| !it.as_bytes().ends_with(b"mind") && sentence.len() > it.end() + 8)
        };
        self.rounds.iter().flat_map(move |Round { prompt, .. }| {
            // What follows a fence is pasted.
            let typed = prompt.text.split("```").next().unwrap_or_default();
            sentences(typed).filter(is_order).map(|sentence| (brief(sentence, 240), &*prompt.event))
        })
    }
}

/// Of following these steps again.
pub(super) fn risk_of<'s>(steps: impl IntoIterator<Item = &'s Step>) -> Risk {
    if steps.into_iter().any(Step::is_destructive) { Risk::High } else { Risk::Low }
}

/// The events that a candidate cites: its prompt, and its first steps.
pub(super) fn evidence<'s>(round: &Round, steps: impl IntoIterator<Item = &'s Step>) -> Vec<String> {
    [round.prompt.event.clone()].into_iter().chain(steps.into_iter().map(|step| step.event.clone())).take(12).collect()
}
