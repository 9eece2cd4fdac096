//! Shows a run on stderr: a bar and the running jobs on a terminal, and plain lines elsewhere.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use retro_orchestrator::{Counts, Entry, Event, Observer, StageEnd};
use retro_reports::figures::duration;
use retro_reports::runs::line;

use crate::output;

const TICK: Duration = Duration::from_millis(200);
const MOST_JOBS_SHOWN: usize = 12;
/// Among this many, a cheap job is gone before its line could be read.
const MANY_JOBS: u64 = 100;

pub struct Progress {
    screen: MultiProgress,
    total: ProgressBar,
    running: RefCell<HashMap<Arc<str>, ProgressBar>>,
    counts: Cell<Counts>,
    /// A step that fails for the cause that its job has just given is not told of again.
    last_cause: RefCell<String>,
    is_quiet: bool,
}

impl Progress {
    pub fn new() -> Self {
        let screen = MultiProgress::new();
        let total = screen.add(ProgressBar::new(0).with_style(style("{elapsed:>4} [{bar:30}] {pos}/{len} jobs{msg}")));
        let (running, counts, last_cause) = Default::default();
        Self { screen, total, running, counts, last_cause, is_quiet: false }
    }

    /// Only the bars.
    pub fn quiet() -> Self {
        Self { is_quiet: true, ..Self::new() }
    }

    pub fn finish(self) -> Counts {
        self.running.take().into_values().chain([self.total]).for_each(|bar| bar.finish_and_clear());
        self.counts.get()
    }

    fn say(&self, line: String) {
        self.screen.suspend(|| output::note(line));
    }

    fn start(&self, job: &Arc<str>) {
        let mut running = self.running.borrow_mut();
        if !self.screen.is_hidden() && running.len() < MOST_JOBS_SHOWN {
            let bar = self.screen.add(ProgressBar::new_spinner().with_style(style("{elapsed:>4} {wide_msg}")));
            bar.set_message(output::one_line(job));
            bar.enable_steady_tick(TICK);
            self.total.enable_steady_tick(TICK);
            running.insert(job.clone(), bar);
        }
    }

    fn end(&self, job: &str) {
        if let Some(bar) = self.running.borrow_mut().remove(job) {
            bar.finish_and_clear();
            self.screen.remove(&bar);
        }
    }
}

impl Observer for Progress {
    fn update(&self, entries: &[Entry], counts: Counts) {
        for entry @ Entry { event, .. } in entries {
            match event {
                Event::Started { job, costly, .. } if *costly || counts.total() < MANY_JOBS => self.start(job),
                _ => event.job().into_iter().for_each(|job| self.end(job)),
            }
            match event {
                _ if self.is_quiet || !is_notable(event) => {}
                Event::Finished { .. } if !self.screen.is_hidden() => {}
                Event::Finished { job, millis, .. } => {
                    self.say(format!("[{}/{}] {job} ({})", counts.settled(), counts.total(), duration(*millis as f64)));
                }
                Event::Failed { cause, .. } => {
                    self.last_cause.replace(cause.to_string());
                    self.say(output::first_line(&line(entry)).into());
                }
                Event::StageEnded { detail, .. } if *detail == *self.last_cause.borrow() => {}
                Event::Paused { .. } => self.say(line(entry)),
                _ => self.say(output::first_line(&line(entry)).into()),
            }
        }
        self.counts.set(counts);
        self.total.set_length(counts.total());
        self.total.set_position(counts.settled());
        let notable =
            [(counts.cached, "cached"), (counts.failed, "failed")].into_iter().filter(|(count, _)| *count > 0);
        self.total.set_message(notable.map(|(count, state)| format!(", {count} {state}")).collect::<String>());
    }
}

/// Whether someone who watches a run wants a line for it.
pub fn is_notable(event: &Event) -> bool {
    const SLOW_MILLIS: u64 = 1000;
    match event {
        Event::Finished { costly, millis, .. } => *costly || *millis >= SLOW_MILLIS,
        Event::StageEnded { end, .. } => *end == StageEnd::Failed,
        Event::Waiting { .. } | Event::Retrying { .. } | Event::Failed { .. } => true,
        Event::Repairing | Event::Paused { .. } | Event::Warning { .. } => true,
        _ => false,
    }
}

pub fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("it is valid").progress_chars("=> ")
}
