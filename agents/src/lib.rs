//! Coding agents: what defines one, how it is run in a sandbox, what its logs say, and what its model calls cost.

mod agent;
mod budget;
mod clis;
mod definition;
mod gateway;
pub mod ghostlab;
pub mod hooks;
mod host;
pub mod http;
mod launch;
pub mod llm;
mod prices;
mod roles;
pub mod secrets;
pub mod sessions;

pub use agent::{Access, Agent, Kind, Process, PromptMode, Toolbox};
pub use budget::{Account, Budget};
pub use clis::{Cli, Download, Found, Installed, Package, Turn};
pub use definition::Dockerfile;
pub use gateway::{Allowance, Call, Endpoint, Provider, Traffic};
pub use host::Host;
pub use launch::{Ending, Interruption, Launch, OUTPUT, Work};
pub use prices::{Basis, Price, Prices, Usage};
pub use roles::{ROLES, Role};
