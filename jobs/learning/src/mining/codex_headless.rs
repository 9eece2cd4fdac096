//! The user's own Codex reads the session. It gets an empty folder and no shell, so it sends on only what it is given.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use retro_agents::secrets::Redactor;
use retro_agents::{Cli, Host};
use retro_archive::Key;
use retro_archive::answer::Adviser;
use retro_orchestrator::{Audience, Cost, Failure, Handle, Job, Plan, Spec};
use retro_store::{At, Digest, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Candidate, Method, Story, Way};
use crate::text::{brief, list_schema, object_schema, text_schema};

pub(super) const METHOD: Method = Method {
    name: "codex_headless",
    description: "Asks your Codex CLI, which sends the redacted session to its model",
    way: Way::Codex,
};

/// The kind of job whose outputs were paid for.
pub const PAID_KIND: &str = Consult::KIND;

const INSTRUCTIONS: &str = include_str!("miner.md");
const TIME: Duration = Duration::from_mins(15);
const FIRST_EVENTS: usize = 70;
const LAST_EVENTS: usize = 20;
/// In characters. All the events then have under 55,000.
const LONGEST_EVENT: usize = 550;
const MOST_CANDIDATES: usize = 8;

pub(super) struct Codex {
    program: PathBuf,
    machine: Host,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Consultation {
    candidates: Vec<Candidate>,
}

impl Codex {
    pub fn find(Adviser { host, account, .. }: &Adviser) -> Result<Self> {
        ensure!(
            account.as_ref().is_none_or(|account| account.cap.is_none()),
            "codex_headless has no gateway, so no cap can be kept\nhint: leave out the cap, or that method"
        );
        let missing = "codex_headless needs Codex, which is not on the PATH\nhint: install it, or set RETRO_CODEX_BIN";
        Ok(Self { program: host.program("codex").context(missing)?, machine: host.clone() })
    }

    /// `None` if nothing happened that is worth the asking.
    pub fn consult(self: Arc<Self>, plan: &Plan, story: &Story) -> Option<Handle<Consultation>> {
        let is_eventful = story.rounds.iter().any(|round| round.is_rejected() || !round.steps.is_empty());
        let lines: String = events(story).iter().map(|(id, line)| format!("[{id}] {line}\n")).collect();
        let prompt = Redactor::of(&self.machine).text(&format!("{INSTRUCTIONS}\n{lines}"));
        (is_eventful || story.standing_orders().next().is_some())
            .then(|| plan.add(Consult { codex: self, key: story.setting.key.clone(), prompt }))
    }
}

/// Each with its id.
fn events<'a>(story: &'a Story) -> Vec<(&'a str, String)> {
    let mut events = Vec::new();
    for round in &story.rounds {
        events.push((&*round.prompt.event, format!("user: {}", brief(&round.prompt.text, LONGEST_EVENT))));
        for step in &round.steps {
            let failed = if step.failed { " (failed)" } else { "" };
            events.extend(story.phrases([step]).pop().map(|phrase| (&*step.event, format!("agent: {phrase}{failed}"))));
        }
        events.extend(round.pushback.as_ref().map(|(how, id)| (&**id, format!("the user rejects this ({how:?})"))));
    }
    if events.len() > FIRST_EVENTS + LAST_EVENTS {
        events.drain(FIRST_EVENTS..events.len() - LAST_EVENTS);
    }
    events
}

impl Consultation {
    /// Those that cite an event of the session.
    pub fn candidates(&self, story: &Story) -> Vec<Candidate> {
        let (events, mut candidates) = (events(story), self.candidates.clone());
        candidates.retain_mut(|it| {
            it.evidence_refs.retain(|cited| events.iter().any(|(id, _)| id == cited));
            (it.confidence, it.priority) = (it.confidence.clamp(0.0, 1.0), it.priority.clamp(1, 5));
            !it.evidence_refs.is_empty() && !it.text.trim().is_empty()
        });
        candidates.truncate(MOST_CANDIDATES);
        candidates
    }
}

struct Consult {
    codex: Arc<Codex>,
    key: Key,
    prompt: String,
}

impl Job for Consult {
    type Output = Consultation;
    const KIND: &str = "consult";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("prompt", &Digest::of(&self.prompt));
    }

    async fn run(&self, store: &Store) -> Result<Consultation> {
        // Codex has done the retrying.
        let failure = |error| Failure::Error { job: Self::KIND.into(), cause: format!("{error:#}").into() };
        Ok(self.ask(store).await.map_err(failure)?)
    }

    fn cost(&self) -> Cost {
        Cost::Costly { pool: "model" }
    }

    fn audience(&self) -> Audience {
        Audience::Private
    }
}

impl Consult {
    async fn ask(&self, store: &Store) -> Result<Consultation> {
        let folder = tempfile::tempdir()?;
        let [prompt, schema_file, answer] =
            ["prompt.md", "schema.json", "answer.json"].map(|it| folder.path().join(it));
        fs::write(&prompt, &self.prompt)
            .and_then(|()| fs::write(&schema_file, schema().to_string()))
            .at(folder.path())?;
        let mut codex = tokio::process::Command::new(&self.codex.program);
        codex.args(["-a", "never", "exec", "--json", "--sandbox", "read-only", "--skip-git-repo-check", "--ephemeral"]);
        codex.args(["-c", "features.shell_tool=false", "-c", "web_search=\"disabled\"", "--output-schema"]);
        codex.arg(&schema_file).arg("-o").arg(&answer).arg("-").current_dir(folder.path());
        codex.env_clear().envs(&self.codex.machine.0).stdin(fs::File::open(&prompt).at(&prompt)?);
        let running = codex.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).output();
        let output = tokio::time::timeout(TIME, running).await.context("codex did not answer in 15 minutes")?;
        let output = output.with_context(|| format!("cannot start {}", self.codex.program.display()))?;

        store.write(&store.root().join(format!("headless/{}.jsonl", self.key)), &output.stdout)?;
        let said = || Cli::named("codex").map(|cli| cli.last_words(&output.stdout, &output.stderr)).unwrap_or_default();
        ensure!(output.status.success(), "codex failed: {}\nhint: check that `codex exec` works", said());
        let answer = Redactor::of(&self.codex.machine).text(&fs::read_to_string(&answer).unwrap_or_default());
        serde_json::from_str(&answer)
            .map_err(|error| anyhow!("codex did not answer with candidates: {error}\nhint: run the command again"))
    }
}

fn schema() -> Value {
    let one_of = |names: &str| json!({"type": "string", "enum": Vec::from_iter(names.split(' '))});
    let candidate = object_schema(json!({
        "kind": one_of("procedure skill failure_trigger user_preference repo_convention tool_lesson risk_rule case"),
        "text": text_schema(),
        "when_to_use": text_schema(),
        "evidence_refs": list_schema(text_schema()),
        "confidence": {"type": "number"},
        "priority": {"type": "integer"},
        "scope": one_of("user repo task global"),
        "scope_reason": text_schema(),
        "risk": one_of("low medium high"),
    }));
    object_schema(json!({"task_summary": text_schema(), "candidates": list_schema(candidate)}))
}
