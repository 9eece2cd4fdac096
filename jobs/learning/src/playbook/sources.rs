//! `playbook.sources.json`: every rule that the playbook has had, with the sessions behind it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use retro_archive::Key;
use serde::{Deserialize, Serialize};

use super::text::{Playbook, Rule, number};
use crate::Project;

const FILE: &str = "playbook.sources.json";
const VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sources {
    schema_version: u32,
    /// Oldest first. None is ever removed, so no id is given twice.
    rules: Vec<Wording>,
    /// Every line that has been in the playbook. Any other in a rule file is someone's addition.
    synced: BTreeSet<String>,
    /// Lines of rule files that are being taken in, which count as synced once the playbook is saved.
    #[serde(skip)]
    adopted: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Wording {
    id: String,
    text: String,
    sources: Vec<Origin>,
    /// For a person's: when the playbook had been saved, as it was first seen there.
    written_at: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub session: Key,
    /// As far as it had got.
    pub ended_at: Option<Timestamp>,
    /// Where the user pushed back.
    pub events: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct TracedRule {
    pub id: String,
    pub section: String,
    pub text: String,
    /// Empty if a person wrote or reworded it.
    pub sources: Vec<Origin>,
    /// The end of its last session, or with none, when it was saved.
    pub known_at: Option<Timestamp>,
}

pub fn rules(project: &Project) -> Result<Vec<TracedRule>> {
    let (playbook, sources) = Playbook::load(project)?;
    let trace = |rule: Rule| {
        let saved_at = sources.wording(rule).and_then(|it| it.written_at);
        let sources = sources.of(rule).unwrap_or_default().to_vec();
        let ends = sources.iter().map(|origin| origin.ended_at).collect::<Option<Vec<_>>>();
        let known_at = ends.and_then(|ends| ends.into_iter().max()).or(saved_at);
        TracedRule { id: rule.id.into(), section: rule.section.into(), text: rule.text.into(), sources, known_at }
    };
    Ok(playbook.rules().map(trace).collect())
}

impl Sources {
    pub fn load(project: &Project) -> Result<Self> {
        let sources: Self = project.read_json(&project.own(FILE))?.unwrap_or_default();
        ensure!(
            sources.schema_version <= VERSION,
            "a newer retro wrote {}\nhint: upgrade",
            project.own(FILE).display()
        );
        Ok(Self { schema_version: VERSION, ..sources })
    }

    pub fn save(&self, project: &Project) -> Result<()> {
        project.write_json(&project.own(FILE), self).map(drop)
    }

    /// `None` if a person wrote or reworded it.
    pub fn of(&self, rule: Rule) -> Option<&[Origin]> {
        self.wording(rule).map(|it| &*it.sources).filter(|sources| !sources.is_empty())
    }

    fn wording(&self, rule: Rule) -> Option<&Wording> {
        self.rules.iter().rfind(|it| it.id == rule.id && it.text == rule.text)
    }

    pub fn record(&mut self, id: &str, text: &str, sources: &[Origin]) {
        self.rules.push(Wording { id: id.into(), text: text.into(), sources: sources.into(), written_at: None });
    }

    /// Keeps a person's words and their date, which later changes to the file would lose.
    pub fn remember(&mut self, rule: Rule, written_at: Option<Timestamp>) {
        if self.wording(rule).is_none() {
            self.rules.push(Wording { id: rule.id.into(), text: rule.text.into(), sources: Vec::new(), written_at });
        }
    }

    pub fn first_sight_of(&mut self, line: &str) -> bool {
        !self.synced.contains(line) && self.adopted.insert(line.into())
    }

    pub fn mark_as_synced(&mut self, lines: &[String]) {
        self.synced.extend(lines.iter().map(|line| line.trim().into()).chain(std::mem::take(&mut self.adopted)));
    }

    pub fn highest_number(&self) -> u64 {
        self.rules.iter().filter_map(|it| number(&it.id)).max().unwrap_or(0)
    }
}
