//! Sealed sandboxes on a container engine.
//!
//! A [`Sandbox`] has no network, no host mounts and no secrets. Its commands run as a user without
//! privileges, within [`Limits`], and write only to memory. The host talks to the *guest*, its PID 1,
//! over the container's attach stream, so any image works on a local or remote engine.
//!
//! An error is either [`Wrecked`], which what ran in the sandbox can cause, or comes from outside.
//! Scores depend on that difference.

mod blueprint;
mod command;
mod container;
mod copies;
mod engine;
mod files;
mod guest_layer;
mod image;
mod inventory;
mod layer;
#[path = "../guest/src/protocol.rs"]
mod protocol;
mod proxy;
mod relay;
mod sandbox;
mod script;
mod stream;

pub use blueprint::{Blueprint, Limits, MOVED_ROOT, Mask, moved};
pub use command::{Command, Finished, last_lines};
pub use copies::{Copies, ImageCopy};
pub use engine::{Engine, EngineInfo, Ownership, configured_endpoint};
pub use files::Files;
pub use guest_layer::GUEST_PATH;
pub use image::Image;
pub use inventory::OwnImage;
pub use layer::{ImageBuild, LayerFile, LayerName};
pub use protocol::{CACHE, Exit, RELAY_PORT, ROOT, SEED, USER};
pub use proxy::{AllowedHost, HOST_LOOPBACK, Network, Obstacles, Proxy};
pub use relay::Relay;
pub use sandbox::{Grants, HOME, Sandbox, Venue, WORKSPACE, Wrecked};
pub use script::{PORTABLE_GUEST, Player, Script, confinement};
