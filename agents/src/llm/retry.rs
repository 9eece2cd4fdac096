//! What went wrong with a request, and whether to ask again.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::providers::Service;
use crate::gateway::{Blame, blame, message};
use crate::http;

const TRIES: u32 = 4;
/// A provider that asks for more has more than a hiccup.
const LONGEST_WAIT: Duration = Duration::from_mins(2);
const LARGEST_REPLY: usize = 16 << 20;

pub(super) struct Setback {
    blame: Blame,
    cause: String,
    asked_wait: Option<Duration>,
}

impl From<reqwest::Error> for Setback {
    fn from(error: reqwest::Error) -> Self {
        Self::of_provider(format!("cannot be reached: {}", http::cause(error)))
    }
}

impl Setback {
    /// The reply, unless it is an error. Some providers send those with the status 200.
    pub async fn sift(mut response: Response) -> Result<Value, Self> {
        let (status, asked_wait, mut body) = (response.status(), asked_wait(response.headers()), Vec::new());
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() > LARGEST_REPLY {
                return Err(Self::of_provider(format!("sent more than {} MiB", LARGEST_REPLY >> 20)));
            }
        }
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error =
            [&reply["error"], &reply[0]["error"], &reply["choices"][0]["error"]].into_iter().find(|it| !it.is_null());
        if status.is_success() && error.is_none() {
            let excerpt: String = String::from_utf8_lossy(&body).chars().take(100).collect();
            let is_reply = reply["choices"][0].is_object() || reply["content"].is_array();
            return if is_reply {
                Ok(reply)
            } else {
                Err(Self { blame: Blame::Account, cause: format!("sent no reply, but {excerpt:?}"), asked_wait })
            };
        }
        let error = error.unwrap_or_default();
        let inner_status = error["code"].as_u64().filter(|_| status.is_success()).and_then(|code| code.try_into().ok());
        let status = inner_status.unwrap_or(status.as_u16());
        let blame = if status == 409 || status == 402 && asked_wait.is_some() {
            Blame::Provider
        } else {
            blame(status, error, false)
        };
        Err(Self { blame, cause: format!("answered {status}: {:.500}", message(error)), asked_wait })
    }

    pub fn wait_after(&self, tries: u32) -> Option<Duration> {
        let wait = self.asked_wait.unwrap_or(Duration::from_millis(250 << tries));
        (self.blame == Blame::Provider && tries < TRIES && wait <= LONGEST_WAIT).then_some(wait)
    }

    pub fn explain(&self, server: &str, service: &Service) -> String {
        let hint = match (self.blame, self.asked_wait) {
            (Blame::Provider, Some(wait)) if wait > LONGEST_WAIT => {
                format!("it asks for a wait of {} s", wait.as_secs())
            }
            (Blame::Provider, _) => "try again later".into(),
            (Blame::Account, _) => format!(
                "check {}, its credit, LLM_MODEL, and the path in {}",
                service.key_variable, service.url_variable
            ),
            (Blame::Agent, _) => "choose a model that takes tools and long prompts with LLM_MODEL".into(),
        };
        format!("{server} {}\nhint: {hint}", self.cause.trim_end_matches([':', ' ']))
    }

    fn of_provider(cause: String) -> Self {
        Self { blame: Blame::Provider, cause, asked_wait: None }
    }
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || DateTimeParser::new().parse_timestamp(text("retry-after")?).ok();
    let until = |date: Timestamp| date.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    number("retry-after-ms", 0.001).or(number("retry-after", 1.0)).or_else(|| date().map(until))
}
