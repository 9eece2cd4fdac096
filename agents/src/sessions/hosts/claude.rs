//! Claude Code: `projects/SLUG/ID.jsonl`, with its subagents' logs in the folder `ID` beside it.

use std::io;

use foldhash::{HashMap, HashSet};

use super::{Source, USUAL, has, head, number_after};
use crate::sessions::emitter::{Emitter, Place};
use crate::sessions::normalized::Fields;
use crate::sessions::{Body, Found, Json, Kind, Log, Mark, Outcome, Spend};
use crate::{Host, Usage};

pub const SOURCE: Source = Source {
    host: "claude-code",
    aliases: &["claude", "cc"],
    agent: "claude-code",
    display_name: "Claude Code",
    main_files: &["transcript.jsonl"],
    fields: Fields {
        call_id: "tool_id",
        input: "input",
        result_id: "tool_use_id",
        result_name: "tool_name",
        output: "content",
    },
    discover,
    read,
    ..USUAL
};

/// Rows that repeat others, or hold the program's own state.
const BOOKKEEPING: [&str; 14] = [
    "agent-color",
    "agent-name",
    "agent-setting",
    "atis-latch",
    "call-started",
    "cost-state",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "permission-mode",
    "progress",
    "queue-operation",
    "tools-used",
    "worktree-state",
];
const REFUSAL: &str = "The user doesn't want to proceed with this tool use";

fn discover(machine: &Host, found: &mut Found) {
    for root in machine.claude_folders() {
        for (slug, project) in found.list(&root.join("projects")) {
            let entries = HashMap::from_iter(found.list(&project));
            for (name, path) in &entries {
                let log = name.strip_suffix(".jsonl").and_then(|id| Log::at(id, SOURCE.main_files[0], path.clone()));
                let Some(mut log) = log else { continue };
                log.sidecars = entries.get(&log.id).map(|it| found.below(it, "sidecars/")).unwrap_or_default();
                log.hints.project_slug = Some(slug.clone());
                found.logs.push(log);
            }
        }
    }
}

fn read(log: &Log, out: &mut Emitter) -> io::Result<()> {
    // Before subagents had a folder, each had a log beside its parent's.
    out.about.is_subagent = log.id.starts_with("agent-");
    let mut reader = Reader::default();
    for file in [&log.main].into_iter().chain(out.subagent_logs(log)) {
        out.rows(file, is_traffic, |row, out| reader.row(row, out))?;
        reader.close_response(out);
    }
    Ok(())
}

