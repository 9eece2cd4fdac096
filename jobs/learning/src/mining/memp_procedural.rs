//! One procedure for a whole session, from the steps that stood.

use retro_archive::rounds::{Deed, Step};
use serde_json::json;

use super::story::{evidence, risk_of};
use super::{Candidate, Kind, Method, Scope, Story, Way};

pub(super) const METHOD: Method = Method {
    name: "memp_procedural",
    description: "One procedure for a session: its goal, the steps that stood, and the user's warnings",
    way: Way::Rules(|story| Vec::from_iter(find(story))),
};

const MOST_STEPS: usize = 12;
const MOST_WARNINGS: usize = 5;

fn find(story: &Story) -> Option<Candidate> {
    let accepted = story.rounds.iter().enumerate().filter(|(_, round)| !round.is_rejected());
    let stood = Vec::from_iter(accepted.clone().flat_map(|(_, round)| &round.steps).filter(|step| !step.failed));
    let is_work = |step: &&Step| step.deed.changes_files() || step.deed.is_command();
    let (first, round) = accepted.clone().find(|(_, round)| round.steps.iter().any(|it| !it.failed && is_work(&it)))?;
    let (goal, mut steps) = (story.goal(first), story.phrases(stood.iter().copied()));
    steps.truncate(MOST_STEPS);
    if steps.len() < 2 {
        return None;
    }

    let read_first = stood.iter().copied().take_while(|step| !is_work(step)).filter(|step| step.deed == Deed::Read);
    let warnings = Vec::from_iter(story.standing_orders().map(|(sentence, _)| sentence).take(MOST_WARNINGS));
    let last_check = story.rounds.iter().flat_map(|round| &round.steps).rfind(|step| step.deed == Deed::Check);
    let outcome = last_check.map_or("nothing checked it".into(), |check| {
        format!("`{}` {}", story.subject(check), if check.failed { "failed" } else { "passed" })
    });
    let edits = stood.iter().filter(|step| step.deed.changes_files()).count();
    let is_inside = story.edits_inside(stood.iter().copied());
    Some(Candidate {
        kind: Kind::Procedure,
        text: format!("For \"{goal}\": {}. In the end {outcome}.", steps.join("; ")),
        when_to_use: format!("the task is like \"{goal}\""),
        evidence_refs: evidence(round, stood.iter().copied()),
        confidence: (45 + 5 * (steps.len() + edits)).min(85) as f64 / 100.0,
        priority: if steps.len() >= 3 { 4 } else { 2 },
        scope: if is_inside { Scope::Repo } else { Scope::Task },
        scope_reason: if is_inside { "it edited this repository" } else { "it edited nothing in its folder" }.into(),
        risk: risk_of(stood.iter().copied()),
        structured: json!({
            "goal": goal,
            "preconditions": story.phrases(read_first),
            "steps": steps,
            "warnings": warnings,
            "outcome": outcome,
        }),
        ..Candidate::default()
    })
}
