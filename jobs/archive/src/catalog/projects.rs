//! Which project a session belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use retro_agents::sessions::slug;
use serde::{Deserialize, Serialize};

use super::markers::Directive;
use super::record::Project;
use super::rules::{globs, is_temporary};
use super::{Annotation, Operation, Record};
use crate::Preferences;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectSettings {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<PathRule>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PathRule {
    glob: String,
    project: String,
}

impl ProjectSettings {
    pub(super) fn check(&self) -> Result<()> {
        for id in self.aliases.keys() {
            let is_cycle = self.chain(id).nth(self.aliases.len()).is_some();
            ensure!(!is_cycle, "the project aliases from {id:?} go round in a cycle");
        }
        globs(&Vec::from_iter(self.paths.iter().map(|it| it.glob.clone())), Path::new("/")).map(drop)
    }

    fn chain<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a String> {
        std::iter::successors(self.aliases.get(id), |id| self.aliases.get(*id))
    }

    fn name(&self, id: &str) -> String {
        let last = || id.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(id).to_owned();
        self.names.get(id).cloned().unwrap_or_else(last)
    }
}

/// A session, with what decides its project besides its record.
pub(super) struct Member<'a> {
    pub record: Record,
    pub slug: Option<&'a str>,
    pub annotations: &'a [&'a Annotation],
}

