//! What an agent's scored attempts took, and what it would score on a budget.

use retro_agents::Usage;
use retro_tasksets::statistics::{mean, round_up};
use serde::Serialize;

use super::agent::overall;
use crate::{AgentResults, Attempt, TaskResults};

/// A figure is `None` if it is unknown for any attempt.
#[derive(Serialize)]
pub struct Resources {
    pub tokens_total: Option<Usage>,
    pub wall_time_ms_total: Option<f64>,
    pub wall_time_ms_mean: Option<f64>,
    /// The failures' time too, over the number of passes.
    pub wall_time_ms_per_solved: Option<f64>,
    pub cost_usd_total: Option<f64>,
    pub cost_usd_mean: Option<f64>,
    pub cost_usd_per_solved: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    CostUsd,
    Tokens,
    WallTimeMs,
}

/// With none, each dimension gets round budgets near the quartiles of what the attempts used.
pub type Budgets = Vec<(Dimension, f64)>;

/// The score if every attempt over the budget counts as 0.
#[derive(Serialize)]
pub struct BudgetConditional {
    pub dimension: Dimension,
    pub budget: f64,
    pub score: Option<f64>,
    pub within_budget: usize,
    pub over_budget: usize,
}

impl Resources {
    pub(super) fn of(tasks: &[TaskResults]) -> Self {
        let scored: Vec<_> = tasks.iter().flat_map(TaskResults::scored).collect();
        let total = |dimension: Dimension| dimension.of_all(&scored).map(|used| used.iter().sum::<f64>());
        let per = |total: Option<f64>, count: usize| total.filter(|_| count > 0).map(|total| total / count as f64);
        let (time, cost, passes) =
            (total(Dimension::WallTimeMs), total(Dimension::CostUsd), tasks.iter().map(TaskResults::passes).sum());
        Self {
            tokens_total: total(Dimension::Tokens).and(scored.iter().map(|attempt| attempt.tokens).sum()),
            wall_time_ms_total: time,
            wall_time_ms_mean: per(time, scored.len()),
            wall_time_ms_per_solved: per(time, passes),
            cost_usd_total: cost,
            cost_usd_mean: per(cost, scored.len()),
            cost_usd_per_solved: per(cost, passes),
        }
    }
}

impl Dimension {
    fn of(self, attempt: &Attempt) -> Option<f64> {
        match self {
            Self::CostUsd => attempt.cost_usd,
            Self::Tokens => attempt.tokens.map(|tokens| tokens.total() as f64),
            Self::WallTimeMs => attempt.wall_time_ms.map(|millis| millis as f64),
        }
    }

    fn of_all(self, attempts: &[&Attempt]) -> Option<Vec<f64>> {
        attempts.iter().map(|attempt| self.of(attempt)).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
    }

    fn usual_budgets(self, agents: &[AgentResults]) -> Budgets {
        // Agents that call no model end at once, and would only drag the quartiles down.
        let metered =
            agents.iter().flat_map(|agent| &agent.tasks).flat_map(TaskResults::scored).filter(|it| it.tokens.is_some());
        let mut used: Vec<_> = metered.filter_map(|attempt| self.of(attempt)).filter(|used| *used > 0.0).collect();
        used.sort_by(f64::total_cmp);
        let mut budgets: Budgets =
            (1..4).filter_map(|quarter| Some((self, round_up(*used.get(used.len() * quarter / 4)?)))).collect();
        budgets.dedup();
        budgets
    }
}

pub(super) fn add_conditionals(agents: &mut [AgentResults], budgets: &Budgets) {
    let usual =
        || [Dimension::CostUsd, Dimension::Tokens, Dimension::WallTimeMs].map(|it| it.usual_budgets(agents)).concat();
    let budgets = if budgets.is_empty() { usual() } else { budgets.clone() };
    for AgentResults { tasks, budget_conditionals, .. } in agents {
        let scored: Vec<_> = tasks.iter().flat_map(TaskResults::scored).collect();
        budget_conditionals.extend(budgets.iter().map(|&(dimension, budget)| {
            let used = dimension.of_all(&scored).unwrap_or_default();
            let score_of = |attempt: &Attempt| if dimension.of(attempt)? > budget { Some(0.0) } else { attempt.score };
            let score = overall(tasks, |task| mean(task.scored().filter_map(score_of))).filter(|_| !used.is_empty());
            let over_budget = used.iter().filter(|used| **used > budget).count();
            BudgetConditional { dimension, budget, score, within_budget: used.len() - over_budget, over_budget }
        }));
    }
}
