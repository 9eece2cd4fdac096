//! Content addressed by SHA-256, and the atomic writing of the archive's readable files.
//!
//! An object is checked against its digest on every read. One that fails is removed and reported
//! as [`Error::Damaged`], which tells the scheduler to run again the job that made it. That is why
//! a write needs no `fsync` unless it is costly to repeat ([`Store::persist`]).

mod digest;
mod error;
mod lease;
mod objects;
mod readable;
mod staged;
mod streams;
mod tree;

pub use digest::{Digest, canonical_json};
pub use error::{At, Error, Result};
pub use lease::Lease;
pub use objects::{Object, Store, spread_out};
pub use readable::{Folder, read_json};
pub use staged::{Staged, replace_users_file};
pub use streams::{Incoming, Outgoing};
pub use tree::{Changes, Entry, Kind, Tree, TreeId};
