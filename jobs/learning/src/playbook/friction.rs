//! The reflector, and what it is shown: the rounds that the user rejected, with those that follow them.

use std::sync::Arc;

use anyhow::Result;
use retro_agents::llm::Conversation;
use retro_archive::answer::Asker;
use retro_archive::catalog::Record;
use retro_archive::rounds::{self, Round, Rounds};
use retro_archive::{Layout, Pushback};
use retro_orchestrator::{Handle, Job, Plan, Spec, blocking};
use retro_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Origin;
use super::echo::Echoes;
use crate::Session;
use crate::mining::{Setting, Story};
use crate::text::{brief, list_schema, object_schema, text_schema};

/// The latest ones. An earlier one was most likely read when it was the latest.
const MOST_REJECTIONS: usize = 30;
const MOST_INSIGHTS: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Friction {
    transcript: String,
    events: Vec<String>,
}

pub(super) struct Reflection {
    pub origin: Origin,
    pub insights: Vec<String>,
}

#[derive(Deserialize)]
struct Answer {
    insights: Vec<Insight>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Insight {
    category: String,
    trigger: String,
    instruction: String,
    why: String,
}

impl Reflection {
    pub async fn ask(plan: &Plan, asker: &Asker, record: &Record, friction: &Friction) -> Result<Self> {
        let fields = ["category", "title", "trigger", "instruction", "why", "evidence"];
        let insight = object_schema(Value::from_iter(fields.map(|field| (field, text_schema()))));
        let schema = object_schema(json!({"insights": list_schema(insight), "summary": text_schema()}));
        let mut conversation =
            Conversation::new(&asker.llm, include_str!("reflector.md")).with_schema("reflection", &schema);
        conversation.say(&friction.transcript);
        let Answer { insights } = asker.ask_for(plan, conversation).await?;
        let told = |it: &Insight| {
            let [category, trigger, instruction, why] =
                [&it.category, &it.trigger, &it.instruction, &it.why].map(|it| brief(it, 400));
            format!("({category}) When: {trigger} Do: {instruction} Why: {why}")
        };
        Ok(Self {
            origin: Origin { session: record.key.clone(), ended_at: record.ended_at, events: friction.events.clone() },
            insights: insights
                .iter()
                .filter(|it| !it.instruction.trim().is_empty())
                .take(MOST_INSIGHTS)
                .map(told)
                .collect(),
        })
    }
}

#[derive(Clone)]
pub(super) struct Recount {
    setting: Arc<Setting>,
    conversation: rounds::Conversation,
    rounds: Handle<Rounds>,
}

impl Job for Recount {
    type Output = Friction;
    const KIND: &str = "friction";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.setting.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("log", &self.conversation.whole().state()).input("rounds", &self.rounds);
    }

    async fn run(&self, store: &Store) -> Result<Friction> {
        let (job, rounds, store) = (self.clone(), self.rounds.output().await?, store.clone());
        blocking(move || job.tell(&store, rounds.load(&store)?)).await
    }
}

impl Recount {
    pub fn of(session: &Session, rounds: Handle<Rounds>) -> Self {
        Self { setting: Setting::of(&session.record, None).into(), conversation: session.conversation.clone(), rounds }
    }

    fn tell(&self, store: &Store, mut rounds: Vec<Round>) -> Result<Friction> {
        let rejected = Vec::from_iter((0..rounds.len()).filter(|at| rounds[*at].is_rejected()));
        let rejected = &rejected[rejected.len().saturating_sub(MOST_REJECTIONS)..];
        Echoes::of(&rounds).found_in(self.conversation.whole(), Layout(store.root()))?.remove_from(&mut rounds);

        let (story, mut transcript) = (Story { setting: &self.setting, rounds }, String::new());
        for (at, round) in story.rounds.iter().enumerate() {
            let is_answer = at > 0 && rejected.contains(&(at - 1));
            if at == 0 || is_answer || rejected.contains(&at) {
                transcript += &format!("\nRound {}\nUser: {}\n", at + 1, json!(story.local(&round.prompt.text)));
            }
            let Some((pushback, _)) = round.pushback.as_ref().filter(|_| rejected.contains(&at)) else { continue };
            let phrases = story.phrases(&round.steps);
            let reply = round.reply.as_ref().map(|reply| story.local(&reply.text));
            let verdict = match pushback {
                Pushback::Correction => "The user's next message rejects this.",
                Pushback::Interruption => "The user interrupted the agent.",
                Pushback::Denial => "The user refused a tool.",
            };
            let did = json!(phrases[phrases.len().saturating_sub(12)..]);
            transcript += &format!("Agent did: {did}\nAgent said: {}\n{verdict}\n", json!(reply.unwrap_or_default()));
        }
        let events = rejected.iter().filter_map(|at| Some(story.rounds[*at].pushback.clone()?.1)).collect();
        Ok(Friction { transcript, events })
    }
}
