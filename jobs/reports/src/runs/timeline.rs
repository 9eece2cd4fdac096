//! When each job of a run was at work, and which of them the run had to wait for.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use retro_orchestrator::history::{History, Run, RunState};
use retro_orchestrator::{Entry, Event};
use serde::Serialize;

use super::RETRO_STAGE;

/// Failures and the critical path come first, and then the longest.
const MOST_SPANS: usize = 150;

#[derive(Serialize)]
pub struct Timeline {
    millis: u64,
    /// By their start.
    spans: Vec<Span>,
    left_out: usize,
    critical_millis: u64,
}

#[derive(Serialize)]
struct Span {
    job: Arc<str>,
    #[serde(skip)]
    stage: Option<Arc<str>>,
    /// In milliseconds from the run's start.
    start: u64,
    end: u64,
    state: &'static str,
    is_critical: bool,
}

impl Timeline {
    pub fn of(history: &History, run: &Run) -> Result<Self> {
        let mut entries = history.all_entries(run.id)?;
        entries.retain(|entry| entry.stage_id() != Some(RETRO_STAGE));
        let (is_live, since) = (run.state == RunState::Running, |at: Timestamp| {
            at.duration_since(run.started_at).as_millis().max(0) as u64
        });
        let millis = since(if is_live { Timestamp::now() } else { run.updated_at }).max(1);
        let (mut spans, mut places, mut stage_needs) = (Vec::<Span>::new(), HashMap::new(), HashMap::new());
        for Entry { at, stage, event } in &entries {
            let state = match event {
                Event::Started { .. } if is_live => "running",
                Event::Started { .. } | Event::Cancelled { .. } => "interrupted",
                Event::Finished { .. } => "ran",
                Event::Cached { .. } => "cached",
                Event::Failed { .. } => "failed",
                Event::StagePlanned { needs, .. } => {
                    stage_needs.insert(stage.as_deref(), needs);
                    continue;
                }
                _ => continue,
            };
            let (Some(job), now) = (event.job(), since(*at).min(millis)) else { continue };
            let place = *places.entry(job).or_insert(spans.len());
            if place == spans.len() {
                spans.push(Span {
                    job: job.clone(),
                    stage: stage.clone(),
                    start: now,
                    end: now,
                    state,
                    is_critical: false,
                });
            } else if state == "cached" && spans[place].state == "ran" {
                // The run was planned again.
                continue;
            }
            (spans[place].end, spans[place].state) =
                (if matches!(event, Event::Started { .. }) { millis } else { now }, state);
        }

        let mut needs = HashMap::<_, Vec<_>>::new();
        for (from, to) in history.wiring(&entries)? {
            places
                .get(&to)
                .zip(places.get(&from))
                .into_iter()
                .for_each(|(to, from)| needs.entry(*to).or_default().push(*from));
        }
        // From the last to end, back through the last of what each needed: its inputs, or else the steps before its own.
        let last = |among: &mut dyn Iterator<Item = usize>, spans: &[Span]| among.max_by_key(|place| spans[*place].end);
        let mut next = last(&mut (0..spans.len()), &spans);
        while let Some(place) = next {
            spans[place].is_critical = true;
            let is_earlier = |other: &usize| !spans[*other].is_critical && spans[*other].end <= spans[place].start;
            let steps = stage_needs.get(&spans[place].stage.as_deref()).map_or(&[][..], |it| it);
            let is_before = |other: &usize| {
                spans[*other].stage.as_ref().is_some_and(|stage| steps.iter().any(|it| **it == **stage))
            };
            let inputs = needs.get(&place).into_iter().flatten().copied();
            next = last(
                &mut inputs.chain((0..spans.len()).filter(|_| !steps.is_empty()).filter(is_before)).filter(is_earlier),
                &spans,
            );
        }

        let critical_millis = spans.iter().filter(|span| span.is_critical).map(|span| span.end - span.start).sum();
        spans.sort_by_key(|span| Reverse((span.is_critical || span.state == "failed", span.end - span.start)));
        let left_out = spans.split_off(spans.len().min(MOST_SPANS)).len();
        spans.sort_by_key(|span| (span.start, span.end));
        Ok(Self { millis, spans, left_out, critical_millis })
    }
}
