//! OpenCode: rows of `opencode*.db`, or before 1.2 files under `storage/`.
//!
//! A session is exported as one line for each message, with its parts. What changes with every message is
//! left out of `session.json`, so that a session which goes on only grows.

use std::path::Path;
use std::{fs, io};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};
use serde_json::{Value, json};

use super::{Source, USUAL};
use crate::sessions::emitter::Emitter;
use crate::sessions::{Body, Found, Hints, Json, Kind, Log, LogFile, Mark, Spend, Stamp, files_below, rows};
use crate::{Host, Usage};

pub const SOURCE: Source = Source {
    host: "opencode",
    agent: "opencode",
    display_name: "OpenCode",
    main_files: &["messages.jsonl"],
    discover,
    read,
    ..USUAL
};

const SESSION: &str = "session.json";

/// The tables of a major version.
struct Schema {
    sessions: &'static str,
    /// Those whose rows belong to a session.
    contents: &'static [&'static str],
    export: fn(&Connection, &str) -> rusqlite::Result<Vec<Value>>,
}

/// The newest first, as it leaves the older one's tables stale.
const SCHEMAS: [Schema; 2] = [
    Schema { sessions: "session_v2", contents: &["session_message"], export: export_v2 },
    Schema { sessions: "session", contents: &["message", "part"], export: export_v1 },
];

fn discover(machine: &Host, found: &mut Found) {
    let root = machine.data_folder().join("opencode");
    for (_, path) in found.list(&root).iter().filter(|(it, _)| it.starts_with("opencode") && it.ends_with(".db")) {
        for schema in &SCHEMAS {
            let logs = found.attempt(path, sessions(path, schema).map_err(io::Error::other));
            add_new(logs.unwrap_or_default(), found);
        }
    }
    let files = found.below(&root.join("storage/session"), "");
    add_new(files.iter().filter_map(|file| stored_session(&root.join("storage"), file)).collect(), found);
}

fn add_new(mut logs: Vec<Log>, found: &mut Found) {
    let known = foldhash::HashSet::from_iter(found.logs.iter().map(|log| &log.id));
    logs.retain(|log| !known.contains(&log.id));
    found.logs.extend(logs);
}

fn log(session: Value, path: &Path, main: LogFile) -> Log {
    let id = session["id"].as_str().unwrap_or_default().to_owned();
    let sidecar = LogFile::exported(SESSION, path, main.stamp, move |_| Ok(as_lines([session.clone()])));
    Log { id, main, sidecars: vec![sidecar], hints: Hints::default() }
}