fn is_traffic(row: &[u8]) -> bool {
    let delegates = || [r#""name":"Skill""#, r#""name":"Agent""#, r#""name":"Task""#].iter().any(|it| has(row, it));
    has(head(row), r#""type":"tool_result""#) || has(head(row), r#""role":"assistant""#) && !delegates()
}

#[derive(Default)]
struct Reader {
    /// A response has a row for each block, and only the last has the final count.
    open: Option<Response>,
    counted: HashMap<Mark, Usage>,
    seen_rows: HashSet<Mark>,
    /// Of a call outside the conversation, such as a compaction.
    side_model: Option<String>,
    has_custom_title: bool,
}

struct Response {
    place: Place,
    model: Option<String>,
    usage: Usage,
    cost_usd: Option<f64>,
}

impl Reader {
    fn row(&mut self, row: Json, out: &mut Emitter) {
        let (kind, message, uuid) = (row.at("type").text(), row.at("message"), row.at("uuid"));
        out.date(row.at("timestamp").time());
        out.identify(uuid, row.at("parentUuid").or(row.at("logicalParentUuid")));
        describe(row, out);
        let is_from_model = kind == "assistant" && message.at("model").text() != "<synthetic>";
        if is_from_model {
            out.place.mark = message.at("id").or(row.at("requestId")).or(uuid).word().map(Mark::unique);
            self.respond(message.at("model").word(), message.at("usage"), row.at("costUSD").amount(), out);
        }
        if uuid.word().is_some_and(|uuid| !self.seen_rows.insert(Mark::unique(uuid))) {
            return;
        }
        let content = message.at("content");
        match kind {
            "assistant" if row.at("isApiErrorMessage").is_true() => out.say(Body::ProviderError, &content.prose()),
            "assistant" if is_from_model => assistant(content, out),
            "assistant" => out.say(Body::Injected, &content.prose()),
            "user" if content.items().any(|block| block.at("type").text() == "tool_result") => {
                results(content, row.at("toolUseResult"), out)
            }
            "user" if row.at("isMeta").is_true() || row.at("isCompactSummary").is_true() => {
                out.say(Body::Injected, &content.prose());
            }
            "user" => self.prompt(uuid, content, out),
            "system" => match row.at("subtype").text() {
                "compact_boundary" => out.emit(Body::Compaction),
                "api_error" => out.emit(Body::ProviderError(row.at("content").word().unwrap_or("API error"))),
                "local_command" => self.prompt(uuid, row.at("content"), out),
                subtype => out.emit(Body::Note(Kind::Lifecycle, subtype)),
            },
            "attachment" => self.attachment(uuid, row.at("attachment"), out),
            "custom-title" => (out.about.title, self.has_custom_title) = (row.at("customTitle").owned(), true),
            "ai-title" | "summary" if self.has_custom_title => {}
            "ai-title" | "summary" => out.about.title = row.any(&["aiTitle", "summary"]).owned(),
            _ if BOOKKEEPING.contains(&kind) || kind.starts_with("api-request") => {}
            _ => out.emit(Body::Unknown(kind, row)),
        }
    }

    fn prompt(&mut self, uuid: Json, content: Json, out: &mut Emitter) {
        self.close_response(out);
        out.place.mark = uuid.word().map(Mark::unique);
        match &*content.prose() {
            "" if content.items().any(|block| block.at("type").text() == "image") => out.user("[Image]"),
            text => out.user(text),
        }
    }

    fn attachment(&mut self, uuid: Json, attachment: Json, out: &mut Emitter) {
        match attachment.at("type").text() {
            // Typed while the agent was at work.
            "queued_command" if matches!(attachment.at("commandMode").text(), "" | "prompt") => {
                self.prompt(uuid, attachment.at("prompt"), out);
            }
            "model_call" => {
                self.side_model = attachment.at("sent").at("model").owned().or(self.side_model.take());
                out.place.mark = attachment.at("came").at("requestId").or(uuid).word().map(Mark::unique);
                self.respond(self.side_model.clone().as_deref(), attachment.at("came").at("usage"), None, out);
            }
            kind => {
                if out.about.opening_status.is_none() && out.place.subagent.is_none() {
                    out.about.opening_status = attachment.at("context").at("gitStatus").owned();
                }
                out.emit(Body::Note(Kind::Attachment, kind));
            }
        }
    }

    fn respond(&mut self, model: Option<&str>, counts: Json, cost_usd: Option<f64>, out: &mut Emitter) {
        let usage = Usage {
            input: counts.at("input_tokens").count(),
            output: counts.at("output_tokens").count(),
            cache_read: counts.at("cache_read_input_tokens").count(),
            cache_write: counts.at("cache_creation_input_tokens").count(),
            cache_write_1h: counts.at("cache_creation").at("ephemeral_1h_input_tokens").count(),
        };
        if self.open.as_ref().is_some_and(|open| open.place.mark.is_none() || open.place.mark != out.place.mark) {
            self.close_response(out);
        }
        if usage.total() > 0 {
            let place = Place { id: format!("{}#usage", out.place.id), parent: None, ..out.place.clone() };
            self.open = Some(Response { place, model: model.map(str::to_owned), usage, cost_usd });
        }
    }

    fn close_response(&mut self, out: &mut Emitter) {
        let Some(Response { place, model, mut usage, cost_usd }) = self.open.take() else { return };
        // Other responses' rows may come between a response's own. It then adds what is new.
        if let Some(counted) = place.mark.map(|mark| self.counted.entry(mark).or_default()) {
            usage = usage.beyond(counted);
            *counted += usage;
        }
        if usage.total() > 0 {
            let spend = Spend { model: model.as_deref(), usage, requests: 1, cost_usd, credits: None };
            out.emit_at(place, Body::Spend(spend));
        }
    }
}

fn describe(row: Json, out: &mut Emitter) {
    let about = &mut out.about;
    if row.at("isSidechain").is_true() && !about.is_subagent {
        out.place.subagent.get_or_insert_with(|| row.at("agentId").word().unwrap_or("sidechain").into());
    }
    if about.cwd.is_none() && row.at("cwd").exists() {
        (about.cwd, about.branch) = (row.at("cwd").owned(), row.at("gitBranch").owned());
        about.parent = row.at("sessionId").owned().filter(|_| about.is_subagent);
        about.forked_from = row.at("forkedFrom").at("sessionId").owned();
        (about.client, about.interactive) = match row.at("entrypoint").text() {
            "" => (None, None),
            sdk if sdk.starts_with("sdk") => (Some("claude-sdk".into()), Some(false)),
            other => (Some(format!("claude-{}", other.trim_start_matches("claude-"))), Some(true)),
        };
    }
}

fn assistant(content: Json, out: &mut Emitter) {
    out.say(Body::Reply, content.text());
    for (index, block) in content.items().enumerate() {
        out.place.part = index;
        match block.at("type").text() {
            "text" => out.say(Body::Reply, block.at("text").text()),
            "thinking" | "redacted_thinking" => out.say(Body::Reasoning, block.at("thinking").text()),
            "tool_use" | "server_tool_use" => {
                out.call(block.at("id").text(), block.at("name").text(), block.at("input"))
            }
            kind => out.emit(Body::Unknown(kind, block)),
        }
    }
}

fn results(content: Json, details: Json, out: &mut Emitter) {
    let mut was_refused = false;
    for (index, block) in content.items().enumerate().filter(|(_, block)| block.at("type").text() == "tool_result") {
        let (output, failed) = (block.at("content").prose(), block.at("is_error").is_true());
        let exit_code = output.starts_with("Exit code ").then(|| number_after(&output, "Exit code ")).flatten();
        out.place.part = index;
        let (call_id, exit_code) = (block.at("tool_use_id").text(), exit_code.filter(|_| failed));
        let file_before = details.at("originalFile").word();
        out.conclude(Outcome { call_id, call: None, output: &output, failed, exit_code, file_before });
        was_refused |= failed && output.starts_with(REFUSAL);
    }
    if was_refused {
        out.emit(Body::Denial);
    }
}
