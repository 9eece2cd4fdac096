//! The agent CLIs that are built in. A new one is a file here and a line in [`CLIS`].

mod claude;
mod codex;
mod copilot;
mod download;
mod opencode;
mod package;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retro_containers::{HOME, last_lines};
use retro_store::{Entry, Store};
use serde_json::{Value, json};

use crate::gateway::Variables;
use crate::{Access, Host, Process, Provider, Usage};
pub use download::Download;
pub use package::{Found, Installed, Package};

pub(crate) static CLIS: [Cli; 4] = [claude::CLI, codex::CLI, copilot::CLI, opencode::CLI];

#[derive(Debug)]
pub struct Cli {
    /// Of the built-in agent, and of its program.
    pub name: &'static str,
    pub(crate) default_model: &'static str,
    /// Files that it needs, relative to its program's folder.
    companions: &'static [&'static str],
    /// The maker's URL for a version's Linux build, on `x64` or `arm64`: a program, or a `.tar.gz` with one.
    download: fn(version: &str, architecture: &str) -> String,
    /// Makes it run headless through the gateway, with hosted tools off and the prompt on stdin.
    pub(crate) configure: fn(&Setup, &mut Headless) -> Result<()>,
    /// Reads one line of its output.
    turns: fn(&Value) -> Vec<Turn>,
    /// The same for tokens, by model if it names one. `None` if its output has no counts.
    pub(crate) usage: Option<fn(&Value) -> Counted>,
}

type Counted = Vec<(Option<String>, Usage)>;

impl Cli {
    pub fn prints_tokens(&self) -> bool {
        self.usage.is_some()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        CLIS.iter().find(|cli| cli.name == name)
    }

    /// What was said and done, from the CLI's output.
    pub fn transcript(&self, stdout: &str) -> Vec<Turn> {
        let lines = stdout.lines().filter_map(|line| serde_json::from_str(line).ok());
        lines.flat_map(|line| (self.turns)(&line)).filter(|turn| !turn.text.trim().is_empty()).collect()
    }

    /// Why it ended, in its own words.
    pub fn last_words(&self, stdout: &[u8], stderr: &[u8]) -> String {
        let error = self.transcript(&String::from_utf8_lossy(stdout)).into_iter().rfind(|turn| turn.kind == "error");
        last_lines([error.as_ref().map_or(&[][..], |turn| turn.text.as_bytes()), stderr, stdout]).unwrap_or_default()
    }
}

/// From counts of input, output, cache reads and cache writes.
fn usage_of(counts: [&Value; 4]) -> Usage {
    let [input, output, cache_read, cache_write] = counts.map(|count| count.as_u64().unwrap_or(0).min(1 << 40));
    Usage { input, output, cache_read, cache_write, cache_write_1h: 0 }
}

#[derive(Debug, serde::Serialize)]
pub struct Turn {
    /// `says`, `calls`, `gets` or `error`.
    pub kind: &'static str,
    pub text: String,
}

impl Turn {
    fn new(kind: &'static str, content: &Value) -> Self {
        Self { kind, text: content.as_str().map_or_else(|| content.to_string(), str::to_owned) }
    }

    fn call(tool: &Value, arguments: &Value) -> Self {
        Self { kind: "calls", text: format!("{} {arguments}", tool.as_str().unwrap_or_default()) }
    }
}

/// An agent in terms that fit every CLI.
#[derive(Default)]
pub(crate) struct Setup {
    pub model: String,
    pub helper_models: Option<Vec<String>>,
    pub reasoning_effort: Option<String>,
    pub instructions: String,
    /// By their paths in a skills folder.
    pub skills: BTreeMap<String, Entry>,
    pub servers: BTreeMap<String, McpServer>,
    /// In lower case, such as `bash`.
    pub disabled_tools: BTreeSet<String>,
}

#[derive(serde::Serialize)]
pub(crate) struct McpServer {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Setup {
    /// The format that most clients read.
    pub fn mcp_config(&self) -> Value {
        json!({"mcpServers": self.servers})
    }
}

/// The process that an adapter fills in.
pub(crate) struct Headless<'a> {
    pub process: &'a mut Process,
    pub store: &'a Store,
    pub host: &'a Host,
}

impl Headless<'_> {
    fn arguments<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        self.process.command.extend(words.into_iter().map(str::to_owned));
    }

    fn variables<'a>(&mut self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.process.env.extend(pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    }

    fn access(&mut self, provider: Provider, variables: Variables, main: &str, helpers: &[String]) {
        let helpers = helpers.iter().filter(|helper| *helper != main).cloned();
        self.process.access =
            Some(Access { provider, variables, models: [main.to_owned()].into_iter().chain(helpers).collect() });
    }

    /// Below the home folder. Returns the whole path.
    pub fn file(&mut self, path: &str, content: &str) -> Result<String> {
        let path = format!("{HOME}/{path}");
        self.process.uploads.insert(path.clone(), Entry::file(self.store.put(content.as_bytes())?));
        Ok(path)
    }

    /// Where the CLI looks for a user's own, so the repository's files stay as they are.
    pub fn instructions_and_skills(&mut self, setup: &Setup, instructions: &str, skills: &str) -> Result<()> {
        self.process.instructions_file = Some(format!("{HOME}/{instructions}").into());
        if !setup.instructions.is_empty() {
            self.file(instructions, &setup.instructions)?;
        }
        self.process
            .uploads
            .extend(setup.skills.iter().map(|(path, entry)| (format!("{HOME}/{skills}/{path}"), *entry)));
        Ok(())
    }
}
