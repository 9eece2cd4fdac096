//! An agent that reaches its model by OpenShell's leave, with no gateway to add the key or to count.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use retro_store::Store;
use serde_json::{Value, json};

use crate::agent::Placement;
use crate::definition::files::read_text;
use crate::gateway::PLACEHOLDER_KEY;
use crate::{Access, Call, Cli, Host, Interruption, Process, Traffic, Work};

static OUTAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(40[1-3]|429|5\d\d)\b|connect|overloaded|high demand|rate.limit|credit balance|api.key|log ?in|authenticat")
        .expect("it is valid")
});

impl Process {
    /// Keys of Ghostlab's `sandbox`, and the text of a policy. With no way to its model given, it asks for the
    /// provider that is named as the model's maker is.
    pub fn openshell_terms(&self) -> Result<(Value, Option<String>)> {
        let Placement { providers, env_allowlist, policy, bin } = &*self.placement;
        let usual = self.access.as_ref().filter(|_| providers.is_empty() && env_allowlist.is_empty());
        let providers = usual.map_or(json!(providers), |access| json!([access.provider]));
        let read = |path: &PathBuf| {
            read_text(path).with_context(|| format!("cannot read {}\nhint: correct `sandbox.policy`", path.display()))
        };
        Ok((
            json!({"providers": providers, "env_allowlist": env_allowlist, "bin": bin}),
            policy.as_ref().map(read).transpose()?,
        ))
    }
}

/// The key is then the one that OpenShell puts into the provider's usual variable.
pub fn without_gateway(process: &Process, store: &Store, host: &Host) -> Result<Process> {
    let mut process = process.clone();
    let Some(Access { provider, variables, .. }) = process.access else { return Ok(process) };
    let (url, key) = (host.variable(variables.url).unwrap_or(provider.usual_url()), provider.variables().key);
    let redirected = |text: &str| text.replace(&provider.sandbox_url(), url.trim_end_matches('/'));

    let holders = process.env.extract_if(.., |_, value| value == PLACEHOLDER_KEY);
    let copies = String::from_iter(holders.map(|(name, _)| format!("{name}=${key} ")));
    process.command.splice(..0, ["/bin/sh".into(), "-c".into(), format!("{copies}exec \"$@\""), "sh".into()]);
    process.env.retain(|_, value| url.starts_with("http:") || !value.ends_with("placeholder.pem"));
    process.env.values_mut().for_each(|value| *value = redirected(value));
    let is_configuration = |path: &str| path.ends_with("/.codex/config.toml") || path.ends_with("/opencode.json");
    for (_, entry) in process.uploads.iter_mut().filter(|(path, _)| is_configuration(path)) {
        let text = redirected(&String::from_utf8_lossy(&store.get(entry.digest)?));
        entry.digest = store.put(text.replace(PLACEHOLDER_KEY, &format!("{{env:{key}}}")).as_bytes())?;
    }
    Ok(process)
}

/// Takes the tokens from the CLI's output, and an outage from its last words.
pub fn account_for(work: &mut Work, store: &Store, cli: &Cli, access: &Access) -> Result<Option<Interruption>> {
    let stdout = String::from_utf8_lossy(&store.get(work.stdout)?).into_owned();
    let (turns, lines) = (cli.transcript(&stdout), stdout.lines().filter_map(|line| serde_json::from_str(line).ok()));
    let counted = Vec::from_iter(lines.flat_map(|line| cli.usage.map(|read| read(&line)).unwrap_or_default()));
    // A price depends on the length of each request, which a total hides.
    let requests = turns.iter().filter(|turn| turn.kind == "calls").count() as u64 + 1;
    let calls = counted.into_iter().flat_map(|(model, usage)| {
        let model = model.unwrap_or_else(|| access.models[0].clone());
        usage.divided(requests).map(move |usage| Call { model: model.clone(), usage: Some(usage) })
    });
    work.traffic = Some(Traffic { calls: calls.collect(), ..Traffic::default() }).filter(|it| !it.calls.is_empty());

    let last_error = turns.last().filter(|turn| turn.kind == "error").map(|turn| turn.text.clone());
    let cause = match turns.iter().any(|turn| turn.kind == "calls") {
        true => last_error.filter(|text| OUTAGE.is_match(text)),
        // No model has done anything yet that could be blamed.
        false => Some(cli.last_words(stdout.as_bytes(), &store.get(work.stderr)?)),
    };
    let hint = "hint: under Ghostlab, the `sandbox.providers` and `sandbox.policy` of its definition lead to its model";
    let outage = |cause| Interruption::Outage(format!("{} could not use its model: {cause:.300}\n{hint}", cli.name));
    Ok(work.ending.complaint().and(cause).map(outage))
}
