//! Lessons from sessions, and the places where agents read them.
//!
//! ```text
//! rounds ─┬─ mine ─────────── index ── mined/, memories/
//!         ├─ friction ─ answer ─────── playbook.txt, CLAUDE.md
//!         └─ tally ─────────────────── hypoGen/
//! ```
//!
//! Invariants:
//! - A lesson comes from what the user said and the agent did. No tool output is shown to a model.
//! - Each lesson knows when its last session ended, so that a benchmark can withhold it from older tasks.
//! - Nothing that a model wrote or a server sent is run.
//! - In a project, only [`Project::write`] changes a file.

mod front_matter;
pub mod hypotheses;
pub mod memory;
pub mod mining;
pub mod playbook;
mod project;
mod screen;
mod sessions;
pub mod skills;
mod text;

pub use project::{Project, ProjectSettings};
pub use sessions::{Reach, Session, Study};
