//! `task-definitions.json`, and its lint.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use retro_store::{Store, Tree};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Sides, breach, given_code, read, require, verdict};
use crate::fairness::Borrowing;
use crate::{Code, Rejection, TaskKind, Verdict, some_of};

const LONGEST_PROMPT: usize = 4000;
const MOST_TASKS: usize = 6;
const LEAST_CONFIDENCE: f64 = 0.8;
const OPERATORS: [&str; 4] =
    ["sibling_transfer", "boundary_extension", "correction_regression", "performance_constraint"];

static ROLE_MARK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?im)^\W*(user|assistant|human|system)\W{0,2}:").expect("it is valid"));

#[derive(Clone, Copy, Serialize)]
pub struct Limits {
    pub max_replay_tasks: usize,
    pub adjacent_per_replay: usize,
}

impl Limits {
    pub const MOST: Self = Self { max_replay_tasks: 3, adjacent_per_replay: 1 };
}

/// What definitions are held against.
#[derive(Clone, Serialize)]
pub struct Subject {
    pub source_id: String,
    pub sides: Sides,
    /// The stored `events.jsonl`.
    pub events: retro_store::Digest,
    /// The outcome's ids and the repository's path, which no prompt may have.
    pub private: Vec<String>,
    pub limits: Limits,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Definitions {
    pub tasks: Vec<Definition>,
    /// The definer's own, and the lint's.
    pub rejections: Vec<Rejection>,
}

#[derive(Deserialize)]
struct File {
    source_id: String,
    tasks: Vec<Value>,
    rejections: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub candidate_id: String,
    pub kind: TaskKind,
    pub prompt: String,
    prompt_provenance: Turns,
    goal_segment: Segment,
    repo_evidence: Vec<Place>,
    scorer_brief: Brief,
    base_failure_claim: String,
    outcome_success_claim: String,
    confidence: Confidence,
    adjacency: Option<Adjacency>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Turns {
    user_event_ids: Vec<String>,
    mode: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Segment {
    introduced_event_id: String,
    closed_event_id: Option<String>,
    summary: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Place {
    state: String,
    path: String,
    reason: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Brief {
    observables: Vec<Observable>,
    regressions_to_protect: Value,
    performance: Value,
    residual_judgment: Value,
    forbidden_shortcuts: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Observable {
    id: String,
    description: String,
    importance: String,
    evidence: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Confidence {
    goal: f64,
    state: f64,
    scorability: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Adjacency {
    parent_candidate_id: String,
    operator: String,
    transformed_object: String,
    base_failure_reason: String,
}

struct Lint {
    /// Whether each is a user's message.
    events: HashMap<String, bool>,
    base: Tree,
    outcome: Tree,
    borrowing: Borrowing,
    private: Vec<String>,
    limits: Limits,
}

impl Definitions {
    /// With no task left, a fault that the definer could mend is the verdict.
    pub fn unless_all_slips(self) -> Verdict<Self> {
        let slip = self
            .rejections
            .iter()
            .find(|it| [Code::BuilderContractError, Code::PromptOracleLeakage].contains(&it.code));
        slip.filter(|_| self.tasks.is_empty()).cloned().map_or(Ok(self), Err)
    }

    /// `output` is what the definer wrote.
    pub fn lint(store: &Store, output: &Tree, subject: &Subject) -> Result<Verdict<Self>> {
        verdict(read(store, output, "task-definitions.json").and_then(|File { source_id, mut tasks, rejections }| {
            require(source_id == subject.source_id, format!("its definitions are for the source {source_id}"))?;
            require(tasks.len() <= MOST_TASKS, format!("it defines more than {MOST_TASKS} tasks"))?;
            let given = |it: &Value| {
                given_code(it["code"].as_str(), Code::NoStableGoal).because(it["detail"].as_str().unwrap_or_default())
            };
            let (lint, mut kept) = (
                Lint::of(store, subject)?,
                Self { tasks: Vec::new(), rejections: rejections.iter().map(given).collect() },
            );
            tasks.sort_by_key(|task| task["kind"] != "replay");
            for task in tasks {
                let name = task["candidate_id"].as_str().unwrap_or("a task").to_owned();
                let task = serde_json::from_value(task).map_err(|error| breach(error.to_string()));
                match task.and_then(|task| lint.check(&task, &kept.tasks).map(|()| task)) {
                    Ok(task) => kept.tasks.push(task),
                    Err(why) => kept.rejections.push(why.about(&name)),
                }
            }
            Ok(kept)
        }))
    }
}

impl Lint {
    fn of(store: &Store, subject: &Subject) -> Result<Self> {
        let (mut events, mut said) = (HashMap::new(), String::new());
        for event in serde_json::Deserializer::from_slice(&store.get(subject.events)?).into_iter::<Value>() {
            let event = event?;
            let is_users = event["actor"] == "user" && event["event_type"] == "message";
            said.extend(event["payload"]["text"].as_str().filter(|_| is_users).into_iter().chain(["\n"]));
            events.insert(event["event_id"].as_str().unwrap_or_default().into(), is_users);
        }
        let (base, outcome) = (subject.sides.base.load(store)?, subject.sides.outcome.load(store)?);
        Ok(Self {
            borrowing: Borrowing::of(store, &base, &outcome, &said)?,
            events,
            base,
            outcome,
            limits: subject.limits,
            private: subject.private.clone(),
        })
    }

    fn check(&self, task: &Definition, earlier: &[Definition]) -> Verdict<()> {
        let slips = [self.check_form(task), self.check_room(task, earlier)].into_iter().filter_map(Result::err);
        let slips = Vec::from_iter(slips.map(|slip| slip.detail));
        require(slips.is_empty(), slips.join("; "))?;
        let (brief, is_blank) = (&task.scorer_brief, |text: &str| text.trim().is_empty());
        let unfounded = brief.observables.iter().find(|it| !it.evidence.iter().any(|evidence| self.exists(evidence)));
        let borrowed = self.borrowing.in_text(&task.prompt);
        Err(if task.kind == TaskKind::Replay && task.prompt_provenance.user_event_ids.is_empty() {
            Code::NoStableGoal.because("no turn of the user asks for it")
        } else if is_blank(&task.base_failure_claim)
            || is_blank(&task.outcome_success_claim)
            || brief.observables.is_empty()
        {
            Code::NoObservableOutcome.because("it does not say how the base and the outcome differ")
        } else if let Some(observable) = unfounded {
            Code::NoObservableOutcome.because(format!("the observable {} has no evidence that exists", observable.id))
        } else if task.confidence.state < LEAST_CONFIDENCE {
            Code::NoExactBaseSha.because("the definer doubts that the work began on its base")
        } else if self.private.iter().any(|text| task.prompt.contains(text)) {
            Code::PromptOracleLeakage.because("the prompt names the outcome, or where the repository is")
        } else if !borrowed.is_empty() {
            Code::PromptOracleLeakage.because(format!("the prompt has words of the solution: {}", some_of(borrowed)))
        } else {
            return Ok(());
        })
    }

    fn check_form(&self, Definition { prompt, goal_segment, repo_evidence, .. }: &Definition) -> Verdict<()> {
        require(
            (1..=LONGEST_PROMPT).contains(&prompt.trim().chars().count()),
            format!("its prompt must have 1 to {LONGEST_PROMPT} characters"),
        )?;
        require(ROLE_MARK.find_iter(prompt).count() < 2, "its prompt is a conversation, not one message")?;
        for id in goal_segment.closed_event_id.iter().chain([&goal_segment.introduced_event_id]) {
            require(self.events.contains_key(id), format!("there is no event {id}"))?;
        }
        require(!repo_evidence.is_empty(), "it has no `repo_evidence`")?;
        repo_evidence.iter().try_for_each(|Place { state, path, .. }| {
            require(self.exists(&format!("repo/{state}:{path}")), format!("the {state} has no {path}"))
        })
    }

    fn check_room(&self, task: &Definition, earlier: &[Definition]) -> Verdict<()> {
        for id in &task.prompt_provenance.user_event_ids {
            require(self.events.get(id) == Some(&true), format!("{id} is no message of the user"))?;
        }
        require(!task.scorer_brief.forbidden_shortcuts.is_empty(), "it forbids no shortcut")?;
        let is_same = |it: &Definition| {
            it.candidate_id == task.candidate_id || it.prompt.split_whitespace().eq(task.prompt.split_whitespace())
        };
        require(!earlier.iter().any(is_same), "it repeats another task")?;
        let replays =
            HashSet::<_>::from_iter(earlier.iter().filter(|it| it.adjacency.is_none()).map(|it| &it.candidate_id));
        match (task.kind, &task.adjacency) {
            (TaskKind::Replay, None) => {
                require(replays.len() < self.limits.max_replay_tasks, "it is past `max_replay_tasks`")
            }
            (TaskKind::Adjacent, Some(Adjacency { parent_candidate_id: parent, operator, .. })) => {
                require(replays.contains(parent), format!("its parent {parent} is no replay task that was kept"))?;
                require(OPERATORS.contains(&&**operator), format!("{operator} is no operator"))?;
                let siblings =
                    earlier.iter().flat_map(|it| &it.adjacency).filter(|it| it.parent_candidate_id == *parent);
                require(siblings.count() < self.limits.adjacent_per_replay, "it is past `adjacent_per_replay`")
            }
            _ => Err(breach("an adjacent task needs `adjacency`, and a replay task has none")),
        }
    }

    fn exists(&self, evidence: &str) -> bool {
        let has =
            |tree: &Tree, path: &str| tree.contains(path) || tree.below(path.trim_end_matches('/')).next().is_some();
        match evidence.split_once(':') {
            Some(("repo/base", path)) => has(&self.base, path),
            Some(("repo/outcome", path)) => has(&self.outcome, path),
            _ => self.events.contains_key(evidence) || has(&self.base, evidence) || has(&self.outcome, evidence),
        }
    }
}
