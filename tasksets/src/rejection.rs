//! Why a source did not become a task.

use serde::{Deserialize, Serialize};

/// A value, or the reason why there will never be one.
pub type Verdict<T> = Result<T, Rejection>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    pub code: Code,
    pub detail: String,
}

/// In the order in which a source meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    CommitMergeCommit,
    CommitRevertCommit,
    CommitObjectsMissing,
    CommitNoSourceChange,
    CommitTooLarge,
    OutcomeNotDurable,
    SampledOut,
    SubmoduleMissing,
    LfsObjectMissing,
    NoTestChange,
    NoStableGoal,
    EnvironmentUnavailable,
    OracleDoesNotPass,
    BaseAlreadyPasses,
    ScorerNondeterministic,
    HarnessError,
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Rejection {
        Rejection { code: self, detail: detail.into() }
    }

    pub fn name(self) -> String {
        crate::stored_name(self)
    }

    /// What the code says of a source, and what the user can do about it.
    pub fn explanation(self) -> (&'static str, &'static str) {
        const SCAN_MORE: &str = "such commits make no task; look further back with --commit-scan";
        match self {
            Self::CommitMergeCommit => ("is a merge", "add --commit-include-merges to make tasks of merges too"),
            Self::CommitRevertCommit => ("is a revert", SCAN_MORE),
            Self::CommitObjectsMissing => {
                ("is not whole in this clone", "use a full clone, or run `git fetch --unshallow`")
            }
            Self::CommitNoSourceChange => ("changes no source file", SCAN_MORE),
            Self::CommitTooLarge => ("is too large", "raise --commit-max-files or --commit-max-lines"),
            Self::OutcomeNotDurable => ("was soon reverted", SCAN_MORE),
            Self::SampledOut => ("was left out of the sample", "raise --limit or --max-per-repo"),
            Self::SubmoduleMissing => {
                ("needs a submodule that this clone lacks", "run `git submodule update --init --recursive`")
            }
            Self::LfsObjectMissing => ("needs an LFS file that this clone lacks", "run `git lfs fetch --all`"),
            Self::NoTestChange => (
                "changes no test",
                "a task needs a commit that changes code and its tests together; look further back with \
                 --commit-scan, or add --commit-include-merges if tests land in commits of their own",
            ),
            Self::NoStableGoal => ("states no goal", "a commit's message is the prompt, so it must say what to do"),
            Self::EnvironmentUnavailable => (
                "has tests that cannot run in the image",
                "see why with `retro benchmark taskset env`, or name an image that holds the dependencies with --base-image",
            ),
            Self::OracleDoesNotPass => (
                "fails or skips its own tests",
                "check that the image has what those tests need, and that they pass with no network",
            ),
            Self::BaseAlreadyPasses => ("has tests that pass without it", SCAN_MORE),
            Self::ScorerNondeterministic => ("has only flaky tests", "make those tests repeatable"),
            Self::HarnessError => ("could not be checked", "run `retro doctor`, then the same command again"),
        }
    }
}
