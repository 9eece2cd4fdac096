//! `retro signal`.

use std::collections::BTreeSet;

use anyhow::Result;
use retro_archive::signals::{self, SIGNALS};
use retro_archive::{Refresh, archived, catalog};
use retro_tasksets::count;
use serde_json::json;

use super::import::name_problems;
use super::{Context, require_read};
use crate::Exit;
use crate::cli::catalog::{Signal, SignalRun};
use crate::views::signals as views;

impl Context<'_> {
    pub(super) async fn signal(&self, command: Signal) -> Result<Exit> {
        match command {
            Signal::List { category, describe } => {
                let is_wanted = |it: &str| category.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(it));
                let listed = Vec::from_iter(SIGNALS.iter().filter(|signal| is_wanted(signal.category)));
                self.global.print(&signals::definitions(&listed), |_| views::definitions(&listed, describe))
            }
            Signal::Run(flags) => self.run_signals(flags).await,
            Signal::Summary { signal } => {
                self.refresh(Refresh::default()).await?;
                let wanted = if signal.is_empty() { SIGNALS.iter().collect() } else { signal };
                self.global
                    .print(&signals::summarize(self.layout(), &wanted)?, |summary| views::summary(summary, &wanted))
            }
            Signal::Show(named) => {
                let (key, survey) = (self.named(&named)?, self.refresh(Refresh::default()).await?);
                require_read(&survey, &key)?;
                self.global.print(&signals::of_session(self.layout(), &survey.sessions, &key)?, views::session)
            }
        }
    }

    async fn run_signals(&self, flags: SignalRun) -> Result<Exit> {
        self.require_host(flags.host.as_ref())?;
        let named =
            flags.session_id.iter().map(|id| self.key_of(flags.host.as_deref(), id)).collect::<Result<Vec<_>>>()?;
        let mut keys = BTreeSet::from_iter(archived(self.layout()).into_iter().map(|session| session.key));
        keys.retain(|key| {
            flags.host.as_ref().is_none_or(|host| host == key.host()) && (named.is_empty() || named.contains(key))
        });

        let forced = if flags.force { keys.clone() } else { BTreeSet::new() };
        let survey =
            self.refresh(Refresh { forced, with_excluded: Some(flags.include_scratch), ..Refresh::default() }).await?;
        let records = catalog::read(self.layout())?.into_iter().filter(|record| keys.contains(&record.key));
        let (skipped, measured): (Vec<_>, Vec<_>) = records.partition(|it| it.excluded && !flags.include_scratch);
        let (read, skipped) = (survey.fresh.len(), skipped.len());
        let result =
            json!({"sessions": measured.len(), "read": read, "excluded": skipped, "failures": survey.problems});
        self.global.print(&result, |_| {
            let (sessions, logs) = (count(measured.len(), "session"), count(read, "log"));
            format!("The signals of {sessions} are up to date; {logs} had to be read. Left out as excluded: {skipped}.")
        })?;
        name_problems("Failed:", &survey.problems);
        Ok(Exit::done_if(survey.problems.is_empty()))
    }
}
