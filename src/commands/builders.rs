//! The flags for builder agents, and for Ghostlab.

use anyhow::Result;
use retro_agents::ROLES;
use retro_agents::llm::Llm;
use retro_benchmark::{Crew, GhostlabChoice, Supplies, TaskLimits};
use retro_containers::Grants;

use super::benchmark::Context;
use crate::cli::{Builders, GhostlabFlags};
use crate::settings;

impl Context<'_> {
    pub fn supplies(&self, max_cost: Option<f64>, flags: GhostlabFlags) -> Result<Supplies> {
        let ghostlab = match (flags.ghostlab_image, flags.ghostlab_bin) {
            (Some(name), _) => {
                let grants = Grants { network: flags.ghostlab_network, mounts: flags.ghostlab_mount };
                Some(GhostlabChoice::Image { name, grants, variables: flags.ghostlab_env })
            }
            // It starts in another folder. A bare name is looked for on the PATH.
            (None, Some(path)) if path.components().count() > 1 => {
                Some(GhostlabChoice::Program(std::path::absolute(path)?))
            }
            (None, name) => name.map(GhostlabChoice::Program),
        };
        Ok(Supplies { host: settings::host(), prices: self.settings.prices(), max_cost, outer_account: None, ghostlab })
    }

    /// `None` if no builder is named.
    pub fn crew(&self, flags: Builders, ghostlab: GhostlabFlags) -> Result<Option<Crew>> {
        let named = [flags.task_definer_agent, flags.scorer_builder_agent, flags.scorer_auditor_agent]
            .map(|it| it.or(flags.builder.clone()));
        if named.iter().all(Option::is_none) {
            return Ok(None);
        }
        let supplies = self.supplies(flags.max_cost, ghostlab)?;
        let cast = |role: usize| ROLES[role].cast(named[role].as_deref(), &self.store, &supplies.host);
        Ok(Some(Crew {
            agents: [cast(0)?, cast(1)?, cast(2)?],
            limits: TaskLimits {
                max_replay_tasks: flags.max_replay_tasks.into(),
                adjacent_per_replay: flags.adjacent_per_replay.into(),
            },
            rounds: flags.builder_rounds,
            judge: Llm::choose(&supplies.host, &self.settings.llm).ok().map(|llm| llm.full_name()),
            supplies,
        }))
    }
}
