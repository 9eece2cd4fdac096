//! What a commit says of itself in the changelog, which often has the behaviour that its message leaves out.

use std::sync::LazyLock;

use regex::Regex;
use similar::{ChangeTag, TextDiff};

use super::prompt::without_links;

/// More than this is a release, or a rewrite.
const MOST_LINES: usize = 12;

static FILE: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"(?i)(^|/)((changes|changelog|news|history|releases?)(\.(md|rst|txt))?|(changelog\.d|\.changeset|newsfragments)/[^/]+)$";
    Regex::new(names).expect("it is valid")
});
static CREDIT: LazyLock<Regex> = LazyLock::new(|| {
    let role = r":(issue|pr|pull|user|ghsa):`[^`]*`";
    Regex::new(&format!(r"(?s) ?\(({role}[, ]*)+\)| ?{role}|\s*Thanks\s+(to\s+)?(:user:|@).*")).expect("it is valid")
});

pub fn is_changelog(path: &str) -> bool {
    FILE.is_match(path)
}

/// One line for each entry that was added.
pub fn entries(before: &str, after: &str) -> Vec<String> {
    let diff = TextDiff::from_lines(before, after);
    let added = diff.iter_all_changes().filter(|change| change.tag() == ChangeTag::Insert);
    let lines = Vec::from_iter(added.map(|change| change.value().trim()));
    let mut entries = Vec::<String>::new();
    for line in lines.iter().filter(|_| lines.len() <= MOST_LINES) {
        match (line.strip_prefix("- ").or(line.strip_prefix("* ")), entries.last_mut()) {
            (None, Some(entry)) if !line.is_empty() => *entry += &format!(" {line}"),
            (entry, _) => entries.push(entry.unwrap_or(line).into()),
        }
    }
    let cleaned = entries.iter().map(|entry| without_links(&CREDIT.replace_all(entry, "")));
    // What is shorter is a heading, a version or a date.
    cleaned.filter(|it| it.split(' ').filter(|word| word.contains(char::is_alphabetic)).count() >= 4).collect()
}
