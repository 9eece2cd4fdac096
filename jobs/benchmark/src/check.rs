//! `taskset check`: are the tasks still sound, and how much of each solution do its tests pin down?

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use retro_agents::Budget;
use retro_containers::Engine;
use retro_orchestrator::{Event, Failure, Plan};
use retro_store::{Changes, Digest};
use retro_tasksets::fairness::{Doubt, Flag, Mutant, mutants};
use retro_tasksets::{Task, some_of};
use serde::{Deserialize, Serialize};

use crate::grading::{Entry, Grader};
use crate::taskset::Record;
use crate::{Build, Supplies, Taskset};

const FILE: &str = "checks.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Checks {
    /// By task id.
    pub tasks: BTreeMap<String, Checked>,
}

#[derive(Serialize, Deserialize)]
pub struct Checked {
    /// A task that is built again needs a new check.
    scorer: Digest,
    pub checked_at: Timestamp,
    /// `None` if an outage left it without a score.
    pub oracle: Option<f64>,
    pub noop: Option<f64>,
    /// Each hunk of the solution, as `path:line`, and whether the tests notice that it is undone.
    pub hunks: BTreeMap<String, bool>,
    pub errors: Vec<String>,
}

impl Record for Checks {
    const SCHEMA: &str = "retro-taskset-checks-v1";
}

impl Checks {
    pub(crate) fn load(taskset: &Taskset) -> Result<Self> {
        Ok(taskset.read(FILE)?.unwrap_or_default())
    }

    pub fn of(&self, task: &Task) -> Option<&Checked> {
        self.tasks.get(&task.task_id).filter(|checked| checked.scorer == task.scorer)
    }

    /// Those of its build, and of its latest check.
    pub fn flags(&self, task: &Task) -> Vec<Flag> {
        task.evidence.flags.iter().cloned().chain(self.of(task).into_iter().flat_map(Checked::flags)).collect()
    }
}

impl Checked {
    pub fn is_sound(&self) -> bool {
        (self.oracle, self.noop) == (Some(1.0), Some(0.0))
    }

    pub fn unnoticed(&self) -> Vec<&String> {
        self.hunks.iter().filter(|(_, is_noticed)| !**is_noticed).map(|(hunk, _)| hunk).collect()
    }

    fn flags(&self) -> impl Iterator<Item = Flag> {
        let unnoticed = self.unnoticed();
        let is_weak = !unnoticed.is_empty() && unnoticed.len() * 2 >= self.hunks.len();
        let found = [
            (Doubt::Unsound, self.oracle == Some(0.0), "the reference solution failed".into()),
            (Doubt::Unsound, self.noop == Some(1.0), "the base passed".into()),
            (Doubt::WeakTests, is_weak, format!("the tests pass without {}", some_of(unnoticed))),
        ];
        found.into_iter().filter(|(_, applies, _)| *applies).map(|(kind, _, detail)| Flag { kind, detail })
    }
}

/// The oracle and the base run afresh each time. What an undone hunk does is cached.
pub async fn check(
    plan: &Plan,
    engine: &Engine,
    taskset: &Taskset,
    build: &Build,
    supplies: &Supplies,
) -> Result<Checks> {
    if plan.is_repairing() {
        build.repair(plan, taskset).await?;
    }
    build.recheck(taskset, &supplies.host)?;
    let (checked_at, reporter) = (Timestamp::now(), plan.reporter("answer"));
    let budget =
        Budget::new(supplies.prices.clone(), Vec::new(), move |usd| reporter.report(Event::Spent { usd })).into();
    let grader =
        Grader { plan, grounds: &supplies.grounds(plan, engine).await?, host: &supplies.host, budget: &budget };
    let check = async |task: &Task| -> Result<_> {
        let controls = [("oracle".into(), task.solution.clone()), ("noop".into(), Changes::default())];
        let undone = if task.authorship.is_none() { mutants(plan.store(), task)? } else { Vec::new() };
        let trees = controls.map(|(name, it)| (name, it, Some(checked_at))).into_iter();
        let trees = trees.chain(undone.into_iter().map(|Mutant { hunk, changes }| (hunk, changes, None)));
        let mut tried = try_join_all(trees.map(|(name, changes, at)| passes(&grader, task, name, changes, at))).await?;
        let errors = tried.iter().filter_map(|(_, passed)| passed.clone().err()).collect();
        let hunks = tried.split_off(2).into_iter().filter_map(|(hunk, passed)| Some((hunk, !passed.ok()?))).collect();
        let [oracle, noop] = [&tried[0], &tried[1]].map(|(_, passed)| passed.clone().ok().map(f64::from));
        Ok((task.task_id.clone(), Checked { scorer: task.scorer, checked_at, oracle, noop, hunks, errors }))
    };
    let checks = Checks { tasks: try_join_all(build.tasks.iter().map(check)).await?.into_iter().collect() };
    taskset.write(FILE, &checks).map(|()| checks)
}

/// Returns `name` too. The inner error says why there is no score.
async fn passes(
    grader: &Grader<'_>,
    task: &Task,
    name: String,
    changes: Changes,
    at: Option<Timestamp>,
) -> Result<(String, Result<bool, String>)> {
    let passed = if task.authorship.is_some() {
        let (subject, is_private) = (format!("{}/{name}", task.task_id), task.is_private);
        let score = grader
            .score(Entry { name: subject, scorer: task.scorer, changes, draw: (0, at), is_private, is_case: false })
            .await;
        score.map(|score| score.map(|it| it.passed).map_err(|fault| fault.detail))
    } else {
        grader.test(task, &name, changes, at).output().await.map(|grade| Ok(grade.fault.is_none())).map_err(Into::into)
    };
    let passed = passed.or_else(|error| match error.downcast_ref() {
        Some(Failure::Error { cause, .. }) => Ok(Err(cause.to_string())),
        _ => Err(error),
    });
    Ok((name, passed?))
}
