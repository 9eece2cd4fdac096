//! A line of `items.jsonl`, and one of `events.jsonl`.

use jiff::Timestamp;
use retro_store::Digest;
use retro_tasksets::stored_name;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::mining::{Kind, Risk, Scope};
use crate::screen::suspicion;
use crate::text::one_line;

pub(super) const VERSION: u32 = 1;
/// How far one reward moves a memory's value.
const LEARNING_RATE: f64 = 0.2;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub schema_version: u32,
    pub id: String,
    pub source: Source,
    pub kind: Kind,
    pub scope: Scope,
    pub status: Status,
    pub text: String,
    pub when_to_use: Option<String>,
    pub origin_repo: Option<String>,
    pub confidence: f64,
    pub priority: u8,
    pub risk: Risk,
    pub q_value: f64,
    pub hits: u64,
    pub successes: u64,
    pub failures: u64,
    pub quality_avg: f64,
    pub structured: Value,
    pub evidence_refs: Vec<String>,
    /// The keys of those that it was mined from.
    pub sessions: Vec<String>,
    pub content_hash: String,
    /// Since when its text has been known: the end of its first session, or its import.
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub last_used_at: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Authored,
    Mined,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Candidate,
    Accepted,
    NeedsReview,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reward {
    #[serde(default)]
    schema_version: u32,
    pub memory_id: String,
    event: String,
    pub session_id: Option<String>,
    /// A benchmark's. A memory gets one reward for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt_id: Option<String>,
    pub reward: f64,
    pub reason: Option<String>,
    pub created_at: Option<Timestamp>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            schema_version: VERSION,
            id: String::new(),
            source: Source::Mined,
            kind: Kind::Case,
            scope: Scope::User,
            status: Status::Candidate,
            text: String::new(),
            when_to_use: None,
            origin_repo: None,
            confidence: 0.5,
            priority: 3,
            risk: Risk::Medium,
            q_value: 0.5,
            hits: 0,
            successes: 0,
            failures: 0,
            quality_avg: 0.0,
            structured: Value::Null,
            evidence_refs: Vec::new(),
            sessions: Vec::new(),
            content_hash: String::new(),
            created_at: None,
            updated_at: None,
            last_used_at: None,
        }
    }
}

impl Memory {
    pub fn when(&self) -> &str {
        self.when_to_use.as_deref().unwrap_or_default()
    }

    /// Why it must not reach a prompt.
    pub fn suspicion(&self) -> Option<&'static str> {
        let marked = (self.status == Status::NeedsReview).then_some("it is marked so");
        suspicion(&self.text).or_else(|| suspicion(self.when())).or(marked)
    }

    /// Works out its hash, and whether it needs review, whatever its file says.
    pub(super) fn sealed(mut self) -> Self {
        let origin = self.origin_repo.as_deref().filter(|_| self.scope == Scope::Repo).unwrap_or_default();
        let parts = [&stored_name(self.scope), &stored_name(self.kind), origin, &one_line(&self.text.to_lowercase())];
        self.content_hash = Digest::of(parts.join("\0")).to_string();
        self.status = self.suspicion().map_or(self.status, |_| Status::NeedsReview);
        self
    }

    /// The id that a mined one has. It follows the text, so a reward stays with what earned it.
    pub(super) fn id_by_content(&self) -> String {
        format!("m-{}", &self.content_hash[..16])
    }

    /// The ids in its `[[links]]`.
    pub(super) fn links(&self) -> impl Iterator<Item = &str> {
        self.text.split("[[").skip(1).filter_map(|rest| Some(rest.split_once("]]")?.0.trim()))
    }

    pub(super) fn apply(&mut self, Reward { reward, created_at, .. }: &Reward) {
        let reward = reward.clamp(0.0, 1.0);
        self.q_value += LEARNING_RATE * (reward - self.q_value);
        self.hits += 1;
        *(if reward >= 0.5 { &mut self.successes } else { &mut self.failures }) += 1;
        self.last_used_at = created_at.or(self.last_used_at);
    }
}

impl Reward {
    const EVENT: &str = "memory_rewarded";

    pub fn new(memory_id: String, reward: f64, session_id: Option<String>, reason: Option<String>) -> Self {
        let (event, reward, created_at) = (Self::EVENT.into(), reward.clamp(0.0, 1.0), Some(Timestamp::now()));
        Self { schema_version: VERSION, memory_id, event, session_id, attempt_id: None, reward, reason, created_at }
    }

    pub fn for_attempt(self, attempt_id: &str) -> Self {
        Self { attempt_id: Some(attempt_id.into()), ..self }
    }

    /// `None` for an event of another kind.
    pub(super) fn from_event(event: Value) -> Option<serde_json::Result<Self>> {
        (event["event"] == Self::EVENT).then(|| serde_json::from_value(event))
    }
}
