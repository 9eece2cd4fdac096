//! The hooks that tell `retro` when a session starts and ends.

mod edit;
mod entries;
mod payload;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use retro_store::Digest;
use serde::Serialize;
use serde_json::{Value, json};

pub use edit::Edit;
pub use payload::Payload;

use crate::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Start,
    End,
}

impl Moment {
    const BOTH: [Self; 2] = [Self::Start, Self::End];

    pub fn name(self) -> &'static str {
        ["start", "end"][self as usize]
    }
}

/// Where and how one host takes hooks.
pub struct Hooks {
    pub host: &'static str,
    file: fn(&Host) -> PathBuf,
    events: [&'static str; 2],
    /// In seconds. With none, a host kills an end hook after about one.
    timeouts: [u32; 2],
    shape: Shape,
    needs_trust: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// An event has groups, and a group has handlers.
    Grouped,
    /// An event has handlers, and the file a version.
    Flat,
}

pub static HOOKS: [Hooks; 3] = [
    Hooks {
        host: "claude-code",
        file: |machine| machine.claude_folders()[0].join("settings.json"),
        events: ["SessionStart", "SessionEnd"],
        timeouts: [10, 10],
        shape: Shape::Grouped,
        needs_trust: false,
    },
    Hooks {
        host: "codex",
        file: |machine| machine.codex_folders()[0].join("hooks.json"),
        events: ["SessionStart", "SessionEnd"],
        timeouts: [10, 3],
        shape: Shape::Grouped,
        needs_trust: true,
    },
    Hooks {
        host: "vscode-copilot",
        file: |machine| machine.copilot_folders()[0].join("hooks/retro-capture.json"),
        events: ["sessionStart", "sessionEnd"],
        timeouts: [10, 10],
        shape: Shape::Flat,
        needs_trust: false,
    },
];

#[derive(Serialize)]
pub struct Installation {
    /// For both events.
    pub installed: bool,
    /// The settings switch off every hook.
    pub disabled: bool,
    /// Only for a host that skips the hooks which the user has not trusted.
    pub trusted: Option<bool>,
}

impl Hooks {
    pub fn file(&self, machine: &Host) -> PathBuf {
        (self.file)(machine)
    }

    pub fn installation(&self, machine: &Host) -> Result<Installation> {
        let file = self.file(machine);
        let settings = edit::Settings::read(&file)?;
        let ours = Moment::BOTH.map(|moment| self.ours(&settings.root, moment).into_iter().next());
        let installed = ours.iter().all(Option::is_some);
        let is_trusted = |(moment, entry): (Moment, &entries::Entry)| is_trusted(&file, moment, entry) == Some(true);
        let trusted = || Moment::BOTH.into_iter().zip(ours.iter().flatten()).all(is_trusted);
        let disabled = settings.root.to_serde_value().is_some_and(|it| it["disableAllHooks"] == true);
        Ok(Installation { installed, disabled, trusted: (installed && self.needs_trust).then(trusted) })
    }
}

/// Codex keeps a hash of each hook that the user has trusted, under its place in the file.
fn is_trusted(file: &Path, moment: Moment, entry: &entries::Entry) -> Option<bool> {
    let config: toml::Table = fs::read_to_string(file.with_file_name("config.toml")).ok()?.parse().ok()?;
    let (event, (group, index)) = (format!("session_{}", moment.name()), entry.position);
    let mut handler = entry.handler.to_serde_value()?;
    handler["async"] = false.into();
    let hash = format!("sha256:{}", Digest::of_json(&json!({"event_name": event, "hooks": [handler]})));
    let state = config.get("hooks")?.get("state")?.get(format!("{}:{event}:{group}:{index}", file.display()))?;
    Some(state.get("trusted_hash")?.as_str()? == hash)
}

/// After how many days Claude Code deletes a log, and the file that can change it. `None` if it has no logs here.
pub fn claude_retention(machine: &Host) -> Option<(u64, PathBuf)> {
    let file = machine.claude_folders().into_iter().find(|it| it.join("projects").is_dir())?.join("settings.json");
    let settings = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    Some((settings.and_then(|it| it["cleanupPeriodDays"].as_u64()).unwrap_or(30), file))
}
