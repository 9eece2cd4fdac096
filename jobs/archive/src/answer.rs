//! A model's answer, as a job: the same request is paid for once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use retro_agents::llm::{Answer, Choice, Conversation, Llm, Request};
use retro_agents::{Account, Budget, Host, Prices};
use retro_orchestrator::{Audience, Cost, Event, Failure, Job, Plan, Spec};
use retro_store::Store;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

/// The kind of job whose outputs were paid for.
pub const PAID_KIND: &str = Ask::KIND;

/// What the user has set up for `retro`'s own model calls.
#[derive(Clone)]
pub struct Adviser {
    pub host: Host,
    pub choice: Choice,
    pub prices: Prices,
    /// A batch's, whose cap holds for these too.
    pub account: Option<Arc<Account>>,
}

impl Adviser {
    /// Fails if no provider is set up.
    pub fn asker(&self, plan: &Plan, topic: String, time: Duration) -> Result<Asker> {
        let (llm, budget) = (Llm::choose(&self.host, &self.choice)?, self.budget(plan, PAID_KIND));
        Ok(Asker { llm, budget, topic, sample: 0, deadline: Instant::now() + time })
    }

    /// What is charged to it shows in the run, under the jobs of `kind`.
    pub fn budget(&self, plan: &Plan, kind: &str) -> Arc<Budget> {
        let (accounts, reporter) = (self.account.iter().cloned().collect(), plan.reporter(kind));
        Budget::new(self.prices.clone(), accounts, move |usd| reporter.report(Event::Spent { usd })).into()
    }
}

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
        let reply = plan.run(Ask { asker: self.clone(), request: conversation.request(), check: None }).await?;
        Ok(conversation.hear(&reply))
    }

    /// For a conversation that has a schema. An answer that does not fit is an error, and is not cached.
    pub async fn ask_for<T: DeserializeOwned + 'static>(&self, plan: &Plan, conversation: Conversation) -> Result<T> {
        let (request, asked) = (conversation.request(), conversation.clone());
        let check = Box::new(move |reply: &Value| read::<T>(asked.clone(), reply).map(drop));
        read(conversation, &*plan.run(Ask { asker: self.clone(), request, check: Some(check) }).await?)
    }
}

/// A server that ignores the schema may put a fence or a sentence around the object.
fn read<T: DeserializeOwned>(mut conversation: Conversation, reply: &Value) -> Result<T> {
    let text = conversation.hear(reply)?.text;
    let object = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    serde_json::from_str(object.unwrap_or(&text)).map_err(|error| {
        anyhow!("the model's answer is not the JSON that was asked for: {error}\nhint: try again, or choose another model with LLM_MODEL")
    })
}

type Check = Box<dyn Fn(&Value) -> Result<()> + Send + Sync>;

struct Ask {
    asker: Asker,
    request: Request,
    check: Option<Check>,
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
        let reply = reply.and_then(|reply| self.check.iter().try_for_each(|check| check(&reply)).map(|()| reply));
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
