use std::io::{BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Moment;

/// One may hold a whole prompt.
const LONGEST: u64 = 32 << 20;

/// What a host hands a hook on stdin.
pub struct Payload {
    pub host: String,
    pub session_id: String,
    pub cwd: PathBuf,
    pub moment: Moment,
    /// Why the session starts or ends.
    pub trigger: Option<String>,
}

impl Payload {
    /// `host` and `moment` are what the hook's own command says. It does not wait for the end of `input`.
    pub fn read(input: impl Read, host: Option<String>, moment: Option<Moment>) -> Result<Self> {
        let mut values = serde_json::Deserializer::from_reader(BufReader::new(input.take(LONGEST))).into_iter();
        let payload: Value = values.next().context("the payload is empty")?.context("the payload is not JSON")?;
        let text = |keys: &[&str]| keys.iter().find_map(|key| payload.pointer(key)?.as_str().map(str::to_owned));
        let host = match host {
            // Cursor also runs the hooks in Claude Code's settings.
            _ if payload.get("cursor_version").is_some() => "cursor".into(),
            host => host.context("the command names no --host")?,
        };
        let named = text(&["/hook_event_name"]).map(|name| name.ends_with("End"));
        let is_end = named.unwrap_or(payload.get("reason").is_some());
        Ok(Self {
            host,
            session_id: text(&["/conversation_id", "/session_id", "/sessionId"]).context("the payload has no id")?,
            cwd: text(&["/cwd", "/workspace_roots/0"]).context("the payload has no cwd")?.into(),
            moment: moment.unwrap_or(if is_end { Moment::End } else { Moment::Start }),
            trigger: text(&["/source", "/reason"]),
        })
    }
}
