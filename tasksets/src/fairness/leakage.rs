//! The leakage lint: does a prompt share words with the lines that the solution adds?

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use retro_store::{Entry, Store, Tree};
use unicode_normalization::UnicodeNormalization;

use super::commit::{Commit, File, LARGEST_SEARCHED};
use super::prompt::tidied;
use crate::mining::paths::is_source;
use crate::syntax::Parsed;

const RUN: usize = 8;
const SHORTEST_LINE: usize = 5;

/// A fenced block, an indented block after a gap, or a span in backticks.
static QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s:```.*?```|~~~.*?~~~)|\n(\n(    |\t).*)+|``[^\n]+?``|`[^`\n]+`").expect("it is valid")
});

pub struct Lint<'a> {
    commit: &'a Commit,
    /// The names that the task needs.
    needed: BTreeSet<&'a str>,
    /// Each run of tokens that would be a leak, with the words that it stands for.
    telling: HashMap<Vec<String>, Vec<String>>,
}

impl<'a> Lint<'a> {
    pub fn of(commit: &'a Commit) -> Self {
        let mut lint = Self { commit, needed: commit.names_in_tests(), telling: HashMap::new() };
        lint.needed.extend(commit.tests.iter().flat_map(File::added_strings).flat_map(words));
        for file in &commit.sources {
            let stated = file.after.definitions().into_iter().filter(|it| lint.needed.contains(&*it.name));
            let signatures: Vec<_> = stated.map(|it| tokens(&it.signature).join(" ")).collect();
            // A keyword such as `continue` tells nothing, even alone on its line.
            let mut own: BTreeSet<_> = file.added_names().map(|node| file.after.text_of(node)).collect();
            own.extend(file.added_strings().flat_map(words));
            for line in file.added_code() {
                let words = words(&line);
                let is_signature = signatures.iter().any(|it| it.contains(&tokens(&line).join(" ")));
                if is_signature || (words.len() >= SHORTEST_LINE && commit.base_has(&line)) {
                    continue;
                }
                let runs = words.windows(words.len().clamp(SHORTEST_LINE, RUN));
                let alone =
                    words.windows(1).filter(|word| own.contains(word[0]) && is_distinctive(word[0], words.len()));
                lint.telling.extend(
                    runs.chain(alone)
                        .map(|run| (tokens(&run.join(" ")), run.iter().map(|it| it.to_string()).collect())),
                );
            }
        }
        lint
    }

    pub fn hits(&self, text: &str) -> Vec<String> {
        let tokens = tokens(text);
        let runs = (1..=RUN).flat_map(|length| tokens.windows(length)).filter_map(|run| self.telling.get(run));
        let is_leak = |run: &&Vec<String>| match &run[..] {
            [name] => !self.needed.contains(&**name) && !self.commit.base_has_word(name),
            // Text that the tests demand belongs in a prompt.
            run => !self
                .commit
                .tests
                .iter()
                .flat_map(File::added_strings)
                .any(|it| words(it).join(" ").contains(&run.join(" "))),
        };
        BTreeSet::from_iter(runs.filter(is_leak).map(|run| run.join(" "))).into_iter().collect()
    }

    /// Also returns how many there were. A name in the middle of a sentence stays, since that would lose its sense.
    pub fn without_quotes(&self, message: &str) -> (String, usize) {
        let mut removed = 0;
        let kept = QUOTE.replace_all(message, |found: &Captures| {
            let (quote, is_block) = (&found[0], found[0].contains('\n'));
            let is_leak = (is_block || words(quote).len() > 2) && !self.hits(quote).is_empty();
            removed += usize::from(is_leak);
            if !is_leak {
                quote
            } else if is_block {
                ""
            } else {
                "[code removed]"
            }
            .to_owned()
        });
        (tidied(&kept), removed)
    }
}

/// The same lint where there are no tests to go by. What the base or the user has said already is no leak.
pub(crate) struct Borrowing {
    added: HashSet<Vec<String>>,
    /// Tokens, with a space on each side.
    known: String,
}

impl Borrowing {
    pub fn of(store: &Store, base: &Tree, outcome: &Tree, said: &str) -> Result<Self> {
        let text = |entry: Option<Entry>| -> Result<_> {
            let bytes =
                entry.map(|entry| store.get(entry.digest)).transpose()?.filter(|it| it.len() <= LARGEST_SEARCHED);
            Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default())
        };
        let mut borrowing = Self { added: HashSet::new(), known: format!(" {} ", tokens(said).join(" ")) };
        for (path, entry) in base.changes_to(outcome).0.into_iter().filter(|(path, _)| is_source(path)) {
            let (before, after) = (text(base.get(&path))?, text(entry)?);
            let old = HashSet::<_>::from_iter(before.lines().map(str::trim));
            let code = Parsed::of(&path, after.clone()).map_or(after, |parsed| parsed.code());
            let added = Vec::from_iter(code.lines().filter(|line| !old.contains(line.trim())));
            // Short lines tell nothing one by one.
            for line in added.iter().copied().chain([&*added.join("\n")]).map(tokens) {
                let alone = line.windows(1).filter(|word| is_distinctive(&word[0], line.len()));
                borrowing.added.extend(line.windows(line.len().clamp(SHORTEST_LINE, RUN)).chain(alone).map(Vec::from));
            }
        }
        for (path, entry) in base.iter() {
            borrowing.known += &format!("{} {} ", tokens(path).join(" "), tokens(&text(Some(entry))?).join(" "));
        }
        Ok(borrowing)
    }

    pub fn in_text(&self, text: &str) -> BTreeSet<String> {
        let tokens = tokens(text);
        let shared = (1..=RUN).flat_map(|length| tokens.windows(length)).filter(|run| self.added.contains(*run));
        shared.map(|run| run.join(" ")).filter(|run| !self.known.contains(&format!(" {run} "))).collect()
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect()
}

fn tokens(text: &str) -> Vec<String> {
    words(&text.nfkc().collect::<String>()).into_iter().map(str::to_lowercase).collect()
}

fn is_distinctive(word: &str, words_on_line: usize) -> bool {
    let (length, has) = (word.chars().count(), |kind: fn(char) -> bool| word.chars().any(kind));
    (word.contains('_') && length >= 5)
        || (has(char::is_alphabetic) && has(char::is_numeric) && length >= 4)
        || (!word.is_ascii() && length >= 2)
        || (length >= 8 && words_on_line <= 2)
}
