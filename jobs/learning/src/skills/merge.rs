//! Merges two `SKILL.md`. The local one only gains: what the shared one has that it lacks is added.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::front_matter::{Document, Entry, entry};
use crate::text::{one_line, with_line_ends_of};

const IMPORTED: &str = "<!-- imported from shared skills -->";

struct Section<'a> {
    /// `None` for what comes before the first heading.
    heading: Option<&'a str>,
    /// List items, fenced blocks and paragraphs, each with the blank lines after it.
    items: Vec<&'a str>,
}

/// `None` if the front matter of either cannot be read.
pub(super) fn merge(local: &str, shared: &str) -> Option<String> {
    let (ours, theirs) = (Document::parse(local).ok()?, Document::parse(shared).ok()?);
    let added = |text: &str| with_line_ends_of(local, text);
    let mut front = String::new();
    for entry in &ours.entries {
        let merged = theirs.entry(&entry.key).and_then(|other| merged_entry(entry, other));
        front += &merged.map_or(entry.source.into(), |text| added(&text));
    }
    front.extend(theirs.entries.iter().filter(|it| ours.entry(&it.key).is_none()).map(|it| added(it.source)));
    let front = if front.is_empty() { front } else { [added("---\n"), front, added("---\n")].concat() };

    let (ours, theirs, mut body) = (sections(ours.body), sections(theirs.body), String::new());
    let is_alike = |a: &Section, b: &Section| a.heading.map(essence) == b.heading.map(essence);
    for (place, section) in ours.iter().enumerate() {
        let text = section.heading.iter().chain(&section.items).copied().collect::<String>();
        let mut known = BTreeSet::from_iter(
            ours.iter().filter(|it| is_alike(it, section)).flat_map(|it| &it.items).map(|it| essence(it)),
        );
        let is_first = !ours[..place].iter().any(|earlier| is_alike(earlier, section));
        let offered = theirs.iter().filter(|it| is_first && is_alike(it, section)).flat_map(|it| &it.items);
        let (mut last, mut more) = (section.items.last().copied().unwrap_or_default(), String::new());
        for item in offered.filter(|item| !item.trim().is_empty() && known.insert(essence(item))) {
            let gap = if bullet(last).is_some() && bullet(item).is_some() { "\n" } else { "\n\n" };
            (last, more) = (item, [&more, gap, item.trim_end()].concat());
        }
        let (content, blank_lines) = text.split_at(text.trim_end().len());
        let ending = if more.is_empty() || !blank_lines.is_empty() { blank_lines.into() } else { added("\n") };
        body.extend([content, &added(if content.is_empty() { more.trim_start() } else { &more }), &ending]);
    }
    let new = theirs.iter().filter(|section| !ours.iter().any(|it| is_alike(it, section)));
    let new: String = new.flat_map(|section| section.heading.iter().chain(&section.items).copied()).collect();
    if !new.is_empty() {
        body +=
            &added(&format!("{}\n{IMPORTED}\n\n{}\n", if body.ends_with('\n') { "" } else { "\n" }, new.trim_end()));
    }
    Some(front + &body)
}

/// `None` leaves the local one as it is.
fn merged_entry(ours: &Entry, theirs: &Entry) -> Option<String> {
    let key = &*ours.key;
    let union = |separator: &str, splits: fn(char) -> bool| {
        let (mine, other) = (members(ours, splits), members(theirs, splits));
        let all = Vec::from_iter(mine.union(&other).cloned());
        (all.len() > mine.len())
            .then(|| if ours.value().is_array() { entry(key, all) } else { entry(key, all.join(separator)) })
    };
    let merged = match key {
        "allowed-tools" => union(" ", |c| c == ',' || c.is_whitespace()),
        "paths" => union(", ", |c| c == ','),
        "description" => (theirs.text().len() > ours.text().len()).then(|| theirs.source.into()),
        _ => None,
    }?;
    // The user's own description, and any comment, stay as comments.
    let is_kept = |line: &&str| key == "description" || line.contains('#');
    Some(
        ours.source
            .lines()
            .filter(is_kept)
            .map(|line| format!("# {}\n", line.trim_start_matches(['#', ' '])))
            .collect::<String>()
            + &merged,
    )
}

