//! A session as a task's builder may read it: up to the task's outcome, and with secrets redacted.

use std::fs;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::Host;
use retro_agents::secrets::Redactor;
use retro_store::At;
use serde_json::Value;

use crate::Layout;
use crate::normalize::Archived;
use crate::transcript::Transcript;

pub struct Rollout {
    pub events: String,
    pub transcript: String,
}

impl Archived {
    pub fn rollout(&self, layout: Layout, until: Option<Timestamp>) -> Result<Rollout> {
        let redactor = Redactor::of(&Host(Default::default()));
        let is_in_time = |at: Option<Timestamp>| at.zip(until).is_none_or(|(at, until)| at <= until);
        let path = layout.normalized(&self.key);
        let lines = fs::read_to_string(&path).at(&path)?;
        let events = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let events = events.filter(|event| is_in_time(event["timestamp"].as_str().and_then(|at| at.parse().ok())));

        let (mut text, mut written) = (Vec::new(), Ok(()));
        let mut transcript = Transcript::begin(&self.key, &mut text)?;
        self.events(layout, &mut |event| {
            if written.is_ok() && is_in_time(event.at) {
                written = transcript.write(event);
            }
        })?;
        written?;
        let events = events.map(|event| format!("{}\n", redactor.json(&event))).collect();
        Ok(Rollout { events, transcript: redactor.text(&String::from_utf8_lossy(&text)) })
    }
}
