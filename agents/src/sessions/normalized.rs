//! Events as the archive's `normalized/` holds them, and as an extension hands them in.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::emitter::Emitter;
use super::{Body, Depth, Event, Json, Kind, Log, Reading, Spend};
use crate::Usage;

/// How every line of format 1 begins.
pub const SIGNATURE: &[u8] = br#"{"schema":1,"#;
/// The whole is in `raw/`, at the event's `raw_ref`.
const LONGEST_OUTPUT: usize = 1000;
const LONGEST_SUMMARY: usize = 80;

/// The names that a host's calls and results have in a payload.
pub(super) struct Fields {
    pub call_id: &'static str,
    pub input: &'static str,
    pub result_id: &'static str,
    pub result_name: &'static str,
    pub output: &'static str,
}

pub(super) const USUAL_FIELDS: Fields =
    Fields { call_id: "call_id", input: "arguments", result_id: "call_id", result_name: "name", output: "output" };

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Actor {
    User,
    Assistant,
    Tool,
    System,
    Subagent,
    Hook,
}

/// A line of a normalized file. Reading one checks it.
#[derive(Serialize, Deserialize)]
pub struct Line<'a, Payload> {
    #[serde(default)]
    schema: u32,
    pub event_id: Cow<'a, str>,
    pub session_id: Cow<'a, str>,
    pub host: Cow<'a, str>,
    sequence: u64,
    actor: Actor,
    event_type: Kind,
    summary: Cow<'a, str>,
    pub raw_ref: RawRef<'a>,
    timestamp: Option<jiff::Timestamp>,
    parent_event_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subagent_id: Option<Cow<'a, str>>,
    payload: Payload,
}

#[derive(Serialize, Deserialize)]
pub struct RawRef<'a> {
    /// From the archive's root.
    pub path: Cow<'a, str>,
    line: u64,
}

pub struct Writer<'a, W> {
    pub(super) out: W,
    pub(super) host: &'a str,
    pub(super) session: &'a str,
    pub(super) fields: &'a Fields,
    pub(super) sequence: u64,
}

impl<W: Write> Writer<'_, W> {
    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        self.sequence += 1;
        let line = Line {
            schema: 1,
            event_id: event.id.into(),
            session_id: self.session.into(),
            host: self.host.into(),
            sequence: self.sequence,
            actor: actor(event),
            event_type: event.body.kind(),
            summary: summary(&event.body).into(),
            raw_ref: RawRef { path: ["raw", self.host, self.session, event.file].join("/").into(), line: event.line },
            timestamp: event.at,
            parent_event_id: event.parent.map(Cow::from),
            subagent_id: event.subagent.map(Cow::from),
            payload: Payload(&event.body, self.fields),
        };
        serde_json::to_writer(&mut self.out, &line)?;
        self.out.write_all(b"\n")
    }
}

fn actor(event: &Event) -> Actor {
    let speaker = match event.body {
        Body::Prompt(_) | Body::SlashCommand(_) | Body::Interrupt | Body::Denial => Actor::User,
        Body::Reply(_) | Body::Reasoning(_) | Body::Call(_) => Actor::Assistant,
        Body::Outcome(_) => return Actor::Tool,
        _ => return Actor::System,
    };
    event.subagent.map_or(speaker, |_| Actor::Subagent)
}

fn summary(body: &Body) -> String {
    let (label, text) = match body {
        Body::Prompt(text) | Body::SlashCommand(text) | Body::Injected(text) | Body::Reply(text) => ("", *text),
        Body::Reasoning(text) | Body::ProviderError(text) | Body::Note(_, text) | Body::Unknown(text, _) => ("", *text),
        Body::Call(call) => (call.name, call.action.subject()),
        Body::Outcome(outcome) => (outcome.call.map_or("", |it| it.0), if outcome.failed { "failed" } else { "ok" }),
        Body::Spend(_) => ("usage", ""),
        Body::Interrupt => ("interrupted", ""),
        Body::Denial => ("denied", ""),
        Body::Compaction => ("compacted", ""),
    };
    let text = text.trim_start();
    [label, text[..text.floor_char_boundary(LONGEST_SUMMARY)].lines().next().unwrap_or_default()]
        .join(" ")
        .trim()
        .into()
}

/// The start and the end of `text`, in about `limit` bytes.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}\n…[{} bytes left out]…\n{}", &text[..head], tail - head, &text[tail..]).into()
}

struct Payload<'a>(&'a Body<'a>, &'a Fields);

