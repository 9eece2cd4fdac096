//! What every reader needs: rows in, events out, each with an id and a place.

use std::collections::HashMap;
use std::io;

use jiff::Timestamp;

use super::typed::Typed;
use super::{About, Action, Body, Call, Event, Json, Kind, Log, LogFile, Mark, Outcome, rows};

/// How much of a log is wanted. A reader may give more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Whole,
    /// What the user typed, calls of skills and agents, and the first and last times.
    Dialogue,
    /// Up to the first prompt.
    Opening,
}

/// What reading a log gives besides its events.
#[derive(Default)]
pub struct Reading {
    pub about: About,
    pub bad_rows: u64,
}

/// Where the next event is from.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub id: String,
    pub parent: Option<String>,
    pub at: Option<Timestamp>,
    pub line: u64,
    pub mark: Option<Mark>,
    pub subagent: Option<String>,
    /// The number of the next event within its row.
    pub part: usize,
}

pub(super) struct Emitter<'a> {
    pub about: About,
    pub place: Place,
    pub file: String,
    pub bad_rows: u64,
    depth: Depth,
    session: &'a str,
    sink: &'a mut dyn FnMut(&Event),
    /// The tool and kind of each call that has no outcome yet.
    open_calls: HashMap<String, (String, Kind)>,
}

impl<'a> Emitter<'a> {
    pub fn read(
        log: &'a Log,
        depth: Depth,
        sink: &'a mut dyn FnMut(&Event),
        reader: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<Reading> {
        let mut out = Self {
            about: About::default(),
            place: Place::default(),
            file: log.main.name.clone(),
            bad_rows: 0,
            depth,
            session: &log.id,
            sink,
            open_calls: HashMap::new(),
        };
        reader(&mut out)?;
        let Self { mut about, bad_rows, .. } = out;
        about.title = about.title.or(log.hints.title.clone());
        about.cwd = about.cwd.or(log.hints.cwd.clone());
        Ok(Reading { about, bad_rows })
    }

    /// Hands each row of `file` to `read`. `is_traffic` tells, without parsing it, a row that holds no dialogue.
    pub fn rows(
        &mut self,
        file: &LogFile,
        is_traffic: fn(&[u8]) -> bool,
        mut read: impl FnMut(Json, &mut Self),
    ) -> io::Result<()> {
        let subagent = subagent_of(&file.name);
        self.file.clone_from(&file.name);
        let mut parse = |row: &[u8], line, out: &mut Self| {
            out.begin(line, subagent);
            let is_good = row.len() <= rows::LONGEST_ROW && rows::parse(row, &mut |row| read(row, out));
            out.bad_rows += u64::from(!is_good);
        };
        let (mut reader, mut row, mut skipped) = (file.open()?, Vec::new(), Vec::new());
        let mut line = 0;
        while rows::next_row(&mut reader, &mut row)? {
            line += 1;
            let is_under_way = self.about.first_prompt.is_some();
            match self.depth {
                Depth::Opening if is_under_way => break,
                Depth::Dialogue if is_under_way && row.ends_with(b"}\n") && is_traffic(&row) => {
                    std::mem::swap(&mut row, &mut skipped);
                }
                _ => parse(&row, line, self),
            }
        }
        // It may hold the session's last time.
        parse(&skipped, line, self);
        Ok(())
    }

    /// The logs of the subagents that have no session of their own.
    pub fn subagent_logs<'l>(&self, log: &'l Log) -> Vec<&'l LogFile> {
        log.sidecars.iter().filter(|file| self.depth == Depth::Whole && subagent_of(&file.name).is_some()).collect()
    }

    pub fn begin(&mut self, line: u64, subagent: Option<&str>) {
        let id = match subagent {
            Some(subagent) => format!("{}:{subagent}:{line}", self.session),
            None => format!("{}:{line}", self.session),
        };
        self.place = Place { id, line, subagent: subagent.map(str::to_owned), ..Place::default() };
    }

    pub fn identify(&mut self, id: Json, parent: Json) {
        if let Some(id) = id.word() {
            id.clone_into(&mut self.place.id);
        }
        self.place.parent = parent.owned();
    }

    pub fn date(&mut self, at: Option<Timestamp>) {
        self.place.at = at;
        self.about.born = self.about.born.or(at);
    }

    pub fn emit(&mut self, body: Body) {
        let Place { id, parent, at, line, mark, subagent, part } = &self.place;
        if let (Body::Prompt(text), None, None) = (&body, &self.about.first_prompt, subagent) {
            self.about.first_prompt = Some(About::prompt_as_kept(text));
        }
        let numbered = (*part > 0).then(|| format!("{id}#{part}"));
        (self.sink)(&Event {
            id: numbered.as_deref().unwrap_or(id),
            parent: parent.as_deref(),
            at: *at,
            file: &self.file,
            line: *line,
            mark: *mark,
            subagent: subagent.as_deref(),
            body,
        });
        self.place.part += 1;
    }

    /// Emits an event that belongs to an earlier row.
    pub fn emit_at(&mut self, place: Place, body: Body) {
        let current = std::mem::replace(&mut self.place, place);
        self.emit(body);
        self.place = current;
    }

    /// Emits it unless it is blank.
    pub fn say<'t>(&mut self, body: fn(&'t str) -> Body<'t>, text: &'t str) {
        if !text.trim().is_empty() {
            self.emit(body(text));
        }
    }

    /// Whatever stands in the user's turn.
    pub fn user(&mut self, text: &str) {
        match Typed::of(text) {
            Typed::Prompt(typed) => self.emit(Body::Prompt(&typed)),
            Typed::SlashCommand(line) => self.emit(Body::SlashCommand(&line)),
            Typed::Interrupt => self.emit(Body::Interrupt),
            Typed::Injected => self.say(Body::Injected, text),
        }
    }

    pub fn call(&mut self, id: &str, name: &str, input: Json) {
        self.call_of_kind(Kind::ToolCall, id, name, input);
    }

    /// For a tool whose name may not tell what it does.
    pub fn call_of_kind(&mut self, kind: Kind, id: &str, name: &str, input: Json) {
        let action = match (Action::of(name, input), kind) {
            (Action::Other, Kind::FileRead) => Action::of("read", input),
            (Action::Other, Kind::FileEdit) => Action::of("edit", input),
            (Action::Other, Kind::Command) => Action::of("shell", input),
            (action, _) => action,
        };
        if !id.is_empty() {
            self.open_calls.insert(id.to_owned(), (name.to_owned(), action.kind()));
        }
        self.emit(Body::Call(Call { id, name, input, action }));
    }

    pub fn is_open(&self, call_id: &str) -> bool {
        self.open_calls.contains_key(call_id)
    }

    /// A call also failed if it has an exit code other than 0.
    pub fn outcome(&mut self, call_id: &str, output: &str, failed: bool, exit_code: Option<i64>) {
        self.conclude(Outcome { call_id, output, failed, exit_code, ..Outcome::default() });
    }

    pub fn conclude(&mut self, outcome: Outcome) {
        let call = self.open_calls.remove(outcome.call_id);
        let call = call.as_ref().map(|(name, kind)| (name.as_str(), *kind));
        let failed = outcome.failed || outcome.exit_code.is_some_and(|code| code != 0);
        self.emit(Body::Outcome(Outcome { call, failed, ..outcome }));
    }
}

fn subagent_of(file: &str) -> Option<&str> {
    let name = file.strip_prefix("sidecars/subagents/")?.rsplit('/').next()?;
    name.strip_suffix(".jsonl").or(name.strip_suffix(".jsonl.record"))
}
