//! From git history to tasks, and from a candidate's tree to a score.
//!
//! 1. [`mining`] gates and samples commits, and [`git`] copies their trees into the store.
//! 2. [`Split`] divides a commit into hidden tests and a reference solution.
//! 3. [`environment`] makes an image in which its tests run.
//! 4. [`validate`] runs both sides to find the tests that decide the task. The result is a [`Scorer`].
//! 5. [`fairness`] makes the prompt say what those tests need, and nothing of the solution.
//! 6. [`Scorer::score`] judges any candidate, and [`statistics`] says how sure a mean is.
//!
//! For work with no tests, agents write the prompt and the scorer, and [`authored`] holds those to their contracts.
//!
//! Nothing here caches or schedules. An `Err` is an outage; a verdict that would repeat is a value.

pub mod authored;
mod bench;
pub mod code;
pub mod environment;
pub mod fairness;
pub mod git;
mod harness;
mod languages;
pub mod mining;
mod package;
mod rejection;
mod runners;
mod scoring;
mod split;
pub mod statistics;
mod suite;
mod syntax;
mod task;
mod validation;

use std::collections::BTreeMap;

use environment::{Commands, Environment};
pub use languages::{Needs, Pinning};
pub use rejection::{Code, Rejection, Verdict};
pub use runners::Status;
pub use scoring::{Grade, Scorer, Tally, TestFailure};
pub use split::{Project, Split};
pub use task::{Assignment, Authorship, Task, TaskKind, WALL_TIME};
pub use validation::{check_fitness, validate};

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

/// A message's gist, and below it the whole, which only `taskset env` shows.
pub(crate) fn explained(message: &str) -> String {
    let whole = message.lines().filter(|_| message.trim().contains('\n')).map(|line| format!("\n| {line}"));
    [gist(message).to_owned()].into_iter().chain(whole).collect()
}

/// The line of a traceback, a compiler's output or a usage error that says what is wrong.
pub(crate) fn gist(message: &str) -> &str {
    const SUMMARIES: [&str; 5] =
        ["could not compile", "aborting due to", "more information", "complete log", "error(s) while"];
    let lines = || message.lines().rev().map(|line| line.trim_start_matches("E ").trim());
    let tells = |line: &&str| {
        let line = line.to_lowercase();
        (line.contains("error") || line.contains(".go:"))
            && !line.starts_with("at ")
            && !SUMMARIES.iter().any(|it| line.contains(it))
    };
    lines().find(tells).or(lines().next()).unwrap_or_default()
}

/// A variant as files spell it.
pub fn stored_name(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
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
