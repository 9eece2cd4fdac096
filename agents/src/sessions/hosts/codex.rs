//! Codex: `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`, and the same in `archived_sessions`, maybe compressed.
//!
//! A rollout says most things twice: as the model saw them (`response_item`) and as the screen did
//! (`event_msg`). Prompts are taken from the screen, which has no injected text, and calls from the model.

use std::io;

use foldhash::{HashMap, HashSet};

use super::{Source, USUAL, has, head, number_after};
use crate::sessions::emitter::{Emitter, Place};
use crate::sessions::typed::Typed;
use crate::sessions::{Body, Found, Json, Kind, Log, LogFile, Mark, Spend, rows};
use crate::{Host, Usage};

pub const SOURCE: Source = Source {
    host: "codex",
    aliases: &["cx"],
    agent: "codex",
    display_name: "Codex",
    main_files: &["rollout.jsonl"],
    discover,
    read,
    is_synthetic,
    ..USUAL
};

/// Rows, events and items that repeat others, or hold the program's own state.
const BOOKKEEPING: [&str; 22] = [
    "CollabAgentToolCall",
    "ContextCompaction",
    "Reasoning",
    "SubAgentActivity",
    "WebSearch",
    "additional_tools",
    "agent_reasoning",
    "agent_reasoning_raw_content",
    "compaction",
    "context_compacted",
    "exec_command_begin",
    "ghost_snapshot",
    "inter_agent_communication_metadata",
    "item_started",
    "mcp_tool_call_end",
    "patch_apply_begin",
    "patch_apply_end",
    "state",
    "task_complete",
    "thread_settings_applied",
    "web_search_end",
    "world_state",
];

fn discover(machine: &Host, found: &mut Found) {
    for root in machine.codex_folders() {
        let mut titles = HashMap::default();
        if let Some(Ok(mut index)) = LogFile::at("", root.join("session_index.jsonl")).map(|file| file.open()) {
            let mut row = Vec::new();
            while rows::next_row(&mut index, &mut row).unwrap_or(false) {
                rows::parse(&row, &mut |it| drop(titles.insert(it.at("id").owned(), it.at("thread_name").owned())));
            }
        }
        for file in ["sessions", "archived_sessions"].map(|name| found.below(&root.join(name), "")).concat() {
            let name = file.name.rsplit('/').next().unwrap_or_default();
            let Some(stem) = name.trim_end_matches(".zst").strip_suffix(".jsonl") else { continue };
            let stem = stem.trim_start_matches("rollout-");
            let id = stem.get("2027-01-04T18-26-07-".len()..).filter(|_| stem.as_bytes()[10] == b'T').unwrap_or(stem);
            let mut log = Log::of(id, SOURCE.main_files[0], file.clone());
            log.hints.title = titles.remove(&Some(log.id.clone())).flatten();
            found.logs.push(log);
        }
    }
}

fn is_synthetic(log: &Log) -> bool {
    let (mut row, mut is_synthetic) = (Vec::new(), false);
    if log.main.open().and_then(|mut file| rows::next_row(&mut file, &mut row)).is_ok() && has(&row, "ghostlab") {
        rows::parse(&row, &mut |row| is_synthetic = row.at("payload").at("originator").text() == "ghostlab");
    }
    is_synthetic
}

fn read(log: &Log, out: &mut Emitter) -> io::Result<()> {
    let mut reader = Reader::default();
    out.rows(&log.main, is_traffic, |row, out| reader.row(row, out))?;
    reader.release_prompt(out);
    Ok(())
}

