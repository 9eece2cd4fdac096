//! `taskset attempt`: all that is kept of one agent's attempts on one task.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use retro_agents::{Cli, Turn};
use retro_store::read_json;
use retro_tasksets::authored::{Reading, Score};
use retro_tasksets::{Grade, Task, TestFailure};
use serde::Serialize;

use crate::evaluation::Evaluation;
use crate::{Attempt, Build, TaskTitle, Taskset, attempt};

#[derive(Serialize)]
pub struct Inspection {
    pub eval_id: String,
    pub task: TaskTitle,
    pub attempts: Vec<AttemptDetail>,
}

#[derive(Serialize)]
pub struct AttemptDetail {
    #[serde(flatten)]
    pub attempt: Attempt,
    pub folder: PathBuf,
    pub failing_tests: Vec<TestFailure>,
    /// A scorer package's.
    pub findings: Vec<Reading>,
    /// For an agent that is no built-in CLI, its output.
    pub transcript: Vec<Turn>,
    pub stderr: String,
    pub diff: String,
}

/// `task` is the start of a task's id or of its commit.
pub fn inspect(
    taskset: &Taskset,
    eval: Option<&str>,
    task: &str,
    agent: &str,
    seed: Option<u64>,
) -> Result<Inspection> {
    let (evaluation, entrant) = Evaluation::find(taskset, eval, agent)?;
    let build = Build::load(taskset, &evaluation.build_id)?;
    let is_meant = |it: &&Task| [&it.task_id, &it.outcome_sha].iter().any(|id| id.starts_with(&task.to_lowercase()));
    let found = match Vec::from_iter(build.tasks.iter().filter(is_meant))[..] {
        [found] => found,
        ref others => bail!(
            "{} task of {} starts with {task:?}\nhint: `retro benchmark taskset report --name {}` lists their ids and commits",
            if others.is_empty() { "no" } else { "more than one" },
            evaluation.eval_id,
            taskset.name()
        ),
    };
    let mut attempts = Vec::new();
    for &seed in entrant.seeds.iter().filter(|it| seed.is_none_or(|seed| seed == **it)) {
        let published = Attempt::load(taskset, &evaluation.attempt_folder(&found.task_id, &entrant.agent_id, seed))?;
        attempts.extend(published.map(AttemptDetail::of).transpose()?);
    }
    ensure!(!attempts.is_empty(), "{agent} has not made that attempt\nhint: `retro benchmark taskset run` makes it");
    Ok(Inspection { eval_id: evaluation.eval_id, task: TaskTitle::of(found, &crate::Checks::load(taskset)?), attempts })
}

impl AttemptDetail {
    pub fn of(attempt: Attempt) -> Result<Self> {
        let grade: Option<Grade> = read_json(&attempt.folder.join(attempt::TESTS_FILE))?;
        let score: Option<Score> = read_json(&attempt.folder.join(attempt::REPORT_FILE))?;
        let stdout = attempt.text_of(attempt::STDOUT_FILE)?;
        let turns = attempt.cli.as_ref().and_then(|cli| Cli::named(&cli.name)).map(|cli| cli.transcript(&stdout));
        let printed = || Vec::from_iter((!stdout.is_empty()).then(|| Turn { kind: "prints", text: stdout.clone() }));
        Ok(Self {
            folder: attempt.folder.clone(),
            findings: score.into_iter().flat_map(|score| score.components).map(|part| part.reading).collect(),
            failing_tests: grade.map(|grade| grade.failures).unwrap_or_default(),
            transcript: turns.filter(|turns| !turns.is_empty()).unwrap_or_else(printed),
            stderr: attempt.text_of(attempt::STDERR_FILE)?,
            diff: attempt.diff()?,
            attempt,
        })
    }
}
