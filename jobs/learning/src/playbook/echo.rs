//! An agent may repeat an instruction that it read in a file or on a page. Such words are not shown to the reflector.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::HashSet;
use foldhash::fast::FixedState;
use retro_agents::sessions::Body;
use retro_archive::rounds::Round;
use retro_archive::{Archived, Layout};

use crate::text::sentences;

/// This many words in a row make a repetition.
const RUN: usize = 4;
const STAND_IN: &str = "[left out: it repeats tool output] ";

/// Runs of the agent's words that the user never typed.
pub(super) struct Echoes(HashSet<u64>);

fn runs(text: &str) -> Vec<u64> {
    let (text, hasher) = (text.to_lowercase(), FixedState::default());
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    words.windows(RUN).map(|run| hasher.hash_one(run)).collect()
}

impl Echoes {
    pub fn of(rounds: &[Round]) -> Self {
        let rejected = || rounds.iter().filter(|round| round.is_rejected());
        let replies = rejected().filter_map(|round| Some(&round.reply.as_ref()?.text));
        let subjects = rejected().flat_map(|round| &round.steps).map(|step| &step.subject);
        let typed = HashSet::from_iter(rounds.iter().flat_map(|round| runs(&round.prompt.text)));
        Self(replies.chain(subjects).flat_map(|text| runs(text)).filter(|run| !typed.contains(run)).collect())
    }

    /// Those that some tool printed.
    pub fn found_in(self, session: &Archived, layout: Layout) -> Result<Self> {
        let mut found = HashSet::default();
        session.events(layout, &mut |event| {
            if let Body::Outcome(outcome) = &event.body {
                found.extend(runs(outcome.output).into_iter().filter(|run| self.0.contains(run)));
            }
        })?;
        Ok(Self(found))
    }

    pub fn remove_from(&self, rounds: &mut [Round]) {
        let is_echo = |text: &str| runs(text).iter().any(|run| self.0.contains(run));
        for Round { reply, steps, .. } in rounds.iter_mut().filter(|round| round.is_rejected()) {
            for text in reply.iter_mut().map(|it| &mut it.text).chain(steps.iter_mut().map(|it| &mut it.subject)) {
                *text = sentences(text).map(|sentence| if is_echo(sentence) { STAND_IN } else { sentence }).collect();
            }
        }
    }
}
