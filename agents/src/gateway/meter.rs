//! Reads a reply as it passes, for its tokens and for how it ended.

use serde_json::Value;

use super::policy::{Wire, is_hosted_tool};
use crate::Usage;

/// No event or unstreamed reply is as large.
const LARGEST_EVENT: usize = 64 << 20;

pub(crate) struct Meter {
    wire: Wire,
    is_stream: bool,
    unread: Vec<u8>,
    usage: Option<Usage>,
    /// A chat reply is whole once it gives a reason for finishing, though its usage comes after that.
    has_finished: bool,
    pub is_done: bool,
    pub error: Option<Value>,
    /// One that the provider ran, though no request named it.
    pub hosted_tool: Option<String>,
}

impl Meter {
    pub fn new(wire: Wire, is_stream: bool) -> Self {
        Self {
            wire,
            is_stream,
            unread: Vec::new(),
            usage: None,
            has_finished: false,
            is_done: false,
            error: None,
            hosted_tool: None,
        }
    }

    /// Of a reply that was not streamed.
    pub fn usage_of(wire: Wire, reply: &Value) -> Option<Usage> {
        let mut meter = Self::new(wire, false);
        meter.read(reply);
        meter.usage
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.unread.len() < LARGEST_EVENT {
                self.unread.extend(piece);
            }
            if self.is_stream && piece.ends_with(b"\n") {
                self.read_line();
            }
        }
    }

    /// At the clean end of the body.
    pub fn finish(&mut self) {
        if self.is_stream {
            self.read_line();
            self.is_done |= self.has_finished;
        } else if let Ok(reply) = serde_json::from_slice(&self.unread) {
            self.read(&reply);
            self.is_done = true;
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn read_line(&mut self) {
        let line = std::mem::take(&mut self.unread);
        match line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
            Some(b"[DONE]") => self.is_done = true,
            Some(data) => drop(serde_json::from_slice(data).map(|event| self.read(&event))),
            None => {}
        }
    }

    fn read(&mut self, event: &Value) {
        let kind = event["type"].as_str().unwrap_or_default();
        for body in [event, &event["message"], &event["response"]] {
            if body["usage"].is_object() {
                self.count(&body["usage"]);
            }
            if !body["error"].is_null() {
                self.error = Some(body["error"].clone());
            }
        }
        if kind == "error" {
            self.error.get_or_insert_with(|| event.clone());
        }
        let ends = ["message_stop", "response.completed", "response.failed", "response.incomplete"];
        self.is_done |= ends.contains(&kind) || self.error.is_some();
        self.has_finished |= event["choices"][0]["finish_reason"].is_string();

        let lists = [&event["content"], &event["output"]].into_iter().filter_map(Value::as_array).flatten();
        for block in lists.chain([&event["content_block"], &event["item"]]) {
            let name = &block[if block["type"] == "server_tool_use" { "name" } else { "type" }];
            self.hosted_tool =
                self.hosted_tool.take().or(name.as_str().filter(|it| is_hosted_tool(it)).map(Into::into));
        }
    }

    fn count(&mut self, usage: &Value) {
        // Nothing real comes near the cap, and sums of capped counts cannot overflow.
        let number = |value: &Value| value.as_u64().unwrap_or(0).min(1 << 32);
        let inclusive = |input: &str, output: &str| {
            let details = &usage[format!("{input}_details")];
            let (cache_read, cache_write) = (number(&details["cached_tokens"]), number(&details["cache_write_tokens"]));
            let input = number(&usage[input]).saturating_sub(cache_read + cache_write);
            Usage { input, output: number(&usage[output]), cache_read, cache_write, cache_write_1h: 0 }
        };
        let before = self.usage.unwrap_or_default();
        self.usage = Some(match self.wire {
            Wire::Responses => inclusive("input_tokens", "output_tokens"),
            Wire::Chat => inclusive("prompt_tokens", "completion_tokens"),
            // Its counts are running totals, and an event may leave some out.
            Wire::Messages | Wire::CountTokens => Usage {
                input: before.input.max(number(&usage["input_tokens"])),
                output: before.output.max(number(&usage["output_tokens"])),
                cache_read: before.cache_read.max(number(&usage["cache_read_input_tokens"])),
                cache_write: before.cache_write.max(number(&usage["cache_creation_input_tokens"])),
                cache_write_1h: before
                    .cache_write_1h
                    .max(number(&usage["cache_creation"]["ephemeral_1h_input_tokens"])),
            },
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_counts_the_same_however_it_is_cut_up() {
        let stream = "event: message_start\r\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":7,\
                      \"output_tokens\":1,\"cache_read_input_tokens\":90}}}\r\n\r\n: ping\n\n\
                      data:{\"type\":\"message_delta\",\"usage\":{\"output_tokens\":15,\"input_tokens\":null}}\n\n\
                      data: {\"type\":\"message_stop\"}\n\n";
        for size in 1..stream.len() {
            let mut meter = Meter::new(Wire::Messages, true);
            stream.as_bytes().chunks(size).for_each(|chunk| meter.feed(chunk));
            assert_eq!(meter.usage(), Some(Usage { input: 7, output: 15, cache_read: 90, ..Usage::default() }));
            assert!(meter.is_done);
        }
    }
}
