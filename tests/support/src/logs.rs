//! Logs as the hosts write them.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::*;

pub const CWD: &str = "/home/dev/app";

#[derive(Clone)]
pub struct Log {
    pub id: String,
    pub cwd: String,
    pub rows: Vec<Value>,
    /// Of the last row, after 10:00.
    pub seconds: u64,
    date: &'static str,
    is_codex: bool,
}

pub fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

pub fn append(world: &World, path: &str, text: &str) {
    fs::File::options().append(true).open(world.path(path)).unwrap().write_all(text.as_bytes()).unwrap();
}

pub fn values(world: &World, session: &str) -> Value {
    world.retro(&format!("signal show {session} --json")).json()["values"].take()
}

pub fn record(world: &World, key: &str) -> Value {
    world.retro(&format!("sessions show {key} --json")).json()
}

/// Of the sessions that `sessions list` gives with these flags, sorted.
pub fn ids(world: &World, flags: &str) -> Vec<String> {
    let listed = world.retro(&format!("sessions list --json {flags}")).json();
    let mut ids = Vec::from_iter(list(&listed).iter().map(|it| text(&it["session_id"]).to_owned()));
    ids.sort();
    ids
}

#[track_caller]
pub fn assert_includes(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual[key], *value, "{key} in {actual:#}");
    }
}

impl Log {
    pub fn claude(id: &str) -> Self {
        Self { id: id.into(), cwd: CWD.into(), rows: Vec::new(), seconds: 0, date: "2027-01-04", is_codex: false }
    }

    /// `meta` adds to its `session_meta`.
    pub fn codex(id: &str, meta: Value) -> Self {
        let log = Self { is_codex: true, ..Self::claude(id) };
        let payload = merged(json!({"id": id, "cwd": CWD, "originator": "codex_cli_rs", "source": "cli"}), meta);
        log.payload("session_meta", payload).payload("turn_context", json!({"model": "gpt-5.5"}))
    }

    pub fn in_folder(self, cwd: &str) -> Self {
        Self { cwd: cwd.into(), ..self }
    }

    pub fn on(self, date: &'static str) -> Self {
        Self { date, ..self }
    }

    pub fn after(self, seconds: u64) -> Self {
        Self { seconds: self.seconds + seconds - 1, ..self }
    }

    pub fn row(mut self, fields: Value) -> Self {
        self.seconds += 1;
        let (minutes, seconds) = (self.seconds / 60, self.seconds % 60);
        let time =
            json!({"timestamp": format!("{}T{}:{:02}:{seconds:02}.000Z", self.date, 10 + minutes / 60, minutes % 60)});
        let uuid = format!("{}-{}", self.id, self.rows.len());
        let claude =
            json!({"uuid": uuid, "sessionId": self.id, "cwd": self.cwd, "gitBranch": "main", "entrypoint": "cli"});
        self.rows.push(merged(if self.is_codex { time } else { merged(time, claude) }, fields));
        self
    }

    pub fn payload(self, kind: &str, payload: Value) -> Self {
        self.row(json!({"type": kind, "payload": payload}))
    }

    pub fn user(self, text: &str) -> Self {
        if !self.is_codex {
            return self.row(json!({"type": "user", "message": {"role": "user", "content": text}}));
        }
        let seen = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]});
        self.payload("response_item", seen).payload("event_msg", json!({"type": "user_message", "message": text}))
    }

    /// A row of a Claude response that read 100 tokens.
    pub fn block(self, response: &str, block: Value, output: u64) -> Self {
        let usage = json!({"input_tokens": 100, "output_tokens": output});
        let message = json!({"id": response, "role": "assistant", "model": "claude-sonnet-4-6", "content": [block], "usage": usage});
        self.row(json!({"type": "assistant", "message": message}))
    }

    /// Claude's uses 110 tokens.
    pub fn says(self, text: &str) -> Self {
        if self.is_codex {
            let seen =
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
            return self
                .payload("event_msg", json!({"type": "agent_message", "message": text}))
                .payload("response_item", seen);
        }
        let response = format!("msg-{}-{}", self.id, self.rows.len());
        self.block(&response, json!({"type": "text", "text": text}), 10)
    }

    /// Claude's, for 110 tokens.
    pub fn calls(self, tool: &str, input: Value, result: Result<&str, &str>) -> Self {
        let id = format!("call-{}-{}", self.id, self.rows.len());
        let (Ok(content) | Err(content)) = result;
        let answer = json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_err()});
        self.block(&id, json!({"type": "tool_use", "id": id, "name": tool, "input": input}), 10)
            .row(json!({"type": "user", "message": {"role": "user", "content": [answer]}}))
    }

    pub fn runs(self, command: &str, result: Result<&str, &str>) -> Self {
        self.calls("Bash", json!({"command": command}), result)
    }

    pub fn edits(self, path: &str) -> Self {
        self.calls("Edit", json!({"file_path": path, "old_string": "a\nb", "new_string": "a\nc\nd"}), Ok("Done"))
    }

    /// Old Codex's running total of input tokens, and the last request's share.
    pub fn counts(self, total: u64, last: u64) -> Self {
        let info = json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}});
        self.payload("event_msg", json!({"type": "token_count", "info": info}))
    }

    /// As Claude Code makes one.
    pub fn fork(&self, id: &str) -> Self {
        let rows = self.rows.iter().map(|row| merged(row.clone(), json!({"sessionId": id})));
        Self { id: id.into(), rows: rows.collect(), ..self.clone() }
    }

    pub fn path(&self) -> String {
        match self.is_codex {
            true => format!("home/.codex/sessions/2027/01/04/rollout-2027-01-04T10-00-00-{}.jsonl", self.id),
            false => format!("home/.claude/projects/{}/{}.jsonl", self.cwd.replace(['/', '_', '.'], "-"), self.id),
        }
    }

    pub fn save(self, world: &World) -> Self {
        world.write(&self.path(), lines(&self.rows));
        self
    }
}

/// A whole, short session.
pub fn chat(id: &str, cwd: &str, prompt: &str) -> Log {
    Log::claude(id).in_folder(cwd).user(prompt).says("Done.")
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
