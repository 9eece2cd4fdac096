//! A scripted reply as Anthropic Messages, OpenAI Responses or chat completions.

use serde_json::{Value, json};

use crate::{Reply, Request, Tokens};

enum Content {
    Text(String),
    /// With the tool's name and namespace.
    Call(String, Value, Value),
    /// For a tool of Codex that takes text.
    Custom(&'static str, String),
    Search,
}

/// The events of a stream, or else the one body.
pub fn render(request: &Request, reply: &Reply, number: u64, tokens: Tokens) -> Vec<String> {
    let (id, model, content) = (format!("reply_{number}"), &request.body["model"], content(request, reply));
    let (whole, events) = match request.path.split('?').next().unwrap_or_default() {
        "/v1/messages" => messages(&id, model, content, tokens),
        "/v1/responses" => responses(&id, model, content, tokens),
        _ => chat(&id, model, content, tokens, request.body["stream_options"]["include_usage"] == true),
    };
    let event = |data: &Value| match data["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {data}\n\n"),
        None => format!("data: {}\n\n", data.as_str().map_or(data.to_string(), str::to_owned)),
    };
    if request.body["stream"] == true { events.iter().map(event).collect() } else { vec![whole.to_string()] }
}

fn content(request: &Request, reply: &Reply) -> Content {
    let mut tools = Vec::new();
    list_tools(&request.body, &Value::Null, &mut tools);
    let offers = |name: &str| tools.iter().any(|(offered, _)| offered == name);
    let call = |name: &str, arguments| match tools.iter().find(|(offered, _)| offered.ends_with(name)) {
        Some((name, namespace)) => Content::Call(name.clone(), namespace.clone(), arguments),
        None => Content::Text(format!("There is no tool {name}.")),
    };
    match reply {
        Reply::Runs(command) if offers("exec") => {
            Content::Custom("exec", format!("text(await tools.exec_command({}))", json!({"cmd": command})))
        }
        Reply::Patches(patch) if offers("exec") => {
            Content::Custom("exec", format!("text(await tools.apply_patch({}))", json!(patch)))
        }
        Reply::Patches(patch) => Content::Custom("apply_patch", patch.clone()),
        Reply::Runs(command) if offers("exec_command") => call("exec_command", json!({"cmd": command})),
        Reply::Runs(command) => {
            call(if offers("Bash") { "Bash" } else { "bash" }, json!({"command": command, "description": "Work"}))
        }
        Reply::Calls(name, arguments) => call(name, arguments.clone()),
        Reply::Says(text) => Content::Text(text.clone()),
        Reply::Searches => Content::Search,
        _ => Content::Text("Half of a".into()),
    }
}

/// Tools can be in namespaces, and in mid-conversation.
fn list_tools(holder: &Value, namespace: &Value, found: &mut Vec<(String, Value)>) {
    holder["input"].as_array().into_iter().flatten().for_each(|item| list_tools(item, namespace, found));
    for tool in holder["tools"].as_array().into_iter().flatten() {
        found.extend(
            tool["name"].as_str().or(tool["function"]["name"].as_str()).map(|name| (name.into(), namespace.clone())),
        );
        list_tools(tool, &tool["name"], found);
    }
}

fn messages(id: &str, model: &Value, content: Content, tokens: Tokens) -> (Value, Vec<Value>) {
    let call = |kind, name: &str, input: Value| {
        let block = |input: &Value| json!({"type": kind, "id": format!("toolu_{id}"), "name": name, "input": input});
        (block(&input), block(&json!({})), json!({"type": "input_json_delta", "partial_json": input.to_string()}))
    };
    let (block, start, delta) = match content {
        Content::Call(name, _, input) => call("tool_use", &name, input),
        Content::Search => call("server_tool_use", "web_search", json!({"query": "the fix"})),
        Content::Text(text) | Content::Custom(_, text) => (
            json!({"type": "text", "text": text}),
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
        ),
    };
    let stop = if block["type"] == "tool_use" { "tool_use" } else { "end_turn" };
    let message = |content: Value, stop: Value, output: u64| {
        let usage = json!({"input_tokens": tokens.input, "output_tokens": output,
            "cache_read_input_tokens": tokens.cache_read, "cache_creation_input_tokens": tokens.cache_write});
        json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": content, "stop_reason": stop, "usage": usage})
    };
    let events = vec![
        json!({"type": "message_start", "message": message(json!([]), Value::Null, 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": start}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": tokens.output}}),
        json!({"type": "message_stop"}),
    ];
    (message(json!([block]), json!(stop), tokens.output), events)
}

fn responses(id: &str, model: &Value, content: Content, tokens: Tokens) -> (Value, Vec<Value>) {
    let mut item = match content {
        Content::Text(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}]})
        }
        Content::Call(name, namespace, arguments) => {
            json!({"type": "function_call", "call_id": id, "name": name, "namespace": namespace, "arguments": arguments.to_string()})
        }
        Content::Custom(name, input) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
        }
        Content::Search => json!({"type": "web_search_call"}),
    };
    (item["id"], item["status"]) = (json!(format!("item_{id}")), json!("completed"));
    let input = tokens.input + tokens.cache_read;
    let usage = json!({"input_tokens": input, "input_tokens_details": {"cached_tokens": tokens.cache_read},
        "output_tokens": tokens.output, "output_tokens_details": {"reasoning_tokens": 5}, "total_tokens": input + tokens.output});
    let response = |status: &str, output: Value, usage: &Value| json!({"id": id, "object": "response", "created_at": 1, "model": model, "status": status, "output": output, "usage": usage});
    let whole = response("completed", json!([item]), &usage);
    let events = vec![
        json!({"type": "response.created", "response": response("in_progress", json!([]), &Value::Null)}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": whole}),
    ];
    (whole, events)
}

fn chat(id: &str, model: &Value, content: Content, tokens: Tokens, streams_usage: bool) -> (Value, Vec<Value>) {
    let (message, finish) = match content {
        Content::Call(name, _, arguments) => {
            let call = json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        Content::Text(text) | Content::Custom(_, text) => (json!({"role": "assistant", "content": text}), "stop"),
        Content::Search => unreachable!("chat completions do not show a search"),
    };
    let input = tokens.input + tokens.cache_read;
    let usage = json!({"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": tokens.cache_read},
        "completion_tokens": tokens.output, "total_tokens": input + tokens.output});
    let body = |object: &str, choices: Value, usage: &Value| json!({"id": id, "object": object, "created": 1, "model": model, "choices": choices, "usage": usage});
    let chunk = |choices: Value, usage: &Value| body("chat.completion.chunk", choices, usage);
    let mut events = vec![
        chunk(json!([{"index": 0, "delta": {"role": "assistant"}}]), &Value::Null),
        chunk(json!([{"index": 0, "delta": message}]), &Value::Null),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish}]), &Value::Null),
    ];
    events.extend(streams_usage.then(|| chunk(json!([]), &usage)));
    events.push(json!("[DONE]"));
    (body("chat.completion", json!([{"index": 0, "message": message, "finish_reason": finish}]), &usage), events)
}
