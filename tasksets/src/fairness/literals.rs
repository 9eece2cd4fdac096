//! Text, such as a message, that a commit's source writes and its tests expect word for word.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::commit::{Commit, File};

/// Less than this can agree by chance.
const SHORTEST: usize = 6;

/// What a format string fills in, and what a test's pattern leaves open.
static GAP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$?\{[^}]*\}|%(\(\w+\))?[-+#.\d]*[a-zA-Z]|\\[nrtdsw][*+]?|\.[*+]\??|^\^|\$$|\n").expect("it is valid")
});

/// What comes before a text that is an error's message or code.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)raise|throw|err|exception|panic|warn|abort|assert|msg|message").expect("it is valid")
});

#[derive(Default)]
pub struct Unstated {
    pub texts: BTreeSet<String>,
    /// Those that are an error's, as the source writes them. Any other text may be the answer itself.
    pub messages: Vec<String>,
}

pub fn unstated(commit: &Commit, prompt: &str) -> Unstated {
    let expected: BTreeSet<_> = commit.tests.iter().flat_map(File::added_strings).flat_map(fragments).collect();
    let mut found = Unstated::default();
    for file in &commit.sources {
        for (node, text) in file.after.strings(file.after.root()).filter(|(node, _)| file.is_added(*node)) {
            let written = fragments(text);
            let shared = written.iter().flat_map(|ours| {
                let overlapping =
                    expected.iter().filter(move |theirs| theirs.contains(&**ours) || ours.contains(&**theirs));
                overlapping.map(move |theirs| if theirs.len() < ours.len() { theirs } else { ours })
            });
            let new: Vec<_> = shared.filter(|text| !commit.base_has(text)).collect();
            // Prose that happens to have an error's words does not say that they are its text.
            let is_quoted =
                |text: &str| prompt.match_indices(text).any(|(at, _)| prompt[..at].ends_with(['"', '\'', '`']));
            let is_needed = new.iter().any(|text| !is_quoted(text));
            let message = message_around(file, node).filter(|it| is_needed && !found.messages.contains(it));
            found.messages.extend(message);
            found
                .texts
                .extend(new.into_iter().filter(|text| !prompt.contains(&**text)).map(|text| format!("{text:?}")));
        }
    }
    found
}

fn message_around(file: &File, literal: Node) -> Option<String> {
    let outward = |node| std::iter::successors(Some(node), Node::parent);
    let is_joint =
        |node: &Node| node.kind() == "concatenated_string" || node.child(1).is_some_and(|it| it.kind() == "+");
    let whole = outward(literal).skip(1).take_while(is_joint).last().unwrap_or(literal);
    let statement = outward(whole).take_while(|it| !it.kind().contains("block") && it.parent().is_some()).last()?;
    let before = file.after.text.get(statement.start_byte()..whole.start_byte())?;
    let text =
        ERROR.is_match(before).then(|| Vec::from_iter(file.after.text_of(whole).split_whitespace()).join(" "))?;
    // The tests may call that function directly.
    let functions = outward(whole).filter(|it| it.kind().contains("function") || it.kind().contains("method"));
    let name = functions.filter_map(|it| it.child_by_field_name("name")).next().map(|it| file.after.text_of(it));
    Some(format!("{text}, from {}{}", name.map(|name| format!("{name} in ")).unwrap_or_default(), file.path))
}

fn fragments(text: &str) -> Vec<String> {
    let parts =
        GAP.split(text).map(|part| part.replace('\\', "").trim_matches(|c: char| !c.is_alphanumeric()).to_owned());
    parts.filter(|part| part.chars().count() >= SHORTEST).collect()
}
