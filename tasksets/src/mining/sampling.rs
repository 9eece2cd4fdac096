//! Orders sources so that any prefix is varied, then applies the caps.

use std::collections::{BTreeMap, HashMap};

use retro_store::Digest;
use serde::{Deserialize, Serialize};

use super::{Label, Rejected, Source};
use crate::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    Stratified,
    Lexicographic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sampling {
    pub strategy: Strategy,
    pub seed: u64,
    pub limit: Option<usize>,
    pub max_per_repo: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub source_id: String,
    pub stratum: String,
    pub repo: String,
    pub label: Label,
    pub reason: DropReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DropReason {
    RepoCap,
    Limit,
}

#[derive(Default)]
pub struct Sample {
    pub kept: Vec<Source>,
    pub dropped: Vec<(Dropped, Rejected)>,
}

impl Sampling {
    /// With a limit and no cap of its own, a repository gets a quarter of the limit.
    pub fn with_default_cap(self) -> Self {
        Self { max_per_repo: self.max_per_repo.or(self.limit.map(|limit| limit.div_ceil(4))), ..self }
    }

    pub fn draw(&self, sources: Vec<Source>) -> Sample {
        let (mut sample, mut taken) = (Sample::default(), HashMap::new());
        for source in self.order(sources) {
            let of_repo: &mut usize = taken.entry(source.repo_name.clone()).or_default();
            let (reason, flag) = if self.limit.is_some_and(|limit| sample.kept.len() >= limit) {
                (DropReason::Limit, "--limit")
            } else if self.max_per_repo.is_some_and(|cap| *of_repo >= cap) {
                (DropReason::RepoCap, "--max-per-repo (by default a quarter of --limit)")
            } else {
                *of_repo += 1;
                sample.kept.push(source);
                continue;
            };
            let stratum = stratum(&source);
            let rejected =
                source.rejected(Code::SampledOut.because(format!("{flag} was reached; its stratum is {stratum}")));
            let (source_id, repo, label) = (source.name.source_id, source.repo_name, source.outcome_labels.label);
            sample.dropped.push((Dropped { source_id, stratum, repo, label, reason }, rejected));
        }
        sample
    }

    fn order(&self, mut sources: Vec<Source>) -> Vec<Source> {
        if self.strategy == Strategy::Lexicographic {
            sources.sort_by(|a, b| a.id().cmp(b.id()));
            return sources;
        }
        let mut strata = BTreeMap::<_, BTreeMap<_, _>>::new();
        for source in sources {
            let seeded = format!("{}\x1f{}", self.seed, stratum(&source));
            let rank = (source.outcome_labels.label.priority(), Digest::of(format!("{seeded}\x1f{}", source.id())));
            strata.entry(Digest::of(seeded)).or_default().insert(rank, source);
        }
        let mut by_round: Vec<_> = strata.into_values().flat_map(|members| members.into_values().enumerate()).collect();
        by_round.sort_by_key(|(round, _)| *round);
        by_round.into_iter().map(|(_, source)| source).collect()
    }
}

fn stratum(source: &Source) -> String {
    let size = match (source.files_changed, source.lines_changed) {
        (..=2, ..=50) => "small",
        (..=10, ..=400) => "medium",
        _ => "large",
    };
    format!("{}|{}|{size}", source.repo_name, source.work_kind)
}
