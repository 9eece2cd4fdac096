//! Shows a run on stderr: a bar and the running jobs on a terminal, and plain lines elsewhere.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use retro_orchestrator::{Counts, Event, Observer};
use retro_reports::figures::duration;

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
}

impl Progress {
    pub fn new() -> Self {
        let screen = MultiProgress::new();
        let total = screen.add(ProgressBar::new(0).with_style(style("{elapsed:>4} [{bar:30}] {pos}/{len} jobs{msg}")));
        Self { screen, total, running: RefCell::default(), counts: Cell::default() }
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
    fn update(&self, events: &[Event], counts: Counts) {
        for event in events {
            match event {
                Event::Started { job, costly } if *costly || counts.total() < MANY_JOBS => self.start(job),
                Event::Started { .. } => {}
                Event::Finished { job, costly, millis } => {
                    self.end(job);
                    if self.screen.is_hidden() && (*costly || *millis >= 1000) {
                        let took = duration(*millis as f64);
                        self.say(format!("[{}/{}] {job} ({took})", counts.settled(), counts.total()));
                    }
                }
                Event::Cancelled { job } => self.end(job),
                Event::Retrying { job, cause } => {
                    self.end(job);
                    self.say(format!("{job} will be tried again: {}", output::first_line(cause)));
                }
                Event::Failed { job, cause } => {
                    self.end(job);
                    self.say(format!("{job} failed: {}", output::first_line(cause)));
                }
                Event::Waiting { job, run } => self.say(format!("{job} waits for run {run}, which is doing it")),
                Event::Repairing => {
                    self.say("A stored object is damaged. Checking and rebuilding what is needed.".into())
                }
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

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("it is valid").progress_chars("=> ")
}
