//! The logs that coding agents leave, as one kind of event.
//!
//! A [`Source`] finds one program's logs and reads them. Nothing outside `hosts` knows a log's format.
//! Reading is a stream: an [`Event`] borrows from its row, so memory does not follow a log's size.

mod action;
mod edits;
mod emitter;
mod event;
mod hosts;
mod json;
mod lineage;
mod log;
pub mod normalized;
mod rows;
mod typed;

pub use action::Action;
pub use edits::{Change, FileEdit};
pub use emitter::{Depth, Reading};
pub use event::{About, Body, Call, Event, Kind, Outcome, Spend};
pub use hosts::{SOURCES, Source, agent_named, host_named};
pub use json::Json;
pub use lineage::{Inheritance, Kin, Mark, inherited};
pub use log::{Found, Hints, Log, LogFile, Stamp, files_below, is_session_id, slug};
