use retro_benchmark::{AgentForecast, Basis, Forecast};
use retro_reports::Table;
use retro_reports::figures::{dollars, duration};
use retro_tasksets::count;

use super::paragraphs;
use crate::output::table;

pub fn forecast(forecast: &Forecast) -> String {
    let Forecast { name, eval_id, agents, cost_usd, wall_time_ms, spent_usd, max_cost } = forecast;
    let cost = |cost: Option<f64>| cost.map_or("unknown".into(), dollars);
    let time = |millis: Option<f64>| millis.map_or("unknown".into(), duration);
    let row = |agent: &AgentForecast| {
        let basis = match agent.basis {
            Basis::History => "its earlier attempts",
            Basis::Guess => "a guess, as it has made no attempt",
            Basis::Nothing => "",
        };
        let counts = [agent.to_run.len(), agent.cached.len()].map(|count| count.to_string());
        [agent.agent_id.clone()].into_iter().chain(counts).chain([
            cost(agent.cost_usd),
            time(agent.wall_time_ms),
            basis.into(),
        ])
    };
    let totals =
        Table::new(["AGENT", ">TO RUN", ">CACHED", ">COST", ">AGENT TIME", "ESTIMATED FROM"], agents.iter().map(row));

    let due = agents.iter().flat_map(|agent| {
        let mut seeds = std::collections::BTreeMap::<_, Vec<_>>::new();
        agent.to_run.iter().for_each(|slot| seeds.entry(&slot.task_id).or_default().push(slot.seed.to_string()));
        seeds.into_iter().map(|(task, seeds)| [task.clone(), agent.agent_id.clone(), seeds.join(",")])
    });
    let due = Table::new(["TASK", "AGENT", "SEEDS TO RUN"], due);

    let attempts = count(agents.iter().map(|agent| agent.to_run.len()).sum(), "attempt");
    let mut conclusion = format!(
        "{attempts} would run. Likely cost: {}. Likely time: {}, plus scoring.",
        cost(*cost_usd),
        time(*wall_time_ms)
    );
    if let Some(cap) = max_cost.filter(|cap| spent_usd + cost_usd.unwrap_or(0.0) > *cap) {
        conclusion +=
            &format!("\nWith {} spent, the cap of {} is likely to cut that short.", dollars(*spent_usd), dollars(cap));
    }
    paragraphs([
        format!("{name}, {eval_id}: a dry run"),
        if due.rows.is_empty() { String::new() } else { table(&due) },
        table(&totals),
        conclusion,
    ])
}
