//! A model proposes hypotheses. It sees a third of the sessions, and only those judge its drafts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use retro_agents::llm::Conversation;
use retro_archive::answer::Adviser;
use retro_archive::rounds::{Round, Step};
use retro_orchestrator::{Event, Plan};
use retro_store::Digest;
use retro_tasksets::stored_name;
use serde::Deserialize;
use serde_json::json;

use super::{Finding, Hypothesis, Predicate, Subject, built_in, judge, tally};
use crate::screen::suspicion;
use crate::text::{brief, list_schema, object_schema, text_schema};

const TIME: Duration = Duration::from_hours(1);
/// Of rejected rounds, and of accepted ones, in each request.
const EXAMPLES: usize = 4;
const MOST_STEPS_SHOWN: usize = 25;
const MOST_PROPOSED: usize = 20;

#[derive(Deserialize)]
struct Answer {
    hypotheses: Vec<Draft>,
}

#[derive(Deserialize)]
struct Draft {
    id: String,
    description: String,
    toxic: bool,
    predicate: String,
}

/// Fit for a file's name and a function's.
pub(super) fn is_id(id: &str) -> bool {
    let is_fit = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    id.starts_with(char::is_alphabetic) && id.len() <= 64 && id.bytes().all(is_fit)
}

pub(super) async fn hypotheses(
    plan: &Plan,
    adviser: &Adviser,
    all: &[Subject],
    iterations: usize,
) -> Result<Vec<Hypothesis>> {
    let mut subjects = Vec::from_iter(all.iter().filter(|subject| subject.may_suggest()).cloned());
    // A new session then seldom changes the examples, and so the request.
    subjects.sort_by_cached_key(|subject| Digest::of(subject.0.to_string()));
    let wanted = EXAMPLES.saturating_mul(iterations);
    let (mut rejected, mut accepted) = (Vec::new(), Vec::new());
    for Subject(_, rounds) in &subjects {
        if rejected.len().min(accepted.len()) < wanted {
            let rounds = rounds.output().await?.load(plan.store())?;
            rejected.extend(rounds.iter().filter(|round| round.is_rejected()).take(2).map(show));
            accepted.extend(rounds.iter().filter(|round| !round.is_rejected()).take(2).map(show));
        }
    }
    if rejected.is_empty() || accepted.is_empty() {
        plan.report(Event::Warning { text: "there are too few rounds yet for a model to propose hypotheses".into() });
        return Ok(Vec::new());
    }

    let known = built_in();
    let listed: String = known.iter().map(|it| format!("- {}: `{}`\n", it.id, it.predicate.text())).collect();
    let instructions =
        format!("{}\n{}\nThese are tested already:\n{listed}", include_str!("proposer.md"), Predicate::GRAMMAR);
    let fields = json!({"id": text_schema(), "description": text_schema(), "toxic": {"type": "boolean"}, "predicate": text_schema()});
    let schema = object_schema(json!({"hypotheses": list_schema(object_schema(fields))}));
    let (mut proposed, mut feedback) = (Vec::<Hypothesis>::new(), String::new());
    for iteration in 0..iterations {
        let asker = adviser.asker(plan, format!("propose/{}", iteration + 1), TIME)?;
        let some = |all: &[String]| {
            all.iter().cycle().skip(iteration * EXAMPLES).take(EXAMPLES.min(all.len())).cloned().collect()
        };
        let [rejected, accepted]: [String; 2] = [some(&rejected), some(&accepted)];
        let mut conversation = Conversation::new(&asker.llm, &instructions).with_schema("hypotheses", &schema);
        conversation.say(&format!(
            "Rejected rounds:\n{rejected}\nAccepted rounds:\n{accepted}{}",
            std::mem::take(&mut feedback)
        ));
        for draft in asker.ask_for::<Answer>(plan, conversation).await?.hypotheses {
            let id = brief(&draft.id, 64);
            match draft.checked(&known) {
                Ok(new) => {
                    proposed.retain(|old| old.id != new.id && old.predicate.text() != new.predicate.text());
                    proposed.extend((proposed.len() < MOST_PROPOSED).then_some(new));
                }
                Err(why) => {
                    plan.report(Event::Warning { text: format!("the proposed hypothesis {id} is left out: {why}") });
                    feedback += &format!("\n{id} was refused: {why}");
                }
            }
        }
        if iteration + 1 < iterations && !proposed.is_empty() {
            let drafts = Arc::from(&*proposed);
            feedback.extend(
                judge(&drafts, &subjects, &tally(plan, &subjects, &drafts).await?, |_| false).iter().map(review),
            );
        }
    }
    Ok(proposed)
}

impl Draft {
    fn checked(self, known: &[Hypothesis]) -> Result<Hypothesis, String> {
        let Self { id, description, toxic, predicate } = self;
        let predicate = Predicate::try_from(predicate)?;
        if !is_id(&id) {
            return Err("an id has only a-z, 0-9 and _".into());
        } else if let Some(twin) = known.iter().find(|it| it.id == id || it.predicate.text() == predicate.text()) {
            return Err(format!("{} is tested already", twin.id));
        } else if let Some(why) = suspicion(&description).or(suspicion(predicate.text())) {
            return Err(why.into());
        }
        Ok(Hypothesis { id, description: brief(&description, 200), toxic, predicate, is_proposed: true })
    }
}

fn review(Finding { hypothesis, test, .. }: &Finding) -> String {
    let advice = if test.significant { "Keep it." } else { "Rewrite it under the same id." };
    format!(
        "\nYou proposed {}: `{}`. Its verdict is {}. {advice}",
        hypothesis.id,
        hypothesis.predicate.text(),
        stored_name(test.verdict)
    )
}

fn show(round: &Round) -> String {
    let step = |step: &Step| {
        let marks = [(".failed", step.failed), (".empty", step.is_empty), (".seen", step.is_seen)];
        let marks: String = marks.into_iter().filter_map(|(mark, has)| has.then_some(mark)).collect();
        let name = step.paths.first().map_or(&*step.subject, |path| path.rsplit('/').next().unwrap_or(path));
        format!("  {}{marks} {} (size {})\n", stored_name(step.deed), json!(brief(name, 80)), step.size)
    };
    let (prompt, steps) = (json!(brief(&round.prompt.text, 200)), round.steps.iter().take(MOST_STEPS_SHOWN).map(step));
    format!("- {prompt}: messages {}, reply_chars {}\n{}", round.messages, round.reply_chars, steps.collect::<String>())
}
