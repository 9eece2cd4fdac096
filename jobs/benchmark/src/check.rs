//! `taskset check`: are the tasks still sound, and how much of each solution do its tests pin down?

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use retro_containers::Engine;
use retro_orchestrator::{Audience, Cost, Failure, Job, Plan, Spec};
use retro_store::{Changes, Digest, Store};
use retro_tasksets::fairness::{Doubt, Flag, Mutant, mutants};
use retro_tasksets::{Grade, Scorer, Task, some_of};
use serde::{Deserialize, Serialize};

use crate::taskset::Record;
use crate::{Build, IN_CONTAINER, Taskset};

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
pub async fn check(plan: &Plan, engine: &Engine, taskset: &Taskset, build: &Build) -> Result<Checks> {
    if plan.is_repairing() {
        build.repair(plan, taskset).await?;
    }
    let checked_at = Timestamp::now();
    let check = async |task: &Task| -> Result<_> {
        let grade = |name: &str, changes, at| {
            let name = format!("{}/{name}", task.task_id);
            plan.add(Regrade { name, engine: engine.clone(), scorer: task.scorer, changes, at })
        };
        let controls = [("oracle", task.solution.clone()), ("noop", Changes::default())]
            .map(|(name, it)| grade(name, it, Some(checked_at)));
        let undone = mutants(plan.store(), task)?
            .into_iter()
            .map(|Mutant { hunk, changes }| (grade(&hunk, changes, None), hunk));
        let (undone, mut errors) = (Vec::from_iter(undone), Vec::new());
        let mut passes = |graded: Result<std::sync::Arc<Grade>, Failure>| match graded {
            Ok(grade) => Ok(Some(grade.fault.is_none())),
            Err(Failure::Error { cause, .. }) => Ok(None).inspect(|_| errors.push(cause.to_string())),
            Err(stop) => Err(stop),
        };
        let [oracle, noop] =
            [passes(controls[0].output().await)?, passes(controls[1].output().await)?].map(|it| it.map(f64::from));
        let mut hunks = BTreeMap::new();
        for (graded, hunk) in undone {
            hunks.extend(passes(graded.output().await)?.map(|passes| (hunk, !passes)));
        }
        Ok((task.task_id.clone(), Checked { scorer: task.scorer, checked_at, oracle, noop, hunks, errors }))
    };
    let checks = Checks { tasks: try_join_all(build.tasks.iter().map(check)).await?.into_iter().collect() };
    taskset.write(FILE, &checks).map(|()| checks)
}

struct Regrade {
    name: String,
    engine: Engine,
    scorer: Digest,
    changes: Changes,
    at: Option<Timestamp>,
}

impl Job for Regrade {
    type Output = Grade;
    const KIND: &str = "regrade";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("scorer", &self.scorer).param("changes", &self.changes).param("at", &self.at);
    }

    async fn run(&self, store: &Store) -> Result<Grade> {
        Scorer::load(store, self.scorer)?.score(&self.engine, store, &self.changes).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn audience(&self) -> Audience {
        Audience::Team
    }
}
