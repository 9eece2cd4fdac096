//! An attempt's three jobs, and the folder that is published when they settle.

use std::sync::Arc;

use anyhow::Result;
use retro_agents::{Interruption, Prices};
use retro_containers::Engine;
use retro_orchestrator::{Failure, Handle, Job, Plan};
use retro_store::{Digest, Folder};
use retro_tasksets::Grade;

use super::scoring::{Candidate, Diff, Score};
use super::session::{RunAgent, Session};
use crate::attempt::{self, AttemptStatus};
use crate::evaluation::Evaluation;
use crate::taskset::Record;
use crate::{Attempt, Taskset};

pub struct Pending {
    job: RunAgent,
    session: Handle<Session>,
    candidate: Handle<Candidate>,
    grade: Handle<Grade>,
}

impl Pending {
    pub fn add(plan: &Plan, engine: &Engine, job: RunAgent) -> Self {
        let (name, task, draw) = (job.subject(), job.task.clone(), (job.seed, job.contestant.entrant.sample.begun_at));
        let (session, scorer, series) = (plan.add(job.clone()), task.scorer, job.series().unwrap_or_default());
        let candidate = plan.add(Diff { name: name.clone(), series: series.clone(), task, session: session.clone() });
        let grade = plan.add(Score {
            name,
            series,
            engine: engine.clone(),
            scorer,
            is_private: job.task.is_private,
            draw,
            candidate: candidate.clone(),
        });
        Self { job, session, candidate, grade }
    }

    /// Returns whether it was left for a later run.
    pub async fn publish(self, taskset: &Taskset, evaluation: &Evaluation, prices: &Prices) -> Result<bool> {
        let (RunAgent { task, contestant, seed, setback, .. }, grade) = (&self.job, self.grade.output().await);
        let (session, interruption) = match setback.replace(None) {
            Some((session, interruption)) if grade.is_err() => (Some(Arc::new(session)), Some(interruption)),
            _ => (self.session.output().await.ok(), None),
        };
        let (mut attempt, mut folder) = (Attempt::begun(task, &contestant.entrant, *seed), Folder::default());
        if let Some(Session { work, cli, ended_at }) = session.as_deref() {
            attempt.worked(work, *ended_at, prices);
            attempt.cli = cli.clone();
            folder = folder.blob(attempt::STDOUT_FILE, work.stdout).blob(attempt::STDERR_FILE, work.stderr);
        }
        if let Ok(candidate) = self.candidate.output().await {
            attempt.candidate_state_sha256 = Some(Digest::of_json(&candidate.changes));
            folder = folder.blob(attempt::DIFF_FILE, candidate.patch);
        }

        let path = evaluation.attempt_folder(&task.task_id, &attempt.agent_id, *seed);
        let is_left = matches!(grade, Err(Failure::Deferred));
        match (grade, interruption) {
            (Err(Failure::Stopped), _) => return Err(Failure::Stopped.into()),
            (Ok(_), _) if attempt.status == AttemptStatus::Contaminated => {}
            (Ok(grade), _) => {
                attempt.graded(&grade);
                folder = folder.json(attempt::TESTS_FILE, &*grade);
            }
            (Err(Failure::Deferred), None) => return Ok(is_left),
            // An outage does not take back a score.
            _ if Attempt::load(taskset, &path).is_ok_and(|it| it.is_some_and(|it| it.score.is_some())) => {
                return Ok(is_left);
            }
            (_, Some(Interruption::Outage(cause))) => attempt.invalid(AttemptStatus::ModelUnavailable, cause),
            (_, Some(Interruption::EvaluationCap)) => attempt.status = AttemptStatus::CutShort,
            (Err(failure), None) if session.is_some() => attempt.invalid(AttemptStatus::ScorerError, failure),
            (Err(failure), None) => attempt.invalid(AttemptStatus::HarnessError, failure),
        }
        taskset.publish(&path, folder.json(attempt::FILE, &attempt.versioned())).map(|()| is_left)
    }
}
