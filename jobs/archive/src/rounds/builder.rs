//! Builds rounds in one pass over a conversation.

use foldhash::HashMap;
use retro_agents::secrets::redact;
use retro_agents::sessions::{Body, Event};

use super::{Deed, Reads, Round, Said, Step};
use crate::{Pushback, cues};

/// In bytes.
const LONGEST_PROMPT: usize = 2000;
const LONGEST_REPLY: usize = 1000;

#[derive(Default)]
pub(super) struct Builder {
    rounds: Vec<Round>,
    /// The steps of this round that have no outcome yet.
    open: HashMap<String, usize>,
    reads: Reads,
    /// The step whose outcome came last, if nothing was said or done since.
    just_ended: Option<usize>,
    /// Whole, since only the last of a round is kept.
    reply: Said,
}

impl Builder {
    pub fn observe(&mut self, event: &Event) {
        let has_gone_on = matches!(event.body, Body::Prompt(_) | Body::Reply(_) | Body::Call(_));
        let just_ended = self.just_ended.filter(|_| !has_gone_on);
        self.just_ended = just_ended;
        if let Some(round) = self.rounds.last_mut()
            && let Some(pushback) = Pushback::of(&event.body)
        {
            round.pushback.get_or_insert_with(|| (pushback, event.id.into()));
            // A call that the user stopped has not failed, or failures would seem to predict rejection.
            let under_way = self.open.values().copied().chain(just_ended.filter(|at| round.steps[*at].failed));
            for at in under_way.filter(|_| pushback != Pushback::Correction) {
                round.steps[at].was_stopped = true;
            }
            round.steps.iter_mut().for_each(|step| step.failed &= !step.was_stopped);
        }
        if let Body::Prompt(text) = event.body {
            self.close(cues::APPROVAL.is_in(cues::opening(text)));
            let prompt = Said { event: event.id.into(), text: kept(text, LONGEST_PROMPT) };
            self.rounds.push(Round { prompt, ..Round::default() });
        }
        let Some(round) = self.rounds.last_mut() else { return };
        match &event.body {
            Body::Reply(text) => {
                round.reply_chars = round.reply_chars.saturating_add(text.chars().count() as u32);
                event.id.clone_into(&mut self.reply.event);
                (*text).clone_into(&mut self.reply.text);
            }
            Body::Call(call) => {
                self.open.insert(call.id.into(), round.steps.len());
                round.steps.push(Step::of(call, event.id, &mut self.reads));
            }
            Body::Outcome(outcome) => {
                self.just_ended = self.open.remove(outcome.call_id);
                if let Some(step) = self.just_ended.map(|at| &mut round.steps[at]) {
                    // grep exits with 1 when it finds nothing.
                    step.is_empty = step.deed == Deed::Search && outcome.exit_code == Some(1)
                        || cues::NOTHING_FOUND.is_in(outcome.output);
                    step.failed = outcome.failed && !step.was_stopped && !(step.deed == Deed::Search && step.is_empty);
                }
            }
            _ => return,
        }
        round.messages += 1;
    }

    fn close(&mut self, is_praised: bool) {
        let Said { event, text } = std::mem::take(&mut self.reply);
        self.reads = Reads::default();
        self.open.clear();
        if let Some(round) = self.rounds.last_mut() {
            round.reply = (!text.is_empty()).then(|| Said { event, text: kept(&text, LONGEST_REPLY) });
            round.is_praised = is_praised && !round.is_rejected();
        }
    }

    pub fn finish(mut self) -> Vec<Round> {
        self.close(false);
        self.rounds
    }
}

/// Secrets go first, since half of one has no shape to know it by.
pub(super) fn kept(text: &str, longest: usize) -> String {
    const LONGEST_SECRET: usize = 4000;
    let text = redact(text[..text.floor_char_boundary(longest + LONGEST_SECRET)].trim());
    if text.len() <= longest { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(longest)]) }
}