/// Nothing inside brackets is split, as in `Bash(git add:*)` or `*.{js,ts}`.
fn members(entry: &Entry, splits: fn(char) -> bool) -> BTreeSet<String> {
    if let Value::Array(items) = entry.value() {
        return items.iter().map(|item| item.as_str().map_or(item.to_string(), String::from)).collect();
    }
    let (text, mut depth) = (entry.text(), 0);
    let parts = text.split(|c| {
        depth += i32::from("({".contains(c)) - i32::from(")}".contains(c));
        depth == 0 && splits(c)
    });
    parts.map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
}

/// A list item without its mark.
fn bullet(line: &str) -> Option<&str> {
    let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[char] = if numbered.len() < line.len() { &['.', ')'] } else { &['-', '*', '+'] };
    numbered.strip_prefix(marks)?.strip_prefix(' ')
}

/// What two items or headings must share to be the same. In code, letter case matters.
fn essence(text: &str) -> String {
    let text = one_line(bullet(text).unwrap_or(text.trim_start_matches('#')));
    if fence(&text).is_some() { text } else { text.to_lowercase() }
}

fn fence(line: &str) -> Option<&str> {
    let (line, mark) = (line.trim_start(), line.trim_start().chars().next().filter(|c| "`~".contains(*c))?);
    Some(&line[..line.len() - line.trim_start_matches(mark).len()]).filter(|fence| fence.len() >= 3)
}

fn sections(body: &str) -> Vec<Section<'_>> {
    let (mut starts, mut open_fence, mut at, mut is_after_gap) = (Vec::new(), None, 0, true);
    for line in body.split_inclusive('\n') {
        let is_heading = open_fence.is_none() && (line.starts_with("# ") || line.starts_with("## "));
        let is_flush = !line.starts_with(char::is_whitespace);
        let is_after_heading = starts.last().is_none_or(|(_, was_heading)| *was_heading);
        if is_heading
            || is_after_heading
            || open_fence.is_none() && is_flush && (is_after_gap || bullet(line).or(fence(line)).is_some())
        {
            starts.push((at, is_heading));
        }
        let was_fenced = open_fence.is_some();
        open_fence = match open_fence {
            Some(open) => Some(open).filter(|open: &&str| !fence(line).is_some_and(|it| it.starts_with(open))),
            None => fence(line),
        };
        (at, is_after_gap) = (at + line.len(), line.trim().is_empty() || was_fenced);
    }
    starts.push((body.len(), false));
    let mut sections = vec![Section { heading: None, items: Vec::new() }];
    for [(start, is_heading), (end, _)] in starts.array_windows() {
        match sections.last_mut().filter(|_| !is_heading) {
            Some(section) => section.items.push(&body[*start..*end]),
            None => sections.push(Section { heading: Some(&body[*start..*end]), items: Vec::new() }),
        }
    }
    sections
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_of_either_is_lost_and_a_second_merge_adds_nothing() {
        let lines = [
            "# A",
            "## b",
            "## B",
            "- x",
            "1. X",
            "  more",
            "",
            "",
            "Prose.",
            "Other prose.",
            "```\n# c\n\n```",
            "### d",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            || (0..random.usize(..12)).map(|_| format!("{}\n", lines[random.usize(..lines.len())])).collect::<String>();
        for _ in 0..3000 {
            let (local, shared) = (text(), text());
            let merged = merge(&local, &shared).unwrap();
            let mut rest = merged.lines();
            assert!(
                local.lines().filter(|it| !it.is_empty()).all(|line| rest.any(|it| it == line)),
                "{local:?} {shared:?}"
            );
            let has = |line: &str| merged.lines().any(|it| essence(it.trim()) == essence(line.trim()));
            assert!(shared.lines().filter(|it| !it.is_empty()).all(has), "{local:?} {shared:?}");
            assert_eq!(merge(&merged, &merged).unwrap(), merged);
        }
    }
}
