//! `mined/METHOD/HOST/ID.json`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Story;
use crate::screen::suspicion;
use crate::text::one_line;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Mined {
    /// Upstream's files have none.
    pub schema_version: u32,
    pub session_id: String,
    pub host: String,
    pub method: String,
    /// As far as the session had got when it was mined.
    pub session_ended_at: Option<Timestamp>,
    pub task_summary: String,
    pub candidates: Vec<Candidate>,
    pub notes: Vec<String>,
    pub filters_applied: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Candidate {
    pub id: String,
    pub method: String,
    pub kind: Kind,
    pub text: String,
    pub when_to_use: String,
    pub evidence_refs: Vec<String>,
    pub confidence: f64,
    /// From 1 to 5.
    pub priority: u8,
    pub scope: Scope,
    pub scope_reason: String,
    pub risk: Risk,
    pub origin_repo: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub structured: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Procedure,
    Skill,
    FailureTrigger,
    UserPreference,
    RepoConvention,
    ToolLesson,
    RiskRule,
    #[default]
    Case,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    User,
    #[default]
    Repo,
    Task,
    Global,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    Low,
    #[default]
    Medium,
    High,
}

impl Mined {
    pub(crate) const VERSION: u32 = 1;

    pub(super) fn new(story: &Story, method: &str, mut candidates: Vec<Candidate>) -> Self {
        let (key, origin) = (&story.setting.key, &story.setting.origin);
        let mut seen = foldhash::HashSet::default();
        candidates.retain(|candidate| seen.insert(candidate.text.clone()));
        for (candidate, number) in candidates.iter_mut().zip(1..) {
            (candidate.id, candidate.method) = (format!("{}:{method}:{number}", key.id()), method.into());
            candidate.origin_repo = origin.clone();
            if candidate.scope == Scope::Repo && origin.is_none() {
                (candidate.scope, candidate.scope_reason) = (Scope::Task, "the session has no folder".into());
            }
        }
        Self {
            schema_version: Self::VERSION,
            session_id: key.id().into(),
            host: key.host().into(),
            method: method.into(),
            session_ended_at: story.setting.ended_at,
            task_summary: story.goal(0),
            candidates,
            ..Self::default()
        }
    }

    /// Without the candidates that need review.
    pub(super) fn as_prompt(&self) -> String {
        let lines = self.candidates.iter().map(|it| prompt_line(it.kind, it.scope, &it.text, &it.when_to_use));
        PROMPT_HEADING.to_owned() + &lines.filter(|line| suspicion(line).is_none()).collect::<String>()
    }
}

pub(crate) const PROMPT_HEADING: &str = "## Relevant Memory\n\n";

pub(crate) fn prompt_line(kind: Kind, scope: Scope, text: &str, when: &str) -> String {
    let when = if when.is_empty() { String::new() } else { format!("  Use when: {}\n", one_line(when)) };
    let text = text.trim().replace('\n', "\n  ");
    format!("- [{}/{}] {text}\n{when}", retro_tasksets::stored_name(kind), retro_tasksets::stored_name(scope))
}
