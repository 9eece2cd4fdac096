//! A sandbox's one way out: it forwards inference requests to one endpoint, adds the key, counts
//! tokens, and sees outages for itself.
//!
//! Nothing that the agent prints or returns is evidence. An attempt is invalid only if the provider's
//! last word, as the gateway heard it, was an error that the agent did not cause.

mod blame;
mod endpoint;
mod exchange;
mod meter;
mod policy;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use retro_containers::Relay;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::{Budget, Prices, Usage};
pub(crate) use blame::{Blame, blame, message};
pub use endpoint::{Endpoint, Provider};
pub(crate) use endpoint::{PLACEHOLDER_KEY, Variables};
pub(crate) use meter::Meter;
pub(crate) use policy::Wire;

/// How long replies that are under way may take to report their usage, once the agent is gone.
const GRACE: Duration = Duration::from_secs(3);
/// A model may think for minutes without a word, but not for longer.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// What passed through a gateway.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub calls: Vec<Call>,
    /// Requests that the gateway or the provider refused through the agent's own fault, by cause.
    pub refusals: BTreeMap<String, u32>,
    /// Replies that were cut off before they gave their usage.
    pub unmetered: u32,
    /// A hosted tool that the provider ran all the same.
    pub contaminated_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub model: String,
    /// `None` if the server gave none.
    pub usage: Option<Usage>,
}

impl Call {
    pub fn cost(&self, prices: &Prices) -> Option<f64> {
        prices.cost(&self.model, self.usage.as_ref()?)
    }
}

impl Traffic {
    pub fn usage(&self) -> Option<Usage> {
        self.calls.iter().map(|call| call.usage).sum()
    }

    pub fn cost(&self, prices: &Prices) -> Option<f64> {
        self.calls.iter().try_fold(0.0, |sum, call| Some(sum + call.cost(prices)?))
    }
}

/// What one attempt may ask for.
#[derive(Clone)]
pub struct Allowance {
    pub endpoint: Endpoint,
    /// The first is the main one, and the others are helpers.
    pub models: Vec<String>,
    pub budget: Arc<Budget>,
    pub max_cost: Option<f64>,
}

/// Why the gateway stopped the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    AttemptCap,
    EvaluationCap,
    /// There is an outage that will not pass.
    Hopeless,
}

pub(crate) struct Evidence {
    pub traffic: Traffic,
    pub halt: Option<Halt>,
    pub outage: Option<String>,
}

pub(crate) struct Gateway {
    shared: Arc<Shared>,
    _close_on_drop: DropGuard,
}

struct Shared {
    allowance: Allowance,
    client: reqwest::Client,
    log: Mutex<Log>,
    stop_agent: CancellationToken,
    closed: CancellationToken,
    exchanges: TaskTracker,
}

#[derive(Default)]
struct Log {
    traffic: Traffic,
    spent: f64,
    halt: Option<Halt>,
    /// Cleared by any later answer for the same or the main model.
    outages: BTreeMap<String, String>,
    account_errors_in_a_row: u32,
    have_answered: BTreeSet<String>,
    /// When each exchange that is under way last heard from the provider.
    in_flight: HashMap<u64, Instant>,
    begun: u64,
}

impl Gateway {
    pub fn open(allowance: Allowance) -> Result<(Self, Relay)> {
        let (log, stop_agent, closed, exchanges) = Default::default();
        let client = allowance.endpoint.client()?.clone();
        let shared = Arc::new(Shared { allowance, client, log, stop_agent, closed, exchanges });
        let (connections, mut incoming) = mpsc::unbounded_channel();
        let relay = Relay { connections, stop: shared.stop_agent.clone() };
        let gateway = Self { shared: shared.clone(), _close_on_drop: shared.closed.clone().drop_guard() };
        tokio::spawn(async move {
            while let Some(connection) = incoming.recv().await {
                let (shared, closed) = (shared.clone(), shared.closed.clone());
                let service = service_fn(move |request| {
                    let answer = exchange::answer(shared.clone(), request);
                    async { Ok::<_, Infallible>(answer.await) }
                });
                tokio::spawn(closed.run_until_cancelled_owned(
                    http1::Builder::new().serve_connection(TokioIo::new(connection), service),
                ));
            }
        });
        Ok((gateway, relay))
    }

    /// `timed_out_after` is the agent's time, if that ran out. A helper model's outage counts only if
    /// the agent did not end well.
    pub async fn close(self, ended_well: bool, timed_out_after: Option<Duration>) -> Evidence {
        let Shared { allowance, exchanges, closed, .. } = &*self.shared;
        let (halt, outage) = {
            let log = self.shared.log();
            let counts = |model: &String| !ended_well || allowance.models.first() == Some(model);
            let stall = timed_out_after.filter(|_| log.halt.is_none()).and_then(|time| {
                let silence = log.in_flight.values().map(Instant::elapsed).min()?;
                let cause = || format!("{} was silent for the last {} s", allowance.endpoint.name(), silence.as_secs());
                (silence >= LONGEST_SILENCE.min(time / 2)).then(cause)
            });
            (log.halt, log.outages.iter().find(|(model, _)| counts(model)).map(|(_, cause)| cause.clone()).or(stall))
        };
        exchanges.close();
        let _ = tokio::time::timeout(GRACE, exchanges.wait()).await;
        closed.cancel();
        exchanges.wait().await;
        Evidence { traffic: std::mem::take(&mut self.shared.log().traffic), halt, outage }
    }
}

impl Shared {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn halt(&self, log: &mut Log, why: Halt) {
        log.halt.get_or_insert(why);
        self.stop_agent.cancel();
    }
}

impl Log {
    fn note_refusal(&mut self, cause: &str) {
        const MOST_CAUSES: usize = 20;
        let refusals = &mut self.traffic.refusals;
        if refusals.len() < MOST_CAUSES || refusals.contains_key(cause) {
            *refusals.entry(cause.to_owned()).or_default() += 1;
        }
    }
}
