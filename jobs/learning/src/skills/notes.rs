//! What skills are made from: the code's outline, the commands that sessions ran, and the playbook.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use retro_archive::rounds::Deed;
use retro_orchestrator::{Plan, blocking};
use retro_tasksets::code::files_in;
use retro_tasksets::tally;
use serde::Serialize;

use crate::mining::{Setting, Story, workarounds};
use crate::screen::suspicion;
use crate::{Project, Study, playbook};

const MOST_OF_EACH: usize = 12;
const LARGEST_SOURCE: u64 = 1 << 20;

#[derive(Default, Serialize)]
pub(super) struct Notes {
    pub project: String,
    /// Each with its number of files, the largest first.
    pub folders: Vec<(String, usize)>,
    pub top_files: Vec<String>,
    pub extension_points: Vec<ExtensionPoint>,
    /// Tests, builds and lints that passed, each with its number of sessions.
    pub checks: Vec<(String, usize)>,
    /// A command that failed, and the one that then worked.
    pub workarounds: Vec<((String, String), usize)>,
    pub often_edited: Vec<(String, usize)>,
    pub rules: Vec<String>,
}

/// An abstract class, a trait or an interface.
#[derive(Serialize)]
pub(super) struct ExtensionPoint {
    pub name: String,
    pub path: String,
    /// Each with its path.
    pub implementations: BTreeSet<(String, String)>,
}

fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = Vec::from_iter(tally(items));
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.truncate(MOST_OF_EACH);
    counts
}

impl Notes {
    pub async fn gather(plan: &Plan, study: &Study) -> Result<Self> {
        let (sessions, project) = (study.sessions(plan).await?.0, study.project.clone());
        let rounds = Vec::from_iter(sessions.iter().map(|session| session.conversation.rounds(plan)));
        let (mut checks, mut fixes, mut edited) = (Vec::new(), Vec::new(), Vec::new());
        for (session, rounds) in sessions.iter().zip(rounds) {
            let setting = &Setting::of(&session.record, None);
            let story = Story { setting, rounds: rounds.output().await?.load(plan.store())? };
            let accepted = || story.rounds.iter().filter(|round| !round.is_rejected());
            let steps = || accepted().flat_map(|round| &round.steps).filter(|it| !it.failed && !it.is_destructive());
            // One that was cut short could not be run.
            let is_fit = |line: &String| !line.ends_with('…') && suspicion(line).is_none();
            checks.extend(
                steps()
                    .filter(|it| it.deed == Deed::Check)
                    .map(|it| story.subject(it))
                    .filter(is_fit)
                    .collect::<BTreeSet<_>>(),
            );
            let pairs = accepted().flat_map(workarounds).filter(|(_, worked)| !worked.is_destructive());
            fixes.extend(
                pairs.map(|(a, b)| (story.subject(a), story.subject(b))).filter(|(a, b)| is_fit(a) && is_fit(b)),
            );
            let paths =
                steps().filter(|it| it.deed.changes_files()).flat_map(|it| &it.paths).map(|path| story.local(path));
            edited.extend(
                paths
                    .filter(|path| !path.starts_with('/') && project.folder.join(path).is_file())
                    .collect::<BTreeSet<_>>(),
            );
        }
        let rules = playbook::rules(&project)?.into_iter().map(|rule| rule.text).collect();
        let (checks, workarounds, often_edited) = (commonest(checks), commonest(fixes), commonest(edited));
        Ok(Self { checks, workarounds, often_edited, rules, ..blocking(move || Ok(Self::of_code(&project))).await? })
    }

    fn of_code(project: &Project) -> Self {
        let files = files_in(&project.folder, &project.settings.monitoring.exclude_dirs);
        let top_files = files.iter().filter(|path| !path.contains('/')).take(3 * MOST_OF_EACH).cloned().collect();
        Self {
            project: project.folder.file_name().unwrap_or_default().to_string_lossy().into(),
            folders: commonest(files.iter().filter_map(|path| Some(path.split_once('/')?.0.to_owned()))),
            extension_points: extension_points(project, &files),
            top_files,
            ..Self::default()
        }
    }
}

/// Those that something implements, the most used first.
fn extension_points(project: &Project, files: &[String]) -> Vec<ExtensionPoint> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let declared = r"class (\w+)\([^)]*\b(?:ABC|ABCMeta|Protocol)\b|(?:pub\S* |export )?(?:trait|interface|abstract class) (\w+)";
        let implemented = r"(?:export |default )*class (?<by>\w+)(?<of>[(< ][^:{\n]*)|impl(?:<.*?>)? (?<trait>[\w:]+)\S* for (?<for>\w+)";
        [declared, implemented].map(|pattern| Regex::new(&format!(r"(?m)^(?:{pattern})")).expect("it is valid"))
    });
    let (mut declared, mut implemented) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for path in files.iter().filter(|path| [".py", ".rs", ".ts", ".tsx"].iter().any(|it| path.ends_with(it))) {
        let whole = project.folder.join(path);
        let is_small = whole.metadata().is_ok_and(|it| it.len() <= LARGEST_SOURCE);
        let text = is_small.then(|| fs::read_to_string(whole).ok()).flatten().unwrap_or_default();
        let names = PATTERNS[0].captures_iter(&text).filter_map(|it| it.get(1).or(it.get(2)));
        declared.extend(names.map(|name| (name.as_str().to_owned(), path)));
        for found in PATTERNS[1].captures_iter(&text) {
            let either = |a, b| found.name(a).or(found.name(b)).map_or("", |it| it.as_str());
            for parent in either("of", "trait").split(|c: char| !c.is_alphanumeric() && c != '_') {
                implemented
                    .entry(parent.to_owned())
                    .or_default()
                    .insert((either("by", "for").to_owned(), path.clone()));
            }
        }
    }
    let point = |(name, path): (String, &String)| {
        Some(ExtensionPoint { implementations: implemented.remove(&name)?, name, path: path.clone() })
    };
    let mut points = Vec::from_iter(declared.into_iter().filter_map(point));
    points.sort_by_key(|point| Reverse(point.implementations.len()));
    points.truncate(MOST_OF_EACH / 2);
    for point in &mut points {
        point.implementations = std::mem::take(&mut point.implementations).into_iter().take(MOST_OF_EACH).collect();
    }
    points
}
