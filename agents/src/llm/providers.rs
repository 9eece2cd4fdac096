//! Who can answer, and how the user says which.

use anyhow::{Context, Result, bail};
use reqwest::Url;

use crate::Host;
use crate::gateway::Wire;

pub(super) struct Service {
    pub name: &'static str,
    pub key_variable: &'static str,
    pub url_variable: &'static str,
    usual_url: &'static str,
    usual_model: &'static str,
    pub wire: Wire,
    /// The request's field that limits the reply.
    pub limit_field: &'static str,
}

const COMMONSTACK: Service = Service {
    name: "commonstack",
    key_variable: "COMMONSTACK_API_KEY",
    url_variable: "COMMONSTACK_API_URL",
    usual_url: "https://api.commonstack.ai/v1",
    usual_model: "openai/gpt-5.2",
    wire: Wire::Chat,
    limit_field: "max_tokens",
};

const LOCAL: Service = Service {
    name: "local",
    key_variable: "LLM_API_KEY",
    url_variable: "LLM_BASE_URL",
    usual_url: "",
    usual_model: "default",
    ..COMMONSTACK
};

const SERVICES: [Service; 6] = [
    COMMONSTACK,
    Service {
        name: "openai",
        key_variable: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        usual_url: "https://api.openai.com/v1",
        usual_model: "gpt-6.1-terra",
        wire: Wire::Chat,
        limit_field: "max_completion_tokens",
    },
    Service {
        name: "anthropic",
        key_variable: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        usual_url: "https://api.anthropic.com",
        usual_model: "claude-sonnet-5-6",
        wire: Wire::Messages,
        limit_field: "max_tokens",
    },
    Service {
        name: "gemini",
        key_variable: "GEMINI_API_KEY",
        url_variable: "GEMINI_BASE_URL",
        usual_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        usual_model: "gemini-4-hydrogen",
        wire: Wire::Chat,
        limit_field: "max_tokens",
    },
    Service {
        name: "openrouter",
        key_variable: "OPENROUTER_API_KEY",
        url_variable: "OPENROUTER_BASE_URL",
        usual_url: "https://openrouter.ai/api/v1",
        usual_model: "openai/gpt-6.2-sol",
        wire: Wire::Chat,
        limit_field: "max_completion_tokens",
    },
    LOCAL,
];

impl Service {
    /// A key that is there for an agent is no reason to send its provider anything else.
    pub fn choose(host: &Host, named: Option<&str>) -> Result<&'static Self> {
        let unnamed = if LOCAL.is_set_up(host) { LOCAL.name } else { COMMONSTACK.name };
        let name = named.unwrap_or(unnamed).trim().to_lowercase();
        let Some(service) = SERVICES.iter().find(|service| service.name == name) else {
            bail!("there is no LLM provider {name:?}\nhint: name one of {}", SERVICES.map(|it| it.name).join(", "));
        };
        if service.is_set_up(host) {
            return Ok(service);
        }
        let needed = if service.is_local() { service.url_variable } else { service.key_variable };
        let other = SERVICES.iter().find(|other| other.is_set_up(host)).map_or("NAME", |other| other.name);
        bail!("the LLM provider {name} is not set up\nhint: set {needed}, or choose another with LLM_PROVIDER={other}")
    }

    pub fn is_local(&self) -> bool {
        self.name == LOCAL.name
    }

    /// The address may be given with or without its last part.
    pub fn url(&self, host: &Host) -> Result<Url> {
        let route = if self.wire == Wire::Messages { "/v1/messages" } else { "/chat/completions" };
        let url = Url::parse(host.variable(self.url_variable).unwrap_or(self.usual_url)).ok();
        let mut url = url.filter(|url| url.scheme().starts_with("http")).with_context(|| {
            format!("{} is not a URL\nhint: write it like http://127.0.0.1:8080/v1", self.url_variable)
        })?;
        url.set_path(&format!("{}{route}", url.path().trim_end_matches('/').trim_end_matches(route)));
        Ok(url)
    }

    pub fn model(&self, named: Option<&str>) -> String {
        let model = named.unwrap_or(self.usual_model);
        let maker = match model {
            _ if !self.usual_model.contains('/') || model.contains('/') => "",
            _ if model.starts_with("gpt-") => "openai/",
            _ if model.contains("claude") => "anthropic/",
            _ => "",
        };
        format!("{maker}{model}")
    }

    /// A router serves every maker's models, and a maker its own.
    pub fn serves(&self, model: &str) -> bool {
        self.usual_model.contains('/') || self.usual_model.split('-').next() == model.split('-').next()
    }

    fn is_set_up(&self, host: &Host) -> bool {
        host.variable(self.url_variable).is_some() || !self.is_local() && host.variable(self.key_variable).is_some()
    }
}
