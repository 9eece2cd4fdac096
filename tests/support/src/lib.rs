//! What the suites and benchmarks share.

mod batch;
mod crew;
mod engine;
mod logs;
mod model;
mod registry;
mod timing;
mod wires;
mod world;

pub use batch::*;
pub use crew::CREW;
pub use engine::FakeEngine;
pub use logs::*;
pub use model::{KEY, Model, Reply, Request, Tokens};
pub use registry::Registry;
pub use timing::{median, side_by_side, timed};
pub use world::*;
