//! A yes or no about one round. The language can only count and compare, so it is safe to take from anyone.
//! `grammar.md` describes it.

mod parse;
mod python;

use foldhash::HashMap;
use retro_archive::rounds::{Deed, Round, Step};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Predicate {
    text: String,
    condition: Condition,
}

#[derive(Clone)]
enum Condition {
    Or(Vec<Condition>),
    And(Vec<Condition>),
    Not(Box<Condition>),
    Compare(Quantity, &'static Word<Comparison>, Quantity),
}

#[derive(Clone)]
struct Quantity {
    factor: u32,
    term: Term,
}

#[derive(Clone)]
enum Term {
    One,
    Measure(&'static Word<Measure>),
    Call(&'static Word<Function>, Vec<Steps>),
}

#[derive(Clone)]
struct Steps {
    kinds: Vec<&'static Word<Kind>>,
    /// Each with whether a step must have it or lack it.
    marks: Vec<(&'static Word<Mark>, bool)>,
    /// In lower case.
    mention: String,
}

/// A word of the language, and what it means.
type Word<Meaning> = (&'static str, Meaning);
type Comparison = fn(&u64, &u64) -> bool;
type Measure = fn(&Round) -> usize;
type Kind = fn(Deed) -> bool;
type Mark = fn(&Step) -> bool;
/// With the least and the most arguments that it takes.
type Function = ([usize; 2], fn(&[Step], &[Steps]) -> usize);

static COMPARISONS: [Word<Comparison>; 6] =
    [(">", u64::gt), (">=", u64::ge), ("<", u64::lt), ("<=", u64::le), ("==", u64::eq), ("!=", u64::ne)];

static MEASURES: [Word<Measure>; 2] =
    [("messages", |round| round.messages as usize), ("reply_chars", |round| round.reply_chars as usize)];

static KINDS: [Word<Kind>; 8] = [
    ("any", |_| true),
    ("read", |deed| deed == Deed::Read),
    ("search", |deed| deed == Deed::Search),
    ("edit", Deed::changes_files),
    ("write", |deed| deed == Deed::Write),
    ("command", Deed::is_command),
    ("check", |deed| deed == Deed::Check),
    ("delegate", |deed| deed == Deed::Delegate),
];

static MARKS: [Word<Mark>; 3] = [("failed", |it| it.failed), ("empty", |it| it.is_empty), ("seen", |it| it.is_seen)];

static FUNCTIONS: [Word<Function>; 8] = [
    ("count", ([1, 1], |all, of| of[0].among(all).count())),
    ("files", ([1, 1], |all, of| of[0].by_file(all).len())),
    ("most_on_one_file", ([1, 1], |all, of| of[0].by_file(all).into_values().max().unwrap_or(0))),
    ("largest", ([1, 1], |all, of| of[0].among(all).map(|step| step.size as usize).max().unwrap_or(0))),
    ("rising", ([1, 1], |all, of| of[0].among(all).is_sorted_by(|a, b| a.size < b.size).into())),
    ("streak", ([1, 1], streak)),
    ("next", ([2, 2], |all, of| all.array_windows().filter(|[a, b]| of[0].has(a) && of[1].has(b)).count())),
    ("in_order", ([2, 8], in_order)),
];

fn streak(all: &[Step], of: &[Steps]) -> usize {
    let of_kind = Vec::from_iter(all.iter().filter(|step| of[0].has_kind(step)));
    of_kind.split(|step| !of[0].has(step)).map(<[_]>::len).max().unwrap_or(0)
}

fn in_order(all: &[Step], of: &[Steps]) -> usize {
    let mut rest = all.iter();
    of.iter().all(|wanted| rest.any(|step| wanted.has(step))).into()
}

impl Predicate {
    pub const GRAMMAR: &str = include_str!("grammar.md");

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn holds(&self, round: &Round) -> bool {
        self.condition.holds(round)
    }
}

impl From<Predicate> for String {
    fn from(predicate: Predicate) -> Self {
        predicate.text
    }
}

impl Condition {
    fn holds(&self, round: &Round) -> bool {
        match self {
            Self::Or(parts) => parts.iter().any(|part| part.holds(round)),
            Self::And(parts) => parts.iter().all(|part| part.holds(round)),
            Self::Not(part) => !part.holds(round),
            Self::Compare(left, (_, compare), right) => compare(&left.of(round), &right.of(round)),
        }
    }
}

impl Quantity {
    fn of(&self, round: &Round) -> u64 {
        let term = match &self.term {
            Term::One => 1,
            Term::Measure((_, measure)) => measure(round),
            Term::Call((_, (_, function)), arguments) => function(&round.steps, arguments),
        };
        u64::from(self.factor).saturating_mul(term as u64)
    }
}

impl Steps {
    fn has_kind(&self, step: &Step) -> bool {
        self.kinds.iter().any(|(_, is)| is(step.deed))
    }

    fn has(&self, step: &Step) -> bool {
        let mentions = |text: &String| text.to_lowercase().contains(&self.mention);
        self.has_kind(step)
            && self.marks.iter().all(|((_, mark), wanted)| mark(step) == *wanted)
            && (self.mention.is_empty() || mentions(&step.subject) || step.paths.iter().any(mentions))
    }

    fn among<'a>(&'a self, all: &'a [Step]) -> impl Iterator<Item = &'a Step> {
        all.iter().filter(|step| self.has(step))
    }

    fn by_file<'a>(&'a self, all: &'a [Step]) -> HashMap<&'a String, usize> {
        let mut counts = HashMap::default();
        self.among(all).flat_map(|step| &step.paths).for_each(|path| *counts.entry(path).or_default() += 1);
        counts
    }
}
