//! `sync`, `list`, `import`, `render`, `show` and `extensions`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use retro_agents::sessions::SOURCES;
use retro_archive::catalog::{self, find};
use retro_archive::import::{self, API_VERSION, Discovery, Extension, Listed, Report};
use retro_archive::{Key, Problem, Refresh, Rendering, archived};
use retro_store::Store;
use retro_tasksets::count;
use serde_json::json;

use super::{Context, require_read};
use crate::cli::archive::{Every, Extensions, Import, Named, Renormalize};
use crate::views::archive::{self as views, Provider};
use crate::{Exit, output};

impl Context<'_> {
    pub(super) async fn sync(&self) -> Result<Exit> {
        let discovery = Discovery::of(&self.machine, None).await?;
        let report = self.take_in(&discovery, &discovery.sessions, Rendering::Always, false).await?;
        report.save(&Store::open(&self.settings.root)?)?;
        self.report(&report)
    }

    pub(super) async fn import(&self, flags: Import) -> Result<Exit> {
        let rendering = if flags.no_render { Rendering::Never } else { Rendering::Always };
        let limit = match flags.every {
            Some(Every::Renormalize(flags)) => return self.renormalize(flags, rendering).await,
            Some(Every::All { limit_per_host }) => limit_per_host,
            None => flags.limit.or(flags.latest.then_some(1)),
        };
        let discovery = Discovery::of(&self.machine, flags.host.as_deref()).await?;
        let host = flags.host.unwrap_or_default();
        let hint = format!("`retro list --host {host}` has those that it has now");
        let sessions = match (flags.id.or(flags.session_id), limit) {
            (Some(id), _) => vec![find(&discovery.sessions, |it| &it.key, &format!("{host}/{id}"), &hint)?.clone()],
            (None, Some(limit)) => discovery.newest(limit),
            (None, None) => discovery.sessions.clone(),
        };
        ensure!(!flags.latest || !sessions.is_empty(), "{host} has no sessions here\nhint: check `retro list`");
        self.report(&self.take_in(&discovery, &sessions, rendering, flags.force).await?)
    }

    async fn take_in(
        &self,
        discovery: &Discovery,
        sessions: &[Arc<Listed>],
        rendering: Rendering,
        force: bool,
    ) -> Result<Report> {
        name_problems("Passed over", &discovery.unfit);
        let forced = sessions.iter().filter(|_| force).map(|session| session.key.clone()).collect();
        let (refresh, preferences) =
            (Refresh { rendering, forced, with_excluded: Some(false) }, self.settings.preferences()?);
        self.run(async |plan| {
            let report = import::capture(plan, sessions, force).await?;
            Ok(report.finish(discovery, sessions, &refresh.run(plan, &preferences).await?))
        })
        .await
    }

    fn report(&self, report: &Report) -> Result<Exit> {
        self.global.print(report, views::report)?;
        name_problems("Failed:", &report.failures);
        Ok(Exit::done_if(report.failures.is_empty()))
    }

    async fn renormalize(&self, flags: Renormalize, rendering: Rendering) -> Result<Exit> {
        self.require_host(flags.host.as_ref())?;
        let only = flags.session.map(|id| self.key_of(flags.host.as_deref(), &id)).transpose()?;
        let records = catalog::read(self.layout())?;
        let mut sessions = archived(self.layout());
        sessions.retain(|it| {
            let record = records.binary_search_by(|record| record.key.cmp(&it.key)).ok().map(|index| &records[index]);
            flags.host.as_ref().is_none_or(|host| host == it.key.host())
                && only.as_ref().is_none_or(|key| *key == it.key)
                && flags.since.is_none_or(|since| record.and_then(|it| it.ended_at).unwrap_or(it.modified()) >= since)
        });
        let forced = BTreeSet::from_iter(sessions.into_iter().map(|session| session.key));
        let mut failures = Vec::new();
        if !flags.dry_run {
            failures = self.refresh(Refresh { rendering, forced: forced.clone(), with_excluded: None }).await?.problems;
        }
        let text = |_: &_| match (flags.dry_run, count(forced.len(), "session")) {
            (true, some) => {
                forced.iter().map(|key| format!("{key}\n")).collect::<String>() + &format!("Would read {some} again.")
            }
            (false, some) => format!("Read {some} again."),
        };
        self.global.print(&json!({"dry_run": flags.dry_run, "sessions": forced, "failures": failures}), text)?;
        name_problems("Failed:", &failures);
        Ok(Exit::done_if(failures.is_empty()))
    }

    pub(super) async fn list(&self, host: Option<&str>, limit: usize) -> Result<Exit> {
        let discovery = Discovery::of(&self.machine, host).await?;
        let real = discovery.sessions.iter().filter(|session| !session.is_synthetic());
        let previews = Vec::from_iter(real.take(limit).map(|session| session.preview(self.layout())));
        name_problems("Passed over", discovery.unfit.iter().chain(&discovery.problems));
        self.global.print(&previews, |previews| views::previews(previews))
    }

    pub(super) fn named(&self, Named { host, id }: &Named) -> Result<Key> {
        self.key_of(Some(host), id)
    }

    pub(super) async fn render(&self, named: &Named) -> Result<Exit> {
        let key = self.named(named)?;
        require_read(&self.refresh(Refresh { forced: [key.clone()].into(), ..Refresh::default() }).await?, &key)?;
        let path = self.layout().rendered(&key).display().to_string();
        self.global.print(&json!({"key": key, "rendered": path}), |_| path.clone())
    }

    pub(super) async fn show(&self, named: &Named) -> Result<Exit> {
        let (key, layout) = (self.named(named)?, self.layout());
        let survey = self.refresh(Refresh::default()).await?;
        require_read(&survey, &key)?;
        let facts = survey.sessions.facts(&key)?;
        let [raw, revisions, normalized, rendered] =
            [layout.raw(&key), layout.revisions(&key), layout.normalized(&key), layout.rendered(&key)]
                .map(|path| path.exists().then(|| path.display().to_string()));
        let shown = json!({
            "key": key, "raw": raw, "revisions": revisions, "normalized": normalized, "rendered": rendered,
            "events": facts.profile.events, "inherited_events": facts.profile.inherited, "bad_rows": facts.bad_rows,
        });
        self.global.print(&shown, views::fields)
    }

    pub(super) async fn extensions(&self, command: Extensions) -> Result<Exit> {
        let provider = |host: &str, name: &str| Provider {
            host: host.into(),
            display_name: name.into(),
            api_version: Some(API_VERSION),
            path: None,
            error: None,
        };
        let mut providers = Vec::from_iter(SOURCES.map(|source| provider(source.host, source.display_name)));
        for extension in Extension::find(&self.machine) {
            let mut state = extension.check().await;
            if let (Ok(name), Extensions::Doctor) = (&state, &command) {
                state = extension.discover().await.map(|_| name.clone());
            }
            let fit = provider(&extension.host, state.as_deref().unwrap_or_default());
            let (path, error) = (Some(extension.path.display().to_string()), state.err().map(|it| format!("{it:#}")));
            providers.push(Provider { api_version: fit.api_version.filter(|_| error.is_none()), path, error, ..fit });
        }
        self.global.print(&providers, |providers| views::providers(providers))?;
        Ok(Exit::done_if(matches!(command, Extensions::List) || providers.iter().all(|it| it.error.is_none())))
    }
}

pub fn name_problems<'a>(label: &str, problems: impl IntoIterator<Item = &'a Problem>) {
    problems.into_iter().for_each(|Problem { subject, error }| output::note(format!("{label} {subject}: {error}")));
}
