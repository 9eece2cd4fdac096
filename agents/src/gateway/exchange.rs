//! One request and its reply.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderMap};
use hyper::{Request, Response, StatusCode};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::blame::{self, Blame};
use super::meter::Meter;
use super::policy::{self, Wire};
use super::{Call, Halt, Shared};
use crate::http;

type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

const LARGEST_REQUEST: usize = 64 << 20;
/// After this many refusals of the account, the agent is spared its own minutes of retrying.
const HOPELESS_AFTER: u32 = 3;
/// An agent with more requests under way has brought a rate limit on itself.
const MOST_AT_ONCE: usize = 32;

/// By the start of their names. Any other, such as an organisation's, could make the key be refused.
const REQUEST_HEADERS: [&str; 15] = [
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "openai-beta",
    "originator",
    "session-id",
    "session_id",
    "thread-id",
    "user-agent",
    "x-app",
    "x-claude-code-",
    "x-client-request-id",
    "x-codex-",
    "x-openai-internal-codex-",
    "x-stainless-",
];
const REPLY_HEADERS: [&str; 8] = [
    "anthropic-ratelimit-",
    "content-type",
    "request-id",
    "retry-after",
    "x-codex-",
    "x-ratelimit-",
    "x-request-id",
    "x-should-retry",
];

pub(super) async fn answer(shared: Arc<Shared>, request: Request<Incoming>) -> Reply {
    let (exchange, upstream) = match admit(&shared, request).await {
        Ok(admitted) => admitted,
        Err((status, cause)) => return error_reply(status, &cause),
    };
    // A task of its own, so that a reply is metered even if the agent hangs up on it.
    let (reply, replied) = oneshot::channel();
    shared.exchanges.spawn(shared.closed.clone().run_until_cancelled_owned(exchange.run(upstream, reply)));
    replied.await.unwrap_or_else(|_| error_reply(StatusCode::SERVICE_UNAVAILABLE, "the attempt is over"))
}

async fn admit(
    shared: &Arc<Shared>,
    request: Request<Incoming>,
) -> Result<(Exchange, reqwest::RequestBuilder), (StatusCode, String)> {
    let (allowance, (head, body)) = (&shared.allowance, request.into_parts());
    let refuse = |status, cause: String| {
        shared.log().note_refusal(&cause);
        (status, cause)
    };
    let (method, path) = (&head.method, head.uri.path());
    let wire = policy::route(allowance.endpoint.provider(), method, path)
        .ok_or_else(|| refuse(StatusCode::NOT_FOUND, format!("{method} {path:.80} is not an inference request")))?;
    let body = Limited::new(body, LARGEST_REQUEST).collect().await;
    let body =
        body.map_err(|_| refuse(StatusCode::PAYLOAD_TOO_LARGE, "the request is cut short, or over 64 MiB".into()))?;
    let request =
        policy::admit(wire, &allowance.models, &body.to_bytes()).map_err(|it| refuse(StatusCode::BAD_REQUEST, it))?;
    if shared.is_capped() && !allowance.budget.prices.knows(&request.billed_as) {
        return Err(refuse(StatusCode::BAD_REQUEST, format!("{} has no known price", request.billed_as)));
    }

    let mut log = shared.log();
    if allowance.max_cost.is_some_and(|cap| log.spent >= cap) {
        shared.halt(&mut log, Halt::AttemptCap);
    } else if log.halt.is_none() && !allowance.budget.reserve() {
        shared.halt(&mut log, Halt::EvaluationCap);
    }
    if log.halt.is_some() {
        return Err((StatusCode::PAYMENT_REQUIRED, "the attempt is being stopped".into()));
    }
    log.begun += 1;
    let id = log.begun;
    log.in_flight.insert(id, Instant::now());
    let upstream = allowance.endpoint.post(&shared.client, path, head.uri.query() == Some("beta=true"));
    let upstream = upstream.headers(only(&head.headers, &REQUEST_HEADERS)).body(request.body);
    let is_flood = log.in_flight.len() > MOST_AT_ONCE;
    Ok((
        Exchange {
            shared: shared.clone(),
            id,
            model: request.billed_as,
            wire,
            is_flood,
            meter: None,
            is_settled: false,
        },
        upstream,
    ))
}

struct Exchange {
    shared: Arc<Shared>,
    id: u64,
    model: String,
    wire: Wire,
    is_flood: bool,
    /// From the start of a successful reply.
    meter: Option<Meter>,
    is_settled: bool,
}

