//! Copilot chat in VS Code: `chatSessions/ID.json`, or `ID.jsonl`, which is a log of changes to that object.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use super::{Source, USUAL};
use crate::sessions::emitter::Emitter;
use crate::sessions::{Body, Found, Json, Log, Mark, Spend, rows};
use crate::{Host, Usage};

pub const SOURCE: Source = Source {
    host: "vscode-copilot",
    aliases: &["vscode"],
    agent: "copilot",
    display_name: "Copilot chat in VS Code",
    main_files: &["session.jsonl", "session.json"],
    discover,
    read,
    ..USUAL
};

fn discover(machine: &Host, found: &mut Found) {
    let settings = [machine.config_folder(), machine.home().join("Library/Application Support")];
    let local = settings.iter().flat_map(|folder| ["Code", "Code - Insiders", "VSCodium"].map(|it| folder.join(it)));
    let remote = [".vscode-server/data", ".vscode-server-insiders/data"].map(|it| machine.home().join(it));
    for user in machine.folders("VSCODE_COPILOT_USER_DIRS", local.chain(remote).map(|it| it.join("User"))) {
        let workspaces = found.list(&user.join("workspaceStorage")).into_iter();
        let folders = Vec::from_iter(workspaces.map(|(_, workspace)| workspace.join("chatSessions")));
        for folder in folders.into_iter().chain([user.join("globalStorage/emptyWindowChatSessions")]) {
            let sessions = found.list(&folder);
            let cwd = sessions.first().and_then(|_| workspace_folder(&folder.with_file_name("workspace.json")));
            for (name, path) in sessions {
                let Some((id, extension @ ("json" | "jsonl"))) = name.rsplit_once('.') else { continue };
                let Some(mut log) = Log::at(id, &format!("session.{extension}"), path) else { continue };
                log.hints.cwd = cwd.as_ref().map(|cwd| cwd.display().to_string());
                found.logs.push(log);
            }
        }
    }
}

fn workspace_folder(description: &Path) -> Option<PathBuf> {
    let description: Value = serde_json::from_slice(&fs::read(description).ok()?).ok()?;
    let file = || Some(path_of(description["workspace"].as_str()?)?.parent()?.to_owned());
    description["folder"].as_str().and_then(path_of).or_else(file)
}

fn path_of(uri: &str) -> Option<PathBuf> {
    let (_, rest) = uri.split_once("://")?;
    Some(percent_encoding::percent_decode_str(&rest[rest.find('/')?..]).decode_utf8_lossy().into_owned().into())
}

fn read(log: &Log, out: &mut Emitter) -> io::Result<()> {
    let (mut session, mut request_lines) = (Value::Null, Vec::new());
    if log.main.name.ends_with(".jsonl") {
        let replay = |change: Json, out: &mut Emitter| {
            out.bad_rows += u64::from(apply(change, &mut session).is_none());
            request_lines.resize(session["requests"].as_array().map_or(0, Vec::len), out.place.line);
        };
        out.rows(&log.main, |_| false, replay)?;
    } else {
        let text = io::read_to_string(log.main.open()?)?;
        session = serde_json::from_str(&rows::without_lone_surrogates(text.trim_start_matches('\u{feff}')))?;
    }
    let session = serde_json_borrow::Value::from(&session);
    let session = Json(&session);
    out.about.title = session.any(&["customTitle", "computedTitle"]).owned();
    out.about.born = session.at("creationDate").time();
    (out.about.client, out.about.interactive) = (Some("copilot-vscode-chat".into()), Some(true));
    for (index, it) in session.at("requests").items().enumerate() {
        out.begin(request_lines.get(index).copied().unwrap_or(1), None);
        out.place.id = format!("{}:request:{index}", log.id);
        request(it, out);
    }
    Ok(())
}

