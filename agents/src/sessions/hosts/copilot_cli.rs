//! GitHub Copilot CLI, and VS Code's agent host: `session-state/ID/events.jsonl`.

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;

use super::{Source, USUAL, has, head, number_after};
use crate::sessions::emitter::Emitter;
use crate::sessions::{Body, Found, Json, Kind, Log, LogFile, Mark, Spend};
use crate::{Host, Usage};

pub const SOURCE: Source = Source {
    host: "vscode-copilot",
    aliases: &["copilot", "copilot-cli", "gh-copilot"],
    agent: "copilot",
    display_name: "Copilot CLI",
    main_files: &["events.jsonl"],
    discover,
    read,
    is_synthetic: |log| log.id.starts_with("67686f73-746c-"),
    ..USUAL
};

const WORKSPACE: &str = "sidecars/workspace.yaml";
/// How the types begin of rows that hold only the program's own state.
const BOOKKEEPING: [&str; 8] =
    ["assistant.", "external_tool.", "hook.", "permission.", "session.", "subagent.", "system.", "tool."];

#[derive(Default, Deserialize)]
struct Workspace {
    cwd: Option<String>,
    #[serde(alias = "summary")]
    name: Option<String>,
    client_name: Option<String>,
}

fn discover(machine: &Host, found: &mut Found) {
    let usual = machine.copilot_folders().into_iter().map(|root| root.join("session-state"));
    for root in machine.folders("COPILOT_SESSION_STATE_DIRS", usual) {
        for (name, path) in found.list(&root) {
            let log = match name.strip_suffix(".jsonl") {
                Some(id) => Log::at(id, SOURCE.main_files[0], path.clone()),
                None => Log::at(&name, SOURCE.main_files[0], path.join("events.jsonl")),
            };
            let sidecars = Vec::from_iter(LogFile::at(WORKSPACE, path.join("workspace.yaml")));
            found.logs.extend(log.map(|log| Log { sidecars, ..log }));
        }
    }
}

fn read(log: &Log, out: &mut Emitter) -> io::Result<()> {
    let yaml = log.sidecar(WORKSPACE).map(|file| io::read_to_string(file.open()?)).and_then(Result::ok);
    let workspace: Workspace = yaml.and_then(|yaml| serde_saphyr::from_str(&yaml).ok()).unwrap_or_default();
    let is_in_vscode = workspace.client_name.is_some_and(|name| name.starts_with("vscode"));
    out.about.client = Some(if is_in_vscode { "copilot-vscode-agent" } else { "copilot-cli" }.into());
    // The log does not say whether the CLI ran with -p.
    out.about.interactive = is_in_vscode.then_some(true);
    (out.about.title, out.about.cwd) = (workspace.name, workspace.cwd);

    let mut reader = Reader::default();
    out.rows(&log.main, |row| has(head(row), r#"{"type":"tool.execution_complete""#), |row, out| reader.row(row, out))?;
    reader.end_without_totals(out);
    Ok(())
}

#[derive(Default)]
struct Reader {
    model: Option<String>,
    /// Output tokens by model, since the last totals.
    untotalled: BTreeMap<Option<String>, u64>,
}

impl Reader {
    fn row(&mut self, row: Json, out: &mut Emitter) {
        let (kind, data) = (row.at("type").text(), row.at("data"));
        out.date(row.at("timestamp").time());
        out.identify(row.at("id"), row.at("parentId"));
        out.place.mark = row.at("id").word().map(Mark::unique).filter(|_| kind.ends_with(".message"));
        out.place.subagent = data.at("parentToolCallId").or(row.at("agentId")).owned();
        let call_id = data.at("toolCallId").text();
        match kind {
            "session.start" | "session.resume" => {
                self.end_without_totals(out);
                let (about, context) = (&mut out.about, data.at("context"));
                if kind == "session.start" {
                    about.cwd = context.at("cwd").owned().or(about.cwd.take());
                    (about.branch, about.commit) = (context.at("branch").owned(), context.at("headCommit").owned());
                }
                self.model = data.at("selectedModel").owned().or(self.model.take());
                out.emit(Body::Note(Kind::SessionStart, kind));
            }
            "session.model_change" => self.model = data.at("newModel").owned(),
            "user.message" if !matches!(data.at("source").text(), "" | "user") => {
                out.say(Body::Injected, data.at("content").text());
            }
            "user.message" => out.user(data.at("content").text()),
            "assistant.message" => {
                let model = data.at("model").owned().or(self.model.clone());
                *self.untotalled.entry(model).or_default() += data.at("outputTokens").count();
                out.say(Body::Reasoning, data.at("reasoningText").text());
                out.say(Body::Reply, data.at("content").text());
            }
            "assistant.reasoning" => out.say(Body::Reasoning, data.at("content").text()),
            "tool.execution_start" => out.call(call_id, data.at("toolName").text(), data.at("arguments")),
            "tool.execution_complete" => {
                let output = data.at("result").at("content").or(data.at("error").at("message")).text();
                let trailer = output.rsplit_once('<').map(|(_, trailer)| trailer).filter(|it| it.ends_with('>'));
                let exit_code = trailer.and_then(|trailer| number_after(trailer, "with exit code "));
                out.outcome(call_id, output, data.at("success").is_false(), exit_code);
            }
            "permission.completed" if data.at("result").at("kind").text().starts_with("denied") => {
                out.emit(Body::Denial);
            }
            "abort" => out.emit(Body::Interrupt),
            "session.error" => out.emit(Body::ProviderError(data.at("message").text())),
            "session.compaction_complete" => out.emit(Body::Compaction),
            "session.shutdown" => self.shut_down(row, out),
            "skill.invoked" => out.emit(Body::Note(Kind::Attachment, data.at("name").text())),
            _ if BOOKKEEPING.iter().any(|start| kind.starts_with(start)) => {}
            _ => out.emit(Body::Unknown(kind, row)),
        }
    }

    /// The totals start again with each process.
    fn shut_down(&mut self, row: Json, out: &mut Emitter) {
        out.place.mark = row.at("id").word().map(Mark::unique);
        let mut credits = row.at("data").at("totalPremiumRequests").amount();
        for (model, metrics) in row.at("data").at("modelMetrics").fields() {
            let [prompt, output, cache_read, cache_write] =
                ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"]
                    .map(|key| metrics.at("usage").at(key).count());
            let input = prompt.saturating_sub(cache_read + cache_write);
            self.untotalled.clear();
            out.emit(Body::Spend(Spend {
                model: Some(model),
                usage: Usage { input, output, cache_read, cache_write, cache_write_1h: 0 },
                requests: metrics.at("requests").at("count").count(),
                cost_usd: None,
                credits: credits.take(),
            }));
        }
        out.emit(Body::Note(Kind::SessionEnd, row.at("data").at("shutdownType").text()));
    }

    /// A process that is running, or was killed, has logged only its output tokens.
    fn end_without_totals(&mut self, out: &mut Emitter) {
        for (model, output) in std::mem::take(&mut self.untotalled).into_iter().filter(|(_, output)| *output > 0) {
            let usage = Usage { output, ..Usage::default() };
            out.place.part += 1;
            out.emit(Body::Spend(Spend { model: model.as_deref(), usage, ..Spend::default() }));
        }
    }
}