impl Exchange {
    async fn run(mut self, upstream: reqwest::RequestBuilder, reply: oneshot::Sender<Reply>) {
        let mut response = match upstream.send().await {
            Ok(response) => response,
            Err(error) => {
                self.settle(Some((Blame::Provider, format!("cannot be reached: {}", http::cause(error)))));
                return drop(reply.send(error_reply(StatusCode::BAD_GATEWAY, "the provider cannot be reached")));
            }
        };
        let (status, headers) = (response.status(), only(response.headers(), &REPLY_HEADERS));
        let with_head = |body| {
            let mut reply = Response::new(body);
            (*reply.status_mut(), *reply.headers_mut()) = (status, headers.clone());
            reply
        };
        if !status.is_success() {
            let text = self.shared.allowance.endpoint.redact(&response.text().await.unwrap_or_default());
            let body = serde_json::from_str(&text).unwrap_or_else(|_| json!({"error": text}));
            self.settle(Some(self.fault(status, body.get("error").unwrap_or(&body))));
            return drop(reply.send(with_head(whole(text))));
        }

        let (chunks, mut queued) = mpsc::channel(64);
        let _ = reply.send(with_head(StreamBody::new(stream::poll_fn(move |it| queued.poll_recv(it))).boxed_unsync()));
        let is_stream = headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        loop {
            self.shared.log().in_flight.entry(self.id).and_modify(|heard| *heard = Instant::now());
            let meter = self.meter.get_or_insert_with(|| Meter::new(self.wire, is_stream));
            let chunk = response.chunk().await;
            match &chunk {
                Ok(Some(bytes)) => meter.feed(bytes),
                Ok(None) => meter.finish(),
                Err(_) => {}
            }
            // Before the agent sees the end, so that its next request finds this one paid.
            if meter.is_done {
                let error = meter.error.clone();
                self.settle(error.map(|error| self.fault(status, &error)));
            } else if !matches!(chunk, Ok(Some(_))) {
                self.settle(Some((Blame::Provider, "cut a reply off halfway".into())));
            }
            let Some(chunk) = chunk.transpose() else { return };
            let is_broken = chunk.is_err();
            let _ = chunks.send(chunk.map(Frame::data).map_err(io::Error::other)).await;
            if is_broken {
                return;
            }
        }
    }

    fn fault(&self, status: StatusCode, error: &Value) -> (Blame, String) {
        let blame = match blame::blame(status.as_u16(), error, self.shared.log().have_answered.contains(&self.model)) {
            Blame::Provider if self.is_flood && status == StatusCode::TOO_MANY_REQUESTS => Blame::Agent,
            blame => blame,
        };
        let message = self.shared.allowance.endpoint.redact(blame::message(error));
        let message = message.lines().next().unwrap_or_default();
        let what =
            if status.is_success() { "failed in mid-reply".into() } else { format!("answered {}", status.as_u16()) };
        (blame, format!("{what}: {message:.200}"))
    }

    /// Records how the exchange ended, the first time that it is called.
    fn settle(&mut self, mut fault: Option<(Blame, String)>) {
        if !self.pay(fault.is_none()) || self.wire == Wire::CountTokens {
            return;
        }
        let (shared, mut log) = (&self.shared, self.shared.log());
        let endpoint = &shared.allowance.endpoint;
        if fault.is_none() && shared.is_capped() && self.meter.as_ref().is_some_and(|it| it.usage().is_none()) {
            fault = Some((Blame::Account, "reports no usage, so no cap can be kept".into()));
            log.account_errors_in_a_row = HOPELESS_AFTER;
        }
        let model = self.model.split('+').next().unwrap_or_default();
        let is_main = shared.allowance.models.first().is_some_and(|main| main == model);
        match fault {
            Some((Blame::Account, cause)) => {
                let hint = format!("check {}, its credit, and that it may use {model}", endpoint.key_variable);
                log.outages.insert(model.into(), format!("{} {cause}\nhint: {hint}", endpoint.name()));
                log.account_errors_in_a_row += u32::from(is_main);
                if log.account_errors_in_a_row >= HOPELESS_AFTER {
                    shared.halt(&mut log, Halt::Hopeless);
                }
            }
            Some((Blame::Provider, cause)) => {
                let hint = "run the same command again later, with a lower -j if it is a rate limit";
                log.outages.insert(model.into(), format!("{} {cause}\nhint: {hint}", endpoint.name()));
            }
            answered => {
                log.outages.retain(|other, _| other != model && !is_main);
                log.account_errors_in_a_row = 0;
                match answered {
                    Some((_, cause)) => log.note_refusal(&format!("the provider {cause}")),
                    None => drop(log.have_answered.insert(self.model.clone())),
                }
            }
        }
    }

    /// Returns false if it has been paid for before.
    fn pay(&mut self, is_whole: bool) -> bool {
        if std::mem::replace(&mut self.is_settled, true) {
            return false;
        }
        let meter = self.meter.as_ref().filter(|_| self.wire != Wire::CountTokens);
        let call = meter.map(|meter| Call { model: self.model.clone(), usage: meter.usage() });
        let call = call.filter(|call| is_whole || call.usage.is_some());
        let budget = &self.shared.allowance.budget;
        let cost = call.as_ref().and_then(|call| call.cost(&budget.prices));
        budget.settle(call.as_ref().zip(cost));
        let mut log = self.shared.log();
        log.in_flight.remove(&self.id);
        log.spent += cost.unwrap_or(0.0);
        log.traffic.unmetered += u32::from(meter.is_some() && call.is_none());
        log.traffic.calls.extend(call);
        if let Some(tool) = meter.and_then(|meter| meter.hosted_tool.clone()) {
            log.traffic.contaminated_by = Some(tool);
        }
        true
    }
}

/// One that is given up is still paid for, as far as it got.
impl Drop for Exchange {
    fn drop(&mut self) {
        self.pay(false);
    }
}

impl Shared {
    fn is_capped(&self) -> bool {
        self.allowance.max_cost.is_some() || self.allowance.budget.is_capped()
    }
}

fn only(headers: &HeaderMap, allowed: &[&str]) -> HeaderMap {
    let is_allowed = |name: &str| name == "accept" || allowed.iter().any(|start| name.starts_with(start));
    headers
        .iter()
        .filter(|(name, _)| is_allowed(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn whole(text: String) -> UnsyncBoxBody<Bytes, io::Error> {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}

/// In a shape that the clients of both providers read.
fn error_reply(status: StatusCode, cause: &str) -> Reply {
    let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
    let body = json!({"type": "error", "error": {"type": kind, "message": format!("retro's gateway: {cause}")}});
    let reply = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    reply.body(whole(body.to_string())).expect("its parts are valid")
}
