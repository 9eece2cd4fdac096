//! From git history to tasks, and from a candidate's tree to a score.
//!
//! 1. [`mining`] gates and samples commits, and [`git`] copies their trees into the store.
//! 2. [`Split`] divides a commit into hidden tests and a reference solution.
//! 3. [`validate`] runs both sides to find the tests that decide the task. The result is a [`Scorer`].
//! 4. [`Scorer::score`] judges any candidate, and [`statistics`] says how sure a mean is.
//!
//! Nothing here caches or schedules. An `Err` is an outage; a verdict that would repeat is a value.

mod environment;
pub mod git;
mod harness;
pub mod mining;
mod prompt;
mod rejection;
mod runners;
mod scoring;
mod split;
pub mod statistics;
mod suite;
mod task;
mod validation;

use std::collections::BTreeMap;

pub use environment::{Environment, Project};
pub use prompt::from_commit_message as prompt_of_commit;
pub use rejection::{Code, Rejection, Verdict};
pub use runners::{DEFAULT_IMAGE, Status};
pub use scoring::{Grade, Scorer, Tally, TestFailure};
pub use split::Split;
pub use task::{Assignment, Task, WALL_TIME};
pub use validation::validate;

/// How often each item occurs.
pub fn tally<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// "1 task", "2 tasks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names the first few items and counts the rest.
pub fn some_of(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}
