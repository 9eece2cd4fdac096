//! What builder agents hand in, and the gates that it must pass. All of it is untrusted.
//!
//! 1. [`Definitions`] say which tasks a source holds, and are linted.
//! 2. A [`ScorerPackage`] takes [`Reading`]s of a tree, which its [`Manifest`] makes into a [`Score`].
//! 3. [`Case`]s are trees whose scores are known. Their [`Validation`] accepts a scorer or says what is wrong with it.
//! 4. An [`Audit`] brings more cases.

mod audit;
mod canary;
mod cases;
mod definitions;
mod hashing;
mod manifest;
mod package;
mod score;
mod validation;
mod workbench;

use anyhow::Result;
use retro_store::{Entry, Store, Tree};
use serde::de::DeserializeOwned;

use crate::{Code, Rejection, Verdict};
pub use audit::Audit;
pub use canary::Probes;
pub use cases::{Case, CaseKind, Sides};
pub use definitions::{Definition, Definitions, Limits, Subject};
pub use manifest::{Judge, Manifest, Mode};
pub use package::{Commission, ScorerPackage, Submission, is_litter};
pub use score::{Fault, FaultKind, Part, Reading, Score, Scoring};
pub use validation::{REPEATS, Tried, Validation};
pub use workbench::Workbench;

/// Of a JSON file that an agent writes.
const LARGEST_RECORD: usize = 4 << 20;

fn breach(detail: impl Into<String>) -> Rejection {
    Code::BuilderContractError.because(detail)
}

fn require(holds: bool, otherwise: impl Into<String>) -> Verdict<()> {
    if holds { Ok(()) } else { Err(breach(otherwise)) }
}

/// A gate's rejection travels as an error inside this module, beside the store's. This tells them apart again.
fn verdict<T>(result: Result<T>) -> Result<Verdict<T>> {
    result.map(Ok).or_else(|error| error.downcast().map(Err))
}

fn read<T: DeserializeOwned>(store: &Store, files: &Tree, name: &str) -> Result<T> {
    let bytes = store.get(files.get(name).ok_or_else(|| breach(format!("{name} was not written")))?.digest)?;
    require(bytes.len() <= LARGEST_RECORD, format!("{name} is larger than {} MiB", LARGEST_RECORD >> 20))?;
    Ok(serde_json::from_slice(&bytes).map_err(|error| breach(format!("{name}: {error}")))?)
}

pub fn stored(store: &Store, content: impl AsRef<[u8]>) -> Result<Entry> {
    Ok(Entry::file(store.put(content.as_ref())?))
}

pub fn stored_json(store: &Store, value: &impl serde::Serialize) -> Result<Entry> {
    stored(store, serde_json::to_string_pretty(value)? + "\n")
}

/// The code that an agent gave for giving up, if it is one that an agent can know.
fn given_code(name: Option<&str>, otherwise: Code) -> Code {
    let known = [Code::NoStableGoal, Code::NoObservableOutcome, Code::MultiGoalNotSeparable, Code::BaseAlreadyPasses];
    known.into_iter().find(|code| Some(&*code.name()) == name).unwrap_or(otherwise)
}
