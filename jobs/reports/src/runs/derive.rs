//! Folds a run's events into its stages.

use std::collections::HashMap;

use jiff::Timestamp;
use retro_orchestrator::history::{Run, RunState};
use retro_orchestrator::{Entry, Event, StageEnd};

use super::{RETRO_STAGE, Retro, Stage, Stats, Status};

#[derive(Default)]
pub struct Stages {
    /// In the order of their first events.
    all: Vec<Folded>,
    by_id: HashMap<String, usize>,
}

#[derive(Default)]
struct Folded {
    stage: Stage,
    /// Its planner says when it starts and ends. Otherwise its jobs do.
    is_step: bool,
    running_jobs: u64,
    busy_since: Option<Timestamp>,
    spent_usd: Option<f64>,
    was_cut_short: bool,
}

impl Stages {
    pub fn take(&mut self, entry: &Entry) {
        if matches!(entry.event, Event::Repairing | Event::Paused { .. }) && entry.stage.is_none() {
            self.all.iter_mut().for_each(|folded| folded.begin_again(entry.at));
        }
        let Some(id) = entry.stage_id().filter(|id| *id != RETRO_STAGE) else { return };
        let index = self.by_id.get(id).copied().unwrap_or_else(|| {
            let stage = Stage { stage_id: id.into(), stage_label: format!("{id} jobs"), ..Stage::default() };
            self.all.push(Folded { stage, ..Folded::default() });
            *self.by_id.entry(id.into()).or_insert(self.all.len() - 1)
        });
        self.all[index].take(entry);
    }

    /// As far as the events go, with no narrative.
    pub fn retro(&self, run: &Run) -> Retro {
        let is_live = run.state == RunState::Running;
        let until = if is_live { Timestamp::now() } else { run.updated_at };
        let stages = Vec::from_iter(self.all.iter().map(|folded| folded.stage_at(until, is_live)));
        let count = |status| stages.iter().filter(|stage| stage.status == status).count();
        let stats = Stats {
            total_duration_ms: millis(run.started_at, until),
            total_billing_usd_micros: stages.iter().filter_map(|it| it.billing_usd_micros).reduce(|a, b| a + b),
            total_retries: stages.iter().map(|stage| stage.retries).sum(),
            files_touched: stages.iter().flat_map(|stage| stage.files_touched.iter().cloned()).collect(),
            stages_completed: count(Status::Completed),
            stages_failed: count(Status::Failed),
        };
        Retro {
            run_id: run.id.to_string(),
            workflow_name: run.workflow.clone(),
            goal: run.command.clone(),
            timestamp: until,
            state: run.state.name().into(),
            stages,
            stats,
            narrative: None,
            narration_error: None,
        }
    }
}

impl Folded {
    fn take(&mut self, Entry { at, event, .. }: &Entry) {
        let stage = &mut self.stage;
        match event {
            Event::StagePlanned { label, .. } => (self.is_step, stage.stage_label) = (true, label.clone()),
            Event::StageStarted => (stage.status, self.busy_since) = (Status::Running, Some(*at)),
            Event::StageEnded { end, detail, .. } => {
                let detail = Some(detail.clone()).filter(|detail| !detail.is_empty());
                (stage.status, stage.notes, stage.failure_reason) = match end {
                    StageEnd::Completed => (Status::Completed, detail, None),
                    StageEnd::Blocked => (Status::Blocked, detail, None),
                    StageEnd::Failed => (Status::Failed, None, detail),
                };
                self.rest(*at);
            }
            Event::Started { .. } => self.running_jobs += 1,
            Event::Finished { trace, .. } => {
                stage.jobs_ran += 1;
                stage.files_touched.extend(trace.files.iter().cloned());
            }
            Event::Retrying { .. } => stage.retries += 1,
            Event::Failed { job, cause } => drop(stage.failure_reason.get_or_insert_with(|| format!("{job}: {cause}"))),
            Event::Cancelled { .. } => self.was_cut_short = true,
            Event::Spent { usd } => *self.spent_usd.get_or_insert(0.0) += usd,
            _ => {}
        }
        if !self.is_step {
            self.follow_jobs(*at, event);
        }
    }

    fn follow_jobs(&mut self, at: Timestamp, event: &Event) {
        use Event::{Cached, Cancelled, Failed, Finished, Retrying};
        let has_ended = matches!(
            event,
            Finished { .. } | Retrying { .. } | Failed { .. } | Cancelled { .. } | Cached { fetched: true, .. }
        );
        self.running_jobs = self.running_jobs.saturating_sub(has_ended.into());
        self.stage.status = match self.running_jobs {
            1.. => Status::Running,
            _ if self.stage.failure_reason.is_some() => Status::Failed,
            _ if self.was_cut_short => Status::Interrupted,
            _ if matches!(event, Event::Blocked { .. }) || self.stage.status == Status::Blocked => Status::Blocked,
            _ => Status::Completed,
        };
        match self.running_jobs {
            0 => self.rest(at),
            _ => drop(self.busy_since.get_or_insert(at)),
        }
    }

    fn rest(&mut self, at: Timestamp) {
        self.stage.duration_ms += self.busy_since.take().map_or(0, |since| millis(since, at));
    }

    /// The run is planned again, and what did not complete gets another try.
    fn begin_again(&mut self, at: Timestamp) {
        self.rest(at);
        if matches!(self.stage.status, Status::Failed | Status::Running | Status::Interrupted) {
            self.stage.retries += 1;
            (self.stage.status, self.was_cut_short) = (Status::Pending, false);
            self.stage.notes = self.stage.failure_reason.take();
        }
    }

    fn stage_at(&self, until: Timestamp, is_live: bool) -> Stage {
        Stage {
            status: if self.stage.status == Status::Running && !is_live {
                Status::Interrupted
            } else {
                self.stage.status
            },
            duration_ms: self.stage.duration_ms + self.busy_since.map_or(0, |since| millis(since, until)),
            billing_usd_micros: self.spent_usd.map(|usd| (usd * 1e6).round() as u64),
            ..self.stage.clone()
        }
    }
}

fn millis(from: Timestamp, to: Timestamp) -> u64 {
    to.duration_since(from).as_millis().max(0) as u64
}
