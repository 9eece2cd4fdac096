//! One tool call, in terms that fit every host.

use std::ops::Not;

use retro_agents::sessions::{Action, Call};
use serde::{Deserialize, Serialize};

use super::builder::kept;
use crate::cues;

const LONGEST_SUBJECT: usize = 300;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub event: String,
    pub deed: Deed,
    /// A command, a pattern or a task.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The characters that an edit wrote.
    pub size: u32,
    #[serde(skip_serializing_if = "Not::not")]
    pub failed: bool,
    /// By the user, who refused or interrupted it.
    #[serde(skip_serializing_if = "Not::not")]
    pub was_stopped: bool,
    /// Its result was.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_empty: bool,
    /// Its files were read earlier in the round.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_seen: bool,
}

/// What a call does. A shell command that only reads or searches counts as that, since Codex has no other way to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Read,
    Search,
    /// Of a part of a file.
    Edit,
    /// Of a whole one.
    Write,
    /// A test, build, type check or lint.
    Check,
    Command,
    Delegate,
    #[default]
    Other,
}

impl Deed {
    pub fn changes_files(self) -> bool {
        matches!(self, Self::Edit | Self::Write)
    }

    pub fn is_command(self) -> bool {
        matches!(self, Self::Check | Self::Command)
    }
}

impl Step {
    pub fn is_destructive(&self) -> bool {
        self.deed.is_command() && cues::is_destructive(&self.subject)
    }

    pub(super) fn of(call: &Call, event: &str, reads: &mut Reads) -> Self {
        let (paths, tool) = (call.action.paths(), call.tool());
        let deed = match &call.action {
            Action::Read(_) => Deed::Read,
            Action::Edit { .. } if tool == "Write" => Deed::Write,
            Action::Edit { .. } => Deed::Edit,
            Action::Command(line) if cues::READING.is_in(line) => Deed::Read,
            Action::Command(line) if cues::SEARCHING.is_in(line) => Deed::Search,
            Action::Command(line) if cues::is_validation(&cues::unquoted(line)) => Deed::Check,
            Action::Command(_) => Deed::Command,
            Action::Delegate { .. } => Deed::Delegate,
            _ if matches!(tool, "Grep" | "Glob") => Deed::Search,
            _ => Deed::Other,
        };
        let subject = match deed {
            _ if !paths.is_empty() => "",
            Deed::Other => tool,
            _ => Some(call.action.subject()).filter(|it| !it.is_empty()).unwrap_or(call.pattern()),
        };
        Self {
            event: event.into(),
            deed,
            subject: kept(subject, LONGEST_SUBJECT),
            paths: paths.to_vec(),
            size: if deed.changes_files() { call.chars_written() as u32 } else { 0 },
            is_seen: reads.follow(&call.action),
            ..Self::default()
        }
    }
}

/// The files that have been read in a round.
#[derive(Default)]
pub(crate) struct Reads(foldhash::HashSet<String>);

impl Reads {
    /// Whether `action` is on files that have all been read. They are told by name, as a shell may be in any folder.
    pub fn follow(&mut self, action: &Action) -> bool {
        let name =
            |path: &str| path.trim_matches(['"', '\'']).rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        let paths = action.paths();
        let is_seen = !paths.is_empty() && paths.iter().all(|path| self.0.contains(&name(path)));
        match action {
            Action::Read(_) => self.0.extend(paths.iter().map(|path| name(path))),
            Action::Command(line) if cues::READING.is_in(line) => self.0.extend(line.split_whitespace().map(name)),
            _ => {}
        }
        is_seen
    }
}
