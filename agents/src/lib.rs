//! Coding agents: what defines one, and how one is run in a sandbox.

mod agent;
mod definition;
mod launch;

pub use agent::{Agent, Kind, Process, PromptMode};
pub use launch::{Ending, Launch, Work};
