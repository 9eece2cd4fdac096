//! An agent, pinned for one run.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use retro_agents::Agent;
use retro_orchestrator::Plan;

use super::RunOptions;
use super::session::RunAgent;
use crate::evaluation::{Entrant, Evaluation, Sample};
use crate::launching::{Grounds, Hired};
use crate::{Build, Taskset};

pub struct Contestant {
    pub entrant: Entrant,
    pub hired: Hired,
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
        let pin = async |(named_as, agent): &(String, Agent)| {
            let hired =
                Hired::pin(plan, grounds, agent, &images, lineup.terms.max_attempt_cost, &options.supplies.host)
                    .await?;
            let entrant = Entrant {
                agent_id: agent.id.clone(),
                named_as: named_as.clone(),
                agent_config_sha256: hired.config,
                terms: lineup.terms,
                seeds: lineup.seeds.clone(),
                sample: Sample::of(hired.config, &earlier, options.resample),
            };
            Ok(Arc::new(Self { entrant, hired }))
        };
        try_join_all(lineup.agents.iter().map(pin)).await
    }

    /// Jobs start in this order, so a run that is cut short has tried all agents on the same tasks.
    pub fn attempts(contestants: &[Arc<Self>], build: &Build, options: &RunOptions) -> Vec<RunAgent> {
        let tasks: Vec<_> = build.tasks.iter().cloned().map(Arc::new).collect();
        let mut attempts = Vec::new();
        for &seed in &options.lineup.seeds {
            for task in &tasks {
                attempts.extend(contestants.iter().map(|contestant| RunAgent {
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
