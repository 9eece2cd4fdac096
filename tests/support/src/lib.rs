//! What the suites and benchmarks share.

mod model;
mod wires;
mod world;

pub use model::{KEY, Model, Reply, Request, Tokens};
pub use world::*;
