//! Whether a good solution can pass a task's hidden tests, and whether its prompt gives the answer away.
//!
//! What can be mended is: a prompt gains the changelog's entry and the names and error texts that the tests need,
//! and loses quoted solution code.
//! What stays doubtful becomes a [`Flag`]. No task is rejected here.

mod changelog;
mod commit;
mod interface;
mod leakage;
mod literals;
mod prompt;
mod strength;

use anyhow::Result;
use retro_store::Store;
use serde::{Deserialize, Serialize};

use crate::{Scorer, Split, some_of};
use commit::Commit;
pub(crate) use leakage::Borrowing;
pub use prompt::of_source as prompt_of;
pub use strength::{Mutant, mutants};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// The names whose signatures were added to the prompt.
    pub stated_names: Vec<String>,
    /// How many quotations of the solution were taken out of it.
    pub removed_quotes: usize,
    pub flags: Vec<Flag>,
}

/// A reason to doubt a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: Doubt,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    UnstatedName,
    UnstatedLiteral,
    PromptLeak,
    WeakTests,
    /// The oracle failed a check, or doing nothing passed one.
    Unsound,
}

#[derive(Serialize, Deserialize)]
pub struct Review {
    pub prompt: String,
    pub evidence: Evidence,
}

impl Doubt {
    pub fn name(self) -> String {
        crate::stored_name(self)
    }
}

/// `message` is what [`prompt_of`] returned. A user's own words stay `verbatim`: the first agent had them too.
pub fn review(store: &Store, split: &Split, scorer: &Scorer, message: &str, verbatim: bool) -> Result<Review> {
    let commit = Commit::load(store, split, scorer)?;
    let lint = leakage::Lint::of(&commit);
    let notes = String::from_iter(commit.notes.iter().map(|note| format!("\n- {note}")));
    let heading = if notes.is_empty() { "" } else { "\n\nFor the changelog:\n" };
    let (message, removed_quotes) =
        if verbatim { (message.into(), 0) } else { lint.without_quotes(&[message, heading, &notes].concat()) };
    let interface = interface::needed(&commit, &message);
    let mut prompt = format!("{message}{}", interface.text);
    let (names, literals) = (interface::unstated(&commit, &prompt), literals::unstated(&commit, &prompt));
    for (heading, items) in [("use these new names", &names), ("expect these error texts", &literals.messages)] {
        if !items.is_empty() {
            prompt += &format!("\n\nThe tests {heading}:\n\n    {}", items.join("\n    "));
        }
    }

    let flag = |kind, what: &str, found: Vec<String>| {
        (!found.is_empty()).then(|| Flag { kind, detail: format!("{what}: {}", some_of(found)) })
    };
    let flags = [
        flag(Doubt::UnstatedName, "the tests use a new name that the commit does not explain", names),
        flag(Doubt::UnstatedLiteral, "the tests demand new text word for word", Vec::from_iter(literals.texts)),
        flag(Doubt::PromptLeak, "the prompt has words of the solution", lint.hits(&message)),
    ];
    let evidence =
        Evidence { stated_names: interface.names, removed_quotes, flags: flags.into_iter().flatten().collect() };
    Ok(Review { prompt, evidence })
}
