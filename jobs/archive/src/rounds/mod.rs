//! A session as rounds: what the user asked, what the agent did, and whether the user rejected that.
//!
//! Rounds hold no tool output, so nothing that is learned from them can have been planted in one.

mod builder;
mod step;

use std::collections::BTreeSet;

use anyhow::Result;
use retro_agents::sessions::{Event, Inheritance};
use retro_orchestrator::{Handle, Job, Plan, Spec, blocking};
use retro_store::{Digest, Object, Store};
use serde::{Deserialize, Serialize};

use self::builder::Builder;
pub(crate) use self::step::Reads;
pub use self::step::{Deed, Step};
use crate::{Archived, Key, Layout, Pushback, Survey};

/// A prompt, and all that the agent did before the next.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Round {
    pub prompt: Said,
    pub steps: Vec<Step>,
    /// The last one.
    pub reply: Option<Said>,
    /// Replies, calls and results.
    pub messages: u32,
    pub reply_chars: u32,
    /// The first, with its event. The last round of a session has no next prompt, and so no correction.
    pub pushback: Option<(Pushback, String)>,
    /// The next prompt says so.
    pub is_praised: bool,
}

/// A message, cut if it is long.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Said {
    pub event: String,
    pub text: String,
}

impl Round {
    pub fn is_rejected(&self) -> bool {
        self.pushback.is_some()
    }
}

/// A session's rounds, in the store.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rounds {
    blob: Digest,
    pub count: usize,
    pub rejected: usize,
}

impl Rounds {
    pub fn load(&self, store: &Store) -> Result<Vec<Round>> {
        Ok(store.get_json(self.blob)?)
    }
}

/// What a session holds of its own: without its subagents, and without the history that a fork copied.
#[derive(Clone)]
pub struct Conversation {
    session: Archived,
    inherited: Option<Digest>,
}

impl Survey {
    /// `key` must be in the catalog.
    pub fn conversation(&self, key: &Key) -> Option<Conversation> {
        let (session, inherited) = self.logs.get(key)?.clone();
        Some(Conversation { session, inherited })
    }
}

impl Conversation {
    pub fn rounds(&self, plan: &Plan) -> Handle<Rounds> {
        plan.add(self.clone())
    }

    /// The session with everything that it holds.
    pub fn whole(&self) -> &Archived {
        &self.session
    }

    fn events(&self, store: &Store, mut sink: impl FnMut(&Event)) -> Result<()> {
        let marks: Option<BTreeSet<_>> = self.inherited.map(|marks| store.get_json(marks)).transpose()?;
        let mut inheritance = Inheritance::new(marks.unwrap_or_default());
        let mut own = |event: &Event| {
            if !inheritance.is_copy(event.mark) && event.subagent.is_none() {
                sink(event);
            }
        };
        self.session.events(Layout(store.root()), &mut own).map(drop)
    }
}

impl Job for Conversation {
    type Output = Rounds;
    const KIND: &str = "rounds";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.session.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("log", &self.session.state()).param("inherited", &self.inherited);
    }

    async fn run(&self, store: &Store) -> Result<Rounds> {
        let (conversation, store) = (self.clone(), store.clone());
        blocking(move || {
            let mut builder = Builder::default();
            conversation.events(&store, |event| builder.observe(event))?;
            let rounds = builder.finish();
            let (count, rejected) = (rounds.len(), rounds.iter().filter(|round| round.is_rejected()).count());
            Ok(Rounds { blob: store.put(&serde_json::to_vec(&rounds)?)?, count, rejected })
        })
        .await
    }

    fn objects(rounds: &Rounds) -> Vec<Object> {
        vec![Object::Blob(rounds.blob)]
    }
}
