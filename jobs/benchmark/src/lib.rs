//! The benchmark's stages, each a planner that adds jobs and publishes what they return.
//!
//! ```text
//! select    scan, trail ─ prove ──────────────────────── selection.json
//! bundle    bundle ───────────────────────────────────── sources/
//! build     bundle ─ split ─ detect ─ environment ─┐
//!           prompt ─ validate ─ probe ─────────────┴─── builds/, tasks/
//!           define ─ lint ─ build-scorer ─ audit ─────── authoring/, tasks/
//! check     regrade ──────────────────────────────────── checks.json
//! run       layer ─ check ─ agent ─ diff ─ score ─────── evals/
//! ```
//!
//! Publishing is idempotent and happens on every run, so a run that is killed between a job and its
//! files leaves no gap.

mod attempt;
mod build;
mod bundle;
mod check;
mod environments;
mod evaluation;
mod grading;
mod image;
mod inspect;
mod launching;
mod report;
mod run;
mod select;
mod sessions;
mod show;
mod taskset;
mod vault;

pub use attempt::{Attempt, AttemptStatus};
pub use build::{Build, BuildOptions, Crew, EnvironmentOptions, TaskLimits, build};
pub use bundle::{Bundles, bundle};
pub use check::{Checked, Checks, check};
pub use environments::{Environments, Group, Tried, environments};
pub use evaluation::Terms;
pub use inspect::{AttemptDetail, Inspection, inspect};
pub use launching::{GhostlabChoice, Halt, Supplies};
pub use report::{
    AgentResults, Budgets, Comparison, Dimension, Gate, Outcome, Results, Ruling, TaskResults, TaskTitle, compare,
    evaluations, report,
};
pub use run::{AgentForecast, Basis, Forecast, Lineup, Role, RunOptions, Shelf, Teaching, forecast, run};
pub use select::{SelectOptions, Selection, Sources, select};
pub use sessions::SessionChoice;
pub use show::{Overview, TaskOverview, show};
pub use taskset::{Record, Taskset};
pub use vault::Vault;

use retro_orchestrator::{Audience, Cost, Job};

/// The kinds of jobs whose outputs were paid for.
pub const PAID_KINDS: [&str; 4] =
    [run::RunAgent::KIND, build::PAID_KINDS[0], build::PAID_KINDS[1], build::PAID_KINDS[2]];

/// Every job that starts a container shares one pool.
const IN_CONTAINER: Cost = Cost::Costly { pool: "container" };

fn audience(is_private: bool) -> Audience {
    if is_private { Audience::Private } else { Audience::Team }
}
