//! When a run is likely to end, from how long the same sort of work has taken.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::worker::SLOW;

/// It knows only the jobs that are planned so far, and the stages that have not started.
#[derive(Default)]
pub(crate) struct Outlook {
    /// Milliseconds, by sort of work. Quick work is left out.
    paces: HashMap<String, f64>,
    open_jobs: HashMap<String, u32>,
    /// Those that are not cheap, each with its sort and start.
    running: HashMap<Arc<str>, (String, Instant)>,
    waiting_stages: HashMap<Arc<str>, f64>,
}

impl Outlook {
    pub fn new(paces: HashMap<String, f64>) -> Self {
        Self { paces, ..Self::default() }
    }

    pub fn open(&mut self, sort: String) {
        *self.open_jobs.entry(sort).or_default() += 1;
    }

    pub fn close(&mut self, sort: &str) {
        match self.open_jobs.get_mut(sort) {
            Some(open @ 2..) => *open -= 1,
            _ => drop(self.open_jobs.remove(sort)),
        }
    }

    pub fn start(&mut self, job: Arc<str>, sort: String) {
        self.running.insert(job, (sort, Instant::now()));
    }

    pub fn stop(&mut self, job: &str) {
        self.running.remove(job);
    }

    pub fn await_stage(&mut self, stage: &Arc<str>) {
        self.waiting_stages.extend(self.paces.get(&**stage).map(|millis| (stage.clone(), *millis)));
    }

    pub fn start_stage(&mut self, stage: &str) {
        self.waiting_stages.remove(stage);
    }

    /// Returns the new pace, if it is one to remember.
    pub fn learn(&mut self, sort: &str, took: Duration) -> Option<(String, f64)> {
        let millis = took.as_secs_f64() * 1000.0;
        let pace = self.paces.get(sort).map_or(millis, |pace| 0.7 * pace + 0.3 * millis);
        (took >= SLOW).then(|| self.paces.insert(sort.into(), pace)).map(|_| (sort.into(), pace))
    }

    /// `None` if none of the work that is left has been timed.
    pub fn due_at(&self, slots: usize) -> Option<Timestamp> {
        let timed = || self.paces.iter().filter_map(|(sort, pace)| Some((f64::from(*self.open_jobs.get(sort)?), pace)));
        let done =
            |(sort, since): &(String, Instant)| Some(self.paces.get(sort)?.min(since.elapsed().as_secs_f64() * 1e3));
        let left =
            timed().map(|(open, pace)| open * pace).sum::<f64>() - self.running.values().filter_map(done).sum::<f64>();
        let at_once = timed().map(|(open, _)| open).sum::<f64>().clamp(1.0, slots as f64);
        let millis = left / at_once + self.waiting_stages.values().sum::<f64>();
        let is_known = timed().next().is_some() || !self.waiting_stages.is_empty();
        is_known.then(|| Timestamp::now() + Duration::from_millis(millis as u64))
    }
}