/// An id, its source and its evidence.
type Decision = (String, &'static str, String);

pub(super) fn assign(members: &mut [Member], preferences: &Preferences) -> Result<()> {
    let settings = &preferences.policy.projects;
    let glob = |rule: &PathRule| globs(std::slice::from_ref(&rule.glob), &preferences.home);
    let path_globs = settings.paths.iter().map(glob).collect::<Result<Vec<_>>>()?;

    // One host logs a folder's remote and another does not, so what any session knows of a folder holds for all.
    let mut repositories = BTreeMap::new();
    for Member { record, .. } in &*members {
        let folders = record.cwds().chain(record.git.root.as_deref());
        repositories.extend(folders.filter_map(|folder| Some((folder, record.git.remote.as_deref()?))));
    }
    let mut decisions = Vec::from_iter(
        members.iter().map(|it| by_place(&it.record, &repositories, preferences.temp_folder.as_deref())),
    );
    let known = members.iter().zip(&decisions).filter_map(|(it, decision)| Some((it, &decision.as_ref()?.0)));
    let by_slug = BTreeMap::from_iter(known.filter_map(|(it, id)| Some((slug(it.record.cwd.as_ref()?), id.clone()))));
    let ids = BTreeSet::from_iter(decisions.iter().flatten().map(|(id, ..)| id.clone()));
    let identify = |wanted: &str| {
        let named = BTreeSet::from_iter(
            ids.iter()
                .map(|id| settings.chain(id).last().unwrap_or(id))
                .filter(|id| id.eq_ignore_ascii_case(wanted) || settings.name(id).eq_ignore_ascii_case(wanted)),
        );
        named.first().filter(|_| named.len() == 1).map_or(wanted, |id| id).to_owned()
    };

    for (Member { record, slug, annotations }, decision) in members.iter_mut().zip(&mut decisions) {
        let set = annotations.iter().rfind(|it| matches!(it.op, Operation::SetProject | Operation::ClearProject));
        let set = set.filter(|it| it.op == Operation::SetProject);
        let marker = record.markers.iter().rfind(|marker| marker.directive == Directive::Project);
        let rule = settings.paths.iter().zip(&path_globs).find(|(_, glob)| record.cwds().any(|cwd| glob.is_match(cwd)));
        let chosen = [
            set.and_then(|it| Some((it.value.as_ref()?, "manual", it.at.clone()))),
            marker.and_then(|it| Some((it.value.as_ref()?, "marker", it.event_id.clone().unwrap_or("title".into())))),
            rule.map(|(rule, _)| (&rule.project, "config", rule.glob.clone())),
        ];
        let chosen = chosen.into_iter().flatten().next().map(|(it, source, evidence)| (identify(it), source, evidence));
        let slug = slug.map(|slug| (by_slug.get(slug).map_or(slug, |id| id).into(), "slug", slug.into()));
        let decision = chosen.or(decision.take()).or(slug);
        let (mut id, mut source, mut evidence) = decision.unwrap_or(("unknown".into(), "unknown", String::new()));
        if source == "worktree" && !id.contains('/') {
            id = identify(&id);
        }
        if let Some(target) = settings.chain(&id).last() {
            (id, source, evidence) = (target.clone(), "config", format!("alias of {id}"));
        }
        record.project = Project { name: settings.name(&id), id, source: source.into(), evidence };
    }
    Ok(())
}

fn by_place(record: &Record, repositories: &BTreeMap<&str, &str>, temp_folder: Option<&Path>) -> Option<Decision> {
    let (git, cwd) = (&record.git, record.cwd_resolved.as_deref());
    if let (Some(remote), Some(url)) = (&git.remote, &git.remote_url) {
        return Some((remote.clone(), "remote", url.clone()));
    }
    let folder = git.root.as_deref().or(cwd)?;
    let above_worktrees = ["/.claude/worktrees/", "/.worktrees/"].iter().find_map(|it| folder.split_once(it));
    let named_worktree = folder.split_once("/.codex/worktrees/").and_then(|(_, rest)| rest.split('/').nth(1));
    let id_of = |folder: &str| repositories.get(folder).map_or(folder, |remote| remote).to_owned();
    Some(match (above_worktrees, named_worktree) {
        _ if let Some(remote) = repositories.get(folder) => {
            ((*remote).into(), "remote", format!("another session in {folder}"))
        }
        _ if git.root.is_some() => (folder.into(), "git-root", folder.into()),
        (Some((main, _)), _) => (id_of(main), "worktree", folder.into()),
        (_, Some(name)) => (name.into(), "worktree", folder.into()),
        _ if is_temporary(folder, temp_folder) || folder.contains("/session-state/") => {
            ("scratch".into(), "cwd", folder.into())
        }
        _ => (folder.into(), "cwd", folder.into()),
    })
}

#[derive(Default, Serialize)]
pub struct ProjectSummary {
    pub id: String,
    pub name: String,
    pub sessions: usize,
    pub excluded: usize,
    pub active_s: f64,
    pub last_active_at: Option<Timestamp>,
    pub agents: BTreeSet<String>,
    pub cwds: BTreeSet<String>,
    pub aliases: BTreeSet<String>,
}

/// The last active first.
pub fn projects(records: &[Record], settings: &ProjectSettings) -> Vec<ProjectSummary> {
    let mut by_id = BTreeMap::<&str, ProjectSummary>::new();
    for record in records {
        let Project { id, name, .. } = &record.project;
        let summary = by_id.entry(id).or_insert_with(|| {
            let aliases = settings.aliases.keys().filter(|alias| settings.chain(alias).last() == Some(id));
            ProjectSummary {
                id: id.clone(),
                name: name.clone(),
                aliases: aliases.cloned().collect(),
                ..Default::default()
            }
        });
        summary.sessions += 1;
        summary.excluded += usize::from(record.excluded);
        summary.active_s += record.active_s.unwrap_or(0.0).round();
        summary.last_active_at = summary.last_active_at.max(record.ended_at);
        summary.agents.insert(record.agent.clone());
        summary.cwds.extend(record.cwd.clone());
    }
    let mut all = Vec::from_iter(by_id.into_values());
    all.sort_by_key(|summary| std::cmp::Reverse(summary.last_active_at));
    all
}

/// By its id, an alias or its name.
pub fn find_project<'a>(all: &'a [ProjectSummary], wanted: &str) -> Result<&'a ProjectSummary> {
    let exact = all.iter().find(|it| it.id == wanted || it.aliases.contains(wanted));
    let is_named =
        |it: &&ProjectSummary| [&it.id, &it.name].iter().any(|name| name.to_lowercase() == wanted.to_lowercase());
    match (exact, &Vec::from_iter(all.iter().filter(is_named))[..]) {
        (Some(one), _) | (None, &[one]) => Ok(one),
        (None, []) => bail!("there is no project {wanted:?}\nhint: `retro projects list` has them"),
        (None, [a, b, ..]) => bail!("{wanted:?} names both {} and {}\nhint: give its id", a.id, b.id),
    }
}
