//! Codex.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{Cli, Counted, Headless, Setup, Turn, usage_of};
use crate::Provider;
use crate::gateway::PLACEHOLDER_KEY;

pub const CLI: Cli = Cli {
    name: "codex",
    default_model: "gpt-6.2-sol",
    companions: &[
        "codex-code-mode-host",
        "codex-exec-server",
        "../codex-package.json",
        "../codex-path/rg",
        "../codex-resources/bwrap",
    ],
    download: |version, architecture| {
        let cpu = if architecture == "x64" { "x86_64" } else { "aarch64" };
        format!(
            "https://github.com/openai/codex/releases/download/rust-v{version}/codex-package-{cpu}-unknown-linux-musl.tar.gz"
        )
    },
    configure,
    turns,
    usage: Some(usage),
};

fn configure(setup: &Setup, run: &mut Headless) -> Result<()> {
    let mut config = json!({
        "model": setup.model,
        "model_provider": "gateway",
        "web_search": "disabled",
        "check_for_update_on_startup": false,
        "analytics": {"enabled": false},
        "features": {"plugins": false, "apps": false, "image_generation": false},
        "model_providers": {"gateway": {
            "name": "gateway",
            "base_url": Provider::OpenAi.sandbox_url(),
            "env_key": "OPENAI_API_KEY",
            "wire_api": "responses",
        }},
        "mcp_servers": setup.servers,
    });
    if let Some(effort) = &setup.reasoning_effort {
        config["model_reasoning_effort"] = json!(effort);
    }
    for tool in &setup.disabled_tools {
        match tool.as_str() {
            "bash" => config["features"]["shell_tool"] = json!(false),
            _ => bail!("codex cannot switch off the tool {tool}"),
        }
    }
    run.file(".codex/config.toml", &toml::to_string(&config)?)?;
    run.instructions_and_skills(setup, ".codex/AGENTS.md", ".agents/skills")?;
    run.access(
        Provider::OpenAi,
        Provider::OpenAi.variables(),
        &setup.model,
        setup.helper_models.as_deref().unwrap_or_default(),
    );
    run.variables([("OPENAI_API_KEY", PLACEHOLDER_KEY)]);
    run.arguments(["exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]);
    Ok(())
}

fn usage(line: &Value) -> Counted {
    let keys = ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
    let mut usage = usage_of(keys.map(|key| &line["usage"][key]));
    usage.input = usage.input.saturating_sub(usage.cache_read + usage.cache_write);
    Vec::from_iter((line["type"] == "turn.completed").then_some((None, usage)))
}

fn turns(line: &Value) -> Vec<Turn> {
    let item = &line["item"];
    match (line["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
        ("item.completed", "agent_message") => vec![Turn::new("says", &item["text"])],
        ("item.completed", "command_execution") => {
            vec![Turn::new("calls", &item["command"]), Turn::new("gets", &item["aggregated_output"])]
        }
        ("item.completed", "file_change") => vec![Turn::call(&item["type"], &item["changes"])],
        ("item.completed", "mcp_tool_call") => {
            vec![Turn::call(&item["tool"], &item["arguments"]), Turn::new("gets", &item["result"])]
        }
        ("error", _) => vec![Turn::new("error", &line["message"])],
        _ => Vec::new(),
    }
}
