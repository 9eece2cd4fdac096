//! Has a model judge what no program can check. It runs none of the candidate's code, and gets its text only as data.

use std::time::Duration;

use anyhow::Result;
use retro_agents::llm::{Conversation, Llm, Tool, ToolCall};
use retro_archive::answer::Asker;
use retro_orchestrator::Failure;
use retro_store::{Changes, Store, Tree};
use retro_tasksets::authored::{FaultKind, Judge, Mode, Reading, ScorerPackage, Scoring};
use retro_tasksets::git;
use retro_tasksets::mining::is_source;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Entry, Grader};

/// In bytes, of the diff and of each file.
const LONGEST_TEXT: usize = 200_000;
/// Requests for one tree. The first ones may read files.
const ROUNDS: usize = 16;
/// It includes waiting for a turn.
const TIME: Duration = Duration::from_secs(6 * 3600);

/// Empty for a package with no judge.
pub async fn ask(
    grader: &Grader<'_>,
    package: &ScorerPackage,
    entry: &Entry,
    measured: &[Reading],
) -> Result<Scoring<Vec<Reading>>> {
    let (Some(judge), Some(model), Some(rubric)) = (&package.manifest.judge, &package.model, package.rubric) else {
        return Ok(Ok(Vec::new()));
    };
    let (store, llm) = (grader.plan.store(), Llm::named(grader.host, model)?);
    let (criteria, rubric) = (judge.criteria.join(", "), store.get(rubric)?);
    let conversation = Conversation::new(
        &llm,
        &format!("{}\nCriteria: {criteria}\n\n{}", include_str!("judge.md"), shortened(&rubric)),
    );
    let mut conversation = match package.manifest.mode {
        Mode::Agentic => conversation.with_tools(&[reader()]),
        _ => conversation.with_schema("verdicts", &judge.answer_schema()),
    };
    let measured = Value::from_iter(measured.iter().map(|reading| (reading.id.clone(), json!(reading.value))));
    // If some of it must be left out, that is a lock file rather than the code.
    let (code, rest) = entry.changes.0.clone().into_iter().partition(|(path, _)| is_source(path));
    let [code, rest] = [code, rest].map(|part| git::patch_of(store, package.base, &Changes(part)));
    let diff = shortened(&[code?, rest?].concat());
    conversation.say(&json!({"task": package.task["prompt"], "measured": measured, "diff": diff}).to_string());

    let (budget, topic, sample) = (
        grader.budget.clone(),
        entry.name.clone(),
        entry.draw.0 as u32 ^ entry.draw.1.map_or(0, |at| at.as_second() as u32),
    );
    let (asker, mut complaints) = (Asker { llm, budget, topic, sample, deadline: Instant::now() + TIME }, 0);
    for _ in 0..ROUNDS {
        let answer = match asker.ask(grader.plan, &mut conversation).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(useless)) => return Ok(Err(FaultKind::JudgeUnavailable.because(useless.to_string()))),
            Err(Failure::Error { cause, .. }) => return Ok(Err(FaultKind::JudgeUnavailable.because(&*cause))),
            Err(stop) => return Err(stop.into()),
        };
        if !answer.calls.is_empty() {
            let tree = package.candidate(store, &entry.changes)?;
            conversation.answer(
                &answer.calls.iter().map(|call| Ok((call, read(store, &tree, call)?))).collect::<Result<Vec<_>>>()?,
            );
        } else if let Some(readings) = readings(judge, &answer.text) {
            return Ok(Ok(readings));
        } else if complaints == 0 {
            complaints += 1;
            conversation.say("Answer with the JSON object alone, with one entry for each criterion.");
        } else {
            break;
        }
    }
    Ok(Err(
        FaultKind::InvalidResult.because(format!("the judge {model} gave no verdict in the form that was asked for"))
    ))
}

/// The whole answer must be the verdicts, so that nothing it quotes can pass for them.
fn readings(judge: &Judge, answer: &str) -> Option<Vec<Reading>> {
    let answer: Value = serde_json::from_str(answer.trim().trim_matches('`').trim_start_matches("json")).ok()?;
    let reading = |id: &String| {
        let given = answer["criteria"].as_array()?.iter().find(|it| it["id"] == **id)?;
        let (value, gate_passed) = match given["verdict"].as_str()? {
            "CANNOT_ASSESS" => (None, None),
            verdict => (Some(given["value"].as_f64().filter(|it| (0.0..=1.0).contains(it))?), Some(verdict == "MET")),
        };
        Some(Reading {
            id: id.clone(),
            value,
            gate_passed,
            evidence: given["evidence"].as_array().cloned().unwrap_or_default(),
        })
    };
    judge.criteria.iter().map(reading).collect()
}

fn reader() -> Tool {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    Tool {
        name: "read",
        description: "Reads a file of the changed repository, or lists a folder; \".\" is the root",
        parameters,
    }
}

fn read(store: &Store, tree: &Tree, call: &ToolCall) -> Result<String> {
    let path = call.arguments["path"].as_str().unwrap_or_default().trim_start_matches("./").trim_matches('/');
    let found = match tree.get(path) {
        Some(entry) => json!({"text": shortened(&store.get(entry.digest)?)}),
        None if ["", "."].contains(&path) => {
            json!({"files": shortened(Vec::from_iter(tree.paths()).join("\n").as_bytes())})
        }
        None => json!({"files": shortened(Vec::from_iter(tree.below(path)).join("\n").as_bytes())}),
    };
    Ok(found.to_string())
}

fn shortened(bytes: &[u8]) -> String {
    let mark = if bytes.len() > LONGEST_TEXT { "\n[The rest is left out.]" } else { "" };
    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_TEXT)]).into_owned() + mark
}
