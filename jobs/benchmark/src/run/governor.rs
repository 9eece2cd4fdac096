//! Says when an evaluation must start no more attempts: its money is spent, or its provider keeps failing.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::{Allowance, Budget, Call, Interruption, Prices};
use retro_store::At;
use serde::{Deserialize, Serialize};

pub const JOURNAL: &str = "spend.jsonl";
const JOURNAL_FORMAT: u32 = 1;
/// This many tries in a row, each ended by an outage of one model.
const PAUSE_AFTER: u32 = 3;

/// Why attempts were left for a later run.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Halt {
    Paused { cause: String },
    Capped { max_cost: f64, spent: f64 },
}

/// A line of the journal. Tries that were killed or invalid cost money too, and leave no other record.
#[derive(Serialize, Deserialize)]
struct Payment {
    format: u32,
    at: Timestamp,
    #[serde(flatten)]
    call: Call,
    cost_usd: f64,
}

pub struct Governor {
    pub budget: Arc<Budget>,
    outages_in_a_row: Mutex<HashMap<(String, Vec<String>), u32>>,
    paused_by: OnceLock<String>,
}

impl Governor {
    pub fn open(journal: &Path, prices: Prices, cap: Option<f64>) -> Result<Self> {
        let (paid, path) = (payments(journal)?, journal.to_owned());
        let append = move |call: &Call, cost_usd| {
            let payment = Payment { format: JOURNAL_FORMAT, at: Timestamp::now(), call: call.clone(), cost_usd };
            let line = serde_json::to_string(&payment).expect("it has string keys") + "\n";
            // The cap still holds for this run, and a full disk is reported by the job.
            let _ = OpenOptions::new()
                .create(true)
                .append(true)
                .open(&path)
                .and_then(|mut it| it.write_all(line.as_bytes()));
        };
        let budget = Arc::new(Budget::new(prices, cap, &paid, Box::new(append)));
        Ok(Self { budget, outages_in_a_row: Mutex::default(), paused_by: OnceLock::new() })
    }

    pub fn halt(&self) -> Option<Halt> {
        let capped = self.budget.cap.filter(|_| self.budget.is_exhausted());
        let paused = self.paused_by.get().map(|cause| Halt::Paused { cause: cause.clone() });
        paused.or(capped.map(|max_cost| Halt::Capped { max_cost, spent: self.budget.spent() }))
    }

    /// Takes note of how a try ended.
    pub fn record(&self, allowance: &Allowance, interruption: Option<&Interruption>) {
        let mut outages = self.outages_in_a_row.lock().unwrap_or_else(PoisonError::into_inner);
        let in_a_row = outages.entry((allowance.endpoint.name(), allowance.models.clone())).or_default();
        let Some(Interruption::Outage(cause)) = interruption else { return *in_a_row = 0 };
        *in_a_row += 1;
        if *in_a_row >= PAUSE_AFTER {
            self.paused_by.get_or_init(|| cause.clone());
        }
    }
}

/// The cost of each reply so far. A line that a power cut tore is left out.
pub fn payments(journal: &Path) -> Result<Vec<f64>> {
    let text = match fs::read_to_string(journal) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.at(journal)?,
    };
    Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).map(|it: Payment| it.cost_usd).collect())
}
