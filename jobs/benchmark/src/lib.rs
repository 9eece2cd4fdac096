//! The benchmark's stages, each a planner that adds jobs and publishes what they return.
//!
//! ```text
//! select    scan ─────────────────────────────────────── selection.json
//! bundle    bundle ───────────────────────────────────── sources/
//! build     bundle ─ split ─ probe ─ validate ────────── builds/, tasks/
//! run       agent ─ diff ─ score ─────────────────────── evals/
//! ```
//!
//! Publishing is idempotent and happens on every run, so a run that is killed between a job and its
//! files leaves no gap.

mod attempt;
mod build;
mod bundle;
mod evaluation;
mod image;
mod report;
mod run;
mod select;
mod show;
mod taskset;

pub use attempt::{Attempt, AttemptStatus};
pub use build::{Build, BuildOptions, build};
pub use bundle::{Bundles, bundle};
pub use report::{AgentResults, Results, TaskResults, report};
pub use run::{RunOptions, run};
pub use select::{SelectOptions, Selection, select};
pub use show::{Overview, TaskOverview, show};
pub use taskset::{Record, Taskset};

use retro_orchestrator::Cost;

/// Every job that starts a container shares one pool.
const IN_CONTAINER: Cost = Cost::Costly { pool: "container" };
