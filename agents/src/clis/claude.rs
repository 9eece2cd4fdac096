//! Claude Code.

use anyhow::Result;
use serde_json::Value;

use super::{Cli, Counted, Headless, Setup, Turn, usage_of};
use crate::Provider;

pub const CLI: Cli = Cli {
    name: "claude",
    default_model: "opus",
    companions: &[],
    download: |version, architecture| {
        format!("https://downloads.claude.ai/claude-code-releases/{version}/linux-{architecture}/claude")
    },
    configure,
    turns,
    usage: Some(usage),
};

/// Resolved here, so that an attempt's identity names the real model.
const ALIASES: [(&str, &str); 4] =
    [("fable", "claude-fable-5-2"), ("opus", "claude-opus-5-6"), ("sonnet", "claude-sonnet-5-6"), ("haiku", HELPER)];
const HELPER: &str = "claude-haiku-5-5";

fn configure(setup: &Setup, run: &mut Headless) -> Result<()> {
    let model = ALIASES.iter().find(|(alias, _)| *alias == setup.model).map_or(&*setup.model, |(_, model)| model);
    let on_the_wire = model.trim_end_matches("[1m]");
    let usual_helpers = Vec::from_iter(model.starts_with("claude").then(|| HELPER.to_owned()));
    let helpers = setup.helper_models.as_ref().unwrap_or(&usual_helpers);
    run.access(Provider::Anthropic, Provider::Anthropic.variables(), on_the_wire, helpers);
    run.process.env.extend(Provider::Anthropic.sandbox_env());
    // A subagent may ask for any family, and must get a declared model.
    run.variables(
        ["ANTHROPIC_DEFAULT_FABLE_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL"]
            .map(|it| (it, model)),
    );
    run.variables([("ANTHROPIC_DEFAULT_HAIKU_MODEL", helpers.first().map_or(model, String::as_str))]);
    run.variables(
        ["IS_SANDBOX", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
            .map(|it| (it, "1")),
    );

    run.instructions_and_skills(setup, ".claude/CLAUDE.md", ".claude/skills")?;
    if !setup.servers.is_empty() {
        let config = run.file("mcp.json", &setup.mcp_config().to_string())?;
        run.arguments(["--mcp-config", &config]);
    }
    let capitalised =
        |tool: &String| tool.chars().take(1).flat_map(char::to_uppercase).chain(tool.chars().skip(1)).collect();
    let disabled: Vec<String> = ["WebSearch".into(), "WebFetch".into()]
        .into_iter()
        .chain(setup.disabled_tools.iter().map(capitalised))
        .collect();
    run.arguments(["--disallowedTools", &disabled.join(","), "--model", model]);
    run.arguments(setup.reasoning_effort.iter().flat_map(|effort| ["--effort", effort]));
    run.arguments(["--print", "--output-format", "stream-json", "--verbose", "--dangerously-skip-permissions"]);
    Ok(())
}

fn usage(line: &Value) -> Counted {
    let keys = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let models = line["modelUsage"].as_object().into_iter().flatten();
    models
        .map(|(model, counts)| (Some(model.trim_end_matches("[1m]").into()), usage_of(keys.map(|key| &counts[key]))))
        .collect()
}

fn turns(line: &Value) -> Vec<Turn> {
    if line["subtype"] == "api_retry" {
        return vec![Turn { kind: "error", text: format!("API Error: {} {}", line["error_status"], line["error"]) }];
    } else if line["type"] == "result" && line["is_error"] == true {
        return vec![Turn::new("error", &line["result"])];
    }
    let turn = |block: &Value| match block["type"].as_str()? {
        "text" if line["type"] == "assistant" => Some(Turn::new("says", &block["text"])),
        "tool_use" => Some(Turn::call(&block["name"], &block["input"])),
        "tool_result" => Some(Turn::new("gets", &block["content"])),
        _ => None,
    };
    line["message"]["content"].as_array().into_iter().flatten().filter_map(turn).collect()
}
