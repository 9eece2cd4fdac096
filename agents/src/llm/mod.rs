//! The one client for `retro`'s own model calls.
//!
//! Invariants:
//! - A provider is contacted only if the user has set its key or address, and gets no other's key.
//! - Text enters a [`Conversation`] only through the redactor.
//! - A [`Request`] holds no key, so that it can be part of a job's key.

mod conversation;
mod providers;
mod retry;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::conversation::{Answer, Conversation, Tool, ToolCall};
use self::providers::Service;
use self::retry::Setback;
use crate::gateway::{Meter, Wire};
use crate::secrets::Redactor;
use crate::{Budget, Call, Host, http};

/// `[llm]` in the user's settings. `LLM_PROVIDER` and `LLM_MODEL` come first.
#[derive(Clone, Default, Deserialize)]
pub struct Choice {
    provider: Option<String>,
    model: Option<String>,
    /// A project's wish, which holds where the provider serves that model.
    #[serde(skip)]
    pub preferred_model: Option<String>,
}

/// Clones share its connections.
#[derive(Clone)]
pub struct Llm(Arc<Inner>);

struct Inner {
    service: &'static Service,
    url: Url,
    model: String,
    headers: HeaderMap,
    client: Client,
    redactor: Redactor,
}

#[derive(Clone, Serialize)]
pub struct Request {
    provider: &'static str,
    server: String,
    body: Value,
}

/// A reservation, which ends even if the request is given up.
struct Reserved<'a>(&'a Budget, Option<(Call, f64)>);

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.0.settle(self.1.as_ref().map(|(call, cost)| (call, *cost)));
    }
}

impl Llm {
    pub fn choose(host: &Host, choice: &Choice) -> Result<Self> {
        let service = Service::choose(host, host.variable("LLM_PROVIDER").or(choice.provider.as_deref()))?;
        let preferred = choice.preferred_model.as_deref().filter(|model| service.serves(model));
        Self::new(host, service, service.model(host.variable("LLM_MODEL").or(preferred).or(choice.model.as_deref())))
    }

    /// Whether the user has named a provider, or set up the one that needs no naming.
    pub fn is_wanted(host: &Host, choice: &Choice) -> bool {
        host.variable("LLM_PROVIDER").or(choice.provider.as_deref()).is_some() || Service::choose(host, None).is_ok()
    }

    /// The one whose [`Self::full_name`] is `name`, whatever the settings say now.
    pub fn named(host: &Host, name: &str) -> Result<Self> {
        let (provider, model) = name.split_once('/').unwrap_or((name, ""));
        Self::new(host, Service::choose(host, Some(provider))?, model.into())
    }

    fn new(host: &Host, service: &'static Service, model: String) -> Result<Self> {
        let (url, mut headers) = (service.url(host)?, HeaderMap::new());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = host.variable(service.key_variable) {
            let (name, value) = match service.wire {
                Wire::Messages => ("x-api-key".parse()?, key.to_owned()),
                _ => (AUTHORIZATION, format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value).ok().with_context(|| {
                format!("{} has a character that no key has\nhint: copy the key again", service.key_variable)
            })?;
            value.set_sensitive(true);
            headers.insert::<reqwest::header::HeaderName>(name, value);
        }
        if service.wire == Wire::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        // A redirect would take the key elsewhere.
        let client = http::client(&url, Policy::none())?;
        Ok(Self(Arc::new(Inner { service, url, model, headers, client, redactor: Redactor::of(host) })))
    }

    pub fn model(&self) -> &str {
        &self.0.model
    }

    /// With its provider.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.0.service.name, self.0.model)
    }

    pub fn redactor(&self) -> &Redactor {
        &self.0.redactor
    }

    /// Returns the provider's reply as it is, for [`Conversation::hear`].
    pub async fn send(&self, request: &Request, budget: &Budget) -> Result<Value> {
        let Inner { service, model, .. } = &*self.0;
        let price = budget.prices.nearest(model).map(|(price, _)| price);
        ensure!(
            price.is_some() || service.is_local() || !budget.is_capped(),
            "{model} has no known price, so no cap can be kept\n\
             hint: add `[prices.{model:?}]` to your config.toml, with `input` and `output` in dollars per million tokens"
        );
        ensure!(budget.reserve(), "the spending cap is reached\nhint: raise it, or ask again without one");
        let mut reserved = Reserved(budget, None);
        let (mut tries, body) = (0, request.body.to_string());
        let reply = loop {
            tries += 1;
            match self.exchange(body.clone()).await {
                Ok(reply) => break reply,
                Err(setback) => match setback.wait_after(tries) {
                    Some(wait) => tokio::time::sleep(wait).await,
                    None => bail!(self.redactor().text(&setback.explain(&request.server, service))),
                },
            }
        };
        let usage = Meter::usage_of(service.wire, &reply);
        let cost = reply["usage"]["cost"].as_f64().or(price.zip(usage).map(|(price, usage)| price.cost(&usage, 1)));
        reserved.1 = cost.map(|cost| (Call { model: model.clone(), usage }, cost.max(0.0)));
        Ok(reply)
    }

    async fn exchange(&self, body: String) -> Result<Value, Setback> {
        let Inner { url, headers, client, .. } = &*self.0;
        let response = client.post(url.clone()).headers(headers.clone()).body(body).send().await?;
        Setback::sift(response).await
    }
}
