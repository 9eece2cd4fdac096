//! What users typed, across sessions, as a document whose lines can be cited.

mod dialogue;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use globset::GlobMatcher;
use jiff::Timestamp;
use retro_agents::Host;
use retro_agents::secrets::redact;
use retro_agents::sessions::{Inheritance, Kin, inherited, slug};
use retro_archive::import::{Discovery, Origin};
use retro_archive::{Layout, Problem, extension_logs};
use retro_orchestrator::{Failure, Plan};
use serde::Serialize;

use self::dialogue::{Dialogue, Entry, Listen};

pub struct Options {
    pub since: Timestamp,
    /// Of the project's slug.
    pub project: Option<GlobMatcher>,
}

#[derive(Default, Serialize)]
pub struct Extract {
    pub files_scanned: usize,
    pub bytes_scanned: u64,
    pub projects_scanned: usize,
    pub sessions_kept: usize,
    pub unparsable_rows: u64,
    pub unreadable_files: Vec<Problem>,
    pub unreadable_folders: Vec<Problem>,
    /// In order of time.
    #[serde(skip)]
    sections: Vec<String>,
}

impl Options {
    pub async fn run(&self, plan: &Plan, machine: &Host) -> Result<Extract> {
        let discovery = Discovery::built_in(machine, None);
        let built_in = discovery.sessions.iter().filter_map(|session| match &session.origin {
            Origin::BuiltIn(source, log) => Some((session.key.clone(), Some(*source), log.clone())),
            Origin::Extension(..) => None,
        });
        let extended = extension_logs(Layout(plan.store().root())).into_iter().map(|(key, log)| (key, None, log));
        let is_wanted = |slug: &str| self.project.as_ref().is_none_or(|glob| glob.is_match(slug));
        let (mut projects, mut jobs, mut older) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (key, source, log) in built_in.chain(extended) {
            if log.hints.project_slug.as_deref().is_none_or(is_wanted) {
                projects.extend(log.hints.project_slug.clone());
                let job = Listen { key, source, log };
                if job.log.modified() >= self.since {
                    jobs.push((plan.add(job.clone()), job));
                } else {
                    older.push(job);
                }
            }
        }

        let mut extract = Extract { unreadable_folders: discovery.problems, ..Extract::default() };
        let mut heard = Vec::new();
        for (output, job) in jobs {
            let dialogue = match output.output().await {
                Err(Failure::Error { cause, .. }) => {
                    extract.unreadable_files.push(Problem::new(job.key, cause));
                    continue;
                }
                output => output?,
            };
            let slug = job.log.hints.project_slug.clone().or(dialogue.about.cwd.as_deref().map(slug));
            // An extension's file is dated by its import.
            let is_recent = job.source.is_some() || dialogue.last.is_none_or(|last| last >= self.since);
            if is_wanted(slug.as_deref().unwrap_or_default()) && is_recent {
                projects.extend(slug);
                extract.files_scanned += 1;
                extract.bytes_scanned += job.log.main.stamp.size();
                extract.unparsable_rows += dialogue.bad_rows;
                heard.push((job, dialogue));
            }
        }
        let shown = heard.len();
        older.retain(|job| heard.iter().any(|(its, dialogue)| self.may_have_copied(its, dialogue, job)));
        for (output, job) in Vec::from_iter(older.into_iter().map(|job| (plan.add(job.clone()), job))) {
            heard.extend(output.output().await.ok().map(|dialogue| (job, dialogue)));
        }
        let sections = sections(&heard, shown);
        Ok(Extract { projects_scanned: projects.len(), sessions_kept: sections.len(), sections, ..extract })
    }

    /// Copied history keeps its times, which its own log cannot be older than.
    fn may_have_copied(&self, fork: &Listen, dialogue: &Dialogue, older: &Listen) -> bool {
        let is_near =
            || fork.key.host() == older.key.host() && fork.log.hints.project_slug == older.log.hints.project_slug;
        dialogue.about.forked_from.as_deref() == Some(older.key.id())
            || dialogue.first.is_some_and(|first| first < self.since && first <= older.log.modified()) && is_near()
    }
}