/// `None` if the change does not fit.
fn apply(change: Json, session: &mut Value) -> Option<()> {
    let (kind, value) = (change.at("kind").integer()?, Value::from(change.at("v").0));
    let mut target = session;
    // A longer path would nest the session deeper than it can be walked.
    for key in change.at("k").items().take(64) {
        target = match (target, key.integer()) {
            (Value::Array(items), Some(index)) => {
                let index = usize::try_from(index).ok()?;
                items.extend((index == items.len()).then_some(Value::Null));
                items.get_mut(index)?
            }
            (object @ (Value::Object(_) | Value::Null), None) => &mut object[key.text()],
            _ => return None,
        };
    }
    match kind {
        0 | 1 => *target = value,
        2 => {
            let mut items = if let Value::Array(items) = target.take() { items } else { Vec::new() };
            items.truncate(change.at("i").integer().map_or(usize::MAX, |length| length as usize));
            items.extend(if let Value::Array(more) = value { more } else { Vec::new() });
            *target = items.into();
        }
        3 => *target = Value::Null,
        _ => return None,
    }
    Some(())
}

fn request(request: Json, out: &mut Emitter) {
    let (result, metadata) = (request.at("result"), request.at("result").at("metadata"));
    out.place.mark = request.at("requestId").word().map(Mark::unique);
    out.date(request.at("timestamp").time());
    let text = request.at("message").at("text").or(request.at("message")).text();
    if request.at("isSystemInitiated").is_true() {
        out.say(Body::Injected, text)
    } else {
        out.user(text)
    }

    out.place.at = None;
    let mut reply = String::new();
    for part in request.at("response").items() {
        match part.at("kind").text() {
            "" | "markdownContent" => reply += part.at("content").or(part).at("value").text(),
            "inlineReference" => reply += part.at("name").or(part.at("inlineReference").any(&["name", "path"])).text(),
            "thinking" => out.say(Body::Reasoning, &part.at("value").prose()),
            "toolInvocationSerialized" => {
                out.say(Body::Reply, &std::mem::take(&mut reply));
                invocation(part, metadata, out);
            }
            _ => {}
        }
    }
    out.place.at = request.at("modelState").at("completedAt").time();
    out.say(Body::Reply, &reply);
    if request.at("isCanceled").is_true() || result.at("errorDetails").at("code").text() == "canceled" {
        out.emit(Body::Interrupt);
    } else {
        out.say(Body::ProviderError, result.at("errorDetails").at("message").text());
    }
    let input = metadata.at("promptTokens").or(request.at("promptTokens")).or(result.at("usage").at("promptTokens"));
    let output = request.at("completionTokens").or(metadata.at("outputTokens"));
    let output = output.or(result.at("usage").at("completionTokens"));
    let usage = Usage { input: input.count(), output: output.count(), ..Usage::default() };
    let model = metadata.at("resolvedModel").or(request.at("modelId")).word();
    let model = model.map(|model| model.trim_start_matches("copilot/"));
    out.emit(Body::Spend(Spend { model, usage, requests: 1, ..Spend::default() }));
}

/// The part is what the screen showed. The model's own arguments are in the result, once the request is done.
fn invocation(part: Json, metadata: Json, out: &mut Emitter) {
    let (id, specific, details) = (part.at("toolCallId").text(), part.at("toolSpecificData"), part.at("resultDetails"));
    let mut calls = metadata.at("toolCallRounds").items().flat_map(|round| round.at("toolCalls").items());
    let call = calls.find(|call| call.at("id").text().split("__vscode").next() == Some(id));
    let shown = || {
        let uri = part.at("invocationMessage").at("uris").fields().next().map(|(uri, _)| uri);
        let command = specific.at("commandLine").at("original").or(specific.at("command"));
        json!({"path": uri.and_then(path_of), "command": command, "description": specific.at("description")})
    };
    let input = call.and_then(|call| serde_json::from_str(call.at("arguments").text()).ok()).unwrap_or_else(shown);
    out.call(id, part.at("toolId").text(), Json(&(&input).into()));

    let output = specific.at("terminalCommandOutput").at("text").or(part.at("pastTenseMessage").at("value"));
    let exit_code = specific.at("terminalCommandState").at("exitCode").integer();
    out.outcome(id, output.text(), details.at("isError").is_true(), exit_code);
    if part.at("isConfirmed").is_false() || part.at("isConfirmed").at("type").integer() == Some(0) {
        out.emit(Body::Denial);
    }
}