fn as_lines(values: impl IntoIterator<Item = Value>) -> Vec<u8> {
    values.into_iter().map(|value| format!("{value}\n")).collect::<String>().into_bytes()
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn sessions(path: &Path, schema: &'static Schema) -> rusqlite::Result<Vec<Log>> {
    let db = open(path)?;
    if !db.table_exists(None, schema.sessions)? {
        return Ok(Vec::new());
    }
    let mut stamps = foldhash::HashMap::<String, Stamp>::default();
    for table in schema.contents {
        let mut query =
            db.prepare(&format!("SELECT session_id, count(*), max(time_updated) FROM {table} GROUP BY 1"))?;
        for row in query.query_map([], |row| <(String, u32, Option<i64>)>::try_from(row))? {
            let (id, count, millis) = row?;
            let Stamp(rows, newest, _) = stamps.entry(id).or_default();
            (*rows, *newest) = (*rows + u64::from(count), millis.unwrap_or(0).saturating_mul(1_000_000).max(*newest));
        }
    }
    let describe = |row: &Row| {
        let id: String = row.get("id")?;
        let Stamp(rows, newest, _) = stamps.get(&id).copied().unwrap_or_default();
        let stamp = Stamp(rows, newest, row.get("time_updated").unwrap_or(0));
        let text = |column| row.get::<_, String>(column).ok();
        let session = json!({
            "id": id, "parentID": text("parent_id"), "directory": text("directory"), "title": text("title"),
            "time": {"created": row.get::<_, i64>("time_created").ok()},
        });
        let export = move |path: &Path| {
            open(path).and_then(|db| (schema.export)(&db, &id)).map(as_lines).map_err(io::Error::other)
        };
        Ok(log(session, path, LogFile::exported(SOURCE.main_files[0], path, stamp, export)))
    };
    db.prepare(&format!("SELECT * FROM {}", schema.sessions))?.query_map([], describe)?.collect()
}

/// A row's id and data. Data that is not JSON is kept as text.
fn entity(row: &Row) -> rusqlite::Result<Value> {
    let data = if let ValueRef::Text(data) | ValueRef::Blob(data) = row.get_ref("data")? { data } else { &[] };
    let mut entity = object(data);
    entity["id"] = row.get::<_, String>("id")?.into();
    Ok(entity)
}

fn object(data: &[u8]) -> Value {
    let mut object = json!({"unreadable": String::from_utf8_lossy(data)});
    rows::parse(data, &mut |parsed| object = parsed.0.into());
    object
}

fn export_v1(db: &Connection, session: &str) -> rusqlite::Result<Vec<Value>> {
    let mut parts = db.prepare("SELECT id, data FROM part WHERE message_id = ?1 ORDER BY id")?;
    let with_parts = |row: &Row| {
        let mut message = entity(row)?;
        message["parts"] = parts.query_map([row.get::<_, String>("id")?], entity)?.collect::<Result<_, _>>()?;
        Ok(message)
    };
    let mut messages = db.prepare("SELECT id, data FROM message WHERE session_id = ?1 ORDER BY time_created, id")?;
    messages.query_map([session], with_parts)?.collect()
}

fn export_v2(db: &Connection, session: &str) -> rusqlite::Result<Vec<Value>> {
    let with_type = |row: &Row| {
        let mut message = entity(row)?;
        message["type"] = row.get::<_, String>("type")?.into();
        Ok(message)
    };
    let mut messages = db.prepare("SELECT id, type, data FROM session_message WHERE session_id = ?1 ORDER BY seq")?;
    messages.query_map([session], with_type)?.collect()
}

fn stored_session(storage: &Path, file: &LogFile) -> Option<Log> {
    let mut session = object(&fs::read(&file.path).ok()?);
    let id = file.path.file_stem()?.to_str()?.to_owned();
    (session["id"], session["time"]) = (json!(id), json!({"created": session["time"]["created"]}));
    let (messages, parts) = (storage.join("message").join(id), storage.join("part"));
    let Stamp(size, modified, _) = file.stamp;
    let stamp = Stamp(size, modified, files_below(&messages, "").ok()?.iter().map(|it| it.stamp.2).max().unwrap_or(0));
    let export = move |messages: &Path| {
        let read = |file: &LogFile| fs::read(&file.path).map(|data| object(&data));
        let with_parts = |file: &LogFile| {
            let (mut message, folder) = (read(file)?, parts.join(file.name.trim_end_matches(".json")));
            message["parts"] = files_below(&folder, "")?.iter().map(read).collect::<io::Result<_>>()?;
            Ok(message)
        };
        files_below(messages, "")?.iter().map(with_parts).collect::<io::Result<Vec<_>>>().map(as_lines)
    };
    Some(log(session, &file.path, LogFile::exported(SOURCE.main_files[0], &messages, stamp, export)))
}

fn read(log: &Log, out: &mut Emitter) -> io::Result<()> {
    let describe = |session: Json, out: &mut Emitter| {
        let about = &mut out.about;
        [about.title, about.cwd, about.parent] = ["title", "directory", "parentID"].map(|key| session.at(key).owned());
        (about.is_subagent, about.born) = (about.parent.is_some(), session.at("time").at("created").time());
    };
    out.about.client = Some("opencode".into());
    log.sidecar(SESSION).map_or(Ok(()), |file| out.rows(file, |_| false, describe))?;
    out.rows(&log.main, |_| false, message)
}

fn message(message: Json, out: &mut Emitter) {
    let created = message.at("time").at("created").time();
    out.date(created);
    out.identify(message.at("id"), message.at("parentID"));
    let (kind, parts) = (message.any(&["role", "type"]).text(), || message.any(&["parts", "content"]).items());
    // A fork's copies get new ids, and keep all else.
    let said = parts().chain([message]).find_map(|it| it.at("text").word());
    let content = json!([message.at("time"), kind, message.at("tokens"), said]);
    out.place.mark = (created.is_some() && !out.about.is_subagent).then(|| Mark::unique(&content.to_string()));
    match kind {
        "user" if parts().any(|part| part.at("type").text() == "compaction") => out.emit(Body::Compaction),
        "user" => {
            let typed = parts().filter(|part| part.at("type").text() == "text" && !part.at("synthetic").is_true());
            out.user(&Vec::from_iter(typed.chain([message]).filter_map(|it| it.at("text").word())).join("\n"));
        }
        "assistant" => {
            parts().for_each(|it| part(it, out));
            out.place.at = message.at("time").at("completed").time().or(created);
            let error = message.at("error");
            match error.any(&["name", "type"]).text() {
                "" => {}
                "MessageAbortedError" | "aborted" => out.emit(Body::Interrupt),
                _ => out.emit(Body::ProviderError(error.at("data").or(error).at("message").text())),
            }
            spend(message, out);
        }
        "compaction" => {
            out.emit(Body::Compaction);
            spend(message, out);
        }
        "synthetic" | "system" | "skill" => out.say(Body::Injected, message.at("text").text()),
        kind if matches!(kind, "shell" | "idle") || kind.ends_with("-switched") => {
            out.emit(Body::Note(Kind::Lifecycle, kind));
        }
        "" if message.at("unreadable").exists() => out.bad_rows += 1,
        kind => out.emit(Body::Unknown(kind, message)),
    }
}

fn part(part: Json, out: &mut Emitter) {
    match part.at("type").text() {
        "text" => out.say(Body::Reply, part.at("text").text()),
        "reasoning" => out.say(Body::Reasoning, part.at("text").text()),
        "tool" => {
            let (id, state) = (part.any(&["callID", "id"]).text(), part.at("state"));
            out.call(id, part.any(&["tool", "name"]).text(), state.at("input"));
            if let status @ ("completed" | "error") = state.at("status").text() {
                let output =
                    state.any(&["output", "content"]).or(state.at("error").at("message")).or(state.at("error"));
                out.outcome(id, &output.prose(), status == "error", state.at("metadata").at("exit").integer());
            }
        }
        "step-start" | "step-finish" | "snapshot" | "patch" | "retry" | "file" => {}
        kind => out.emit(Body::Unknown(kind, part)),
    }
}

fn spend(message: Json, out: &mut Emitter) {
    let tokens = message.at("tokens");
    let [input, output, reasoning, total] = ["input", "output", "reasoning", "total"].map(|it| tokens.at(it).count());
    let [cache_read, cache_write] = ["read", "write"].map(|key| tokens.at("cache").at(key).count());
    let mut usage = Usage { input, output, cache_read, cache_write, cache_write_1h: 0 };
    // Some versions count reasoning within output, which their total shows.
    usage.output += if usage.total() == total { 0 } else { reasoning };
    let model = message.at("modelID").or(message.at("model").at("id")).word();
    if tokens.exists() {
        out.emit(Body::Spend(Spend {
            model,
            usage,
            requests: 1,
            cost_usd: message.at("cost").amount(),
            credits: None,
        }));
    }
}
