//! A line of `catalog/sessions.jsonl`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use retro_tasksets::git::without_credentials;
use serde::{Deserialize, Serialize};

use super::Marker;
use super::places::{Place, remote_id};
use crate::signals::rounded;
use crate::{Facts, Key};

const LONGEST_TITLE: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    schema: u32,
    pub key: Key,
    pub host: String,
    pub session_id: String,
    pub agent: String,
    pub client: Option<String>,
    pub interactive: Option<bool>,
    pub is_subagent: bool,
    pub parent_key: Option<Key>,
    pub title: Option<String>,
    pub first_prompt: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub duration_s: Option<f64>,
    pub active_s: Option<f64>,
    pub cwd: Option<String>,
    pub cwd_resolved: Option<String>,
    pub git: Git,
    pub project: Project,
    pub models: BTreeSet<String>,
    pub counts: Counts,
    pub markers: Vec<Marker>,
    pub tags: BTreeSet<String>,
    pub tag_sources: BTreeMap<String, Vec<String>>,
    pub excluded: bool,
    pub fingerprint: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Git {
    pub remote: Option<String>,
    pub remote_url: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub root: Option<String>,
    pub worktree: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Project {
    pub id: String,
    pub name: String,
    pub source: String,
    pub evidence: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Counts {
    pub events: u64,
    pub user_messages: u64,
    pub assistant_messages: u64,
    pub tool_calls: u64,
    pub unknown_events: u64,
    pub inherited_events: u64,
    pub bad_rows: u64,
}

impl Git {
    pub fn is_known(&self) -> bool {
        self.root.is_some() || self.commit.is_some() || self.branch.as_ref().is_some_and(|branch| branch != "HEAD")
    }
}

pub(crate) fn title(text: &str) -> String {
    text.trim().lines().next().unwrap_or_default().chars().take(LONGEST_TITLE).collect()
}

impl Record {
    /// With no project and no tags yet.
    pub(super) fn new(key: &Key, facts: &Facts, fingerprint: String, place: &Place) -> Self {
        let (about, profile) = (&facts.about, &facts.profile);
        let remote_url = about.remote_url.as_deref().map(without_credentials).or(place.remote_url.clone());
        let in_title = about.title.iter().flat_map(|title| Marker::all_in(title, None));
        Self {
            schema: 1,
            key: key.clone(),
            host: key.host().into(),
            session_id: key.id().into(),
            agent: facts.agent.clone(),
            client: about.client.clone(),
            interactive: if about.is_subagent { Some(false) } else { about.interactive },
            is_subagent: about.is_subagent,
            parent_key: about.parent.as_ref().map(|parent| Key::known(key.host(), parent)),
            title: about.title.as_deref().or(profile.first_prompt.as_deref()).map(title),
            first_prompt: profile.first_prompt.clone(),
            started_at: profile.started_at.or(facts.modified),
            ended_at: profile.ended_at.or(facts.modified),
            duration_s: profile.duration_s().map(rounded),
            active_s: profile.started_at.map(|_| rounded(profile.active_s)),
            cwd: about.cwd.clone(),
            cwd_resolved: place.resolved.clone().or(about.cwd.clone()),
            git: Git {
                remote: remote_url.as_deref().filter(|url| !url.starts_with(['/', '.'])).map(remote_id),
                remote_url,
                branch: about.branch.clone(),
                commit: about.commit.clone(),
                root: place.root.clone(),
                worktree: place.worktree.clone(),
            },
            project: Project::default(),
            models: profile.models.clone(),
            counts: Counts {
                events: profile.event_count(),
                user_messages: profile.prompts.0,
                assistant_messages: profile.replies.0,
                tool_calls: profile.calls.0,
                unknown_events: profile.unknown.0,
                inherited_events: profile.inherited,
                bad_rows: facts.bad_rows,
            },
            markers: in_title.chain(profile.markers.clone()).collect(),
            tags: BTreeSet::new(),
            tag_sources: BTreeMap::new(),
            excluded: false,
            fingerprint,
        }
    }

    /// As it was recorded, and as it resolves.
    pub(super) fn cwds(&self) -> impl Iterator<Item = &str> {
        self.cwd.iter().chain(&self.cwd_resolved).map(String::as_str)
    }
}
