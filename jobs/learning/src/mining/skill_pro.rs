//! A skill from each of the best rounds that went well.

use std::cmp::Reverse;

use retro_archive::rounds::{Deed, Round};
use serde_json::json;

use super::story::{evidence, risk_of};
use super::{Candidate, Kind, Method, Scope, Story, Way};

pub(super) const METHOD: Method = Method {
    name: "skill_pro",
    description: "The steps of up to four rounds that met no error and no objection",
    way: Way::Rules(find),
};

const MOST_SKILLS: usize = 4;
const MOST_STEPS: usize = 10;

fn find(story: &Story) -> Vec<Candidate> {
    let went_well = |(_, round): &(usize, &Round)| {
        let did_work = round.steps.iter().any(|step| step.deed.changes_files() || step.deed.is_command());
        did_work && round.steps.len() >= 2 && !round.is_rejected() && round.steps.iter().all(|step| !step.failed)
    };
    let mut best = Vec::from_iter(story.rounds.iter().enumerate().filter(went_well));
    best.sort_by_key(|(_, it)| Reverse((it.steps.iter().filter(|it| it.deed.changes_files()).count(), it.steps.len())));
    best.into_iter().take(MOST_SKILLS).map(|(at, round)| skill(story, story.goal(at), round)).collect()
}

fn skill(story: &Story, goal: String, round: &Round) -> Candidate {
    let mut steps = story.phrases(&round.steps);
    steps.truncate(MOST_STEPS);
    let since_edit = round.steps.iter().rev().take_while(|step| !step.deed.changes_files());
    let check = since_edit.filter(|step| step.deed == Deed::Check).map(|step| story.subject(step)).next();
    let termination = check.as_ref().map_or("the steps are done".into(), |check| format!("`{check}` passes"));
    Candidate {
        kind: Kind::Skill,
        text: format!("For \"{goal}\": {}.", steps.join("; ")),
        when_to_use: format!("the task is like \"{goal}\""),
        evidence_refs: evidence(round, &round.steps),
        confidence: f64::from(55 + 20 * u8::from(round.is_praised) + 5 * u8::from(check.is_some())) / 100.0,
        priority: 4,
        scope: Scope::Repo,
        scope_reason: "its steps are this repository's".into(),
        risk: risk_of(&round.steps),
        structured: json!({"activation": goal, "steps": steps, "termination": termination, "verification": check}),
        ..Candidate::default()
    }
}
