//! `retro jobs watch` and `logs`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget};
use retro_orchestrator::history::{Run, RunState};
use retro_orchestrator::{Entry, Event, RunId};
use retro_reports::runs::{Stages, command_log, line};

use super::Context;
use crate::views::{local_time_of_day, runs as views};
use crate::{Exit, output, progress};

pub(super) const POLL: Duration = Duration::from_millis(200);
const EVENTS_AT_ONCE: u32 = 10_000;
const LINES_WATCHED: usize = 5;

impl Context<'_> {
    /// Its exit code says how the run ended.
    pub(super) async fn watch(&self, run: Option<RunId>) -> Result<Exit> {
        let id = self.history.run(run.or(self.live()?.first().copied()))?.id;
        let (is_live_view, mut stages, mut latest) =
            (std::io::stdout().is_terminal() && !self.global.json, Stages::default(), VecDeque::new());
        let target = if is_live_view { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::hidden() };
        let screen = ProgressBar::with_draw_target(None, target).with_style(progress::style("{msg}"));
        let show = |run: &Run, entries: &[Entry]| {
            entries.iter().for_each(|entry| stages.take(entry));
            let mut told = entries.iter().filter(|entry| progress::is_notable(&entry.event));
            if !is_live_view {
                return told.try_for_each(|entry| self.print_entry(entry));
            }
            latest.extend(told.map(timed_line));
            latest.drain(..latest.len().saturating_sub(LINES_WATCHED));
            screen.set_message(output::fitted(&views::live(run, &stages.retro(run), latest.make_contiguous())));
            Ok(())
        };
        let run = self.follow(id, true, show).await?;
        screen.finish_and_clear();
        if !self.global.json {
            output::print(views::retro(&stages.retro(&run)))?;
        }
        Ok(Exit::done_if(run.state == RunState::Finished))
    }

    pub(super) async fn logs(&self, run: Option<RunId>, job: Option<&str>, follow: bool) -> Result<Exit> {
        let (id, mut found) = (self.history.run(run)?.id, false);
        let is_about = |entry: &Entry| {
            job.is_none_or(|name| {
                entry.stage_id() == Some(name) || entry.event.job().is_some_and(|it| it.contains(name))
            })
        };
        let path = job
            .filter(|job| follow && !self.global.json && !job.contains('/'))
            .map(|step| command_log(self.history.root(), id, step));
        let (mut tail, mut unprinted) = (None, Vec::new());
        let show = |run: &Run, entries: &[Entry]| {
            for entry in entries.iter().filter(|entry| is_about(entry)) {
                found = true;
                if self.global.json || !matches!(entry.event, Event::StagePlanned { .. }) {
                    self.print_entry(entry)?;
                }
            }
            tail = tail.take().or_else(|| File::open(path.as_ref()?).ok());
            tail.iter_mut().try_for_each(|file| file.read_to_end(&mut unprinted).map(drop))?;
            let whole = unprinted
                .iter()
                .rposition(|byte| *byte == b'\n' || run.state != RunState::Running)
                .map_or(0, |end| end + 1);
            String::from_utf8_lossy(&Vec::from_iter(unprinted.drain(..whole))).lines().try_for_each(output::print)
        };
        self.follow(id, follow, show).await?;
        let Some(name) = job else { return Ok(Exit::Done) };
        ensure!(found, "run {id} has no step or job named {name}\nhint: `retro jobs logs {id}` lists them");
        let files = self.files(id)?;
        let is_named = |of: &str| of == name || of.contains('/') && of.contains(name);
        for (of, path) in files.outputs().iter().filter(|(of, _)| is_named(of) && tail.is_none()) {
            let text = files.read(path).unwrap_or_default();
            match self.global.json {
                true => output::print_json_line(&serde_json::json!({"type": "output", "job": of, "text": text}))?,
                false => output::print(format!("\n{of} printed:\n{}", text.trim_end()))?,
            }
        }
        Ok(Exit::Done)
    }

    /// Returns the run as it was last seen.
    async fn follow(
        &self,
        id: RunId,
        to_its_end: bool,
        mut show: impl FnMut(&Run, &[Entry]) -> Result<()>,
    ) -> Result<Run> {
        let mut cursor = 0;
        loop {
            // A run that has ended before its events are read has no more.
            let run = self.history.run(Some(id))?;
            let (cursors, entries): (Vec<_>, Vec<_>) =
                self.history.entries(id, cursor, EVENTS_AT_ONCE)?.into_iter().unzip();
            show(&run, &entries)?;
            cursor = cursors.last().copied().unwrap_or(cursor);
            if entries.len() < EVENTS_AT_ONCE as usize {
                if run.state != RunState::Running || !to_its_end {
                    return Ok(run);
                }
                tokio::time::sleep(POLL).await;
            }
        }
    }

    fn print_entry(&self, entry: &Entry) -> Result<()> {
        if self.global.json { output::print_json_line(entry) } else { output::print(timed_line(entry)) }
    }
}

fn timed_line(entry: &Entry) -> String {
    format!("{} {}", local_time_of_day(entry.at), line(entry).replace('\n', "\n         "))
}
