//! GitHub Copilot CLI, with the user's own model provider.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Cli, Headless, Setup, Turn};
use crate::Provider;
use crate::gateway::{PLACEHOLDER_KEY, Variables};

pub const CLI: Cli = Cli {
    name: "copilot",
    default_model: "gpt-5.4",
    companions: &[],
    download: |version, architecture| {
        format!(
            "https://github.com/github/copilot-cli/releases/download/v{version}/copilot-linux-{architecture}.tar.gz"
        )
    },
    configure,
    turns,
    usage: None,
};

const OWN: Variables = Variables {
    url: "COPILOT_PROVIDER_BASE_URL",
    key: "COPILOT_PROVIDER_API_KEY",
    token: "COPILOT_PROVIDER_BEARER_TOKEN",
};

fn configure(setup: &Setup, run: &mut Headless) -> Result<()> {
    let (model, host) = (&*setup.model, run.host);
    // Its own variables, where they are set, mean what they mean to it.
    let (provider, variables, usual_wire) = if host.variable(OWN.url).is_some() {
        let kind = host.variable("COPILOT_PROVIDER_TYPE").unwrap_or("openai");
        ensure!(["openai", "anthropic"].contains(&kind), "COPILOT_PROVIDER_TYPE must be openai or anthropic");
        (if kind == "openai" { Provider::OpenAi } else { Provider::Anthropic }, OWN, "completions")
    } else {
        let provider = Provider::of_model(model);
        let reasons = ["gpt-5", "gpt-6"].iter().any(|series| model.starts_with(series));
        (provider, provider.variables(), if reasons { "responses" } else { "completions" })
    };
    run.access(provider, variables, model, setup.helper_models.as_deref().unwrap_or_default());
    run.variables([
        (OWN.url, &*provider.sandbox_url()),
        (OWN.key, PLACEHOLDER_KEY),
        ("COPILOT_PROVIDER_TYPE", if provider == Provider::OpenAi { "openai" } else { "anthropic" }),
        ("COPILOT_PROVIDER_WIRE_API", host.variable("COPILOT_PROVIDER_WIRE_API").unwrap_or(usual_wire)),
        ("COPILOT_MODEL", model),
        // This also takes away its web tools.
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_AUTO_UPDATE", "false"),
    ]);

    // It makes no request, even over plain HTTP, in an image with no certificate. Nobody has this one's key.
    let certificate = run.file(".copilot/placeholder.pem", include_str!("placeholder.pem"))?;
    run.variables([("SSL_CERT_FILE", &*certificate)]);

    run.instructions_and_skills(setup, ".copilot/copilot-instructions.md", ".copilot/skills")?;
    let mut config = setup.mcp_config();
    setup.servers.keys().for_each(|name| config["mcpServers"][name]["tools"] = json!(["*"]));
    run.file(".copilot/mcp-config.json", &config.to_string())?;
    run.process.command.extend(setup.disabled_tools.iter().map(|tool| format!("--excluded-tools={tool}")));
    run.arguments(setup.reasoning_effort.iter().flat_map(|effort| ["--effort", effort]));
    run.arguments(["--allow-all", "--no-ask-user", "--disable-builtin-mcps", "--output-format", "json"]);
    Ok(())
}

fn turns(line: &Value) -> Vec<Turn> {
    let data = &line["data"];
    match line["type"].as_str().unwrap_or_default() {
        "assistant.message" => vec![Turn::new("says", &data["content"])],
        "tool.execution_start" => vec![Turn::call(&data["toolName"], &data["arguments"])],
        "tool.execution_complete" => vec![Turn::new("gets", data.pointer("/result/content").unwrap_or(&data["error"]))],
        "session.error" => vec![Turn::new("error", &data["message"])],
        _ => Vec::new(),
    }
}
