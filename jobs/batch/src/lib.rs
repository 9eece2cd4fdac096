//! Plans that span the other families: batch files, and the upkeep of the archive.
//!
//! A batch is one plan. Each step waits for those that it needs, and then adds the jobs that its command
//! would add. A batch keeps no state of its own, so after a kill or an outage it is simply planned again.

mod check;
mod command;
mod deadline;
mod file;
mod files;
mod order;
mod outputs;
mod preview;
mod process;
mod run;
mod trial;
pub mod upkeep;
mod work;

pub use deadline::{parse_deadline, parse_duration};
pub use file::{Action, Batch, BuiltIn, Setting, Step, Verb};
pub use preview::{Prospect, StepPreview};
pub use run::{Conclusion, Means, StepOutcome};
pub use trial::{Effect, Effects, Trial};
pub use work::Work;

/// For a message about a word that is not one of those `known`.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let word = word.to_lowercase();
    let likeness = |known: &&str| {
        ((strsim::sorensen_dice(known, &word) + strsim::normalized_damerau_levenshtein(known, &word)) * 1e3) as u32
    };
    known.into_iter().max_by_key(likeness).unwrap_or_default()
}