/// Of the first `shown`. The rest may own some of their history.
fn sections(heard: &[(Listen, Arc<Dialogue>)], shown: usize) -> Vec<String> {
    let marks = heard.iter().map(|(_, it)| BTreeSet::from_iter(it.entries.iter().filter_map(|entry| entry.mark)));
    let marks = Vec::from_iter(marks.map(Vec::from_iter));
    let kin = Vec::from_iter(heard.iter().zip(&marks).map(|((job, dialogue), marks)| Kin {
        id: job.key.id(),
        about: &dialogue.about,
        created: job.log.hints.source_created_at,
        marks,
    }));
    let mut sections = Vec::new();
    for ((job, dialogue), copied) in heard[..shown].iter().zip(inherited(&kin)) {
        let (is_fork, mut inheritance) = (!copied.is_empty(), Inheritance::new(copied));
        let own = Vec::from_iter(dialogue.entries.iter().filter(|entry| !inheritance.is_copy(entry.mark)));
        let Some(opening) = own.first() else { continue };
        let first = if is_fork { opening.at } else { dialogue.first }.unwrap_or(job.log.modified());
        sections.push((first, &job.key, section(job, dialogue, first, &own)));
    }
    sections.sort();
    sections.into_iter().map(|(.., section)| section).collect()
}

fn section(Listen { key, log, .. }: &Listen, dialogue: &Dialogue, first: Timestamp, entries: &[&Entry]) -> String {
    let place = dialogue.about.cwd.as_ref().or(log.hints.project_slug.as_ref()).map_or("unknown", String::as_str);
    let mut text = format!(
        "\n## {} · {}\nsession: {} · first: {first:.0} · last: {:.0} · {} entries\n\n",
        first.strftime("%Y-%m-%d"),
        redact(place).replace(char::is_control, " "),
        if key.host() == "claude-code" { key.id().into() } else { key.to_string() },
        dialogue.last.unwrap_or(first),
        entries.len(),
    );
    for entry in entries {
        // Some tools would count any of these as the end of a line, and others not.
        let lines = entry.text.replace("\r\n", "\n").replace(['\n', '\r', '\u{2028}', '\u{2029}'], "\n    ");
        let lines = lines.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
        let _ = writeln!(text, "[{}] {lines}", entry.at.unwrap_or(first).strftime("%m-%d %H:%M"));
    }
    text
}

impl Extract {
    pub fn document(&self, since: &str) -> String {
        self.numbered(since, &Vec::from_iter(0..self.sections.len()), "")
    }

    /// Of about equal size, with no session split. There are no more than sessions.
    pub fn shards(&self, since: &str, wanted: NonZeroUsize) -> Vec<String> {
        let mut bins = vec![(0, Vec::new()); wanted.get().min(self.sections.len())];
        let mut by_size = Vec::from_iter(0..self.sections.len());
        by_size.sort_by_key(|index| Reverse(self.sections[*index].len()));
        for index in by_size {
            if let Some((weight, members)) = bins.iter_mut().min_by_key(|(weight, _)| *weight) {
                *weight += self.sections[index].len();
                members.push(index);
            }
        }
        let count = bins.len();
        let shard = |(number, (_, mut members)): (usize, (_, Vec<usize>))| {
            members.sort_unstable();
            self.numbered(since, &members, &format!(" — shard {number}/{count}"))
        };
        (1..).zip(bins).map(shard).collect()
    }

    fn numbered(&self, since: &str, members: &[usize], suffix: &str) -> String {
        let (sessions, projects) = (members.len(), self.projects_scanned);
        let title = format!("# retro extract — since {since} — {sessions} sessions, {projects} projects{suffix}");
        let lines = title.lines().chain(members.iter().flat_map(|index| self.sections[*index].lines()));
        (1..).zip(lines).fold(String::new(), |mut text, (number, line): (usize, _)| {
            let _ = writeln!(text, "{number:5} | {line}");
            text
        })
    }
}
