//! `playbook.txt`. People edit it too, so a change touches only its own line.

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::Result;
use retro_agents::sessions::Stamp;

use super::outputs::{self, synced_texts};
use super::sources::Sources;
use super::{Change, TracedRule};
use crate::Project;
use crate::project::Playbook as Settings;
use crate::text::with_line_ends_of;

pub(super) const HEADING: &str = "# Playbook";
const LAST_RESORT: &str = "OTHERS";

#[derive(Clone)]
pub(super) struct Playbook {
    lines: Vec<String>,
    as_loaded: String,
}

#[derive(Clone, Copy)]
pub(super) struct Rule<'a> {
    line: usize,
    pub section: &'a str,
    /// Such as `coding-00001`.
    pub id: &'a str,
    pub text: &'a str,
}

fn heading(line: &str) -> Option<&str> {
    line.trim().strip_prefix("## ").map(str::trim)
}

/// A rule's id and text.
fn split(line: &str) -> Option<(&str, &str)> {
    let (id, text) = line.trim_start_matches([' ', '\t', '-', '*']).strip_prefix('[')?.split_once(']')?;
    number(id).map(|_| (id, text.trim()))
}

pub(super) fn number(id: &str) -> Option<u64> {
    id.rsplit_once('-')?.1.parse::<u32>().ok().map(u64::from)
}

fn is_same_section(a: &str, b: &str) -> bool {
    a.trim().to_lowercase().replace(' ', "_") == b.trim().to_lowercase().replace(' ', "_")
}

/// These rules alone, as a rule file would have them.
pub fn as_instructions<'a>(rules: impl IntoIterator<Item = &'a TracedRule>) -> String {
    let rules = Vec::from_iter(rules);
    let section = |rules: &[&TracedRule]| {
        let lines: String = rules.iter().map(|rule| format!("[{}] {}\n", rule.id, rule.text)).collect();
        format!("## {}\n{lines}", rules[0].section)
    };
    let sections = Vec::from_iter(rules.chunk_by(|a, b| a.section == b.section).map(section));
    if sections.is_empty() { String::new() } else { format!("{HEADING}\n{}", sections.join("\n")) }
}

impl Playbook {
    pub fn path(project: &Project) -> PathBuf {
        project.playbook.clone().unwrap_or_else(|| project.own("playbook.txt"))
    }

    /// With what people have put in the blocks of the rule files, by hand or by `git pull`. A clone may have only those.
    pub fn load(project: &Project) -> Result<(Self, Sources)> {
        let (path, mut sources, blocks) = (Self::path(project), Sources::load(project)?, synced_texts(project)?);
        let as_loaded = project.read(&path)?.or(blocks.first().cloned()).unwrap_or_default();
        let mut playbook = Self::of(as_loaded);
        playbook.rules().for_each(|rule| sources.remember(rule, Stamp::of(&path).map(Stamp::modified)));
        blocks.into_iter().for_each(|block| playbook.adopt(&Self::of(block), &mut sources));
        Ok((playbook, sources))
    }

    fn of(as_loaded: String) -> Self {
        Self { lines: as_loaded.trim_start_matches('\u{feff}').lines().map(String::from).collect(), as_loaded }
    }

