//! A model reads a run's files and tells its story. Each of its turns is a job.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use retro_agents::llm::{Conversation, Tool, ToolCall};
use retro_archive::answer::{Adviser, Asker};
use retro_orchestrator::history::{History, Run, RunState};
use retro_orchestrator::{Entry, Event, Failure, Plan};
use serde_json::{Value, json};

use super::files::own_entries;
use super::{FORMAT, Files, Narrative, RETRO_STAGE, Retro, Saved, Status};
use crate::figures::shortened;

const INSTRUCTIONS: &str = include_str!("narrator.md");
const SUBMIT: &str = "submit_retro";
const ROUNDS: usize = 20;
const TIME: Duration = Duration::from_mins(3);
const STAGES_IN_PROMPT: usize = 40;
/// In characters.
const LONGEST_RESULT: usize = 12_000;
const LONGEST_LINE: usize = 1000;

pub struct Narrator(pub Adviser);

impl Narrator {
    /// Narrates the run that `plan` is appended to. A failure is recorded, and leaves an earlier narrative as it is.
    pub async fn narrate(&self, plan: &Plan) -> Result<()> {
        let (plan, store, id) = (plan.within(RETRO_STAGE), plan.store(), plan.run_id());
        let history = History::open(store.root())?;
        let (run, entries) = (history.run(Some(id))?, own_entries(&history, id)?);
        ensure!(run.state != RunState::Running, "run {id} has not ended\nhint: `retro jobs watch {id}` waits for that");
        let retro = Retro::derive(&run, &entries);
        let (narrative, samples) =
            Saved::load(store.root(), id)?.map(|it| (it.retro.narrative, it.samples)).unwrap_or_default();
        let prompt = prompt(&run, &retro);
        let mut saved = Saved {
            format: FORMAT,
            retro: Retro { narrative, ..retro },
            samples,
            prompt: Some(format!("{INSTRUCTIONS}\n{prompt}")),
        };

        plan.report(Event::RetroStarted);
        let told = self.converse(&plan, &history, (run, &entries), &prompt, &saved).await;
        // After an outage, the answers so far are still of use.
        saved.samples += u32::from(told.is_ok());
        let told = told.flatten().map(|narrative| saved.retro.narrative = Some(narrative));
        saved.retro.narration_error = told.as_ref().err().map(|error| format!("{error:#}"));
        plan.report(
            saved.retro.narration_error.clone().map_or(Event::RetroCompleted, |cause| Event::RetroFailed { cause }),
        );
        saved.write(store, id).and(told)
    }

    /// The inner error is the model's own.
    async fn converse(
        &self,
        plan: &Plan,
        history: &History,
        (run, entries): (Run, &[Entry]),
        prompt: &str,
        Saved { retro, samples, .. }: &Saved,
    ) -> Result<Result<Narrative>> {
        let asker = Asker { sample: *samples, ..self.0.asker(plan, format!("retro-of-{}", retro.run_id), TIME)? };
        // Earlier narrations have added to it, and a request that changes is paid for again.
        let spent_usd = retro.stats.total_billing_usd_micros.unwrap_or(0) as f64 / 1e6;
        let files = Files::of(plan.store(), history, Run { spent_usd, ..run }, entries, asker.llm.redactor())?;
        match investigate(plan, &asker, &files, prompt, retro).await {
            Err(error) if error.is::<Failure>() => Err(error),
            told => Ok(told),
        }
    }
}

async fn investigate(plan: &Plan, asker: &Asker, files: &Files, prompt: &str, retro: &Retro) -> Result<Narrative> {
    let (mut conversation, mut complaint) = (Conversation::new(&asker.llm, INSTRUCTIONS).with_tools(&tools()), None);
    conversation.say(prompt);
    for _ in 0..ROUNDS {
        let answer = asker.ask(plan, &mut conversation).await??;
        if answer.calls.is_empty() {
            return put_in_form(plan, asker, &format!("{prompt}\nYour notes:\n{}", answer.text), retro).await;
        }
        let mut results = Vec::new();
        for call in &answer.calls {
            let result = match (call.name == SUBMIT).then(|| Narrative::check(call.arguments.clone(), &retro.stages)) {
                Some(Ok(narrative)) => return Ok(narrative),
                Some(Err(why)) => format!("Refused: {}. Submit it again.", complaint.insert(why)),
                None => use_tool(files, call),
            };
            results.push((call, result));
        }
        conversation.answer(&results);
    }
    let why = complaint.map(|why| format!(": {why}")).unwrap_or_default();
    bail!(
        "{} submitted no sound retro in {ROUNDS} rounds{why}\nhint: choose another model with LLM_MODEL",
        asker.llm.model()
    )
}

