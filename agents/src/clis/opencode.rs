//! OpenCode 1.x.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{Cli, Counted, Headless, Setup, Turn, usage_of};
use crate::Provider;
use crate::gateway::PLACEHOLDER_KEY;

pub const CLI: Cli = Cli {
    name: "opencode",
    default_model: "anthropic/claude-opus-5-6",
    companions: &[],
    download: |version, architecture| {
        format!(
            "https://github.com/anomalyco/opencode/releases/download/v{version}/opencode-linux-{architecture}.tar.gz"
        )
    },
    configure,
    turns,
    usage: Some(usage),
};

fn configure(setup: &Setup, run: &mut Headless) -> Result<()> {
    let (provider, model) = match setup.model.split_once('/') {
        Some(("anthropic", model)) => (Provider::Anthropic, model),
        Some(("openai", model)) => (Provider::OpenAi, model),
        Some((other, _)) => bail!("the gateway has no provider {other}; use openai/MODEL with OPENAI_BASE_URL"),
        None => (Provider::of_model(&setup.model), &*setup.model),
    };
    let name = if provider == Provider::Anthropic { "anthropic" } else { "openai" };
    let base_url = format!("{}/v1", provider.sandbox_url().trim_end_matches("/v1"));
    let servers = setup.servers.iter().map(|(name, server)| {
        let command: Vec<_> = [&server.command].into_iter().chain(&server.args).collect();
        (name.clone(), json!({"type": "local", "command": command, "environment": server.env}))
    });
    let disabled = setup.disabled_tools.iter().map(String::as_str).chain(["webfetch", "websearch", "codesearch"]);
    let permissions = [("*", "allow")].into_iter().chain(disabled.map(|tool| (tool, "deny")));
    let config = json!({
        "model": format!("{name}/{model}"),
        "small_model": format!("{name}/{model}"),
        "provider": {name: {"options": {"baseURL": base_url, "apiKey": PLACEHOLDER_KEY}, "models": {model: {}}}},
        "permission": Map::from_iter(permissions.map(|(tool, rule)| (tool.to_owned(), json!(rule)))),
        "mcp": Map::from_iter(servers),
        "autoupdate": false,
        "share": "disabled",
    });
    run.file(".config/opencode/opencode.json", &config.to_string())?;
    run.instructions_and_skills(setup, ".config/opencode/AGENTS.md", ".config/opencode/skills")?;
    run.access(provider, provider.variables(), model, setup.helper_models.as_deref().unwrap_or_default());
    run.variables([("OPENCODE_DISABLE_MODELS_FETCH", "true")]);
    run.arguments(["run", "--format", "json"]);
    run.arguments(setup.reasoning_effort.iter().flat_map(|effort| ["--variant", effort]));
    Ok(())
}

fn usage(line: &Value) -> Counted {
    let tokens = &line["part"]["tokens"];
    let mut usage =
        usage_of([&tokens["input"], &tokens["output"], &tokens["cache"]["read"], &tokens["cache"]["write"]]);
    usage += usage_of([&Value::Null, &tokens["reasoning"], &Value::Null, &Value::Null]);
    Vec::from_iter((line["type"] == "step_finish").then_some((None, usage)))
}

fn turns(line: &Value) -> Vec<Turn> {
    let part = &line["part"];
    match line["type"].as_str().unwrap_or_default() {
        "text" => vec![Turn::new("says", &part["text"])],
        "tool_use" => {
            vec![Turn::call(&part["tool"], &part["state"]["input"]), Turn::new("gets", &part["state"]["output"])]
        }
        "error" => vec![Turn::new("error", &line["error"])],
        _ => Vec::new(),
    }
}
