//! A model's answer, as a job: the same request is paid for once.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use retro_agents::Budget;
use retro_agents::llm::{Answer, Conversation, Llm, Request};
use retro_orchestrator::{Audience, Cost, Failure, Job, Plan, Spec};
use retro_store::Store;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

/// The kind of job whose outputs were paid for.
pub const PAID_KIND: &str = Ask::KIND;

/// Asks about one thing, within one budget and time.
#[derive(Clone)]
pub struct Asker {
    pub llm: Llm,
    pub budget: Arc<Budget>,
    pub topic: String,
    /// Raise it for fresh answers to the same requests.
    pub sample: u32,
    pub deadline: Instant,
}

impl Asker {
    /// The outer error is an outage, and the inner one an answer that is of no use.
    pub async fn ask(&self, plan: &Plan, conversation: &mut Conversation) -> Result<Result<Answer>, Failure> {
        let reply = plan.run(Ask { asker: self.clone(), request: conversation.request() }).await?;
        Ok(conversation.hear(&reply))
    }
}

struct Ask {
    asker: Asker,
    request: Request,
}

impl Job for Ask {
    /// As the provider sent it, so that reading it better costs nothing.
    type Output = Value;
    const KIND: &str = "answer";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.asker.topic.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("request", &self.request).param("sample", &self.asker.sample);
    }

    async fn run(&self, _: &Store) -> Result<Value> {
        let Asker { llm, budget, deadline, .. } = &self.asker;
        let late =
            |_| Err(anyhow!("{} did not answer in time\nhint: try again; its answers so far are kept", llm.model()));
        let reply = timeout_at(*deadline, llm.send(&self.request, budget)).await.unwrap_or_else(late);
        // The client has done the retrying.
        reply.map_err(|error| Failure::Error { job: Self::KIND.into(), cause: format!("{error:#}").into() }.into())
    }

    fn cost(&self) -> Cost {
        Cost::Costly { pool: "model" }
    }

    fn audience(&self) -> Audience {
        Audience::Private
    }
}
