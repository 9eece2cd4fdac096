//! `retro playbook evaluate`: one agent with and without the playbook, on the same tasks.

use anyhow::{Result, bail};
use retro_benchmark::{self as benchmark, Build, Comparison, Results, Role, RunOptions, Shelf, Taskset, Teaching};
use retro_containers::Engine;
use retro_orchestrator::Plan;
use retro_reports::figures::dollars;
use retro_tasksets::count;
use serde::Serialize;

pub struct Trial {
    pub taskset: Taskset,
    /// With one agent.
    pub options: RunOptions,
    pub shelf: Shelf,
    /// Also try it without each section.
    pub ablates: bool,
}

#[derive(Serialize)]
pub struct Effects {
    pub tasks: usize,
    /// No rule is older than their work.
    pub left_out: usize,
    /// The playbook's first, and then each section's. Empty if every task is left out.
    pub effects: Vec<Effect>,
    /// Of all these attempts.
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub results: Option<Results>,
}

#[derive(Serialize)]
pub struct Effect {
    /// `None` for the whole playbook.
    pub section: Option<String>,
    /// The candidate has the rules, and the baseline lacks them.
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Trial {
    pub async fn run(&self, plan: &Plan, engine: &Engine) -> Result<Effects> {
        let (Self { taskset, options, shelf, ablates }, build) = (self, Build::active(&self.taskset)?);
        let Some(agent) = options.lineup.sole_pupil().map(String::from) else {
            bail!("only one agent that reads its instructions can be tried\nhint: name a CLI or a definition file");
        };
        let teaching = |role| Teaching { playbook: Some(shelf.clone()), role, ..Teaching::default() };
        let (taught, tasks) = (teaching(Role::Taught), build.tasks.len());
        let sections = taught.sections(taskset, &build)?;
        if sections.is_empty() {
            return Ok(Effects { tasks, left_out: tasks, effects: Vec::new(), cost_usd: None, results: None });
        }
        // With one section, to take that away is to take all.
        let ablated = if *ablates && sections.len() > 1 { sections } else { Vec::new() };
        let others = [Role::Control].into_iter().chain(ablated.iter().cloned().map(Role::Without)).map(teaching);
        let others = Vec::from_iter(others);
        let lineup = options.lineup.taught(&[&others[..1], std::slice::from_ref(&taught), &others[1..]].concat());
        let mut results =
            benchmark::run(plan, engine, taskset, &build, &RunOptions { lineup, ..options.clone() }).await?;

        let candidate = format!("{agent}{}", taught.suffix());
        let ids = Vec::from_iter(others.iter().map(|other| format!("{agent}{}", other.suffix())));
        results.agents.retain(|it| it.agent_id == candidate || ids.contains(&it.agent_id));
        let effect =
            |(section, id): (_, &String)| Some(Effect { section, comparison: results.comparison(id, &candidate)? });
        let effects = [None].into_iter().chain(ablated.into_iter().map(Some)).zip(&ids).filter_map(effect).collect();
        let left_out = results.agents.iter().find(|it| it.agent_id == candidate).map_or(0, |it| it.left_out_tasks);
        let cost_usd = results.agents.iter().map(|agent| agent.resources.cost_usd_total).sum();
        Ok(Effects { tasks, left_out, effects, cost_usd, results: Some(results) })
    }
}

impl Effects {
    /// For the whole playbook.
    pub fn verdict(&self) -> String {
        let Some(Effect { comparison, .. }) = self.effects.first() else {
            return format!(
                "There is no verdict: no rule was learned before the work of any of the {} began.",
                count(self.tasks, "task")
            );
        };
        let cost = comparison.cost_usd.map(|[without, with]| {
            format!(" An attempt costs {} with it and {} without.", dollars(with), dollars(without))
        });
        comparison.verdict.clone() + &cost.unwrap_or_default()
    }
}
