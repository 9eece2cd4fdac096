//! `retro sessions` and `retro analyze`.

use std::cmp::Reverse;

use anyhow::Result;
use retro_archive::Refresh;
use retro_archive::analysis::analyze;
use retro_archive::catalog::{self, Annotation, Filter, Operation, Record, find};
use serde_json::json;

use super::{Context, NO_SUCH_SESSION};
use crate::cli::catalog::{self as cli, Session, Sessions, Tagged};
use crate::views::{archive::fields, catalog as views};
use crate::{Exit, output};

impl From<cli::Filter> for Filter {
    fn from(flags: cli::Filter) -> Self {
        let cli::Filter { host, agent, client, project, tag: tags, since, search, .. } = flags;
        let excluded = (flags.excluded || flags.included).then_some(flags.excluded);
        let interactive = (flags.interactive || flags.automated).then_some(flags.interactive);
        Self { host, agent, client, project, tags, excluded, interactive, since, search }
    }
}

pub(super) fn newest_first(mut records: Vec<Record>, filter: &Filter) -> Vec<Record> {
    records.retain(|record| filter.admits(record));
    records.sort_by_cached_key(|record| Reverse(record.started_at));
    records
}

impl Context<'_> {
    pub(super) async fn sessions(&self, command: Sessions) -> Result<Exit> {
        let (session, op, value) = match command {
            Sessions::List { filter, limit } => return self.list_sessions(&filter.into(), limit).await,
            Sessions::Show(session) => return self.global.print(&json!(self.record_of(&session).await?), fields),
            Sessions::Explain(session) => return self.explain(&self.record_of(&session).await?),
            Sessions::Tag(Tagged { session, tag }) => (session, Operation::Tag, Some(tag)),
            Sessions::Untag(Tagged { session, tag }) => (session, Operation::Untag, Some(tag)),
            Sessions::SetProject { session, clear: true, .. } => (session, Operation::ClearProject, None),
            Sessions::SetProject { session, project, .. } => (session, Operation::SetProject, project),
        };
        Annotation::append(self.layout(), self.key(&session.key)?, op, value.as_deref())?;
        self.global.print(&self.record_of(&session).await?, views::standing)
    }

    async fn list_sessions(&self, filter: &Filter, limit: usize) -> Result<Exit> {
        self.require_host(filter.host.as_ref())?;
        let mut records = newest_first(self.records().await?, filter);
        let all = records.len();
        records.truncate(if limit == 0 { all } else { limit });
        self.global.print(&records, |records| views::sessions(records))?;
        if records.len() < all {
            output::note(format!("These are the newest {limit} of {all}. For all of them, pass --limit 0."));
        }
        Ok(Exit::Done)
    }

    async fn record_of(&self, session: &Session) -> Result<Record> {
        find(self.records().await?, |record| &record.key, &session.key, NO_SUCH_SESSION)
    }

    fn explain(&self, record: &Record) -> Result<Exit> {
        let (exclude_tags, key) = (&self.settings.policy.exclude_tags, &record.key);
        let matched = Vec::from_iter(exclude_tags.iter().filter(|tag| record.tags.contains(&tag.to_lowercase())));
        let mut annotations = Annotation::read_all(self.layout())?;
        annotations.retain(|annotation| annotation.key == *key);
        let explanation = json!({
            "key": key, "excluded": record.excluded, "exclude_tags": exclude_tags, "matched_exclude_tags": matched,
            "tags": record.tags, "tag_sources": record.tag_sources, "markers": record.markers,
            "annotations": annotations, "project": record.project,
        });
        self.global.print(&explanation, fields)
    }

    pub(super) async fn analyze(&self, filter: cli::Filter, limit: usize) -> Result<Exit> {
        self.require_host(filter.host.as_ref())?;
        let filter = Filter::from(filter);
        let filter = Filter { excluded: filter.excluded.or(Some(false)), ..filter };
        let survey = self.refresh(Refresh::default()).await?;
        let analysis = analyze(&survey, &newest_first(catalog::read(self.layout())?, &filter))?;
        self.global.print(&analysis, |analysis| views::analysis(analysis, limit))
    }
}
