//! Says when an evaluation must start no more attempts: its money is spent, or its provider keeps failing.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use retro_agents::{Account, Allowance, Budget, Interruption};
use retro_orchestrator::{Event, Job, Plan};
use serde::Serialize;

use super::RunOptions;
use super::session::RunAgent;

pub const JOURNAL: &str = "spend.jsonl";
/// This many tries in a row, each ended by an outage of one model.
const PAUSE_AFTER: u32 = 3;

/// Why attempts were left for a later run.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Halt {
    Paused { cause: String },
    Capped { max_cost: f64, spent: f64 },
}

pub struct Governor {
    pub budget: Arc<Budget>,
    outages_in_a_row: Mutex<HashMap<(String, Vec<String>), u32>>,
    paused_by: OnceLock<String>,
    last_outage: Mutex<Option<String>>,
}

impl Governor {
    pub fn open(plan: &Plan, journal: &Path, options: &RunOptions) -> Result<Self> {
        let accounts =
            options.outer_account.iter().cloned().chain([Account::open(journal, options.max_cost)?]).collect();
        let reporter = plan.reporter(RunAgent::KIND);
        let budget = Budget::new(options.prices.clone(), accounts, move |usd| reporter.report(Event::Spent { usd }));
        let (outages_in_a_row, paused_by, last_outage) = Default::default();
        Ok(Self { budget: budget.into(), outages_in_a_row, paused_by, last_outage })
    }

    pub fn last_outage(&self) -> Option<String> {
        self.last_outage.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn halt(&self) -> Option<Halt> {
        let capped = |account: &Account| Some(Halt::Capped { max_cost: account.cap?, spent: account.spent() });
        let paused = self.paused_by.get().map(|cause| Halt::Paused { cause: cause.clone() });
        paused.or_else(|| capped(self.budget.exhausted()?))
    }

    /// Takes note of how a try ended.
    pub fn record(&self, allowance: &Allowance, interruption: Option<&Interruption>) {
        let mut outages = self.outages_in_a_row.lock().unwrap_or_else(PoisonError::into_inner);
        let in_a_row = outages.entry((allowance.endpoint.name(), allowance.models.clone())).or_default();
        let Some(Interruption::Outage(cause)) = interruption else { return *in_a_row = 0 };
        *in_a_row += 1;
        *self.last_outage.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause.clone());
        if *in_a_row >= PAUSE_AFTER {
            self.paused_by.get_or_init(|| cause.clone());
        }
    }
}
