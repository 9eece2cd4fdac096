//! Finding sessions in the catalog.

use anyhow::{Result, bail};
use jiff::Timestamp;
use retro_agents::sessions::{agent_named, host_named};

use super::Record;

/// What is `None` or empty limits nothing. Text is compared without regard to case.
#[derive(Default)]
pub struct Filter {
    pub host: Option<String>,
    pub agent: Option<String>,
    pub client: Option<String>,
    pub project: Option<String>,
    pub tags: Vec<String>,
    pub excluded: Option<bool>,
    pub interactive: Option<bool>,
    pub since: Option<Timestamp>,
    pub search: Option<String>,
}

impl Filter {
    pub fn admits(&self, it: &Record) -> bool {
        let is = |wanted: &Option<String>, values: &[&str]| {
            wanted.as_ref().is_none_or(|wanted| values.iter().any(|it| it.to_lowercase() == wanted.to_lowercase()))
        };
        let texts =
            [&it.title, &it.first_prompt, &it.cwd].into_iter().flatten().chain([&it.session_id, &it.project.name]);
        let mentions = |text: &String| texts.into_iter().any(|it| it.to_lowercase().contains(&text.to_lowercase()));
        is(&self.host.as_deref().map(host_named), &[&it.host])
            && is(&self.agent.as_deref().map(agent_named), &[&it.agent])
            && is(&self.client, it.client.as_deref().as_slice())
            && is(&self.project, &[&it.project.id, &it.project.name])
            && self.tags.iter().all(|tag| it.tags.contains(&tag.to_lowercase()))
            && self.excluded.is_none_or(|wanted| it.excluded == wanted)
            && self.interactive.is_none_or(|wanted| it.interactive == Some(wanted))
            && self.since.is_none_or(|since| it.started_at.is_some_and(|at| at >= since))
            && self.search.as_ref().is_none_or(mentions)
    }
}

/// The one whose key is `wanted`, or begins so. The host may be an alias, or left out.
pub fn find<T>(all: impl IntoIterator<Item = T>, key: fn(&T) -> &crate::Key, wanted: &str, hint: &str) -> Result<T> {
    let (host, id) =
        wanted.trim().split_once('/').map_or((None, wanted.trim()), |(host, id)| (Some(host_named(host)), id));
    let fits = |it: &T| {
        let starts = key(it).id().get(..id.len()).is_some_and(|start| start.eq_ignore_ascii_case(id));
        starts && !id.is_empty() && host.as_ref().is_none_or(|host| host == key(it).host())
    };
    let mut found = Vec::from_iter(all.into_iter().filter(fits));
    if found.iter().any(|it| key(it).id() == id) {
        found.retain(|it| key(it).id() == id);
    }
    match &found[..] {
        [] => bail!("there is no session {wanted}\nhint: {hint}"),
        [_] => Ok(found.remove(0)),
        [a, b, ..] => bail!("{wanted} could be {} or {}\nhint: give more of its id", key(a), key(b)),
    }
}
