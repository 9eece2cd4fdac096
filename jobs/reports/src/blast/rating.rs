//! How much rests on a file, and what a change reaches.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use retro_tasksets::code::{CodeMap, Function};
use retro_tasksets::git::Changed;
use retro_tasksets::tally;
use serde::Serialize;

/// From 1, on which half of the files depend, to 4.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Tier(pub u8);

/// Each with the least share of the other files that depend on such a file.
const TIERS: [(f64, &str); 4] =
    [(0.5, "Critical Infrastructure"), (0.2, "Shared Component"), (0.05, "Feature-Specific"), (0.0, "Leaf Node")];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    None,
    Low,
    /// No file that was analysed is risky, but others were not.
    NotAnalysed,
    Medium,
    High,
}

#[derive(Clone, Serialize)]
pub struct Rating {
    pub path: String,
    pub tier: Tier,
    pub tier_name: &'static str,
    /// How many files depend on it, directly or not.
    pub radius: usize,
    pub ratio: f64,
    /// How many sessions have edited it.
    pub edits: usize,
    pub risk: f64,
    pub signals: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Impact {
    pub risk: Risk,
    /// The widest radius first.
    pub changed: Vec<Rating>,
    pub not_analysed: Vec<String>,
    /// The nearest first.
    pub dependents: Vec<Dependent>,
    /// Those that changed are at distance 0.
    pub functions: Vec<Function>,
    pub entry_points: Vec<String>,
    pub subsystems: Vec<Subsystem>,
    /// Files with tests that reach the change.
    pub tests: Vec<String>,
}

#[derive(Serialize)]
pub struct Dependent {
    pub path: String,
    pub distance: usize,
}

#[derive(Serialize)]
pub struct Subsystem {
    pub name: String,
    pub reached: usize,
    pub files: usize,
}

impl Tier {
    pub const CRITICAL: Self = Self(1);
    pub const SHARED: Self = Self(2);
    const FEATURE: Self = Self(3);
}

impl Risk {
    /// From the tier of each file that is analysed.
    pub(super) fn of(tiers: impl Iterator<Item = Option<Tier>>) -> Self {
        let risk = |tier| match tier {
            Some(Tier::CRITICAL) => Self::High,
            Some(Tier::SHARED) => Self::Medium,
            Some(_) => Self::Low,
            None => Self::NotAnalysed,
        };
        tiers.map(risk).max().unwrap_or(Self::None)
    }

    pub fn name(self) -> String {
        retro_tasksets::stored_name(self).replace('_', " ")
    }
}

impl Rating {
    /// `None` if the file is not analysed.
    pub fn of(map: &CodeMap, path: &str, edits: usize) -> Option<Self> {
        let place = map.place(path)?;
        let dependents = map.dependents(&[place]);
        let (radius, ratio) = (dependents.len(), dependents.len() as f64 / (map.file_count() - 1).max(1) as f64);
        let rank = TIERS.iter().position(|(least, _)| ratio >= *least)?;
        let (tier, is_quiet) = (Tier(rank as u8 + 1), edits <= 1);
        let is_tested = map.has_tests(place) || dependents.iter().any(|(other, _)| map.has_tests(*other));
        let signals = [
            ("quiet-core", tier <= Tier::SHARED && is_quiet),
            ("load-bearing", tier <= Tier::SHARED && !is_quiet),
            ("shared-quiet", tier == Tier::FEATURE && radius >= 5 && is_quiet),
            ("churn", tier <= Tier::FEATURE && edits >= 3),
            ("test-gap", tier <= Tier::FEATURE && !is_tested),
            ("large-surface", tier <= Tier::FEATURE && map.lines(place) >= 200),
            ("safe-sandbox", radius == 0 && !map.is_entry_point(place)),
        ];
        let (risk, signals) = (
            ratio * (1.0 + 0.5 * edits.saturating_sub(1) as f64),
            signals.into_iter().filter_map(|(name, holds)| holds.then_some(name)),
        );
        Some(Self {
            path: path.into(),
            tier,
            tier_name: TIERS[rank].1,
            radius,
            ratio,
            edits,
            risk,
            signals: signals.collect(),
        })
    }

    pub(super) fn needs_review(&self) -> bool {
        self.tier <= Tier::SHARED || self.tier == Tier::FEATURE && (self.edits >= 2 || self.risk >= 0.15)
    }
}

impl Impact {
    pub fn of(map: &CodeMap, changes: &[Changed], rate: impl Fn(&String) -> Option<Rating>) -> Self {
        let mut changed = Vec::from_iter(changes.iter().filter_map(|change| rate(&change.path)));
        changed.sort_by_key(|rating| Reverse(rating.radius));
        let not_analysed =
            Vec::from_iter(changes.iter().map(|it| it.path.clone()).filter(|path| map.place(path).is_none()));
        let places = Vec::from_iter(changes.iter().filter_map(|it| Some((map.place(&it.path)?, it.lines.as_deref()))));
        let own = Vec::from_iter(places.iter().map(|(place, _)| *place));
        let (dependents, functions) = (map.dependents(&own), map.callers(&places));

        let reached = || own.iter().copied().chain(dependents.iter().map(|(place, _)| *place));
        let those = |is: fn(&CodeMap, usize) -> bool| {
            reached().filter(|place| is(map, *place)).map(|it| map.path(it).into()).collect()
        };
        let folders = Subsystems::of(map);
        let sizes = tally((0..map.file_count()).map(|place| folders.name(map.path(place))));
        let subsystem = |(name, reached): (&str, usize)| Subsystem { name: name.into(), reached, files: sizes[name] };
        let mut subsystems =
            Vec::from_iter(tally(reached().map(|place| folders.name(map.path(place)))).into_iter().map(subsystem));
        subsystems.sort_by_key(|it| Reverse(it.reached));
        Self {
            risk: Risk::of(changed.iter().map(|it| Some(it.tier)).chain(not_analysed.iter().map(|_| None))),
            entry_points: those(CodeMap::is_entry_point),
            tests: those(CodeMap::has_tests),
            dependents: dependents
                .iter()
                .map(|&(place, distance)| Dependent { path: map.path(place).into(), distance })
                .collect(),
            changed,
            not_analysed,
            functions,
            subsystems,
        }
    }
}

/// The folders that are too large to be one subsystem, so that those in them are.
struct Subsystems<'a>(BTreeSet<&'a str>);

impl<'a> Subsystems<'a> {
    fn of(map: &'a CodeMap) -> Self {
        let code = Vec::from_iter(
            (0..map.file_count()).map(|place| map.path(place)).filter(|path| !retro_tasksets::mining::is_test(path)),
        );
        let sizes = tally(code.iter().flat_map(|path| folders_above(path)));
        Self(sizes.into_iter().filter(|(_, size)| 2 * size > code.len()).map(|(folder, _)| folder).collect())
    }

    fn name<'p>(&self, path: &'p str) -> &'p str {
        folders_above(path).find(|folder| !self.0.contains(folder)).or(folders_above(path).last()).unwrap_or(".")
    }
}

/// The outermost first.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}
