//! Coding agents: what defines one, how it is run in a sandbox, what its logs say, and what its model calls cost.

mod agent;
mod clis;
mod definition;
mod gateway;
pub mod hooks;
mod host;
mod http;
mod launch;
mod prices;
pub mod secrets;
pub mod sessions;

pub use agent::{Access, Agent, Kind, Process, PromptMode, Toolbox};
pub use clis::{Cli, Download, Found, Installed, Package, Turn};
pub use definition::Dockerfile;
pub use gateway::{Allowance, Budget, Call, Endpoint, Journal, Provider, Traffic};
pub use host::Host;
pub use launch::{Ending, Interruption, Launch, Work};
pub use prices::{Basis, Price, Prices, Usage};
