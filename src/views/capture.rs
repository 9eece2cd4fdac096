use jiff::Timestamp;
use retro_reports::Table;
use retro_reports::figures::or_unknown;
use serde::Serialize;

use super::{local_time, paragraphs};
use crate::output::table;

pub const TRUST_STEP: &str = "Codex skips a hook until you trust it: start `codex`, run /hooks, and approve the two.";

#[derive(Serialize)]
pub struct HookState {
    pub host: &'static str,
    pub path: String,
    pub installed: bool,
    pub disabled: bool,
    pub trusted: Option<bool>,
    pub last_fired_at: Option<Timestamp>,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct HookChange {
    pub host: &'static str,
    pub path: String,
    pub action: &'static str,
    pub backup: Option<String>,
    pub needs_trust: bool,
    pub error: Option<String>,
}

impl HookState {
    pub fn name(&self) -> &'static str {
        match (&self.error, self.installed, self.trusted) {
            (Some(_), ..) => "unreadable",
            (_, false, _) => "not installed",
            _ if self.disabled => "installed, but disableAllHooks is set",
            (_, true, Some(false)) => "installed, not trusted",
            (_, true, _) => "installed",
        }
    }
}

pub fn states(states: &[HookState]) -> String {
    let row = |it: &HookState| {
        [it.host.into(), it.name().into(), it.last_fired_at.map_or("never".into(), local_time), it.path.clone()]
    };
    let all = table(&Table::new(["HOST", "STATE", "LAST FIRED", "FILE"], states.iter().map(row)));
    let trust = states.iter().any(|state| state.trusted == Some(false)).then(|| TRUST_STEP.into());
    paragraphs([all].into_iter().chain(trust).chain(states.iter().filter_map(|state| state.error.clone())))
}

pub fn changes(changes: &[HookChange]) -> String {
    let row = |it: &HookChange| {
        let backup = or_unknown(it.backup.as_deref(), |path| path.rsplit('/').next().unwrap_or(path).into());
        [it.host.into(), it.action.into(), it.path.clone(), backup]
    };
    let all = table(&Table::new(["HOST", "HOOKS", "FILE", "BACKUP"], changes.iter().map(row)));
    paragraphs([all].into_iter().chain(changes.iter().any(|change| change.needs_trust).then(|| TRUST_STEP.into())))
}
