//! What a commit adds to its source and to its tests.

use std::collections::BTreeSet;

use anyhow::Result;
use retro_store::Store;
use similar::{DiffTag, TextDiff};
use tree_sitter::Node;

use super::changelog;
use crate::harness::Harness;
use crate::package::Package;
use crate::runners::{Role, unit_of};
use crate::syntax::{Parsed, descendants};
use crate::{Scorer, Split};

/// A larger file is data.
pub const LARGEST_SEARCHED: usize = 1 << 20;

pub struct Commit {
    pub sources: Vec<File>,
    /// Those that decide the task, or help those that do.
    pub tests: Vec<File>,
    /// New source files that hold deciding tests, which are placed only in a file of the same name.
    pub homes_of_tests: Vec<String>,
    /// What it adds to the changelog.
    pub notes: Vec<String>,
    /// All the text of the base.
    base: String,
}

/// Of a file that holds both source and tests, one of the two.
pub struct File {
    pub path: String,
    pub before: Option<Parsed>,
    pub after: Parsed,
    added_lines: BTreeSet<usize>,
}

impl Commit {
    pub fn load(store: &Store, split: &Split, scorer: &Scorer) -> Result<Self> {
        let Harness { runner, reference, .. } = Harness::new(store, &split.project, split.reference)?;
        let base = Package { store, tree: &split.base.load(store)?, folder: "" };
        let outcome = Package { tree: &reference, ..base };
        let deciding: BTreeSet<_> = scorer.fail_to_pass.iter().map(|test| unit_of(test)).collect();
        let with_tests: BTreeSet<_> = scorer.pass_to_pass.iter().map(|test| unit_of(test)).collect();
        let mut commit = Self {
            sources: Vec::new(),
            tests: Vec::new(),
            homes_of_tests: Vec::new(),
            notes: Vec::new(),
            base: String::new(),
        };

        let hidden = split.hidden.iter().map(String::as_str);
        for path in BTreeSet::from_iter(split.solution.paths().chain(hidden)) {
            let (before, Some(after)) = (base.text(path)?, outcome.text(path)?) else { continue };
            if changelog::is_changelog(path) {
                commit.notes.extend(changelog::entries(before.as_deref().unwrap_or_default(), &after));
            }
            let parts = |text: String| match runner.role(path) {
                Role::Source => runner.divide(path, &text).unwrap_or((String::new(), text)),
                _ => (text, String::new()),
            };
            let ((old_tests, old_code), (tests, code)) = (before.map(parts).unzip(), parts(after));
            // A compiler fails all tests of a package for a name that one of them needs.
            let counts = runner.unit_with(path).is_none_or(|it| deciding.contains(it) || !with_tests.contains(it));
            if old_code.is_none() && runner.role(path) == Role::Source && !tests.is_empty() && counts {
                commit.homes_of_tests.push(path.into());
            }
            commit.tests.extend(File::of(path, old_tests, tests).filter(|_| counts || runner.compiler().is_some()));
            commit.sources.extend(File::of(path, old_code, code).filter(|_| crate::mining::paths::is_source(path)));
        }
        for (_, entry) in base.tree.iter() {
            let content = store.get(entry.digest)?;
            commit.base.extend(
                str::from_utf8(&content).ok().filter(|it| it.len() <= LARGEST_SEARCHED).into_iter().chain(["\n"]),
            );
        }
        Ok(commit)
    }

    pub fn base_has(&self, text: &str) -> bool {
        self.base.contains(text)
    }

    pub fn base_has_word(&self, word: &str) -> bool {
        has_word(&self.base, word)
    }

    /// The names on the tests' added lines.
    pub fn names_in_tests(&self) -> BTreeSet<&str> {
        self.tests.iter().flat_map(|file| file.added_names().map(|node| file.after.text_of(node))).collect()
    }
}

impl File {
    fn of(path: &str, before: Option<String>, after: String) -> Option<Self> {
        let diff = TextDiff::from_lines(before.as_deref().unwrap_or_default(), &after);
        let changes = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        let added_lines: BTreeSet<_> = changes.flat_map(|op| op.new_range()).collect();
        let after = Parsed::of(path, after).filter(|_| !added_lines.is_empty())?;
        Some(Self { path: path.into(), before: before.and_then(|text| Parsed::of(path, text)), after, added_lines })
    }

    pub fn is_added(&self, node: Node) -> bool {
        self.added_lines.range(node.start_position().row..=node.end_position().row).next().is_some()
    }

    pub fn added_names(&self) -> impl Iterator<Item = Node<'_>> {
        let is_name = |node: &Node| node.child_count() == 0 && node.kind().contains("identifier");
        descendants(self.after.root()).filter(is_name).filter(|node| self.is_added(*node))
    }

    pub fn added_strings(&self) -> impl Iterator<Item = &str> {
        self.after.strings(self.after.root()).filter(|(node, _)| self.is_added(*node)).map(|(_, text)| text)
    }

    /// Without comments, which often repeat the message.
    pub fn added_code(&self) -> Vec<String> {
        let code = self.after.code();
        let added = code.lines().enumerate().filter(|(number, _)| self.added_lines.contains(number));
        added.map(|(_, line)| line.trim().to_owned()).collect()
    }
}

pub fn has_word(text: &str, word: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(word)
        .any(|(at, _)| !text[..at].ends_with(continues) && !text[at + word.len()..].starts_with(continues))
}