/// For a model that answered in prose.
async fn put_in_form(plan: &Plan, asker: &Asker, notes: &str, retro: &Retro) -> Result<Narrative> {
    let mut conversation = Conversation::new(&asker.llm, INSTRUCTIONS).with_schema("retro", &Narrative::schema());
    conversation.say(&format!("{notes}\n\nThere are no tools now. Answer with the retro as JSON."));
    let submitted = serde_json::from_str(&asker.ask(plan, &mut conversation).await??.text).unwrap_or_default();
    Narrative::check(submitted, &retro.stages).map_err(|why| {
        anyhow!("{} wrote no sound retro: {why}\nhint: choose another model with LLM_MODEL", asker.llm.model())
    })
}

fn prompt(run: &Run, retro: &Retro) -> String {
    let mut stages = Vec::from_iter(&retro.stages);
    stages.sort_by_key(|stage| (stage.status == Status::Completed, stage.retries == 0));
    let describe = |stage: &&super::Stage| {
        let detail =
            shortened(stage.failure_reason.as_ref().or(stage.notes.as_ref()).map_or("", |it| it), LONGEST_LINE);
        let (status, seconds) = (stage.status.name(), stage.duration_ms / 1000);
        format!("- {}: {status} after {seconds} s and {} retries. {detail}\n", stage.stage_id, stage.retries)
    };
    let listed: String = stages.iter().take(STAGES_IN_PROMPT).map(describe).collect();
    let error = run.error.as_ref().map(|error| format!("It ended early: {error}\n")).unwrap_or_default();
    let spent = retro.stats.total_billing_usd_micros.unwrap_or(0) as f64 / 1e6;
    format!(
        "Run {} was `{}`. Its state is {}, and it spent ${spent:.2}.\n{error}It has {} stages, and these are the most notable:\n{listed}",
        retro.run_id,
        retro.goal,
        retro.state,
        stages.len(),
    )
}

fn tools() -> [Tool; 4] {
    let takes = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    [
        Tool {
            name: "list_files",
            description: "Lists the run's files whose paths start with `prefix`.",
            parameters: takes(json!({"prefix": text}), &[]),
        },
        Tool {
            name: "read_file",
            description: "Reads a file, starting at `from_line`. A negative number counts from its end.",
            parameters: takes(json!({"path": text, "from_line": number}), &["path"]),
        },
        Tool {
            name: "grep",
            description: "Finds the lines that hold `text`, in any letter case, in the files whose paths start with `prefix`.",
            parameters: takes(json!({"text": text, "prefix": text}), &["text"]),
        },
        Tool { name: SUBMIT, description: "Hands in the retro.", parameters: Narrative::schema() },
    ]
}

fn use_tool(files: &Files, ToolCall { name, arguments, .. }: &ToolCall) -> String {
    let argument = |key: &str| arguments[key].as_str().unwrap_or_default();
    let paths = files.paths().filter(|path| path.starts_with(argument("prefix")));
    let numbered = |text: String| {
        Vec::from_iter(text.lines().zip(1..).map(|(line, number): (_, u64)| format!("{number}: {line}")))
    };
    match &**name {
        "list_files" => bounded(paths.map(String::from)),
        "read_file" => files.read(argument("path")).map(numbered).map_or("There is no such file.".into(), |lines| {
            let from = arguments["from_line"].as_i64().unwrap_or(1);
            let skipped = if from < 0 { lines.len() as i64 + from } else { from - 1 };
            bounded(lines.into_iter().skip(skipped.max(0) as usize))
        }),
        "grep" => {
            let wanted = &argument("text").to_lowercase();
            let found = paths.flat_map(|path| {
                let lines = files.read(path).map(numbered).unwrap_or_default().into_iter();
                lines.filter(|line| line.to_lowercase().contains(wanted)).map(move |line| format!("{path}:{line}"))
            });
            bounded(found)
        }
        _ => format!("There is no tool {name}."),
    }
}

fn bounded(lines: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    for line in lines {
        if text.len() > LONGEST_RESULT {
            return text + "(There is more.)";
        }
        text.extend([&*shortened(&line, LONGEST_LINE), "\n"]);
    }
    if text.is_empty() { "Nothing.".into() } else { text }
}
