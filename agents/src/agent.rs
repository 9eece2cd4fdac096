use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use retro_store::{Entry, Store};
use serde::{Deserialize, Serialize};

use crate::definition;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    /// Its name in reports. It plays no part in what is cached.
    pub id: String,
    pub kind: Kind,
}

/// All about an agent that can change its work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Hands in the reference solution.
    Oracle,
    /// Changes nothing.
    Noop,
    Process(Process),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Process {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub prompt_mode: PromptMode,
    /// `None` leaves it to the task.
    pub timeout_seconds: Option<u64>,
    /// By their path in the sandbox.
    pub uploads: BTreeMap<String, Entry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PromptMode {
    #[default]
    Stdin,
    AppendArg,
    /// `{prompt}` in any argument.
    ReplacePlaceholder,
}

impl Agent {
    /// A built-in agent or a definition file. The files that a definition names are copied into the
    /// store, so editing them in mid-run changes nothing.
    pub fn resolve(name: &str, store: &Store) -> Result<Self> {
        let built_in = |kind| Ok(Self { id: name.to_owned(), kind });
        match name {
            "oracle" => built_in(Kind::Oracle),
            "noop" => built_in(Kind::Noop),
            _ if Path::new(name).exists() => definition::load(Path::new(name), store),
            _ => bail!(
                "{name} is neither a built-in agent nor a file\n\
                 hint: name oracle, noop, or a definition file such as my-agent.json"
            ),
        }
    }

    pub fn with_timeout(mut self, seconds: Option<u64>) -> Self {
        if let Kind::Process(process) = &mut self.kind {
            process.timeout_seconds = seconds.or(process.timeout_seconds);
        }
        self
    }
}
