//! What the suites and benchmarks share.

mod engine;
mod model;
mod registry;
mod wires;
mod world;

pub use engine::FakeEngine;
pub use model::{KEY, Model, Reply, Request, Tokens};
pub use registry::Registry;
pub use world::*;
