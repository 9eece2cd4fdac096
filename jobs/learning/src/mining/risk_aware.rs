//! Keeps the few candidates that are safe, sure and different.

use std::collections::BTreeSet;

use retro_tasksets::stored_name;

use super::{Candidate, Filter, Kind, Risk};
use crate::text::{likeness, words};

pub(super) const FILTER: Filter = Filter {
    name: "risk_aware",
    description: "Drops high risks, low confidence and near copies, and keeps the best eight",
    apply,
};

const LEAST_CONFIDENCE: f64 = 0.4;
const LIKENESS_OF_A_COPY: f64 = 0.75;
const MOST_KEPT: usize = 8;

fn apply(candidates: &mut Vec<Candidate>) {
    candidates.sort_by(|a, b| {
        let by_name = || (stored_name(a.kind), &a.id).cmp(&(stored_name(b.kind), &b.id));
        b.priority.cmp(&a.priority).then(b.confidence.total_cmp(&a.confidence)).then_with(by_name)
    });
    let mut kept = Vec::<(Kind, BTreeSet<String>)>::new();
    candidates.retain(|it| {
        let ours = words(&it.text).chain(words(&it.when_to_use)).collect();
        let is_copy =
            kept.iter().any(|(kind, theirs)| *kind == it.kind && likeness(&ours, theirs) >= LIKENESS_OF_A_COPY);
        let stays = it.risk != Risk::High && it.confidence >= LEAST_CONFIDENCE && !is_copy && kept.len() < MOST_KEPT;
        kept.extend(stays.then_some((it.kind, ours)));
        stays
    });
}