impl Serialize for Payload<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(body, fields) = self;
        let mut map = serializer.serialize_map(None)?;
        macro_rules! put {
            ($($key:expr => $value:expr),*) => {{ $(map.serialize_entry($key, &$value)?;)* }};
        }
        match body {
            Body::Prompt(text) | Body::Reply(text) | Body::Reasoning(text) => put!("text" => text),
            Body::Injected(text) | Body::ProviderError(text) => put!("text" => clipped(text, LONGEST_OUTPUT)),
            Body::SlashCommand(line) => put!("slash_command" => line),
            Body::Call(call) => put!(fields.call_id => call.id, "name" => call.name, fields.input => call.input),
            Body::Outcome(it) => {
                put!(fields.result_id => it.call_id, fields.result_name => it.call.map(|(name, _)| name));
                put!("success" => !it.failed, "is_error" => it.failed, "exit_code" => it.exit_code);
                put!(fields.output => clipped(it.output, LONGEST_OUTPUT));
            }
            Body::Spend(Spend { model, usage, requests, cost_usd, credits }) => {
                put!("model" => model, "input" => usage.input, "output" => usage.output);
                put!("cache_read" => usage.cache_read, "cache_write" => usage.cache_write);
                if usage.cache_write_1h > 0 {
                    put!("cache_write_1h" => usage.cache_write_1h);
                }
                if *requests != 1 {
                    put!("requests" => requests);
                }
                for (key, amount) in [("cost_usd", cost_usd), ("credits", credits)].iter().filter(|it| it.1.is_some()) {
                    put!(key => amount);
                }
            }
            Body::Interrupt => put!("interrupted" => true),
            Body::Denial => put!("denied" => true),
            Body::Unknown(_, row) => put!("raw" => row),
            Body::Compaction | Body::Note(..) => {}
        }
        map.end()
    }
}

/// Reads a log whose main file is normalized already.
pub fn read(log: &Log, depth: Depth, sink: &mut dyn FnMut(&Event)) -> io::Result<Reading> {
    Emitter::read(log, depth, sink, |out| out.rows(&log.main, |_| false, read_line))
}

fn read_line(row: Json, out: &mut Emitter) {
    let kind = row.at("event_type").variant().unwrap_or(Kind::Unknown);
    let actor = row.at("actor").variant().unwrap_or(Actor::System);
    let (payload, summary) = (row.at("payload"), row.at("summary"));
    let text = payload.any(&["text", "message", "thinking"]).or(summary).text();
    let call_id = payload.any(&["call_id", "tool_id", "tool_use_id"]).text();
    out.identify(row.at("event_id"), row.at("parent_event_id"));
    out.date(row.at("timestamp").time());
    out.place.subagent = row.at("subagent_id").owned().or((actor == Actor::Subagent).then(|| "subagent".into()));
    match (kind, actor) {
        (Kind::Message, Actor::User) => out.user(text),
        (Kind::Message, Actor::Assistant | Actor::Subagent) => out.say(Body::Reply, text),
        (Kind::Message, _) => out.say(Body::Injected, text),
        (Kind::Reasoning, _) => out.say(Body::Reasoning, text),
        (Kind::ToolResult, _) | (_, Actor::Tool) => {
            let failed = payload.at("is_error").is_true() || payload.at("success").is_false();
            out.outcome(
                call_id,
                &payload.any(&["output", "content"]).prose(),
                failed,
                payload.at("exit_code").integer(),
            );
        }
        (Kind::ToolCall | Kind::FileRead | Kind::FileEdit | Kind::Command | Kind::SubagentStart, _) => {
            out.call_of_kind(kind, call_id, payload.at("name").text(), payload.any(&["arguments", "input"]));
        }
        (Kind::Usage, _) => {
            let [input, output, cache_read, cache_write, cache_write_1h] =
                ["input", "output", "cache_read", "cache_write", "cache_write_1h"].map(|key| payload.at(key).count());
            out.emit(Body::Spend(Spend {
                model: payload.at("model").word(),
                usage: Usage { input, output, cache_read, cache_write, cache_write_1h },
                requests: payload.at("requests").count().max(1),
                cost_usd: payload.at("cost_usd").amount(),
                credits: payload.at("credits").amount(),
            }));
        }
        (Kind::Lifecycle, _) if let Some(line) = payload.at("slash_command").word() => {
            out.emit(Body::SlashCommand(line));
        }
        (Kind::Lifecycle, _) if payload.at("interrupted").is_true() => out.emit(Body::Interrupt),
        (Kind::Permission, _) if payload.at("denied").is_true() => out.emit(Body::Denial),
        (Kind::Error, _) => out.emit(Body::ProviderError(text)),
        (Kind::Compaction, _) => out.emit(Body::Compaction),
        (Kind::Unknown, _) => out.emit(Body::Unknown(summary.text(), payload)),
        _ => {
            if matches!(kind, Kind::SessionStart | Kind::Metadata) {
                describe(payload, out);
            }
            out.emit(Body::Note(kind, summary.text()));
        }
    }
}

fn describe(payload: Json, out: &mut Emitter) {
    let about = &mut out.about;
    for (key, field) in [
        ("title", &mut about.title),
        ("cwd", &mut about.cwd),
        ("branch", &mut about.branch),
        ("commit", &mut about.commit),
        ("remote_url", &mut about.remote_url),
        ("client", &mut about.client),
        ("parent_session_id", &mut about.parent),
    ] {
        *field = payload.at(key).owned().or(field.take());
    }
    about.interactive = payload.at("interactive").0.as_bool().or(about.interactive);
    about.is_subagent = about.parent.is_some();
}
