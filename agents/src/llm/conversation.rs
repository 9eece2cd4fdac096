//! Messages in the two wire formats: Anthropic's, and chat completions.
//!
//! A conversation only grows, and the model's turns go back as they came: providers sign their reasoning, and refuse
//! a history that has changed. No temperature is sent and no tool is forced, since current models refuse both.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{Llm, Request};
use crate::gateway::Wire;

/// Reasoning counts too.
const LONGEST_REPLY_TOKENS: u32 = 8192;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON schema.
    pub parameters: Value,
}

#[derive(Clone)]
pub struct Conversation {
    llm: Llm,
    /// All of a request but its messages.
    settings: Value,
    messages: Vec<Value>,
}

pub struct Answer {
    pub text: String,
    pub calls: Vec<ToolCall>,
}

pub struct ToolCall {
    id: String,
    pub name: String,
    /// Null if they are not JSON.
    pub arguments: Value,
}

impl Conversation {
    pub fn new(llm: &Llm, instructions: &str) -> Self {
        let (service, instructions) = (llm.0.service, llm.redactor().text(instructions));
        let settings = json!({"model": llm.model(), service.limit_field: LONGEST_REPLY_TOKENS});
        let mut conversation = Self { llm: llm.clone(), settings, messages: Vec::new() };
        match conversation.is_anthropic() {
            true => conversation.settings["system"] = instructions.into(),
            false => conversation.messages.push(json!({"role": "system", "content": instructions})),
        }
        conversation
    }

    pub fn with_tools(mut self, tools: &[Tool]) -> Self {
        let describe = |Tool { name, description, parameters }: &Tool| match self.is_anthropic() {
            true => json!({"name": name, "description": description, "input_schema": parameters}),
            false => {
                json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
            }
        };
        self.settings["tools"] = tools.iter().map(describe).collect();
        if self.llm.0.service.name == "openai" && takes_tools_only_without_reasoning(self.llm.model()) {
            self.settings["reasoning_effort"] = "none".into();
        }
        self
    }

    /// The answer's text is then JSON of this schema. Its objects must require all their properties and allow no others.
    pub fn with_schema(mut self, name: &str, schema: &Value) -> Self {
        if self.is_anthropic() {
            self.settings["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
        } else {
            let format = json!({"name": name, "strict": true, "schema": schema});
            self.settings["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        self
    }

    pub fn say(&mut self, text: &str) {
        self.messages.push(json!({"role": "user", "content": self.llm.redactor().text(text)}));
    }

    /// Answers all the calls of the last turn.
    pub fn answer(&mut self, results: &[(&ToolCall, String)]) {
        let results = results.iter().map(|(call, result)| (&call.id, self.llm.redactor().text(result)));
        if self.is_anthropic() {
            let blocks = results.map(|(id, text)| json!({"type": "tool_result", "tool_use_id": id, "content": text}));
            self.messages.push(json!({"role": "user", "content": Value::from_iter(blocks)}));
        } else {
            self.messages
                .extend(results.map(|(id, text)| json!({"role": "tool", "tool_call_id": id, "content": text})));
        }
    }

    pub fn request(&self) -> Request {
        let mut body = self.settings.clone();
        body["messages"] = self.messages.clone().into();
        // A reply that comes from the cache has its keys sorted, and the next request must be the same either way.
        body.sort_all_objects();
        Request { provider: self.llm.0.service.name, server: self.llm.0.url.origin().ascii_serialization(), body }
    }

    /// Takes the reply to [`Conversation::request`]. One that was cut off or refused is an error.
    pub fn hear(&mut self, reply: &Value) -> Result<Answer> {
        let (stop, turn) = match self.is_anthropic() {
            true => (&reply["stop_reason"], json!({"role": "assistant", "content": reply["content"]})),
            false => (&reply["choices"][0]["finish_reason"], reply["choices"][0]["message"].clone()),
        };
        let (stop, model) = (stop.as_str().unwrap_or_default(), self.llm.model());
        if ["length", "max_tokens", "model_context_window_exceeded"].contains(&stop) {
            bail!("the answer of {model} was cut off\nhint: choose another model with LLM_MODEL");
        }
        let is_refused =
            ["content_filter", "refusal", "schema_enforcement_failed", "error"].iter().any(|it| stop.starts_with(it));
        if is_refused || !turn.is_object() || turn["refusal"].as_str().is_some_and(|it| !it.is_empty()) {
            bail!("{model} gave no answer ({stop})\nhint: try again, or choose another model with LLM_MODEL");
        }
        let (text, list) =
            (|it: &Value| it.as_str().unwrap_or_default().to_owned(), |key| turn[key].as_array().into_iter().flatten());
        let used = list("content").filter(|block| block["type"] == "tool_use");
        let used =
            used.map(|it| ToolCall { id: text(&it["id"]), name: text(&it["name"]), arguments: it["input"].clone() });
        let called = list("tool_calls").map(|call| {
            let given = &call["function"]["arguments"];
            let arguments = given.as_str().map_or(given.clone(), |json| serde_json::from_str(json).unwrap_or_default());
            ToolCall { id: text(&call["id"]), name: text(&call["function"]["name"]), arguments }
        });
        let said = text(&turn["content"]) + &list("content").map(|block| text(&block["text"])).collect::<String>();
        let answer = Answer { text: said, calls: used.chain(called).collect() };
        self.messages.push(turn);
        Ok(answer)
    }

    fn is_anthropic(&self) -> bool {
        self.llm.0.service.wire == Wire::Messages
    }
}

/// At OpenAI's chat completions, from GPT-5.6 on.
fn takes_tools_only_without_reasoning(model: &str) -> bool {
    let version = model.strip_prefix("gpt-").and_then(|rest| rest.split('-').next()?.parse::<f32>().ok());
    version.is_some_and(|version| version >= 5.6)
}
