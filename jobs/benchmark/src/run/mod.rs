//! `taskset run`: every agent on every task and seed.

mod jobs;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use retro_agents::Agent;
use retro_containers::Engine;
use retro_orchestrator::{Failure, Handle, Plan};
use retro_store::{Digest, Folder};
use retro_tasksets::{Grade, Task};

use crate::attempt::{self, AttemptStatus};
use crate::evaluation::Evaluation;
use crate::taskset::Record;
use crate::{Attempt, Build, Results, Taskset};
use jobs::{Candidate, Diff, RunAgent, Score, Session};

pub struct RunOptions {
    agents: Vec<Agent>,
    seeds: BTreeSet<u64>,
}

impl RunOptions {
    pub fn new(named: Vec<Agent>, seeds: BTreeSet<u64>) -> Result<Self> {
        let mut agents: Vec<Agent> = Vec::new();
        for agent in named {
            match agents.iter().find(|other| other.id == agent.id) {
                None => agents.push(agent),
                Some(other) => ensure!(
                    *other == agent,
                    "two different agents have the id {}\nhint: give each definition an `id` of its own",
                    agent.id
                ),
            }
        }
        Ok(Self { agents, seeds })
    }

    pub fn has_agent(&self, id: &str) -> bool {
        self.agents.iter().any(|agent| agent.id == id)
    }
}

pub async fn run(
    plan: &Plan,
    engine: &Engine,
    taskset: &Taskset,
    build: &Build,
    options: &RunOptions,
) -> Result<Results> {
    let name = taskset.name();
    ensure!(
        !build.tasks.is_empty(),
        "the taskset {name} has no tasks\nhint: `retro benchmark taskset show --name {name}` says why"
    );
    if plan.is_repairing() {
        build.repair(plan, taskset).await?;
    }
    let evaluation = Evaluation::continue_or_begin(taskset, build, &options.agents, &options.seeds)?;
    let kinds: Vec<_> = options.agents.iter().map(|agent| Arc::new(agent.kind.clone())).collect();
    let tasks: Vec<_> = build.tasks.iter().cloned().map(Arc::new).collect();

    // Jobs start in this order, so a run that is cut short has tried all agents on the same tasks.
    let mut attempts = FuturesUnordered::new();
    for &seed in &options.seeds {
        for task in &tasks {
            for (agent, kind) in options.agents.iter().zip(&kinds) {
                let name = attempt::name(&task.task_id, &agent.id, seed);
                let (engine, task) = (engine.clone(), task.clone());
                let session = plan.add(RunAgent {
                    name: name.clone(),
                    engine: engine.clone(),
                    task: task.clone(),
                    agent: kind.clone(),
                    seed,
                });
                let candidate = plan.add(Diff { name: name.clone(), task: task.clone(), session: session.clone() });
                let grade = plan.add(Score { name, engine, scorer: task.scorer, seed, candidate: candidate.clone() });
                attempts.push(Pending { task, agent, seed, session, candidate, grade }.publish(taskset, &evaluation));
            }
        }
    }
    while attempts.try_next().await?.is_some() {}

    let results = Results::of(taskset, &evaluation, build)?;
    taskset.write(&evaluation.file("results.json"), &results)?;
    Ok(results)
}

struct Pending<'a> {
    task: Arc<Task>,
    agent: &'a Agent,
    seed: u64,
    session: Handle<Session>,
    candidate: Handle<Candidate>,
    grade: Handle<Grade>,
}

impl Pending<'_> {
    async fn publish(self, taskset: &Taskset, evaluation: &Evaluation) -> Result<()> {
        let grade = self.grade.output().await;
        let mut attempt = Attempt::begun(&self.task, self.agent, self.seed);
        let mut folder = Folder::default();
        let session = self.session.output().await.ok();
        if let Some(Session { work, ended_at }) = session.as_deref() {
            attempt.worked(work, *ended_at);
            folder = folder.blob("stdout.txt", work.stdout).blob("stderr.txt", work.stderr);
        }
        if let Ok(candidate) = self.candidate.output().await {
            attempt.candidate_state_sha256 = Some(Digest::of_json(&candidate.changes));
            folder = folder.blob("diff.patch", candidate.patch);
        }

        let path = evaluation.attempt_folder(&self.task.task_id, &self.agent.id, self.seed);
        match grade {
            Ok(grade) => {
                attempt.graded(&grade);
                folder = folder.json(attempt::TESTS_FILE, &*grade);
            }
            Err(Failure::Stopped) => return Err(Failure::Stopped.into()),
            // An outage does not take back a score.
            Err(_) if Attempt::load(taskset, &path).is_ok_and(|it| it.is_some_and(|it| it.score.is_some())) => {
                return Ok(());
            }
            Err(failure) => {
                attempt.status =
                    if session.is_some() { AttemptStatus::ScorerError } else { AttemptStatus::HarnessError };
                attempt.error = Some(failure.to_string());
            }
        }
        taskset.publish(&path, folder.json(attempt::FILE, &attempt.versioned()))
    }
}
