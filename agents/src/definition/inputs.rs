//! A definition's skills, MCP servers and other files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use retro_containers::ROOT;
use retro_store::Store;
use serde::Deserialize;

use super::files::{self, Entries};
use crate::clis::McpServer;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inputs {
    pub skills: Vec<Located>,
    pub mcps: Vec<Mcp>,
    pub assets: Vec<Located>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a path, or an object with `path` or `source`")]
pub enum Located {
    Path(PathBuf),
    Object {
        #[serde(alias = "path")]
        source: PathBuf,
        target: Option<String>,
    },
}

/// A server in place, or a reference to a file that has it.
#[derive(Deserialize)]
pub struct Mcp {
    id: Option<String>,
    connection: Option<Connection>,
    config_ref: Option<PathBuf>,
    server: Option<String>,
    #[serde(default, rename = "mcpServers")]
    servers: BTreeMap<String, Connection>,
}

#[derive(Clone, Deserialize)]
struct Connection {
    command: Option<Words>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Words {
    One(String),
    Many(Vec<String>),
}

impl Located {
    pub fn source(&self) -> &Path {
        let (Self::Path(source) | Self::Object { source, .. }) = self;
        source
    }

    /// Into its target folder, or else into `usual`, under its own name.
    pub fn upload(&self, definition: &Path, usual: &str, store: &Store, uploads: &mut Entries) -> Result<()> {
        let target =
            if let Self::Object { target: Some(target), .. } = self { target.trim_end_matches('/') } else { usual };
        let inside = target.strip_prefix(ROOT).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let is_plain = inside.is_some_and(|rest| rest.split('/').skip(1).all(|part| !matches!(part, "" | "." | "..")));
        ensure!(is_plain, "the target {target:?} is not a folder below {ROOT}");
        let source = files::resolve(definition, self.source())?;
        files::copy(&source, &format!("{target}/{}", files::name_of(&source)?), store, uploads)
    }
}

/// `path` is a `SKILL.md`, its folder, or a folder of such folders.
pub fn add_skills(path: &Path, store: &Store, skills: &mut Entries) -> Result<()> {
    let folder = if path.is_file() { path.with_file_name("") } else { path.to_owned() };
    let mut folders = vec![folder.clone()];
    folders.retain(|it| it.join("SKILL.md").is_file());
    if folders.is_empty() {
        folders.extend(folder.read_dir()?.flatten().map(|it| it.path()).filter(|it| it.join("SKILL.md").is_file()));
    }
    ensure!(!folders.is_empty(), "{} has no SKILL.md", folder.display());
    folders.iter().try_for_each(|folder| files::copy(&folder.canonicalize()?, files::name_of(folder)?, store, skills))
}

impl Mcp {
    /// Files beside `file` that the command names go into the sandbox with it.
    pub fn resolve(&self, file: &Path, store: &Store, uploads: &mut Entries) -> Result<(String, McpServer)> {
        if let Some(reference) = &self.config_ref {
            let path = files::resolve(file, reference)?;
            let found: Self = files::read_data(&path).with_context(|| format!("cannot use {}", path.display()))?;
            return Self { server: self.server.clone(), config_ref: None, ..found }.resolve(&path, store, uploads);
        }
        let mut named =
            self.servers.iter().filter(|(name, _)| self.server.as_ref().is_none_or(|wanted| wanted == *name));
        let (name, connection) = match (self.id.as_ref().zip(self.connection.as_ref()), named.next(), named.next()) {
            (Some(server), ..) | (None, Some(server), None) => server,
            _ => bail!("an MCP input needs `id` and `connection`, or a `config_ref` and the `server` to take from it"),
        };
        let mut words = match connection.command.clone() {
            Some(Words::One(program)) => vec![program],
            Some(Words::Many(words)) if !words.is_empty() => words,
            _ => bail!("the MCP server {name} has no `command`, and a sandbox can reach no other kind"),
        };
        words.extend(connection.args.iter().cloned());
        for word in words.iter_mut().filter(|word| Path::new(word).is_relative()) {
            if let Some(path) = files::resolve(file, Path::new(word)).ok().filter(|path| path.is_file()) {
                *word = format!("{ROOT}/mcp/{}/{}", retro_store::Digest::of(name).prefix(8), files::name_of(&path)?);
                files::copy(&path, word, store, uploads)?;
            }
        }
        Ok((name.clone(), McpServer { command: words.remove(0), args: words, env: connection.env.clone() }))
    }
}
