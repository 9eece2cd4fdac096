//! How a session ended and what kind of work it was. Both are heuristics.

use super::profile::{Guess, Profile, Verdict};
use crate::cues::{self, Cue, opening};

/// The last turn, with the ids of its events.
#[derive(Default)]
pub(super) struct Ending {
    /// Whether its prompt approved or rejected the work before.
    pub judgement: Verdict,
    /// The end of a reply that no call followed.
    pub reply: Option<(String, String)>,
    /// An abort or a usage limit, after which the agent did nothing.
    pub stop: Option<String>,
}

/// The first rule that applies decides.
pub(super) fn status(profile: &Profile, ending: &Ending) -> Guess {
    let when = |verdict: &Verdict, wanted| verdict.clone().filter(|(it, _)| *it == wanted).map(|(_, event)| event);
    let says = |cue: &Cue| ending.reply.clone().filter(|(text, _)| cue.is_in(text)).map(|(_, event)| event);
    let edit = profile.edits.1.first().cloned();
    let trouble = when(&profile.validated, false).or(when(&profile.ended_in_error, true));
    let rules = [
        ("abandoned", 0.8, ending.stop.clone()),
        ("failed", 0.6, when(&ending.judgement, false).or(says(&cues::GIVING_UP))),
        ("partial", 0.5, says(&cues::NEXT_STEP)),
        ("success", 0.9, profile.commits.1.first().cloned()),
        ("success", 0.8, edit.as_ref().and(when(&profile.validated, true))),
        ("success", 0.7, when(&ending.judgement, true)),
        (if edit.is_some() { "partial" } else { "failed" }, 0.6, trouble),
        ("success", 0.4, edit.or(ending.reply.clone().map(|(_, event)| event))),
    ];
    let decided = rules.into_iter().find(|rule| rule.2.is_some() && profile.calls.0 + profile.replies.0 > 0);
    let (label, confidence, event) = decided.unwrap_or(("unknown", 0.0, None));
    Guess { label: label.into(), confidence, event }
}

/// Each kind scores for a cue in the first prompt, and for actions that fit it.
pub(super) fn work(profile: &Profile) -> Guess {
    let prompt = opening(profile.first_prompt.as_deref().unwrap_or_default());
    let (edits, calls) = (profile.edits.0 > 0, profile.calls.0 > 0);
    let used = |word: &str| profile.tools.keys().any(|tool| tool.to_lowercase().contains(word));
    let operates = ["docker", "kubectl", "terraform", "ssh"];
    let kinds = [
        ("test", &cues::TEST, edits && profile.validations.0 > 0 && cues::TEST.is_in(prompt)),
        ("debug", &cues::DEBUG, edits && cues::DEBUG.is_in(prompt)),
        ("refactor", &cues::REFACTOR, edits && cues::REFACTOR.is_in(prompt)),
        ("docs", &cues::DOCS, edits && profile.language.as_deref() == Some("markdown")),
        ("review", &cues::REVIEW, !edits && cues::REVIEW.is_in(prompt)),
        ("build", &cues::BUILD, edits && !cues::TEST.is_in(prompt)),
        ("research", &cues::RESEARCH, !edits && used("web")),
        ("ops", &cues::OPS, profile.programs.keys().any(|it| operates.iter().any(|name| it.starts_with(name)))),
        ("explore", &cues::EXPLORE, calls && !edits),
    ];
    let scores = kinds.map(|(kind, cue, fits)| (kind, 2 * u8::from(cue.is_in(prompt)) + u8::from(fits)));
    let (label, confidence) = match scores.iter().rev().max_by_key(|(_, score)| *score) {
        _ if !calls && profile.replies.0 > 0 => ("chat", 1.0),
        Some((kind, score @ 1..)) => (*kind, f64::from(*score) / f64::from(scores.iter().map(|it| it.1).sum::<u8>())),
        _ => ("other", 0.0),
    };
    Guess { label: label.into(), confidence, event: profile.prompts.1.first().cloned() }
}
