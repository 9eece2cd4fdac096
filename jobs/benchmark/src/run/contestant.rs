//! An agent, pinned for one run.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use retro_orchestrator::Plan;
use retro_store::Digest;
use retro_tasksets::Task;

use super::RunOptions;
use super::options::Candidate;
use super::session::RunAgent;
use super::teaching::{Lesson, Lessons};
use crate::evaluation::{Entrant, Evaluation, Sample};
use crate::launching::{Grounds, Hired};
use crate::{Build, Taskset};

pub struct Contestant {
    pub entrant: Entrant,
    pub hired: Hired,
    /// Of a variant.
    pub lessons: Option<Lessons>,
}

impl Contestant {
    pub async fn all(
        plan: &Plan,
        grounds: &Grounds,
        taskset: &Taskset,
        build: &Build,
        options: &RunOptions,
    ) -> Result<Vec<Arc<Self>>> {
        let (name, lineup) = (taskset.name(), &options.lineup);
        ensure!(
            !build.tasks.is_empty(),
            "the taskset {name} has no tasks\nhint: `retro benchmark taskset show --name {name}` says why"
        );
        let earlier = Evaluation::all(taskset)?;
        let images = Vec::from_iter(build.tasks.iter().map(|task| &task.assignment.blueprint.image));
        let pin = async |Candidate { named_as, agent, teaching }: &Candidate| {
            let lessons = teaching.as_ref().map(|teaching| teaching.lessons(taskset, build)).transpose()?;
            let hired =
                Hired::pin(plan, grounds, agent, &images, lineup.terms.max_attempt_cost, &options.supplies.host)
                    .await?;
            let texts = Vec::from_iter(lessons.iter().flatten().filter_map(|(task, it)| Some((task, it.digest()?))));
            let config = if texts.is_empty() { hired.config } else { Digest::of_json(&(hired.config, texts)) };
            let is_left_out = |id: &String| lessons.as_ref().is_some_and(|lessons| !lessons.contains_key(id));
            let entrant = Entrant {
                left_out: build.tasks.iter().map(|task| task.task_id.clone()).filter(is_left_out).collect(),
                agent_id: agent.id.clone(),
                named_as: named_as.clone(),
                agent_config_sha256: config,
                terms: lineup.terms,
                seeds: lineup.seeds.clone(),
                sample: Sample::of(config, &earlier, options.resample),
            };
            Ok(Arc::new(Self { entrant, hired, lessons }))
        };
        try_join_all(lineup.agents.iter().map(pin)).await
    }

    pub fn taught(&self, task: &Task) -> Option<&Lesson> {
        self.lessons.as_ref()?.get(&task.task_id)
    }

    pub fn lesson(&self, task: &Task) -> Option<&str> {
        Some(&*self.taught(task)?.text).filter(|text| !text.is_empty())
    }

    /// Covers all about it that can change its work on `task`, and nothing of the other tasks' lessons.
    pub fn config_for(&self, task: &Task) -> Digest {
        self.taught(task)
            .and_then(Lesson::digest)
            .map_or(self.hired.config, |lesson| Digest::of_json(&(self.hired.config, lesson)))
    }

    /// Jobs start in this order, so a run that is cut short has tried all agents on the same tasks.
    pub fn attempts(contestants: &[Arc<Self>], build: &Build, options: &RunOptions) -> Vec<RunAgent> {
        let tasks: Vec<_> = build.tasks.iter().cloned().map(Arc::new).collect();
        let mut attempts = Vec::new();
        for &seed in &options.lineup.seeds {
            for task in &tasks {
                let taking_part = contestants.iter().filter(|it| !it.entrant.left_out.contains(&task.task_id));
                attempts.extend(taking_part.map(|contestant| RunAgent {
                    contestant: contestant.clone(),
                    task: task.clone(),
                    seed,
                    means: None,
                    setback: Default::default(),
                }));
            }
        }
        attempts
    }
}
