//! What a test process says, in the terms that all runners share.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

const LONGEST_MESSAGE: usize = 2000;

/// One thing that a test process reports.
#[derive(Debug, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(crate) enum Step {
    /// A unit is being loaded, or a test run. It is to blame if the process ends now.
    Began {
        subject: String,
    },
    /// Undoes a `Began`.
    Left {
        subject: String,
    },
    Ended {
        subject: String,
        status: Status,
        message: String,
    },
    /// A unit, or a part of one, could not be loaded.
    Uncollected {
        subject: String,
        status: Status,
        message: String,
    },
    /// The process ran to its end. `altered` names the parts of the runner that were replaced.
    Finished {
        altered: BTreeSet<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    /// Expected failures too.
    Skipped,
    Hung,
    /// The process died or exited.
    Crashed,
    /// It was not collected.
    Missing,
    /// The run was given up before it got there.
    NotReached,
}

impl Status {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "was skipped",
            Self::Hung => "hung",
            Self::Crashed => "crashed",
            Self::Missing => "was not collected",
            Self::NotReached => "was not reached",
        }
    }
}

impl Step {
    pub fn ended(subject: String, status: Status, message: &str) -> Self {
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].trim().to_owned();
        Self::Ended { subject, status, message }
    }
}

/// The report of one of our own drivers. Each line is the nonce and a step.
pub(super) fn signed_lines(report: &[u8], nonce: &str) -> Vec<Step> {
    let ours = report.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(nonce.as_bytes()));
    ours.filter_map(|json| serde_json::from_slice(json).ok()).collect()
}

/// Completes the steps of a runner that reports on stdout, where the code under test can write too.
///
/// Such a run ends with a *canary*: a test of ours that must fail, with the nonce in its message. Until
/// it has, no pass counts.
pub(super) fn vouched(mut steps: Vec<Step>, canary_failed: bool, busy_with: Option<String>) -> Vec<Step> {
    if canary_failed {
        steps.push(Step::Finished { altered: BTreeSet::new() });
    } else {
        steps.retain(|step| !matches!(step, Step::Ended { status: Status::Passed, .. }));
        steps.extend(busy_with.map(|subject| Step::Began { subject }));
    }
    steps
}
