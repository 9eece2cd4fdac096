//! What an edit tool did to a file, so that it can be done again.

use serde::{Deserialize, Serialize};

use super::action::{NEW, OLD, PATH};
use super::{Action, Call, Json};

const BEGIN_PATCH: &str = "*** Begin Patch";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    /// As the log has it.
    pub path: String,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Write(String),
    Replace {
        old: String,
        new: String,
        everywhere: bool,
    },
    Patch(Vec<Hunk>),
    Delete,
    /// It gets what this other file has.
    MoveFrom(String),
    /// The log does not say enough, as for a notebook's cell.
    Opaque,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hunk {
    /// A line that comes before it.
    anchor: Option<String>,
    /// How many lines of the old file come before it.
    offset: Option<usize>,
    old: Vec<String>,
    new: Vec<String>,
}

impl FileEdit {
    pub fn all_of(Call { input, action, .. }: &Call) -> Vec<Self> {
        let mut patches = Vec::new();
        input.for_each_text(&mut |text| patches.extend(text.contains(BEGIN_PATCH).then_some(text)));
        match action {
            Action::Command(line) if line.contains("apply_patch") => patch(line),
            Action::Edit { .. } if input.at("changes").exists() => {
                input.at("changes").fields().flat_map(listed).collect()
            }
            Action::Edit { .. } if !input.any(PATH).exists() && !patches.is_empty() => patch(patches[0]),
            Action::Edit { .. } => {
                let several = Vec::from_iter(input.any(&["edits", "replacements"]).items());
                let edits = if several.is_empty() { vec![*input] } else { several };
                let edit =
                    |it: Json| Some(Self { path: it.any(PATH).or(input.any(PATH)).owned()?, change: replacement(it) });
                edits.into_iter().filter_map(edit).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn replacement(edit: Json) -> Change {
    let (old, new) = (edit.any(OLD).text().to_owned(), edit.any(NEW).text().to_owned());
    if edit.any(&["cell_id", "new_source", "insert_line", "code"]).exists() || !edit.any(OLD).or(edit.any(NEW)).exists()
    {
        Change::Opaque
    } else if old.is_empty() {
        Change::Write(new)
    } else {
        Change::Replace { old, new, everywhere: edit.any(&["replace_all", "replaceAll"]).is_true() }
    }
}

/// An entry of Codex's `changes`.
fn listed((path, change): (&str, Json)) -> Vec<FileEdit> {
    let edit = |change| FileEdit { path: path.into(), change };
    match change.at("type").text() {
        "add" => vec![edit(Change::Write(change.at("content").text().into()))],
        "delete" => vec![edit(Change::Delete)],
        _ => moved(edit(Change::Patch(hunks(change.at("unified_diff").text().lines()))), change.at("move_path").word()),
    }
}

fn moved(edit: FileEdit, to: Option<&str>) -> Vec<FileEdit> {
    let Some(to) = to else { return vec![edit] };
    let from = edit.path.clone();
    vec![
        edit,
        FileEdit { path: to.into(), change: Change::MoveFrom(from.clone()) },
        FileEdit { path: from, change: Change::Delete },
    ]
}

/// In the format of `apply_patch`.
fn patch(text: &str) -> Vec<FileEdit> {
    let body =
        text.split_once(BEGIN_PATCH).map_or("", |(_, body)| body.split("\n*** End Patch").next().unwrap_or(body));
    let lines = Vec::from_iter(body.lines());
    let is_heading = |line: &&str| line.starts_with("*** ") && line.contains(" File: ");
    let section = |lines: &[&str]| {
        let (verb, path) = lines[0].strip_prefix("*** ")?.split_once(" File: ")?;
        let (rest, edit) = (lines[1..].iter().copied(), |change| FileEdit { path: path.trim().into(), change });
        Some(match verb {
            "Add" => vec![edit(Change::Write(
                rest.filter_map(|line| line.strip_prefix('+')).map(|it| format!("{it}\n")).collect(),
            ))],
            "Delete" => vec![edit(Change::Delete)],
            _ => moved(
                edit(Change::Patch(hunks(rest.clone()))),
                rest.clone().find_map(|line| line.strip_prefix("*** Move to: ")),
            ),
        })
    };
    lines.chunk_by(|_, next| !is_heading(next)).filter_map(section).flatten().collect()
}

fn hunks<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Hunk> {
    let mut hunks = vec![Hunk::default()];
    for line in lines {
        if let Some(heading) = line.strip_prefix("@@").map(str::trim) {
            let range = heading.strip_prefix('-').and_then(|it| it.split(' ').next());
            let start = range.and_then(|range| range.split(',').next()?.parse::<usize>().ok());
            // An empty range names the line before it.
            let offset = start.map(|start| start.saturating_sub(range.is_some_and(|it| !it.ends_with(",0")).into()));
            let anchor = Some(heading.to_owned()).filter(|it| !it.is_empty() && offset.is_none());
            hunks.push(Hunk { anchor, offset, ..Hunk::default() });
        } else if let (Some(hunk), Some((sign, text))) = (hunks.last_mut(), line.split_at_checked(line.len().min(1))) {
            hunk.old.extend(["-", " ", ""].contains(&sign).then(|| text.into()));
            hunk.new.extend(["+", " ", ""].contains(&sign).then(|| text.into()));
        }
    }
    hunks.retain(|hunk| *hunk != Hunk::default());
    hunks
}

impl Change {
    pub(super) fn chars_written(&self) -> usize {
        match self {
            Self::Write(text) | Self::Replace { new: text, .. } => text.chars().count(),
            Self::Patch(hunks) => hunks.iter().flat_map(|hunk| &hunk.new).map(|line| line.chars().count() + 1).sum(),
            _ => 0,
        }
    }

    /// `None` if `before` is not what it expects. It takes line ends of `\n`.
    pub fn applied_to(&self, before: &str) -> Option<String> {
        match self {
            Self::Replace { old, new, everywhere } => {
                let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
                let places = before.matches(&old).count();
                (places == 1 || places > 1 && *everywhere).then(|| before.replace(&old, &new))
            }
            Self::Patch(hunks) => patched(before, hunks),
            _ => None,
        }
    }
}

fn patched(before: &str, hunks: &[Hunk]) -> Option<String> {
    let (lines, mut after, mut copied, mut cursor) = (Vec::from_iter(before.lines()), Vec::new(), 0, 0);
    let find = |wanted: &[String], from: usize| {
        let ways: [fn(&str) -> &str; 2] = [str::trim_end, str::trim];
        let is_at = |at: usize, trim: fn(&str) -> &str| {
            lines.get(at..at + wanted.len()).is_some_and(|it| it.iter().zip(wanted).all(|(a, b)| trim(a) == trim(b)))
        };
        ways.into_iter().find_map(|trim| (from..=lines.len()).find(|at| is_at(*at, trim)))
    };
    for Hunk { anchor, offset, old, new } in hunks {
        cursor = offset.unwrap_or(0).max(cursor);
        if let Some(anchor) = anchor {
            cursor = find(std::slice::from_ref(anchor), cursor)? + 1;
        }
        if old.is_empty() && new.is_empty() {
            continue;
        }
        // With nothing to go by, `apply_patch` adds to the end.
        let start = if old.is_empty() && offset.is_none() { lines.len() } else { find(old, cursor)? };
        after.extend(lines.get(copied..start)?.iter().copied().chain(new.iter().map(String::as_str)));
        (copied, cursor) = (start + old.len(), start + old.len());
    }
    Some(after.iter().chain(&lines[copied..]).flat_map(|line| [line, "\n"]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_lands_where_its_anchor_or_its_number_says() {
        let before = "def a():\n    pass\ndef b():\n    pass\n";
        for diff in ["@@ def b():\n-    pass\n+    return", "@@ -4 +4 @@\n-    pass\n+    return"] {
            assert_eq!(patched(before, &hunks(diff.lines())).unwrap(), "def a():\n    pass\ndef b():\n    return\n");
        }
        assert_eq!(patched(before, &hunks("@@\n-absent".lines())), None);
    }

    #[test]
    fn a_patch_adds_moves_and_deletes() {
        let text = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: a\n+x\n*** Update File: b\n*** Move to: c\n@@\n+y\n\
                    *** Delete File: d\n*** End Patch\nE";
        let edits = patch(text);
        assert_eq!(Vec::from_iter(edits.iter().map(|edit| &*edit.path)), ["a", "b", "c", "b", "d"]);
        assert_eq!(
            (&edits[0].change, edits[1].change.applied_to("x\n")),
            (&Change::Write("x\n".into()), Some("x\ny\n".into()))
        );
    }
}
