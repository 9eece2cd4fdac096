//! Says when no more agents must be started: the money is spent, or a provider keeps failing.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use retro_agents::{Account, Budget, Interruption};
use retro_orchestrator::{Event, Plan};
use serde::Serialize;

use super::Supplies;

/// This many tries in a row, each ended by an outage of one model.
const PAUSE_AFTER: u32 = 3;

/// Why attempts were left for a later run.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Halt {
    Paused { cause: String },
    Capped { max_cost: f64, spent: f64 },
}

/// An endpoint's name, and models.
type Route = (Option<String>, Vec<String>);

pub struct Governor {
    pub budget: Arc<Budget>,
    outages_in_a_row: Mutex<HashMap<Route, u32>>,
    paused_by: OnceLock<String>,
    last_outage: Mutex<Option<String>>,
}

impl Governor {
    pub const JOURNAL: &str = "spend.jsonl";

    /// Spending is reported as that of jobs of `kind`.
    pub fn open(plan: &Plan, kind: &str, journal: &Path, supplies: &Supplies) -> Result<Self> {
        let accounts =
            supplies.outer_account.iter().cloned().chain([Account::open(journal, supplies.max_cost)?]).collect();
        let reporter = plan.reporter(kind);
        let budget = Budget::new(supplies.prices.clone(), accounts, move |usd| reporter.report(Event::Spent { usd }));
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
    pub fn record(&self, route: Route, interruption: Option<&Interruption>) {
        let mut outages = self.outages_in_a_row.lock().unwrap_or_else(PoisonError::into_inner);
        let in_a_row = outages.entry(route).or_default();
        let Some(Interruption::Outage(cause)) = interruption else { return *in_a_row = 0 };
        *in_a_row += 1;
        *self.last_outage.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause.clone());
        if *in_a_row >= PAUSE_AFTER {
            self.pause(cause.clone());
        }
    }

    pub fn pause(&self, cause: String) {
        let _ = self.paused_by.set(cause);
    }
}