    /// Takes the lines of `block` that it never had.
    fn adopt(&mut self, block: &Self, sources: &mut Sources) {
        let mut section = LAST_RESORT;
        for line in block.lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()) {
            section = heading(line).unwrap_or(section);
            if heading(line).is_some()
                || self.lines.iter().any(|own| own.trim() == line)
                || !sources.first_sight_of(line)
            {
                continue;
            }
            let line = match split(line).filter(|(id, _)| self.rule(id).is_some()) {
                Some((id, text)) => {
                    format!("[{}] {text}", self.new_id(id.rsplit_once('-').map_or(id, |it| it.0), sources))
                }
                None => line.into(),
            };
            let below = self.place_of(section) + 1;
            let gap = self.lines[below..].iter().position(|it| it.trim().is_empty() || heading(it).is_some());
            self.lines.insert(gap.map_or(self.lines.len(), |gap| below + gap), line);
        }
    }

    fn new_id(&self, prefix: &str, sources: &Sources) -> String {
        let highest = self.rules().filter_map(|rule| number(rule.id)).chain([sources.highest_number()]).max();
        format!("{prefix}-{:05}", highest.unwrap_or(0) + 1)
    }

    /// Saves it, and returns the rule files that changed. A kill at any point loses no rule and no source.
    pub fn publish(&self, project: &Project, mut sources: Sources) -> Result<Vec<PathBuf>> {
        outputs::check(project, self)?;
        if self.lines != Self::of(self.as_loaded.clone()).lines {
            sources.save(project)?;
            project.write(&Self::path(project), with_line_ends_of(&self.as_loaded, &(self.text() + "\n")))?;
        }
        if !self.lines.is_empty() {
            sources.mark_as_synced(&self.lines);
            sources.save(project)?;
        }
        outputs::write(project, self)
    }

    pub fn text(&self) -> String {
        self.lines.join("\n").trim().into()
    }

    pub fn rules(&self) -> impl Iterator<Item = Rule<'_>> {
        let mut section = LAST_RESORT;
        self.lines.iter().enumerate().filter_map(move |(line, text)| {
            section = heading(text).unwrap_or(section);
            split(text).map(|(id, text)| Rule { line, section, id, text })
        })
    }

    pub fn rule(&self, id: &str) -> Option<Rule<'_>> {
        self.rules().find(|rule| rule.id.eq_ignore_ascii_case(id.trim_matches(['[', ']', ' '])))
    }

    /// The error says why the change cannot be made.
    pub fn make(&mut self, change: &Change, settings: &Settings, sources: &mut Sources) -> Result<(), String> {
        let find = |id: &str| self.rule(id).ok_or(format!("there is no rule {id}"));
        match change {
            Change::Delete { id, .. } => {
                let rule = find(id)?;
                self.lines.remove(rule.line);
            }
            Change::Modify { id, content, sources: origins } => {
                let rule = find(id)?;
                sources.record(rule.id, content, origins);
                let (line, text) = (rule.line, format!("[{}] {content}", rule.id));
                self.lines[line] = text;
            }
            Change::Add { section, content, sources: origins } => {
                let named = |name: &str| settings.sections.iter().find(|(known, _)| is_same_section(known, name));
                let unknown = format!("there is no section {section} for: {content}");
                let (section, prefix) = named(section).or(named(LAST_RESORT)).ok_or(unknown)?;
                if let Some(twin) = self.rules().find(|rule| rule.text.eq_ignore_ascii_case(content)) {
                    return Err(format!("{} says that already: {content}", twin.id));
                } else if self.rules().count() >= settings.max_bullets {
                    return Err(format!("playbook.max_bullets leaves no room for: {content}"));
                }
                let id = self.new_id(prefix.as_str().unwrap_or_default(), sources);
                sources.record(&id, content, origins);
                let below = self.place_of(section) + 1;
                self.lines.insert(below, format!("[{id}] {content}"));
            }
        }
        Ok(())
    }

    /// The line of a section's heading, which is added if there is none.
    fn place_of(&mut self, section: &str) -> usize {
        let found = self.lines.iter().position(|line| heading(line).is_some_and(|it| is_same_section(it, section)));
        found.unwrap_or_else(|| {
            self.lines.extend(self.lines.last().filter(|line| !line.is_empty()).map(|_| String::new()));
            self.lines.push(format!("## {section}"));
            self.lines.len() - 1
        })
    }

    /// Down to `max_bullets`. The rule with the fewest sessions goes first, and one that a person wrote goes last.
    pub fn trim(&mut self, settings: &Settings, sources: &mut Sources) -> Vec<Change> {
        let mut rules = Vec::from_iter(self.rules());
        rules.sort_by_key(|rule| Reverse((sources.of(*rule).map_or(usize::MAX, <[_]>::len), number(rule.id))));
        let delete = |rule: &Rule| Change::Delete { id: rule.id.into(), content: rule.text.into() };
        let mut surplus = Vec::from_iter(rules.iter().skip(settings.max_bullets).map(delete));
        surplus.retain(|change| self.make(change, settings, sources).is_ok());
        surplus
    }
}
