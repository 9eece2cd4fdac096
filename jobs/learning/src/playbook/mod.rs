//! `retro playbook`: rules from friction with the user, kept in the files that agents read.
//!
//! [`Learner::propose`] pays for the model's answers and changes nothing. [`Proposal::apply`] then writes the rules'
//! sources, the playbook, the rule files and the list of processed sessions, in that order, so a kill at any point
//! loses no rule and no source.

mod curate;
pub mod daemon;
mod echo;
mod friction;
mod outputs;
mod progress;
mod sources;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use retro_archive::Problem;
use retro_archive::answer::{Adviser, Asker};
use retro_orchestrator::{Failure, Plan};
use retro_tasksets::count;
use serde::Serialize;

use self::friction::{Recount, Reflection};
pub(crate) use self::outputs::rule_file;
pub use self::outputs::without_blocks;
use self::progress::{Progress, Reading};
pub use self::sources::{Origin, TracedRule, rules};
use self::text::Playbook;
pub use self::text::as_instructions;
use crate::{Project, Study};

/// For all the answers of one run.
const TIME: Duration = Duration::from_hours(12);

pub struct Learner {
    pub study: Study,
    pub adviser: Adviser,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
pub enum Change {
    Add { section: String, content: String, sources: Vec<Origin> },
    Modify { id: String, content: String, sources: Vec<Origin> },
    Delete { id: String, content: String },
}

#[derive(Default)]
pub struct Proposal {
    pub changes: Vec<Change>,
    /// What the curator asked for in vain, and why.
    refused: Vec<String>,
    sessions: Vec<Reading>,
    reflections: usize,
    failures: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Update {
    /// Those that were new, or had grown.
    pub sessions: usize,
    /// How many of them had new friction.
    pub reflections: usize,
    pub changes: Vec<Change>,
    pub refused: Vec<String>,
    pub rules: usize,
    /// The rule files that changed.
    pub synced: Vec<PathBuf>,
    /// These sessions are tried again next time.
    pub failures: Vec<Problem>,
}

/// Returns the rule files that changed.
pub fn sync(project: &Project) -> Result<Vec<PathBuf>> {
    let (_lock, (playbook, sources)) = (project.lock()?, Playbook::load(project)?);
    if let Some(path) = &project.playbook {
        ensure!(path.exists(), "there is no file {}\nhint: check --playbook", path.display());
    }
    playbook.publish(project, sources)
}

impl Learner {
    /// It proposes nothing until the sessions have `fewest_rounds` new rounds between them.
    pub async fn propose(&self, plan: &Plan, fewest_rounds: usize) -> Result<Proposal> {
        let project = &self.study.project;
        let (playbook, sources) = Playbook::load(project)?;
        // Before anything is paid for.
        outputs::check(project, &playbook)?;
        let (progress, (sessions, _)) = (Progress::load(project)?, self.study.sessions(plan).await?);

        let rounds = Vec::from_iter(sessions.iter().map(|session| session.conversation.rounds(plan)));
        let (mut pending, mut proposal) = (Vec::new(), Proposal::default());
        for (session, rounds) in sessions.iter().zip(rounds) {
            let counts = *rounds.output().await?;
            pending.push((
                session,
                counts.count,
                (counts.rejected > 0).then(|| plan.add(Recount::of(session, rounds))),
            ));
        }
        let (mut new_rounds, mut to_reflect_on) = (0, Vec::new());
        for (session, rounds, friction) in pending {
            let friction = match friction {
                Some(friction) => Some(friction.output().await?),
                None => None,
            };
            let reading = Reading::of(&session.record, rounds, friction.as_deref());
            let before = progress.of(&session.record.key);
            new_rounds += rounds.saturating_sub(before.map_or(0, |it| it.rounds));
            match friction.filter(|_| before.is_none_or(|before| before.friction != reading.friction)) {
                Some(friction) => to_reflect_on.push((session, friction, reading)),
                None => proposal.sessions.extend((before != Some(&reading)).then_some(reading)),
            }
        }
        if new_rounds < fewest_rounds {
            return Ok(Proposal::default());
        } else if to_reflect_on.is_empty() {
            return Ok(proposal);
        }

        let asker = self.adviser.asker(plan, "curate".into(), TIME)?;
        let reflections = to_reflect_on.into_iter().map(|(session, friction, reading)| {
            let asker = Asker { topic: format!("reflect/{}", reading.key), ..asker.clone() };
            async move { (Reflection::ask(plan, &asker, &session.record, &friction).await, reading) }
        });
        let (mut answers, mut reflections) =
            (stream::iter(reflections).buffered(project.settings.playbook.batch_size.get()), Vec::new());
        while let Some((reflection, reading)) = answers.next().await {
            match reflection {
                Ok(reflection) => {
                    reflections.push(reflection);
                    proposal.sessions.push(reading);
                }
                Err(error) if error.downcast_ref() == Some(&Failure::Stopped) => return Err(error),
                Err(error) => proposal.failures.push(Problem::new(reading.key, error)),
            }
            // The provider is down, or refuses the key.
            if let ([], [first, _, _, ..]) = (&reflections[..], &proposal.failures[..]) {
                anyhow::bail!("{}", first.error);
            }
        }
        if let ([], [first, ..]) = (&reflections[..], &proposal.failures[..]) {
            anyhow::bail!("{}", first.error);
        }
        proposal.reflections = reflections.len();
        (proposal.changes, proposal.refused) =
            curate::changes(plan, &asker, project, (playbook, sources), &reflections).await?;
        Ok(proposal)
    }
}

impl Update {
    pub fn summary(&self) -> String {
        let (sessions, changes) = (count(self.sessions, "new session"), count(self.changes.len(), "change"));
        format!(
            "{sessions}, {} with friction; {changes}; the playbook has {}",
            self.reflections,
            count(self.rules, "rule")
        )
    }
}

impl Proposal {
    /// Unless all the changes were looked at, the sessions stay unprocessed, and the rest is proposed again.
    pub fn apply(self, project: &Project, was_reviewed_whole: bool) -> Result<Update> {
        let Self { changes, mut refused, sessions, reflections, failures } = self;
        let _lock = project.lock()?;
        let (mut playbook, mut sources) = Playbook::load(project)?;
        let mut applied = Vec::new();
        for change in changes {
            match playbook.make(&change, &project.settings.playbook, &mut sources) {
                Ok(()) => applied.push(change),
                Err(why) => refused.push(why),
            }
        }
        applied.extend(playbook.trim(&project.settings.playbook, &mut sources));
        let (rules, synced) = (playbook.rules().count(), playbook.publish(project, sources)?);
        let read = if was_reviewed_whole { sessions.len() } else { 0 };
        if read > 0 {
            Progress::load(project)?.save_with(project, sessions)?;
        }
        Ok(Update { sessions: read, reflections, changes: applied, refused, rules, synced, failures })
    }
}
