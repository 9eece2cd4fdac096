//! The session archive, as jobs.
//!
//! `capture` copies a host's log to `raw/`. `normalize` reads that once, and writes its events, its
//! transcript and a small [`Facts`] blob. `lineage` finds the forks, and `catalog` turns all facts into
//! the catalog and the signals.
//!
//! Invariants:
//! - No byte that reached `raw/` is lost: a file there only grows, or moves to `raw-revisions/`.
//! - Only `capture` reads a host's folders, so a session outlives its source.
//! - Rules, annotations and projects are applied to facts. Changing them reads no log.

pub mod analysis;
pub mod answer;
pub mod catalog;
mod cues;
mod dates;
pub mod import;
mod layout;
mod normalize;
mod pushback;
pub mod repo_state;
mod rollout;
pub mod rounds;
pub mod signals;
mod survey;
mod transcript;

use std::path::PathBuf;
use std::sync::Arc;

use retro_agents::Prices;
use serde::Serialize;

pub use dates::parse_time;
pub use layout::{Key, Layout};
pub use normalize::{Archived, Facts, Rendering};
pub use pushback::{Pushback, rejects};
pub use rollout::Rollout;
pub use survey::{Refresh, Sessions, Survey, archived, extension_logs};

/// The user's settings that decide what is derived from the logs.
#[derive(Clone)]
pub struct Preferences {
    pub prices: Arc<Prices>,
    pub policy: catalog::Policy,
    pub home: PathBuf,
    pub temp_folder: Option<PathBuf>,
}

/// Something that could not be done, while the rest was.
#[derive(Clone, Serialize)]
pub struct Problem {
    /// A session's key, a folder or an extension.
    pub subject: String,
    pub error: String,
}

impl Problem {
    pub fn new(subject: impl ToString, error: impl ToString) -> Self {
        Self { subject: subject.to_string(), error: error.to_string() }
    }
}
