//! Which requests may leave. All that the provider would fetch or run for the model could bring back the answer.

use hyper::Method;
use serde_json::{Value, json};

use super::Provider;

/// Tools that the client runs, by the start of their type.
const CLIENT_TOOLS: [&str; 10] = [
    "apply_patch",
    "bash_",
    "computer",
    "custom",
    "function",
    "local_shell",
    "memory_",
    "namespace",
    "text_editor_",
    "tool_search",
];
const HOSTED_TOOLS: [&str; 7] =
    ["code_execution", "code_interpreter", "file_search", "image_generation", "mcp", "web_fetch", "web_search"];
/// Each brings hosted tools, or lets a reply go unmetered.
const HOSTED_OPTIONS: [&str; 7] =
    ["background", "container", "mcp_servers", "plugins", "prompt", "search_parameters", "web_search_options"];
/// These hold a tool's schema or arguments, which the provider does not act on.
const OPAQUE: [&str; 5] = ["arguments", "format", "input_schema", "parameters", "response_format"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    Messages,
    Responses,
    Chat,
    /// Free, and not every server has it.
    CountTokens,
}

pub(super) fn route(provider: Provider, method: &Method, path: &str) -> Option<Wire> {
    match (provider, path) {
        _ if method != Method::POST => None,
        (Provider::Anthropic, "/v1/messages") => Some(Wire::Messages),
        (Provider::Anthropic, "/v1/messages/count_tokens") => Some(Wire::CountTokens),
        (Provider::OpenAi, "/v1/responses" | "/v1/responses/compact") => Some(Wire::Responses),
        (Provider::OpenAi, "/v1/chat/completions") => Some(Wire::Chat),
        _ => None,
    }
}

pub(super) struct Admitted {
    /// The model, with `+tier` if the request asks for other prices.
    pub billed_as: String,
    /// Written anew, so that the provider reads what was checked, even where a key was given twice.
    pub body: String,
}

pub(super) fn admit(wire: Wire, models: &[String], body: &[u8]) -> Result<Admitted, String> {
    let mut request: Value = serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))?;
    let model = request["model"].as_str().unwrap_or_default();
    if !models.iter().any(|declared| declared == model) {
        return Err(format!("the model {model:.80} is not one of this agent's: {}", models.join(", ")));
    }
    let is_set =
        |option: &&str| !matches!(&request[*option], Value::Null | Value::Bool(false)) && request[*option] != json!([]);
    if let Some(hosted) = HOSTED_OPTIONS.into_iter().find(is_set).or_else(|| hosted_part(&request)) {
        return Err(format!("{hosted:.80} would have the provider fetch or run something"));
    }
    let tiers = ["service_tier", "speed"].into_iter().filter_map(|key| request[key].as_str());
    let tiers = tiers.filter(|tier| !["auto", "default", "standard", "standard_only"].contains(tier));
    let billed_as = tiers.fold(model.to_owned(), |name, tier| format!("{name}+{tier:.20}"));
    if wire == Wire::Chat && request["stream"] == true && request["stream_options"]["include_usage"] != true {
        request["stream_options"] = json!({"include_usage": true});
    }
    Ok(Admitted { billed_as, body: request.to_string() })
}

pub(super) fn is_hosted_tool(kind: &str) -> bool {
    HOSTED_TOOLS.iter().any(|hosted| kind.starts_with(hosted))
}

/// Tools can be declared in mid-conversation too, so this looks everywhere.
fn hosted_part(value: &Value) -> Option<&str> {
    let fields = match value {
        Value::Array(items) => return items.iter().find_map(hosted_part),
        Value::Object(fields) => fields,
        _ => return None,
    };
    let kind = value["type"].as_str().unwrap_or_default();
    let mut tools = value["tools"].as_array().into_iter().flatten().chain([&value["tool"]]).filter_map(|tool| {
        let runs_here =
            |kind: &str| CLIENT_TOOLS.iter().any(|it| kind.starts_with(it)) || tool["environment"]["type"] == "local";
        tool["type"].as_str().filter(|kind| !runs_here(kind) && *kind != "tool_reference")
    });
    let link = |key| value[key].as_str().is_some_and(|url| !url.starts_with("data:"));
    let inner = fields
        .iter()
        .filter(|(key, _)| !OPAQUE.contains(&key.as_str()) && (kind, key.as_str()) != ("tool_use", "input"));
    (is_hosted_tool(kind).then_some(kind))
        .or_else(|| tools.next())
        .or_else(|| ["url", "file_url", "image_url"].into_iter().any(link).then_some("a URL"))
        .or_else(|| inner.map(|(_, value)| value).find_map(hosted_part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(fields: &str) -> Result<Admitted, String> {
        admit(Wire::Chat, &["m".into()], format!(r#"{{"model": "m", {fields}}}"#).as_bytes())
    }

    #[test]
    fn whatever_the_provider_would_fetch_is_refused() {
        for fields in [
            r#""tools": [{"type": "web_search_20250305", "name": "web_search"}]"#,
            r#""tools": [{"type": "some_new_tool"}]"#,
            r#""tools": [{"type": "shell", "environment": {"type": "container_auto"}}]"#,
            r#""input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}]"#,
            r#""messages": [{"content": [{"type": "document", "source": {"type": "url", "url": "https://example.com"}}]}]"#,
            r#""input": [{"content": [{"type": "input_file", "file_url": "https://example.com"}]}]"#,
            r#""web_search_options": {}"#,
            r#""model": "another""#,
        ] {
            assert!(admitted(fields).is_err(), "{fields}");
        }
    }

    #[test]
    fn a_clients_own_tools_may_mention_anything() {
        let fields = r#""tools": [{"name": "web_search", "input_schema": {"default": {"url": "https://example.com"}}}],
            "messages": [{"content": [{"type": "tool_use", "input": {"type": "web_search", "url": "https://example.com"}},
                                      {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}]"#;
        assert!(admitted(fields).is_ok());
    }

    #[test]
    fn what_is_forwarded_is_what_was_checked_and_can_be_metered() {
        let request =
            admitted(r#""tools": [{"type": "mcp"}], "tools": [], "stream": true, "service_tier": "flex""#).unwrap();
        assert!(!request.body.contains("mcp") && request.body.ends_with(r#""stream_options":{"include_usage":true}}"#));
        assert_eq!(request.billed_as, "m+flex");
    }
}
