//! Runs work as a graph of content-hashed jobs, once.
//!
//! A command is a *planner*: an async function that adds [`Job`]s to a [`Plan`], awaits the outputs
//! that it needs, and adds more. The graph is never saved. To resume is to plan again and hit the cache.
//!
//! Invariants:
//! - A job's key covers its kind, version, parameters and its inputs' *output* digests, so a job that
//!   reruns to an equal output reruns nothing downstream.
//! - Only an output is cached. A verdict that would repeat, such as a rejection, is an output; an
//!   error or a cancellation is not.
//! - A costly job is claimed by one process, and its output is on disk before anything sees it.
//!
//! Known gap: pools limit one process. Two processes may together run twice as much.

mod dispatcher;
mod event;
mod graph;
mod job;
mod kept;
mod ledger;
mod owner;
mod plan;
mod scheduler;
mod status;
mod worker;

pub use event::{Counts, Event, Observer};
pub use job::{Cost, Failure, Job, Spec, blocking};
pub use owner::Owner;
pub use plan::{Handle, Plan};
pub use scheduler::Scheduler;
pub use status::{FailedJob, Run, RunState, check_ledger, recent_runs};
