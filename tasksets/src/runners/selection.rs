//! Which tests to run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// Every test of `units`, and `tests`, but nothing in `except`, which holds both kinds.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Selection {
    pub units: BTreeSet<String>,
    pub tests: BTreeSet<String>,
    pub except: BTreeSet<String>,
}

/// The tests of one process.
pub(crate) struct Batch {
    pub selection: Selection,
    /// The unit or folder that it is for, if the suite has several processes.
    pub part: Option<String>,
    /// What was compiled for it.
    pub program: String,
}

pub(crate) fn unit_of(test: &str) -> &str {
    test.split_once("::").map_or(test, |(unit, _)| unit)
}

impl Selection {
    pub fn units(units: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { units: units.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn tests(tests: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tests: tests.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn has(&self, test: &str) -> bool {
        let unit = unit_of(test);
        (self.tests.contains(test) || self.units.contains(unit))
            && !self.except.contains(test)
            && !self.except.contains(unit)
    }

    /// The units that it has any test of.
    pub fn touched(&self) -> BTreeSet<&str> {
        self.units.iter().chain(&self.tests).filter(|it| self.has(it)).map(|it| unit_of(it)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.touched().is_empty()
    }

    /// One batch for each `part` that its units are in.
    pub fn batches_by(self, part: fn(&str) -> &str) -> Vec<Batch> {
        let mut parts = BTreeMap::<_, Self>::new();
        for name in self.units.iter().chain(&self.tests).chain(&self.except) {
            let of_part = parts.entry(part(unit_of(name))).or_default();
            of_part.units.extend(self.units.get(name).cloned());
            of_part.tests.extend(self.tests.get(name).cloned());
            of_part.except.extend(self.except.get(name).cloned());
        }
        let parts = parts.into_iter().filter(|(_, selection)| !selection.is_empty());
        parts.map(|(part, selection)| Batch { part: Some(part.into()), ..Batch::of(selection) }).collect()
    }
}

impl Batch {
    pub fn of(selection: Selection) -> Self {
        Self { selection, part: None, program: String::new() }
    }

    pub fn part(&self) -> &str {
        self.part.as_deref().unwrap_or_default()
    }
}
