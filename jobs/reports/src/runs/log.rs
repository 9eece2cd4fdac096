//! An event in words.

use retro_orchestrator::{Entry, Event, StageEnd};

use crate::figures::{dollars, duration};

/// A cause may run over several lines.
pub fn line(Entry { stage, event, .. }: &Entry) -> String {
    let (stage, took) = (stage.as_deref().unwrap_or_default(), |millis: &u64| duration(*millis as f64));
    match event {
        Event::Started { job, .. } => format!("{job} started"),
        Event::Finished { job, millis, .. } => format!("{job} finished ({})", took(millis)),
        Event::Cached { job, fetched: false, .. } => format!("{job} is cached"),
        Event::Cached { job, fetched: true, .. } => format!("{job} came from the shared cache"),
        Event::Blocked { job, .. } => format!("{job} is blocked"),
        Event::Waiting { job, run } => format!("{job} waits for run {run}, which is doing it"),
        Event::Retrying { job, cause } => format!("{job} will be tried again: {cause}"),
        Event::Failed { job, cause } => format!("{job} failed: {cause}"),
        Event::Cancelled { job } => format!("{job} was stopped"),
        Event::Spent { usd } => format!("{stage} spent {}", dollars(*usd)),
        Event::StagePlanned { label, .. } => format!("Step {stage} is planned: {label}"),
        Event::StageStarted => format!("Step {stage} started"),
        Event::StageEnded { end: StageEnd::Blocked, detail, .. } => format!("Step {stage} is blocked: {detail}"),
        Event::StageEnded { end: StageEnd::Failed, detail, .. } => format!("Step {stage} failed: {detail}"),
        Event::StageEnded { millis, detail, .. } => format!("Step {stage} completed ({}): {detail}", took(millis)),
        Event::Repairing => "A stored object is damaged. Checking and rebuilding what is needed.".into(),
        Event::Paused { cause, millis: None } => format!("Waiting for space, after an outage: {cause}"),
        Event::Paused { cause, millis: Some(millis) } => {
            format!("Trying again in {}, after an outage: {cause}", took(millis))
        }
        Event::Warning { text } => format!("warning: {text}"),
        Event::RetroStarted => "Narrating the retro".into(),
        Event::RetroCompleted => "The retro is narrated".into(),
        Event::RetroFailed { cause } => format!("The retro was not narrated: {cause}"),
    }
}
