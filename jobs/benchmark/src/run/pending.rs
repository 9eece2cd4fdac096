//! An attempt's jobs, and the folder that is published when they settle.

use std::sync::Arc;

use anyhow::Result;
use retro_agents::{Interruption, Prices};
use retro_orchestrator::{Failure, Handle, Job};
use retro_store::{Digest, Folder};
use retro_tasksets::Grade;
use retro_tasksets::authored::{self, Scoring};

use super::scoring::{Candidate, Diff, Score};
use super::session::{RunAgent, Session};
use crate::attempt::{self, AttemptStatus};
use crate::evaluation::Evaluation;
use crate::grading::{Entry, Grader};
use crate::taskset::Record;
use crate::{Attempt, Taskset};

pub struct Pending {
    job: RunAgent,
    session: Handle<Session>,
    candidate: Handle<Candidate>,
    /// `None` for a scorer package, whose jobs depend on what each finds.
    grade: Option<Handle<Grade>>,
}

enum Graded {
    ByTests(Arc<Grade>),
    ByPackage(Scoring<authored::Score>),
}

impl Pending {
    pub fn add(grader: &Grader, job: RunAgent) -> Self {
        let (plan, task, name, series) = (grader.plan, &job.task, job.subject(), job.series().unwrap_or_default());
        let session = plan.add(job.clone());
        let candidate =
            plan.add(Diff { name: name.clone(), series: series.clone(), task: task.clone(), session: session.clone() });
        let grade = task.authorship.is_none().then(|| {
            plan.add(Score {
                name,
                series,
                grounds: grader.grounds.clone(),
                scorer: task.scorer,
                is_private: job.is_private(),
                draw: job.draw(),
                candidate: candidate.clone(),
                proof: grader
                    .grounds
                    .ghostlab
                    .as_ref()
                    .map(|_| grader.test(task, "oracle", task.solution.clone(), None)),
            })
        });
        Self { job, session, candidate, grade }
    }

    async fn graded(&self, grader: &Grader<'_>) -> Result<Result<Graded, Failure>> {
        let (job, task) = (&self.job, &self.job.task);
        if let Some(grade) = &self.grade {
            return Ok(grade.output().await.map(Graded::ByTests));
        }
        let changes = match self.candidate.output().await.map(|candidate| candidate.changes.clone()) {
            Ok(Ok(changes)) => changes,
            Ok(Err(wreck)) => return Ok(Ok(Graded::ByTests(Grade { fault: Some(wreck), ..Grade::default() }.into()))),
            Err(failure) => return Ok(Err(failure)),
        };
        let entry = Entry {
            name: job.subject(),
            scorer: task.scorer,
            changes,
            draw: job.draw(),
            is_private: job.is_private(),
            is_case: false,
        };
        grader
            .score_attempt(task, entry)
            .await
            .map(|score| Ok(Graded::ByPackage(score)))
            .or_else(|error| error.downcast().map(Err))
    }

    /// Returns whether it was left for a later run.
    pub async fn publish(
        self,
        grader: &Grader<'_>,
        taskset: &Taskset,
        evaluation: &Evaluation,
        prices: &Prices,
    ) -> Result<bool> {
        let (RunAgent { task, contestant, seed, setback, .. }, grade) = (&self.job, self.graded(grader).await?);
        let (session, interruption) = match setback.replace(None) {
            Some((session, interruption)) if grade.is_err() => (Some(Arc::new(session)), Some(interruption)),
            _ => (self.session.output().await.ok(), None),
        };
        let (mut attempt, mut folder) =
            (Attempt::begun(task, &contestant.entrant, contestant.config_for(task), *seed), Folder::default());
        if let Some(lesson) = contestant.lesson(task) {
            folder = folder.text(attempt::LESSON_FILE, lesson);
        }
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
            (Ok(Graded::ByPackage(Ok(score))), _) => {
                attempt.scored(&score);
                folder = folder.json(attempt::REPORT_FILE, &attempt.report(&score));
            }
            (Ok(Graded::ByTests(grade)), _) => {
                attempt.graded(&grade);
                folder = folder.json(attempt::TESTS_FILE, &*grade);
            }
            (Err(Failure::Deferred), None) => return Ok(is_left),
            // An outage does not take back a score.
            _ if Attempt::load(taskset, &path).is_ok_and(|it| it.is_some_and(|it| it.score.is_some())) => {
                return Ok(is_left);
            }
            (Ok(Graded::ByPackage(Err(fault))), _) => attempt.invalid(fault.status.into(), fault.detail),
            (_, Some(Interruption::Outage(cause))) => attempt.invalid(AttemptStatus::ModelUnavailable, cause),
            (_, Some(Interruption::EvaluationCap)) => attempt.status = AttemptStatus::CutShort,
            (Err(failure), None) if session.is_some() => attempt.invalid(AttemptStatus::ScorerError, failure),
            (Err(failure), None) => attempt.invalid(AttemptStatus::HarnessError, failure),
        }
        taskset.publish(&path, folder.json(attempt::FILE, &attempt.versioned())).map(|()| is_left)
    }
}
