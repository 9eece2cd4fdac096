//! The sessions that a command learns from.

use anyhow::{Result, ensure};
use retro_agents::Host;
use retro_agents::sessions::{SOURCES, host_named};
use retro_archive::catalog::{self, Record, Repository};
use retro_archive::import::{self, Discovery};
use retro_archive::rounds::Conversation;
use retro_archive::{Layout, Preferences, Refresh, Survey};
use retro_orchestrator::{Event, Plan};

use crate::Project;

pub struct Session {
    pub record: Record,
    pub(crate) conversation: Conversation,
}

impl Session {
    /// With the excluded ones. A subagent's prompts are not a user's, so there is none of those.
    pub fn all(plan: &Plan, survey: &Survey) -> Result<Vec<Self>> {
        let records = catalog::read(Layout(plan.store().root()))?.into_iter().filter(|record| !record.is_subagent);
        Ok(records
            .filter_map(|record| Some(Self { conversation: survey.conversation(&record.key)?, record }))
            .collect())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// In any clone or worktree.
    Project,
    Archive,
}

/// A project, and where its sessions come from.
#[derive(Clone)]
pub struct Study {
    pub project: Project,
    pub reach: Reach,
    pub machine: Host,
    pub preferences: Preferences,
}

impl Study {
    /// Brings in what the hosts have that is new. Returns the included sessions, the first to end first.
    pub async fn sessions(&self, plan: &Plan) -> Result<(Vec<Session>, Survey)> {
        let inputs = self.project.settings.sources.inputs.as_ref();
        let hosts = inputs.map(|names| Vec::from_iter(names.iter().map(|name| host_named(name))));
        let is_wanted = |host: &str| hosts.as_ref().is_none_or(|hosts| hosts.iter().any(|it| it == host));
        let mut discovery = Discovery::of(&self.machine, None).await?;
        for host in hosts.iter().flatten() {
            let is_known = SOURCES.iter().any(|source| source.host == host)
                || import::Extension::find(&self.machine).iter().any(|extension| extension.host == *host);
            ensure!(is_known, "sources.inputs names the unknown host {host}\nhint: `retro extensions list` has them");
        }
        discovery.sessions.retain(|session| is_wanted(session.key.host()));
        let report = import::capture(plan, &discovery.sessions, false).await?;
        let survey = Refresh::default().run(plan, &self.preferences).await?;
        for problem in report.finish(&discovery, &discovery.sessions, &survey).failures {
            plan.report(Event::Warning { text: format!("{} is left out: {}", problem.subject, problem.error) });
        }

        let (repository, mut sessions) = (Repository::of(&self.project.folder), Session::all(plan, &survey)?);
        sessions.retain(|Session { record, .. }| {
            is_wanted(&record.host) && (self.reach == Reach::Archive || repository.has(record))
        });
        let excluded = sessions.extract_if(.., |session| session.record.excluded).last();
        if let Some(Session { record, .. }) = excluded.filter(|_| sessions.is_empty()) {
            let text =
                format!("the catalog excludes all these sessions; `retro sessions explain {}` says why", record.key);
            plan.report(Event::Warning { text });
        }
        sessions.sort_by_key(|session| session.record.ended_at);
        Ok((sessions, survey))
    }
}
