//! Which memories a query gets, and in what order.

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::secrets::redact;
use retro_archive::catalog::Repository;
use serde::Serialize;

use super::Memory;
use super::index::{Audience, Index};
use crate::mining::{PROMPT_HEADING, Risk, Scope, prompt_line};

pub struct Query {
    pub text: String,
    /// With none, the memories of every repository are searched.
    pub repository: Option<Repository>,
    pub limit: usize,
    pub is_accepted_only: bool,
    /// For a benchmark's task. It gets only what was known then, ranked as if it had never been used: rewards come
    /// from the very tasks that are being measured.
    pub as_of: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Recalled {
    pub score: f64,
    #[serde(flatten)]
    pub memory: Memory,
}

impl Query {
    pub(super) fn answer(&self, index: &Index) -> Result<Vec<Recalled>> {
        let repository = self.repository.as_ref().map(|it| &*it.names);
        let lengths = index.lengths(&Audience {
            repository,
            is_accepted_only: self.is_accepted_only,
            known_before: self.as_of,
        })?;
        let mut places = index.best(&self.text, &lengths, self.limit.saturating_mul(4).max(20))?;
        for found in places.clone() {
            for linked in index.linked_to(found)? {
                places.extend(Some(linked).filter(|it| lengths.admits(*it) && !places.contains(it)));
            }
        }
        let recall = |(place, rank): (usize, u32)| {
            let memory = index.memory(place)?;
            Ok(Recalled { score: self.score(&memory, rank), memory })
        };
        let mut recalled = places.into_iter().zip(1..).map(recall).collect::<Result<Vec<_>>>()?;
        recalled.sort_by(|a, b| b.score.total_cmp(&a.score));
        recalled.truncate(self.limit);
        Ok(recalled)
    }

    fn score(&self, memory: &Memory, rank: u32) -> f64 {
        let usage = if self.as_of.is_some() { &Memory::default() } else { memory };
        let days_since = |at: Timestamp| Timestamp::now().duration_since(at).as_secs_f64().max(0.0) / 86_400.0;
        let recency = usage.last_used_at.map_or(0.0, |at| 1.0 / (1.0 + days_since(at)));
        let scope = match memory.scope {
            Scope::Task => 0.8,
            Scope::Repo if self.repository.is_none() => 0.4,
            _ => 1.0,
        };
        let risk = match memory.risk {
            Risk::Low => 0.0,
            Risk::Medium => 0.05,
            Risk::High => 0.2,
        };
        let recall = 61.0 / (60.0 + f64::from(rank));
        0.45 * recall + 0.35 * usage.q_value + 0.10 * usage.quality_avg + 0.05 * recency + 0.05 * scope - risk
    }
}

/// As a part of a prompt. With no memories it is empty.
pub fn weave(recalled: &[Recalled]) -> String {
    let lines = recalled.iter().map(|Recalled { memory: it, .. }| prompt_line(it.kind, it.scope, &it.text, it.when()));
    if recalled.is_empty() {
        String::new()
    } else {
        redact(&(PROMPT_HEADING.to_owned() + &lines.collect::<String>())).into()
    }
}
