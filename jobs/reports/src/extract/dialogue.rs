//! The job that takes the user's side out of one log.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use retro_agents::secrets::redact;
use retro_agents::sessions::{About, Action, Body, Depth, Event, Log, Mark, Source, normalized};
use retro_archive::Key;
use retro_orchestrator::{Job, Spec, blocking};
use retro_store::Store;
use serde::{Deserialize, Serialize};

const LONGEST_PROMPT: usize = 800;

#[derive(Clone)]
pub(super) struct Listen {
    pub key: Key,
    /// `None` for an extension's normalized events.
    pub source: Option<&'static Source>,
    pub log: Arc<Log>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Dialogue {
    pub about: About,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub entries: Vec<Entry>,
    pub bad_rows: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub at: Option<Timestamp>,
    pub mark: Option<Mark>,
    /// Redacted.
    pub text: String,
}

impl Job for Listen {
    type Output = Dialogue;
    const KIND: &str = "dialogue";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("log", &(&self.key, self.source.map(|it| it.version), self.log.main.stamp, &self.log.hints.cwd));
    }

    async fn run(&self, _: &Store) -> Result<Dialogue> {
        let Self { source, log, .. } = self.clone();
        blocking(move || {
            let mut dialogue = Dialogue::default();
            let reading = match source {
                Some(source) if source.is_synthetic(&log) => return Ok(dialogue),
                Some(source) => source.read(&log, Depth::Dialogue, &mut |event| dialogue.hear(event)),
                None => normalized::read(&log, Depth::Dialogue, &mut |event| dialogue.hear(event)),
            };
            let reading = reading.map_err(|error| anyhow!("cannot read {}: {error}", log.main.path.display()))?;
            dialogue.entries.retain(|_| !reading.about.is_subagent);
            let about = About { title: None, first_prompt: None, remote_url: None, ..reading.about };
            Ok(Dialogue { about, bad_rows: reading.bad_rows, ..dialogue })
        })
        .await
    }
}

impl Dialogue {
    fn hear(&mut self, event: &Event) {
        if event.subagent.is_some() || matches!(event.body, Body::Note(..) | Body::Unknown(..) | Body::Compaction) {
            return;
        }
        self.first = [self.first, event.at].into_iter().flatten().min();
        self.last = self.last.max(event.at);
        let one_line = |text: String| Vec::from_iter(redact(&text).split_whitespace()).join(" ");
        let text = match &event.body {
            // A secret that is cut in two might not be recognised.
            Body::Prompt(text) => format!("user: {}", cut(&redact(text))),
            Body::SlashCommand(line) => one_line((*line).into()),
            Body::Call(call) => match &call.action {
                Action::Skill { name, arguments } => one_line(format!("skill: {name} {arguments}")),
                Action::Delegate { agent, task } => cut(&one_line(format!("agent: {agent} — {task}"))),
                _ => return,
            },
            _ => return,
        };
        self.entries.push(Entry { at: event.at.or(self.last), mark: event.mark, text });
    }
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(LONGEST_PROMPT) {
        Some((end, _)) => format!("{} …[+{} chars]", &text[..end], text[end..].chars().count()),
        None => text.into(),
    }
}
