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
    ExcludedByCatalog,
    NoNormalizedRollout,
    NoRepoCwd,
    NotGitRepository,
    DirtyStartState,
    NoExactBaseSha,
    NoOutcomeSha,
    ReconstructionUnverifiableEdit,
    ReconstructionPreMismatch,
    ReconstructionPostMismatch,
    CommitMergeCommit,
    CommitRevertCommit,
    CommitObjectsMissing,
    CommitNoSourceChange,
    CommitTooLarge,
    OutcomeNotDurable,
    DuplicateWork,
    SampledOut,
    SubmoduleMissing,
    LfsObjectMissing,
    NoTestChange,
    NoStableGoal,
    EnvironmentUnavailable,
    OracleDoesNotPass,
    BaseAlreadyPasses,
    ScorerNondeterministic,
    MultiGoalNotSeparable,
    PromptOracleLeakage,
    BuilderContractError,
    NoObservableOutcome,
    ScorerOverfit,
    ScorerUnsafe,
    HarnessError,
}

impl Rejection {
    pub fn about(self, subject: &str) -> Self {
        self.code.because(format!("{subject}: {}", self.detail))
    }
}

impl std::fmt::Display for Rejection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Rejection {}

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
        const BY_MESSAGE: &str = "--sources commits makes tasks of its commits, with their messages as prompts";
        const READ_UP: &str = "`taskset show` gives the reason; more --builder-rounds or another builder may mend it";
        match self {
            Self::ExcludedByCatalog => ("is excluded by the catalog", "`retro sessions explain` says by which rule"),
            Self::NoNormalizedRollout => ("is not in the archive", "check its id and --host, and run `retro sync`"),
            Self::NoRepoCwd => ("has no working folder here", "select on the machine that the session ran on"),
            Self::NotGitRepository => ("did not work in a repository", "such sessions make no task"),
            Self::DirtyStartState => ("began with uncommitted changes", BY_MESSAGE),
            Self::NoExactBaseSha => {
                ("has no base that can be proven", "`retro capture hooks install` records it for later sessions")
            }
            Self::NoOutcomeSha => ("led to no commit", "only work that was committed makes a task"),
            Self::ReconstructionUnverifiableEdit => ("has changes that its log does not show", BY_MESSAGE),
            Self::ReconstructionPreMismatch => ("edited a file that someone else had changed", BY_MESSAGE),
            Self::ReconstructionPostMismatch => ("committed more than its edits", BY_MESSAGE),
            Self::DuplicateWork => ("is work that another source holds", "one piece of work makes one task"),
            Self::CommitMergeCommit => ("is a merge", "add --commit-include-merges to make tasks of merges too"),
            Self::CommitRevertCommit => ("is a revert", SCAN_MORE),
            Self::CommitObjectsMissing => {
                ("is not whole in this clone", "use a full clone, or run `git fetch --unshallow`")
            }
            Self::CommitNoSourceChange => ("changes no source file", SCAN_MORE),
            Self::CommitTooLarge => ("is too large", "raise --commit-max-files or --commit-max-lines"),
            Self::OutcomeNotDurable => ("was soon reverted, or is on no branch", SCAN_MORE),
            Self::SampledOut => ("was left out of the sample", "raise --limit or --max-per-repo"),
            Self::SubmoduleMissing => {
                ("needs a submodule that this clone lacks", "run `git submodule update --init --recursive`")
            }
            Self::LfsObjectMissing => ("needs an LFS file that this clone lacks", "run `git lfs fetch --all`"),
            Self::NoTestChange => (
                "changes no test",
                "a task needs code and its tests changed together; have an agent write them with `taskset build --builder \
                 claude`, look further back with --commit-scan, or add --commit-include-merges if tests land apart",
            ),
            Self::NoStableGoal => ("states no goal", "a commit's message or the user's turns must say what to do"),
            Self::EnvironmentUnavailable => (
                "has tests that cannot run in the image",
                "see why with `retro benchmark taskset env`, or name an image that holds the dependencies with --base-image",
            ),
            Self::OracleDoesNotPass => (
                "fails or skips its own tests",
                "check that the image has what those tests need, and that they pass with no network",
            ),
            Self::BaseAlreadyPasses => ("has tests that pass without it", SCAN_MORE),
            Self::ScorerNondeterministic => ("has only tests or a scorer that vary", "make them repeatable"),
            Self::MultiGoalNotSeparable => ("has goals that cannot be told apart", READ_UP),
            Self::PromptOracleLeakage => ("got a prompt that gives the solution away", READ_UP),
            Self::BuilderContractError => ("got a builder's work that is malformed", READ_UP),
            Self::NoObservableOutcome => ("got no scorer that tells right from wrong", READ_UP),
            Self::ScorerOverfit => ("got a scorer that fails correct work, or its audit", READ_UP),
            Self::ScorerUnsafe => ("got a scorer that leaks", READ_UP),
            Self::HarnessError => ("could not be checked", "run `retro doctor`, then the same command again"),
        }
    }
}
