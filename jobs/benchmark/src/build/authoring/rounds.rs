//! From a task's definition to a scorer that has passed its cases and its audit.

use futures_util::future::try_join_all;
use retro_agents::OUTPUT;
use retro_containers::WORKSPACE;
use retro_orchestrator::Failure;
use retro_store::{Changes, Store, Tree};
use retro_tasksets::authored::{
    Audit, Case, CaseKind, Commission, Definition, FaultKind, Probes, REPEATS, Score, ScorerPackage, Scoring,
    Submission, Tried, Validation, Workbench, stored, stored_json,
};
use retro_tasksets::{Assignment, Authorship, Code, Rejection, Task, git};
use serde_json::{Value, json};

use super::Sitting;
use super::jobs::{AUDITOR, Accept, BUILDER};
use super::workspace::{self, FEEDBACK, JUDGE, VALIDATION};
use crate::build::Stop;
use crate::grading::{Entry, Grader};

/// One try at one task's scorer.
struct Round<'a> {
    sitting: &'a Sitting<'a>,
    store: &'a Store,
    definition: &'a Definition,
    assignment: &'a Assignment,
    task_id: &'a str,
    commission: &'a Commission,
    /// What the builder and the auditor both get.
    common: &'a Tree,
    /// Its place on record.
    folder: String,
}

/// Why a scorer goes back to its builder.
struct Setback {
    why: Rejection,
    evidence: Value,
}

impl Sitting<'_> {
    pub async fn task(&self, definition: &Definition) -> Result<Task, Stop> {
        let (store, crew, kind) = (self.studio.plan.store(), self.studio.crew, definition.kind);
        let assignment = &self.proven.assignment(definition.prompt.trim(), self.bundle);
        let task_id = &assignment.task_id(self.source.id(), kind);
        let workbench =
            Workbench { project: self.project.clone(), task: assignment.record(task_id, &self.source.repo_id, kind) };
        let commission = &Commission { workbench, sides: self.sides(), kind, model: self.studio.judge.clone() };

        let mut described = json!(definition);
        (described["task_id"], described["source_id"]) = (json!(task_id), json!(self.source.id()));
        let judge = stored_json(store, &json!({"available": commission.model.is_some()}))?;
        let mut common = Tree::from_iter([("task.json", stored_json(store, &described)?), (JUDGE, judge)]);
        common.add_below("source", &self.material);

        let (mut number, mut sent_back) = (0, Tree::default());
        loop {
            number += 1;
            let folder = format!("{task_id}/round-{number}");
            let round =
                Round { sitting: self, store, definition, assignment, task_id, commission, common: &common, folder };
            let mut workspace = commission.workbench.tools(store, &format!("{OUTPUT}/scorer"))?;
            workspace.extend(common.iter().chain(sent_back.iter()));
            let output = self.play::<BUILDER>(&format!("{}/builder", round.folder), workspace).await?;
            let Setback { why, evidence } = match round.examine(&output).await? {
                Ok(task) => return Ok(task),
                Err(setback) => setback,
            };
            sent_back = workspace::sent_back(store, number, &why, evidence, &output.unwrap_or_default())?;
            self.record.borrow_mut().add_below(&round.folder, &sent_back.filtered(|path| path == FEEDBACK));
            if number >= crew.rounds {
                return Err(why.into());
            }
        }
    }
}

impl From<&Rejection> for Setback {
    fn from(why: &Rejection) -> Self {
        Self { why: why.clone(), evidence: Value::Null }
    }
}

