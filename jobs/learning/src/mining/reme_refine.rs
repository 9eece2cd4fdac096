//! Lessons from what went wrong, and from what the user laid down.

use std::collections::BTreeSet;

use retro_archive::Pushback;
use retro_archive::rounds::{Deed, Round, Step};
use retro_tasksets::some_of;

use super::story::{evidence, risk_of};
use super::{Candidate, Kind, Method, Risk, Scope, Story, Way};
use crate::text::{brief, likeness, words};

pub(super) const METHOD: Method = Method {
    name: "reme_refine_poc",
    description: "Corrections, refused tools, stated preferences, commands that needed another form, and docs that go with code",
    way: Way::Rules(find),
};

/// A correction with fewer words, such as "no", says nothing of what was wanted.
const FEWEST_WORDS: usize = 3;

fn find(story: &Story) -> Vec<Candidate> {
    let of_round = |at| [correction(story, at), refusal(story, at), paperwork(story, at)].into_iter().flatten();
    let preference = |(sentence, event): (String, &str)| Candidate {
        scope_reason: "the user said it in this repository".into(),
        ..lesson(
            Kind::UserPreference,
            (0.8, 4),
            format!("The user said: \"{sentence}\""),
            String::new(),
            vec![event.into()],
        )
    };
    let workaround = |(failed, worked): (&Step, &Step)| {
        let (before, after) = (story.subject(failed), story.subject(worked));
        let (text, when) =
            (format!("`{before}` failed here, and `{after}` worked."), format!("about to run `{before}`"));
        let events = vec![failed.event.clone(), worked.event.clone()];
        Candidate { risk: risk_of([worked]), ..lesson(Kind::ToolLesson, (0.7, 3), text, when, events) }
    };
    let workarounds = story.rounds.iter().flat_map(workarounds).map(workaround);
    (0..story.rounds.len())
        .flat_map(of_round)
        .chain(story.standing_orders().map(preference))
        .chain(workarounds)
        .collect()
}

fn lesson(kind: Kind, (confidence, priority): (f64, u8), text: String, when: String, events: Vec<String>) -> Candidate {
    Candidate {
        kind,
        text,
        when_to_use: when,
        evidence_refs: events,
        confidence,
        priority,
        scope: Scope::Repo,
        scope_reason: "it happened in this repository".into(),
        risk: Risk::Low,
        ..Candidate::default()
    }
}

fn correction(story: &Story, at: usize) -> Option<Candidate> {
    let (round, next) = (&story.rounds[at], &story.rounds.get(at + 1)?.prompt);
    if !round.is_rejected() || words(&next.text).count() < FEWEST_WORDS {
        return None;
    }
    let steps = Vec::from_iter(round.steps.iter().filter(|it| it.deed.changes_files() || it.deed == Deed::Command));
    let phrases = story.phrases(steps.iter().copied());
    let did = match &phrases[phrases.len().saturating_sub(2)..] {
        [] => String::new(),
        last => format!(" when the agent went on to {}", last.join(" and ")),
    };
    let text = format!("The user objected{did}, and said: \"{}\"", brief(&next.text, 300));
    let events = [evidence(round, steps), vec![next.event.clone()]].concat();
    Some(lesson(Kind::FailureTrigger, (0.82, 5), text, format!("the task is like \"{}\"", story.goal(at)), events))
}

fn refusal(story: &Story, at: usize) -> Option<Candidate> {
    let Round { pushback: Some((Pushback::Denial, event)), steps, .. } = &story.rounds[at] else { return None };
    let step = steps.iter().find(|step| step.was_stopped)?;
    let phrase = story.phrases([step]).pop()?;
    let text = format!("The user refused to let the agent {phrase}. Ask first.");
    Some(lesson(Kind::RiskRule, (0.86, 4), text, format!("about to {phrase}"), vec![step.event.clone(), event.clone()]))
}

fn paperwork(story: &Story, at: usize) -> Option<Candidate> {
    let round = Some(&story.rounds[at]).filter(|round| !round.is_rejected())?;
    let edits = || round.steps.iter().filter(|step| step.deed.changes_files() && !step.failed);
    let is_paper = |path: &String| {
        path.to_lowercase().split('/').any(|part| ["docs", "doc", "specs", "changelog.md"].contains(&part))
    };
    let (papers, code): (BTreeSet<_>, BTreeSet<_>) =
        edits().flat_map(|step| &step.paths).map(|path| story.local(path)).partition(is_paper);
    (!papers.is_empty() && !code.is_empty()).then(|| {
        let text = format!("A change to {} was written up in {}.", some_of(&code), some_of(&papers));
        lesson(Kind::Procedure, (0.78, 3), text, format!("changing {}", some_of(&code)), evidence(round, edits()))
    })
}

/// Each command that failed, with the like one that then worked. With an edit between them, that may be the reason.
pub(crate) fn workarounds(round: &Round) -> impl Iterator<Item = (&Step, &Step)> {
    const NEXT_STEPS: usize = 4;
    let failures = round.steps.iter().enumerate().filter(|(_, step)| step.failed && step.deed.is_command());
    failures.filter_map(|(at, failed)| {
        let later = round.steps[at + 1..].iter().take(NEXT_STEPS).take_while(|step| !step.deed.changes_files());
        let ours = words(&failed.subject).collect();
        let is_like = |step: &&Step| {
            step.subject.contains(&failed.subject) || likeness(&ours, &words(&step.subject).collect()) >= 0.5
        };
        let worked = later.filter(|it| it.deed.is_command() && !it.failed && !it.was_stopped).find(is_like)?;
        (worked.subject != failed.subject).then_some((failed, worked))
    })
}
