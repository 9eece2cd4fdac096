//! Which session a piece of history belongs to, when forks have copied it.
//!
//! A reader marks each prompt and response with a hash that survives copying. A mark belongs to the
//! eldest session that has it, and the events that follow it go the same way until the next mark.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::About;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Mark(u64);

impl Mark {
    /// Of an id that no unrelated session has.
    pub(super) fn unique(id: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(id.as_bytes()) | 1)
    }

    /// Of something that an unrelated session may also have. It only counts among a fork's ancestors.
    pub(super) fn among_kin(counters: &[u64], texts: &[&str]) -> Self {
        let mut hash = Xxh3::new();
        counters.iter().for_each(|counter| hash.update(&counter.to_le_bytes()));
        texts.iter().for_each(|text| hash.update(text.as_bytes()));
        Self(hash.digest() & !1)
    }

    fn is_unique(self) -> bool {
        self.0 & 1 == 1
    }
}

pub struct Kin<'a> {
    pub id: &'a str,
    pub about: &'a About,
    pub created: Option<Timestamp>,
    pub marks: &'a [Mark],
}

/// For each session, the marks that belong to another.
pub fn inherited(sessions: &[Kin]) -> Vec<BTreeSet<Mark>> {
    let mut holders = HashMap::<Mark, u32>::default();
    for mark in sessions.iter().flat_map(|it| it.marks).filter(|mark| mark.is_unique()) {
        *holders.entry(*mark).or_default() += 1;
    }
    let is_shared = |mark: &Mark| holders.get(mark).is_some_and(|count| *count > 1);
    let mut by_age = Vec::from_iter(0..sessions.len());
    by_age.sort_by_cached_key(|&index| {
        let Kin { id, about, created, marks } = sessions[index];
        // A fork adds to its parent, so of two that begin alike the one with nothing of its own is the elder.
        (about.forked_from.is_some(), about.born, !marks.iter().all(is_shared), created, id)
    });

    let by_id = HashMap::from_iter(sessions.iter().map(|it| (it.id, it)));
    let (mut owned, mut orphans) = (HashSet::default(), HashMap::<&str, HashSet<Mark>>::default());
    let mut result = vec![BTreeSet::new(); sessions.len()];
    for index in by_age {
        let Kin { id, about, marks, .. } = sessions[index];
        result[index].extend(marks.iter().filter(|mark| is_shared(mark) && !owned.insert(**mark)));

        let (mut next, mut visited, mut elders) = (about.forked_from.as_deref(), vec![id], HashSet::<Mark>::default());
        while let Some(parent) = next.filter(|parent| !visited.contains(parent)) {
            visited.push(parent);
            let Some(parent) = by_id.get(parent) else {
                // Its log is gone, so the first of its descendants stands in for it.
                let seen = orphans.entry(parent).or_default();
                result[index].extend(marks.iter().filter(|mark| !seen.insert(**mark)));
                break;
            };
            elders.extend(parent.marks);
            next = parent.about.forked_from.as_deref();
        }
        result[index].extend(marks.iter().filter(|mark| elders.contains(mark)));
    }
    result
}

/// Follows a session's events, and tells which are copies.
#[derive(Default)]
pub struct Inheritance {
    marks: BTreeSet<Mark>,
    is_in_copy: bool,
}

impl Inheritance {
    pub fn new(marks: BTreeSet<Mark>) -> Self {
        Self { is_in_copy: !marks.is_empty(), marks }
    }

    pub fn is_copy(&mut self, mark: Option<Mark>) -> bool {
        self.is_in_copy = mark.map_or(self.is_in_copy, |mark| self.marks.contains(&mark));
        self.is_in_copy
    }
}
