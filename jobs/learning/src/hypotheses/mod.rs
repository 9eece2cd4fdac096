//! `retro hypotheses`: which of an agent's habits go with the user rejecting its work.

mod built_in;
pub mod community;
mod predicate;
mod propose;
mod report;
mod statistics;

use std::sync::Arc;

use anyhow::Result;
use retro_archive::answer::Adviser;
use retro_archive::rounds::Rounds;
use retro_archive::{Key, Pushback};
use retro_orchestrator::{Handle, Job, Plan, Spec, blocking};
use retro_store::{Digest, Store};
use serde::{Deserialize, Serialize};

pub use self::built_in::built_in;
pub use self::predicate::Predicate;
pub use self::report::{Findings, load};
use self::statistics::Counts;
pub use self::statistics::{Test, Verdict};
use crate::{Session, Study};

const MOST_EVIDENCE: usize = 5;

#[derive(Clone, Serialize, Deserialize)]
pub struct Hypothesis {
    pub id: String,
    pub description: String,
    /// Whether it is expected to go with rejection, or else with acceptance.
    pub toxic: bool,
    pub predicate: Predicate,
    /// By a model, from a third of the sessions. It is tested on the others.
    #[serde(default)]
    pub is_proposed: bool,
}

/// An entry of `results.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub hypothesis: Hypothesis,
    #[serde(flatten)]
    pub test: Test,
    /// The sessions that show it most often.
    pub evidence: Vec<Key>,
}

pub struct Inquiry {
    pub study: Study,
    /// With none, those that were proposed earlier are tested again.
    pub adviser: Option<Adviser>,
    /// How many times the model is asked.
    pub iterations: usize,
}

/// A session's key and rounds.
#[derive(Clone)]
struct Subject(Key, Handle<Rounds>);

impl Subject {
    fn all(plan: &Plan, sessions: &[Session]) -> Vec<Self> {
        sessions.iter().map(|it| Self(it.record.key.clone(), it.conversation.rounds(plan))).collect()
    }

    /// Whether a model may be shown it. That never changes, however the archive grows.
    fn may_suggest(&self) -> bool {
        Digest::of(self.0.id()).as_bytes()[0].is_multiple_of(3)
    }
}

impl Inquiry {
    pub async fn run(&self, plan: &Plan) -> Result<Findings> {
        let project = &self.study.project;
        let subjects = Subject::all(plan, &self.study.sessions(plan).await?.0);
        let proposed = match &self.adviser {
            Some(adviser) => propose::hypotheses(plan, adviser, &subjects, self.iterations).await?,
            None => load(project)?.into_iter().map(|it| it.hypothesis).filter(|it| it.is_proposed).collect(),
        };
        let hypotheses = Arc::from([built_in(), proposed].concat());
        let tallies = tally(plan, &subjects, &hypotheses).await?;
        let findings = Findings::of(&subjects, &tallies, judge(&hypotheses, &subjects, &tallies, Subject::may_suggest));
        // With no sessions, earlier results stay.
        if !subjects.is_empty() {
            findings.publish(project, &subjects, &tallies)?;
        }
        Ok(findings)
    }
}

/// Tests them as one family. A proposed one is not tested on the sessions that `are_spent`.
fn judge(
    hypotheses: &[Hypothesis],
    subjects: &[Subject],
    tallies: &[Arc<Tallied>],
    are_spent: fn(&Subject) -> bool,
) -> Vec<Finding> {
    let is_spent = Vec::from_iter(subjects.iter().map(are_spent));
    let by_session = |index: usize| {
        let all = subjects.iter().zip(tallies).zip(&is_spent);
        let fit = all.filter(move |(_, is_spent)| !(**is_spent && hypotheses[index].is_proposed));
        fit.map(move |((subject, tallied), _)| (&subject.0, tallied.counts(index)))
    };
    let tests = statistics::test_all((0..hypotheses.len()).map(|index| by_session(index).map(|it| it.1).collect()));
    let finding = |(index, test): (usize, Test)| {
        let cases =
            |it: &Counts| if test.odds_ratio > 1.0 { it.rejected_signal } else { it.signal - it.rejected_signal };
        let mut telling = Vec::from_iter(by_session(index).filter(|(_, counts)| cases(counts) > 0));
        telling.sort_by_key(|(_, counts)| std::cmp::Reverse(cases(counts)));
        let evidence = telling.into_iter().take(MOST_EVIDENCE).map(|(key, _)| key.clone()).collect();
        Finding { hypothesis: hypotheses[index].clone(), test, evidence }
    };
    tests.into_iter().enumerate().map(finding).collect()
}

async fn tally(plan: &Plan, subjects: &[Subject], hypotheses: &Arc<[Hypothesis]>) -> Result<Vec<Arc<Tallied>>> {
    let digest = Digest::of_json(&Vec::from_iter(hypotheses.iter().map(|it| &it.predicate)));
    let job = |subject: &Subject| plan.add(Tally { subject: subject.clone(), hypotheses: hypotheses.clone(), digest });
    let mut tallies = Vec::new();
    for job in Vec::from_iter(subjects.iter().map(job)) {
        tallies.push(job.output().await?);
    }
    Ok(tallies)
}

struct Tally {
    subject: Subject,
    hypotheses: Arc<[Hypothesis]>,
    /// Of their predicates.
    digest: Digest,
}

#[derive(Serialize, Deserialize)]
struct Tallied {
    /// Of each round.
    labels: Vec<Option<Pushback>>,
    /// For each hypothesis, the rounds that have its signal, and how many of those were rejected.
    signals: Vec<(u64, u64)>,
}

impl Tallied {
    fn counts(&self, hypothesis: usize) -> Counts {
        let ((signal, rejected_signal), rejected) =
            (self.signals[hypothesis], self.labels.iter().flatten().count() as u64);
        Counts { rounds: self.labels.len() as u64, rejected, signal, rejected_signal }
    }
}

impl Job for Tally {
    type Output = Tallied;
    const KIND: &str = "tally";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.subject.0.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("predicates", &self.digest).input("rounds", &self.subject.1);
    }

    async fn run(&self, store: &Store) -> Result<Tallied> {
        let (rounds, hypotheses, store) = (self.subject.1.output().await?, self.hypotheses.clone(), store.clone());
        blocking(move || {
            let rounds = rounds.load(&store)?;
            let signal = |it: &Hypothesis| {
                let having = rounds.iter().filter(|round| it.predicate.holds(round));
                having.fold((0, 0), |(all, rejected), round| (all + 1, rejected + u64::from(round.is_rejected())))
            };
            let labels = rounds.iter().map(|round| Some(round.pushback.as_ref()?.0)).collect();
            Ok(Tallied { labels, signals: hypotheses.iter().map(signal).collect() })
        })
        .await
    }
}
