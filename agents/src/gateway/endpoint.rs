//! Where a gateway's requests go, and with which key.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Url};
use retro_containers::RELAY_PORT;
use serde::{Deserialize, Serialize};

use crate::{Host, http};

/// What a sandbox has in place of a key.
pub(crate) const PLACEHOLDER_KEY: &str = "added-by-the-gateway";

/// A family of APIs, whoever serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Anthropic,
    OpenAi,
}

impl Provider {
    pub(crate) fn of_model(model: &str) -> Self {
        if model.starts_with("claude") { Self::Anthropic } else { Self::OpenAi }
    }

    /// The part of a path that this provider's clients expect in their base URL.
    fn prefix(self) -> &'static str {
        match self {
            Self::Anthropic => "",
            Self::OpenAi => "/v1",
        }
    }

    pub(crate) fn usual_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
        }
    }

    /// The gateway's base URL, in a sandbox.
    pub(crate) fn sandbox_url(self) -> String {
        format!("http://127.0.0.1:{RELAY_PORT}{}", self.prefix())
    }

    /// The variables that its usual clients read.
    pub(crate) fn variables(self) -> Variables {
        match self {
            Self::Anthropic => {
                Variables { url: "ANTHROPIC_BASE_URL", key: "ANTHROPIC_API_KEY", token: "ANTHROPIC_AUTH_TOKEN" }
            }
            Self::OpenAi => Variables { url: "OPENAI_BASE_URL", key: "OPENAI_API_KEY", token: "CODEX_API_KEY" },
        }
    }

    pub(crate) fn sandbox_env(self) -> [(String, String); 2] {
        let Variables { url, key, .. } = self.variables();
        [(url.into(), self.sandbox_url()), (key.into(), PLACEHOLDER_KEY.into())]
    }
}

/// The names of the variables that hold an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Variables {
    pub url: &'static str,
    pub key: &'static str,
    /// Used if there is no key, and always as a bearer token.
    pub token: &'static str,
}

/// It has neither `Debug` nor `Serialize`, so the key cannot stray into a log or the store.
#[derive(Clone)]
pub struct Endpoint {
    provider: Provider,
    base: Url,
    key: String,
    pub(crate) key_variable: &'static str,
    authorization: (HeaderName, HeaderValue),
    client: Arc<OnceLock<Client>>,
}

impl Endpoint {
    pub(crate) fn of(host: &Host, provider: Provider, names: Variables) -> Result<Self> {
        let default = provider.usual_url();
        let base = Url::parse(host.variable(names.url).unwrap_or(default)).ok();
        let base = base.filter(|url| url.scheme().starts_with("http"));
        let base = base.with_context(|| format!("{} is not a URL\nhint: write it like {default}", names.url))?;
        let (key_variable, key) =
            [names.key, names.token].into_iter().find_map(|name| Some((name, host.variable(name)?))).with_context(
                || format!("there is no key for its model\nhint: set {}; the key never enters a sandbox", names.key),
            )?;
        let (header, value) = match provider {
            Provider::Anthropic if key_variable == names.key => (HeaderName::from_static("x-api-key"), key.to_owned()),
            _ => (AUTHORIZATION, format!("Bearer {key}")),
        };
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| anyhow!("{key_variable} has a character that no key has\nhint: copy the key again"))?;
        value.set_sensitive(true);
        Ok(Self {
            provider,
            base,
            key: key.into(),
            key_variable,
            authorization: (header, value),
            client: Arc::default(),
        })
    }

    /// For messages.
    pub fn name(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub(crate) fn provider(&self) -> Provider {
        self.provider
    }

    pub(crate) fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        // A redirect would take the key elsewhere.
        let client = http::client(&self.base, Policy::none())?;
        Ok(self.client.get_or_init(|| client))
    }

    /// `path` is as the sandbox asked for it.
    pub(crate) fn post(&self, client: &Client, path: &str, beta: bool) -> RequestBuilder {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", self.base.path().trim_end_matches('/'), &path[self.provider.prefix().len()..]));
        if beta {
            url.query_pairs_mut().append_pair("beta", "true");
        }
        client.post(url).header(&self.authorization.0, &self.authorization.1)
    }

    /// Some servers repeat a key that they refuse. One too short to be a secret is left.
    pub(crate) fn redact(&self, text: &str) -> String {
        if self.key.len() < 8 { text.to_owned() } else { text.replace(&self.key, "[key]") }
    }
}
