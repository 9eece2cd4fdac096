//! The reference solution with one hunk undone. Tests that pass on it do not check that hunk.

use anyhow::Result;
use retro_store::{Changes, Entry, Store};
use similar::TextDiff;

use crate::harness::Harness;
use crate::mining::paths::is_source;
use crate::package::Package;
use crate::syntax::Parsed;
use crate::{Scorer, Task};

/// Changes this close together are one hunk, as in `git diff`.
const CONTEXT_LINES: usize = 3;

pub struct Mutant {
    /// `path:line`, in the outcome.
    pub hunk: String,
    pub changes: Changes,
}

/// Leaves out the hunks that no test could notice: docs, comments, spacing and the tests themselves.
pub fn mutants(store: &Store, task: &Task) -> Result<Vec<Mutant>> {
    let scorer = Scorer::load(store, task.scorer)?;
    let Harness { runner, reference, .. } = Harness::new(store, &scorer.project, scorer.reference)?;
    let base = Package { store, tree: &scorer.base.load(store)?, folder: "" };
    let mut mutants = Vec::new();
    for (path, entry) in task.solution.0.iter().filter(|(path, _)| is_source(path)) {
        let (old, new) = (
            base.text(path)?.unwrap_or_default(),
            Package { tree: &reference, ..base }.text(path)?.unwrap_or_default(),
        );
        let code = |text: &str| {
            let text = runner.divide(path, text).map_or(text.to_owned(), |(_, code)| code);
            let code = Parsed::of(path, text.clone()).map_or(text, |it| it.code());
            Vec::from_iter(code.lines().map(str::trim_end).filter(|it| !it.is_empty()).map(str::to_owned))
        };
        let (old_lines, new_lines) =
            (Vec::from_iter(old.split_inclusive('\n')), Vec::from_iter(new.split_inclusive('\n')));
        for hunk in TextDiff::from_slices(&old_lines, &new_lines).grouped_ops(CONTEXT_LINES) {
            let Some((first, last)) = hunk.first().zip(hunk.last()) else { continue };
            let (start, restored) =
                (first.new_range().start, &old_lines[first.old_range().start..last.old_range().end]);
            let undone = [&new_lines[..start], restored, &new_lines[last.new_range().end..]].concat().concat();
            if code(&undone) == code(&new) {
                continue;
            }
            let (mut changes, digest) = (task.solution.clone(), store.put(undone.as_bytes())?);
            match entry.filter(|_| undone != old) {
                Some(entry) => changes.0.insert(path.clone(), Some(Entry { digest, ..entry })),
                None => changes.0.remove(path),
            };
            let line = start
                + if hunk.len() > 1 && first.tag() == similar::DiffTag::Equal { first.new_range().len() } else { 0 }
                + 1;
            mutants.push(Mutant { hunk: format!("{path}:{line}"), changes });
        }
    }
    Ok(mutants)
}
