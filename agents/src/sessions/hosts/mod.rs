//! One module for each program whose logs are read.

mod claude;
mod codex;
mod copilot_cli;
mod cursor;
mod opencode;
mod vscode;

use std::cmp::Reverse;
use std::io::{self, Write};

use retro_store::Digest;

use super::emitter::Emitter;
use super::normalized::{Fields, USUAL_FIELDS, Writer};
use super::{Depth, Event, Found, Log, Reading, is_session_id, slug};
use crate::Host;

pub static SOURCES: [&Source; 6] =
    [&claude::SOURCE, &codex::SOURCE, &copilot_cli::SOURCE, &vscode::SOURCE, &cursor::SOURCE, &opencode::SOURCE];

pub struct Source {
    /// Its folder in the archive. Two sources may share one.
    pub host: &'static str,
    pub aliases: &'static [&'static str],
    pub agent: &'static str,
    pub display_name: &'static str,
    /// Raise it when the same log would give other events.
    pub version: u32,
    /// What a session's main file is called in the archive, by preference.
    pub main_files: &'static [&'static str],
    fields: Fields,
    discover: fn(&Host, &mut Found),
    read: fn(&Log, &mut Emitter) -> io::Result<()>,
    is_synthetic: fn(&Log) -> bool,
}

/// What a source has unless it says otherwise.
const USUAL: Source = Source {
    host: "",
    aliases: &[],
    agent: "",
    display_name: "",
    version: 1,
    main_files: &[],
    fields: USUAL_FIELDS,
    discover: |_, _| (),
    read: |_, _| Ok(()),
    is_synthetic: |_| false,
};

impl Source {
    /// One log for each session.
    pub fn discover(&self, machine: &Host) -> Found {
        let mut found = Found::default();
        (self.discover)(machine, &mut found);
        found.logs.retain(|log| log.id.starts_with(char::is_alphanumeric));
        for log in found.logs.iter_mut().filter(|log| !is_session_id(&log.id)) {
            // Such as the copy that a file-syncing program makes.
            log.id = format!("x{}", slug(&log.id).chars().take(200).collect::<String>());
        }
        let rank = |it: &Log| {
            let name = self.main_files.iter().position(|name| *name == it.main.name);
            (it.id.clone(), name, !it.main.is_plain(), Reverse(it.main.stamp.size()), it.main.path.clone())
        };
        found.logs.sort_by_cached_key(rank);
        found.logs.dedup_by(|other, first| {
            // A session that is being compressed is the same in both places. One that was copied may not be.
            if other.id == first.id && other.main.is_plain() {
                let mut copy = other.main.clone();
                let place = Digest::of(copy.path.as_os_str().as_encoded_bytes()).prefix(12);
                copy.name = format!("sidecars/copies/{place}/{}", copy.name);
                first.sidecars.push(copy);
            }
            other.id == first.id
        });
        found
    }

    pub fn read(&self, log: &Log, depth: Depth, sink: &mut dyn FnMut(&Event)) -> io::Result<Reading> {
        Emitter::read(log, depth, sink, |out| (self.read)(log, out))
    }

    /// Whether Ghostlab made it, as evaluation traffic.
    pub fn is_synthetic(&self, log: &Log) -> bool {
        (self.is_synthetic)(log)
    }

    pub fn writer<'a, W: Write>(&'a self, session: &'a str, out: W) -> Writer<'a, W> {
        Writer { out, host: self.host, session, fields: &self.fields, sequence: 0 }
    }
}

/// The id of the host that has this name or alias.
pub fn host_named(name: &str) -> String {
    let name = name.trim().to_lowercase();
    SOURCES.iter().find(|source| source.aliases.contains(&&*name)).map_or(name, |source| source.host.into())
}

/// The agent that has this name, or whose host has it.
pub fn agent_named(name: &str) -> String {
    let host = host_named(name);
    SOURCES.iter().find(|source| source.host == host).map_or(host, |source| source.agent.into())
}

/// The number that follows `label` in `text`.
fn number_after(text: &str, label: &str) -> Option<i64> {
    let (_, rest) = text.split_once(label)?;
    rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok()
}

fn has(row: &[u8], part: &str) -> bool {
    memchr::memmem::find(row, part.as_bytes()).is_some()
}

/// Enough of a row to hold its type.
fn head(row: &[u8]) -> &[u8] {
    &row[..row.len().min(400)]
}
