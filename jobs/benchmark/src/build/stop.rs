//! Why a source stops short of a task.

use anyhow::Result;
use retro_orchestrator::Failure;
use retro_tasksets::{Code, Rejection, Verdict};

pub(super) enum Stop {
    Rejected(Rejection),
    /// The whole build cannot go on.
    Fatal(anyhow::Error),
}

impl From<Rejection> for Stop {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl From<&Rejection> for Stop {
    fn from(rejection: &Rejection) -> Self {
        Self::Rejected(rejection.clone())
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Error { cause, .. } => Self::Rejected(Code::HarnessError.because(&*cause)),
            Failure::Stopped | Failure::Deferred => Self::Fatal(failure.into()),
        }
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

impl Stop {
    pub(super) fn into_verdict<T>(self) -> Result<Verdict<T>> {
        match self {
            Self::Rejected(why) => Ok(Err(why)),
            Self::Fatal(error) => Err(error),
        }
    }
}
