//! Text, such as a message, that a commit's source writes and its tests expect word for word.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::commit::{Commit, File};

/// Less than this can agree by chance.
const SHORTEST: usize = 6;

/// What a format string fills in, and what a test's pattern leaves open.
static GAP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$?\{[^}]*\}|%(\(\w+\))?[-+#.\d]*[a-zA-Z]|\\[nrtdsw][*+]?|\.[*+]\??|^\^|\$$|\n").expect("it is valid")
});

pub fn unstated(commit: &Commit, prompt: &str) -> Vec<String> {
    let (written, expected) = (fragments(&commit.sources), fragments(&commit.tests));
    let shared = written.iter().flat_map(|ours| {
        let overlapping = expected.iter().filter(move |theirs| theirs.contains(&**ours) || ours.contains(&**theirs));
        overlapping.map(move |theirs| if theirs.len() < ours.len() { theirs } else { ours })
    });
    let is_unstated = |text: &&String| !prompt.contains(&**text) && !commit.base_has(text);
    BTreeSet::from_iter(shared).into_iter().filter(is_unstated).map(|text| format!("{text:?}")).collect()
}

fn fragments(files: &[File]) -> BTreeSet<String> {
    let parts = files.iter().flat_map(File::added_strings).flat_map(|text| GAP.split(text));
    let parts = parts.map(|part| part.replace('\\', "").trim_matches(|c: char| !c.is_alphanumeric()).to_owned());
    parts.filter(|part| part.chars().count() >= SHORTEST).collect()
}
