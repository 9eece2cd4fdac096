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
//!   Neither needs the ledger.
//! - A run holds a lease on the store, unless it waits for space, and a clean-up holds the only one.
//!
//! Known gap: pools limit one process. Two processes may together run twice as much.

pub mod cache;
mod claim;
mod dispatcher;
mod event;
mod graph;
pub mod history;
mod job;
mod key;
mod ledger;
mod outlook;
mod owner;
mod patience;
mod plan;
mod recorder;
mod scheduler;
mod worker;

pub use event::{Counts, Entry, Event, Observer, RunId, StageEnd};
pub use job::{Audience, Cost, Failure, Job, Outage, Spec, Trace, blocking, is_damage, is_disk_full};
pub use owner::Owner;
pub use plan::{Handle, Plan, Reporter};
pub use scheduler::{Invocation, Scheduler};