fn is_traffic(row: &[u8]) -> bool {
    let head = head(row);
    let kinds = [r#"_output",""#, r#""type":"token_"#, r#""type":"reasoning""#, r#""CommandExecution""#, r#"_end",""#];
    kinds.iter().any(|kind| has(head, kind)) || has(head, r#"_call",""#) && !has(head, "spawn_agent")
}

#[derive(Default)]
struct Reader {
    has_meta: bool,
    /// A subagent's rows before this ordinal are its parent's.
    first_own_ordinal: u64,
    model: Option<String>,
    turn: String,
    prompts: u64,
    running_total: [u64; 3],
    /// Once there are records, the running totals repeat them.
    recorded: HashSet<Mark>,
    screen_has_prompts: bool,
    /// A prompt as the model saw it, for a log in which the screen has none.
    held_prompt: Option<(Place, String)>,
    last_reply: Option<Mark>,
    calls: HashSet<Mark>,
    /// The call that began each process that outlived it.
    processes: HashMap<i64, String>,
    /// The process that each call of `write_stdin` waits for.
    polls: HashMap<String, i64>,
}

impl Reader {
    fn row(&mut self, row: Json, out: &mut Emitter) {
        // The oldest rollouts have no envelope.
        let payload = row.at("payload").or(row);
        let (kind, subkind) = (row.any(&["type", "record_type"]).text(), payload.at("type").text());
        if row.at("ordinal").exists() && row.at("ordinal").count() < self.first_own_ordinal {
            return;
        }
        out.date(row.at("timestamp").time());
        match (kind, subkind) {
            ("session_meta", _) => self.meta(payload, out),
            ("", _) if !self.has_meta => self.meta(payload, out),
            ("turn_context", _) => {
                self.model = payload.at("model").owned().or(self.model.take());
                out.about.cwd = out.about.cwd.take().or(payload.at("cwd").owned());
            }
            ("token_usage_record", _) => self.record(payload, out),
            ("compacted", _) => out.emit(Body::Compaction),
            ("event_msg", "item_completed") => self.screen(payload.at("item"), out),
            ("event_msg", _) => self.screen(payload, out),
            _ if BOOKKEEPING.contains(&kind) => {}
            _ if kind == "response_item" || !row.at("payload").exists() => self.model_item(payload, out),
            _ => out.emit(Body::Unknown(kind, row)),
        }
    }

    fn meta(&mut self, meta: Json, out: &mut Emitter) {
        let about = &mut out.about;
        if std::mem::replace(&mut self.has_meta, true) {
            // It heads copied history.
            about.forked_from = about.forked_from.take().or(meta.at("id").owned());
            return;
        }
        let (source, git) = (meta.at("source"), meta.at("git"));
        let spawn = source.at("subagent").at("thread_spawn");
        self.first_own_ordinal = meta.at("subagent_history_start_ordinal").count();
        about.parent = meta.at("parent_thread_id").or(spawn.at("parent_thread_id")).owned();
        about.is_subagent = source.at("subagent").exists() || about.parent.is_some();
        about.forked_from = meta.at("forked_from_id").owned().or(about.parent.clone());
        about.cwd = meta.at("cwd").owned();
        [about.commit, about.branch, about.remote_url] =
            ["commit_hash", "branch", "repository_url"].map(|key| git.at(key).owned());
        let client = match (meta.at("originator").text(), source.text()) {
            ("Codex Desktop", _) => "codex-desktop",
            (_, "vscode") => "codex-vscode",
            (_, "exec") | ("codex_exec", _) => "codex-exec",
            _ => "codex-cli",
        };
        (about.client, about.interactive) = (Some(client.into()), Some(client != "codex-exec"));
        out.emit(Body::Note(Kind::SessionStart, meta.at("cli_version").text()));
    }

    fn screen(&mut self, item: Json, out: &mut Emitter) {
        let said = || item.any(&["message", "content"]).prose();
        match item.at("type").text() {
            "task_started" => self.turn = item.at("turn_id").text().into(),
            "user_message" | "UserMessage" => {
                (self.screen_has_prompts, self.held_prompt, self.last_reply) = (true, None, None);
                out.place.mark = Some(self.mark_prompt(&said()));
                out.user(&said());
            }
            "agent_message" | "AgentMessage" => self.reply(&said(), out),
            "token_count" => self.count(item.at("info"), out),
            "turn_aborted" => out.emit(Body::Interrupt),
            "error" | "stream_error" => out.say(Body::ProviderError, &said()),
            "thread_name_updated" => out.about.title = item.at("thread_name").owned(),
            "CommandExecution" | "exec_command_end" => self.completed("exec_command", "command", item, out),
            "FileChange" => self.completed("apply_patch", "changes", item, out),
            "McpToolCall" => self.completed(item.at("tool").text(), "arguments", item, out),
            kind if BOOKKEEPING.contains(&kind) => {}
            kind => out.emit(Body::Unknown(kind, item)),
        }
    }

    /// A call that a script made is only on the screen.
    fn completed(&mut self, tool: &str, input: &str, item: Json, out: &mut Emitter) {
        let id = item.any(&["call_id", "id"]).text();
        if self.calls.insert(Mark::unique(id)) {
            let input = serde_json_borrow::Value::Object(vec![(input, item.at(input).0.clone())].into());
            out.call(id, tool, Json(&input));
        }
        if out.is_open(id) {
            let (status, output) = (item.at("status").text(), item.any(&["aggregated_output", "stdout"]));
            let output = output.or(item.at("result").at("content")).prose();
            out.outcome(id, &output, matches!(status, "failed" | "declined"), item.at("exit_code").integer());
            if status == "declined" {
                out.emit(Body::Denial);
            }
        }
    }

    fn model_item(&mut self, item: Json, out: &mut Emitter) {
        let (id, name) = (item.any(&["call_id", "id"]).text(), item.at("name").text());
        match (item.at("type").text(), item.at("role").text()) {
            ("message", "user") => self.hold_prompt(&item.at("content").prose(), out),
            ("message", "assistant") => self.reply(&item.at("content").prose(), out),
            ("message", _) => {}
            ("agent_message", _) if out.about.is_subagent => out.user(&item.at("content").prose()),
            ("agent_message", _) => out.say(Body::Injected, &item.at("content").prose()),
            ("reasoning", _) => {
                self.release_prompt(out);
                out.say(Body::Reasoning, &item.at("summary").prose());
            }
            ("custom_tool_call", _) if name == "exec" => {
                // It only wraps the calls that it makes.
                self.calls.insert(Mark::unique(id));
                out.emit(Body::Note(Kind::Lifecycle, "script"));
            }
            ("function_call" | "custom_tool_call" | "tool_search_call", _) => {
                let given = item.any(&["arguments", "input"]);
                let parsed = serde_json::from_str(given.text()).ok();
                self.call(id, item.any(&["name", "type"]).text(), parsed.as_ref().map_or(given, Json), out);
            }
            ("local_shell_call", _) => self.call(id, "local_shell", item.at("action"), out),
            ("web_search_call", _) => self.call("", "web_search", item.at("action"), out),
            ("function_call_output" | "custom_tool_call_output" | "tool_search_output", _) => {
                self.output(id, item.at("output"), out);
            }
            (kind, _) if BOOKKEEPING.contains(&kind) => {}
            (kind, _) => out.emit(Body::Unknown(kind, item)),
        }
    }

    fn call(&mut self, id: &str, name: &str, input: Json, out: &mut Emitter) {
        self.release_prompt(out);
        self.calls.insert(Mark::unique(id));
        self.polls.extend(input.at("session_id").integer().map(|process| (id.to_owned(), process)));
        self.last_reply = None;
        out.call(id, name, input);
    }

    fn output(&mut self, id: &str, output: Json, out: &mut Emitter) {
        // It is a script's, or the screen had it first.
        if self.calls.contains(&Mark::unique(id)) && !out.is_open(id) {
            return;
        }
        let text = output.at("content").or(output).prose();
        let parsed = text.starts_with("{\"output\"").then(|| serde_json::from_str(&text).ok()).flatten();
        let (header, body) = text.split_once("Output:\n").unwrap_or_default();
        let (body, exit_code) = match parsed.as_ref().map(Json) {
            Some(it) => (it.at("output").text(), it.at("metadata").at("exit_code").integer()),
            None if header.contains("Wall time") => {
                (body, number_after(header, "exited with code ").or(number_after(header, "Exit code: ")))
            }
            None => (&*text, None),
        };
        if let Some(process) = self.polls.remove(id) {
            out.outcome(id, body, false, None);
            if let Some(began) = exit_code.and_then(|_| self.processes.remove(&process)).filter(|it| out.is_open(it)) {
                out.outcome(&began, body, false, exit_code);
            }
        } else if let Some(process) = number_after(header, "running with session ID ") {
            self.processes.insert(process, id.to_owned());
        } else {
            let was_refused = exit_code.is_none() && body.len() < 200 && body.contains("rejected by user");
            let failed = output.at("success").is_false() || body.starts_with("apply_patch verification failed");
            out.outcome(id, body, failed || was_refused, exit_code);
            if was_refused {
                out.emit(Body::Denial);
            }
        }
    }

    fn mark_prompt(&mut self, text: &str) -> Mark {
        self.prompts += 1;
        Mark::among_kin(&[self.prompts, self.running_total[0]], &[&self.turn, text])
    }

    fn hold_prompt(&mut self, text: &str, out: &mut Emitter) {
        if !self.screen_has_prompts && Typed::of(text) != Typed::Injected {
            let place = Place { mark: Some(self.mark_prompt(text)), ..out.place.clone() };
            (self.held_prompt, self.last_reply) = (Some((place, text.to_owned())), None);
        }
    }

    fn release_prompt(&mut self, out: &mut Emitter) {
        if let Some((place, text)) = self.held_prompt.take() {
            out.emit_at(place, Body::Prompt(text.trim()));
        }
    }

    fn reply(&mut self, text: &str, out: &mut Emitter) {
        self.release_prompt(out);
        let mark = Mark::unique(text);
        if self.last_reply.take() != Some(mark) {
            self.last_reply = Some(mark);
            out.say(Body::Reply, text);
        }
    }

    fn record(&mut self, record: Json, out: &mut Emitter) {
        let id = record.at("response_id").word();
        let mark = Mark::unique(id.unwrap_or(&out.place.id));
        if self.recorded.insert(mark) {
            self.spend(mark, counters(record.at("usage")), record.at("usage"), out);
        }
    }

    fn count(&mut self, info: Json, out: &mut Emitter) {
        let (total, last) = (info.at("total_token_usage"), info.at("last_token_usage"));
        if !total.or(last).exists() || !self.recorded.is_empty() {
            return;
        }
        let (before, added) = (self.running_total, counters(last));
        let after = if total.exists() { counters(total) } else { [0, 1, 2].map(|at| before[at] + added[at]) };
        if after != before {
            let added = if last.exists() { added } else { [0, 1, 2].map(|at| after[at].saturating_sub(before[at])) };
            self.running_total = after;
            self.spend(Mark::among_kin(&after, &[]), added, last, out);
        }
    }

    fn spend(&mut self, mark: Mark, [prompt, cache_read, output]: [u64; 3], counts: Json, out: &mut Emitter) {
        self.release_prompt(out);
        let cache_write = counts.at("cache_write_input_tokens").count();
        let input = prompt.saturating_sub(cache_read + cache_write);
        let usage = Usage { input, output, cache_read, cache_write, cache_write_1h: 0 };
        out.place.mark = Some(mark);
        out.emit(Body::Spend(Spend { model: self.model.as_deref(), usage, requests: 1, ..Spend::default() }));
    }
}

fn counters(usage: Json) -> [u64; 3] {
    ["input_tokens", "cached_input_tokens", "output_tokens"].map(|key| usage.at(key).count())
}
