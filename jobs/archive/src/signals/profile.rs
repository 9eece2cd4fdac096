//! What is measured of a session while its events go by.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use retro_agents::sessions::Kind;
use retro_agents::{Basis, Usage};
use serde::{Deserialize, Serialize};

use crate::catalog::Marker;

const MOST_EVIDENCE: usize = 5;

/// A count, with the ids of its first events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally(pub u64, pub Vec<String>);

impl Tally {
    pub(super) fn add(&mut self, event: &str) {
        self.0 += 1;
        if self.1.len() < MOST_EVIDENCE {
            self.1.push(event.into());
        }
    }
}

/// Calls, and failures among them.
#[derive(Default, Serialize, Deserialize)]
pub struct Use(pub u64, pub u64);

/// A yes or no, with the event that decided it.
pub(super) type Verdict = Option<(bool, String)>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spending {
    pub usage: Usage,
    pub dollars: f64,
    pub bases: BTreeSet<Basis>,
    pub credits: Option<f64>,
    pub responses: Tally,
    /// For each [`CostMode`]: the dollars that are known, and whether any are not.
    pub by_mode: [(f64, bool); 3],
}

/// Where a cost comes from, when a host has logged one of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CostMode {
    /// The host's where there is one, and else from the tokens.
    #[default]
    Auto,
    Calculate,
    Display,
}

impl Spending {
    pub(super) fn include(&mut self, other: &Self) {
        self.usage += other.usage;
        self.dollars += other.dollars;
        self.bases.extend(&other.bases);
        self.add_credits(other.credits);
        self.add_by_mode(other.by_mode);
    }

    pub(super) fn add_by_mode(&mut self, more: [(f64, bool); 3]) {
        self.by_mode.iter_mut().zip(more).for_each(|(sum, more)| *sum = (sum.0 + more.0, sum.1 || more.1));
    }

    pub(super) fn add_credits(&mut self, more: Option<f64>) {
        self.credits = [self.credits, more].into_iter().flatten().reduce(|a, b| a + b);
    }

    /// `None` unless all of it has a price.
    pub(super) fn cost(&self) -> Option<f64> {
        (!self.bases.contains(&Basis::Unpriced)).then_some(self.dollars)
    }
}

/// Usage, edits and risks include what subagents did. All else is of the main conversation.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    pub events: BTreeMap<Kind, u64>,
    /// Events that are copies of another session's, and count for nothing here.
    pub inherited: u64,
    pub(super) untimed: u64,
    pub(crate) unknown: Tally,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub(crate) active_s: f64,
    pub(crate) models: BTreeSet<String>,
    pub(crate) markers: Vec<Marker>,
    pub(super) spending: Spending,

    pub(crate) first_prompt: Option<String>,
    pub(super) first_prompt_chars: u64,
    pub(crate) prompts: Tally,
    pub(crate) replies: Tally,
    pub(super) corrections: Tally,
    pub(super) rejected_rounds: Tally,
    pub(super) interruptions: Tally,
    pub(super) denials: Tally,
    pub(super) provider_errors: Tally,
    pub(super) compactions: Tally,
    pub(super) reply_latency_s: Option<f64>,

    pub(crate) calls: Tally,
    pub(crate) tools: BTreeMap<String, Use>,
    pub(crate) programs: BTreeMap<String, Use>,
    pub(super) results: u64,
    pub(super) unlinked_results: u64,
    pub(super) errors: Tally,
    pub(super) longest_error_streak: Tally,
    pub(super) commands: Tally,
    pub(super) validations: Tally,
    pub(super) commits: Tally,
    pub(super) validated: Verdict,
    pub(super) ended_in_error: Verdict,

    pub(super) edits: Tally,
    pub(super) repeated_edits: Tally,
    pub(super) edited_lines: u64,
    pub(super) files_touched: u64,
    pub(super) files_read: u64,
    pub(super) first_edit: Option<FirstEdit>,
    pub(super) language: Option<String>,

    pub(super) secrets: Tally,
    pub(super) secret_kinds: BTreeSet<String>,
    pub(super) destructive: Tally,
    pub(super) edits_outside: Option<Tally>,

    pub habits: Habits,
    pub edited_paths: Vec<PathBuf>,
    pub(super) status: Guess,
    pub(super) work: Guess,
}

/// Of the main conversation's calls, whether or not they failed.
#[derive(Default, Serialize, Deserialize)]
pub struct Habits {
    /// By the name that each has on every host.
    pub tools: BTreeMap<String, u64>,
    /// Of the files that they name.
    pub languages: BTreeMap<String, u64>,
    pub edits: u64,
    /// Of files that were read earlier in their round.
    pub careful_edits: u64,
    pub delegating_rounds: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FirstEdit {
    pub event: String,
    pub after_s: Option<f64>,
    pub after_turns: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Guess {
    pub label: String,
    /// A fixed rank of the rule that decided, not a measured probability.
    pub confidence: f64,
    pub event: Option<String>,
}

impl Profile {
    pub fn event_count(&self) -> u64 {
        self.events.values().sum()
    }

    /// How many rounds there are, and how many of them the user rejected.
    pub fn rounds(&self) -> (u64, u64) {
        (self.prompts.0, self.rejected_rounds.0)
    }

    pub fn duration_s(&self) -> Option<f64> {
        Some(self.ended_at?.duration_since(self.started_at?).as_secs_f64())
    }
}