impl Round<'_> {
    async fn examine(&self, output: &Result<Tree, Rejection>) -> Result<Result<Task, Setback>, Stop> {
        let output = match output {
            Ok(output) => output.clone(),
            Err(why) => return Ok(Err(why.into())),
        };
        Commission::refusal(self.store, &output).map_or(Ok(()), Err)?;
        let accept = Accept { name: self.folder.clone(), output, commission: self.commission.clone() };
        match &*self.sitting.studio.plan.run(accept).await? {
            Ok(submission) => self.validate(submission).await,
            Err(why) => Ok(Err(why.into())),
        }
    }

    async fn validate(&self, submission: &Submission) -> Result<Result<Task, Setback>, Stop> {
        let package = ScorerPackage::load(self.store, submission.scorer)?;
        let oracle = submission.cases.iter().find(|case| case.kind == CaseKind::Oracle);
        let solution = oracle.map(|case| case.changes.clone()).unwrap_or_default();
        let mut validation = Validation::of(&package.manifest, self.try_each(submission, &submission.cases).await?);
        if validation.passed {
            validation = validation.with(self.probe(submission, &package, &solution).await?);
        }
        if let Some(why) = validation.faults.first() {
            return Ok(Err(Setback { why: why.clone(), evidence: json!({"validation": validation}) }));
        }

        let (audit, mutants) = self.audit(submission, &validation, &solution).await?;
        if let Some(why) = audit.objection() {
            return if audit.is_final() {
                Err(why.into())
            } else {
                Ok(Err(Setback { why, evidence: json!({"audit": audit}) }))
            };
        }
        let tried = validation.cases.into_iter().chain(self.try_each(submission, &mutants).await?).collect();
        let validation = Validation::of(&package.manifest, tried);
        if let Some(why) = validation.faults.first() {
            let patch = |case: &Case| {
                git::patch_of(self.store, package.base, &case.changes)
                    .map(|it| (case.id.clone(), json!(String::from_utf8_lossy(&it))))
            };
            let mutants = mutants.iter().map(patch).collect::<anyhow::Result<Value>>()?;
            return Ok(Err(Setback {
                why: why.clone(),
                evidence: json!({"validation": validation, "audit": audit, "mutants": mutants}),
            }));
        }

        let (source, store) = (self.sitting.source, self.store);
        let authorship = Authorship {
            kind: self.definition.kind,
            pass_threshold: package.manifest.pass_threshold,
            package_sha256: package.manifest.package_sha256.unwrap_or(submission.scorer),
            definition: stored_json(store, self.definition)?.digest,
            validation: stored_json(store, &validation.summary())?.digest,
            audit: stored_json(store, &audit)?.digest,
        };
        self.sitting
            .record
            .borrow_mut()
            .insert(&format!("{}/{VALIDATION}", self.folder), stored_json(store, &validation)?);
        Ok(Ok(Task {
            task_id: self.task_id.into(),
            source_id: source.id().into(),
            repo_id: source.repo_id.clone(),
            assignment: self.assignment.clone(),
            outcome_sha: source.outcome.sha.clone(),
            solution,
            scorer: submission.scorer,
            evidence: Default::default(),
            is_private: source.is_from_session(),
            authorship: Some(authorship),
        }))
    }

    async fn audit(
        &self,
        submission: &Submission,
        validation: &Validation,
        solution: &Changes,
    ) -> Result<(Audit, Vec<Case>), Stop> {
        let Commission { workbench, sides, .. } = self.commission;
        let mut workspace = workbench.tools(self.store, &format!("{WORKSPACE}/scorer"))?;
        workspace.add_below("scorer", &submission.files);
        workspace.extend(self.common.iter().chain([
            ("public-task.json", stored_json(self.store, &workbench.task)?),
            ("reference.patch", stored(self.store, git::patch_of(self.store, sides.base, solution)?)?),
            (VALIDATION, stored_json(self.store, validation)?),
        ]));
        let read = async |output| Ok(Audit::read(self.store, &output, sides)?);
        self.sitting.play_until::<AUDITOR, _>(&format!("{}/auditor", self.folder), &workspace, read).await
    }

    /// Whether it survives code that does not parse, and keeps the code that it runs from its fixtures and its report.
    async fn probe(
        &self,
        submission: &Submission,
        package: &ScorerPackage,
        solution: &Changes,
    ) -> Result<Option<Rejection>, Stop> {
        if !package.manifest.has_entrypoint() {
            return Ok(None);
        }
        let Probes { broken, canary, control } = Probes::of(self.store, solution)?;
        let passes = async |name, changes| {
            Ok::<_, Stop>(self.score(submission, name, changes, 0).await?.is_ok_and(|score| score.passed))
        };
        if !passes("canary", canary).await? && passes("control", control).await? {
            let detail = "the candidate's code can read /fixtures or write to /output; run it only through /scorer/run-candidate";
            return Ok(Some(Code::ScorerUnsafe.because(detail)));
        }
        let fault = self.score(submission, "broken", broken, 0).await?.err();
        Ok(fault.map(|fault| {
            Code::BuilderContractError.because(format!("code that does not parse must score 0, but {}", fault.detail))
        }))
    }

    async fn try_each(&self, submission: &Submission, cases: &[Case]) -> Result<Vec<Tried>, Stop> {
        let thrice = async |case: &Case| {
            let runs = (0..REPEATS).map(|seed| self.score(submission, &case.id, case.changes.clone(), seed));
            Ok(Tried { case: case.clone(), runs: try_join_all(runs).await? })
        };
        try_join_all(cases.iter().map(thrice)).await
    }

    async fn score(
        &self,
        submission: &Submission,
        name: &str,
        changes: Changes,
        seed: u64,
    ) -> Result<Scoring<Score>, Stop> {
        let (studio, is_private) = (self.sitting.studio, self.sitting.source.is_from_session());
        let grader = Grader {
            plan: studio.plan,
            grounds: &studio.grounds,
            host: &studio.crew.supplies.host,
            budget: &studio.governor.budget,
        };
        let name = format!("{}/{name:.40}/{seed}", self.folder);
        match grader
            .score(Entry { name, scorer: submission.scorer, changes, draw: (seed, None), is_private, is_case: true })
            .await
        {
            Ok(Err(fault)) if fault.status == FaultKind::JudgeUnavailable => {
                Err(Code::HarnessError.because(fault.detail).into())
            }
            scored => scored.map_err(|error| error.downcast::<Failure>().map_or_else(Stop::Fatal, Stop::from)),
        }
    }
}
