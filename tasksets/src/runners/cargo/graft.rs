//! Rust keeps tests inside source files and manifests. This moves the reference's into a candidate's.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use toml::{Table, Value};
use tree_sitter::Node;

use crate::package::{Package, file_name, folder_of};
use crate::syntax::{Parsed, children};

static FOR_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^#\[((\w+::)*test\b|rstest\b|cfg\(test\)|cfg\(all\((.*[^(],)?test[,)])").expect("it is valid")
});
static TEST_MODULE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"#\[cfg\((?:all\()?test\b.*\]\s*(?:#\[.*\]\s*)*(?:pub\S*\s+)?mod\s+(\w+)\s*;").expect("it is valid")
});
const DEEPEST: usize = 20;

/// An item that is compiled only for tests.
struct Item {
    /// The inline modules around it.
    module: String,
    /// What would clash with another item.
    identity: String,
    holds_tests: bool,
    range: Range<usize>,
}

#[derive(Default)]
struct Outline {
    items: Vec<Item>,
    /// Where each inline module can take more items.
    ends: Vec<(String, usize)>,
}

impl Outline {
    fn of(text: &str) -> Self {
        let mut outline = Self::default();
        if let Some(file) = Parsed::of(".rs", text.into()) {
            outline.add(&file, file.root(), "");
        }
        outline.ends.push((String::new(), text.len()));
        outline
    }

    fn add(&mut self, file: &Parsed, scope: Node, module: &str) {
        let mut attributes = Vec::new();
        for node in children(scope) {
            let is_doc = node.kind().ends_with("comment") && node.child_by_field_name("outer").is_some();
            if node.kind() == "attribute_item" || is_doc {
                attributes.push(node);
                continue;
            } else if node.kind().ends_with("comment") {
                continue;
            }
            let start = attributes.first().unwrap_or(&node).start_byte();
            let marks: Vec<String> =
                attributes.drain(..).map(|it| file.text_of(it).split_whitespace().collect()).collect();
            let name = node.child_by_field_name("name").map(|it| file.text_of(it));
            // What brings macros into scope must stay above their uses.
            let is_rooted = ["extern_crate_declaration", "macro_definition"].contains(&node.kind())
                || marks.iter().any(|it| it.starts_with("#[macro_use"));
            if marks.iter().any(|mark| FOR_TESTS.is_match(mark)) && !is_rooted {
                let head = file.text_of(node).split('{').next().filter(|_| node.kind() == "impl_item");
                self.items.push(Item {
                    module: module.into(),
                    identity: name.or(head).unwrap_or(file.text_of(node)).split_whitespace().collect(),
                    holds_tests: node.kind() == "mod_item"
                        || marks.iter().any(|it| FOR_TESTS.is_match(it) && !it.starts_with("#[cfg")),
                    range: start..node.end_byte(),
                });
            } else if let Some(body) = node
                .child_by_field_name("body")
                .filter(|_| node.kind() == "mod_item" && module.matches("::").count() < DEEPEST)
            {
                let inner = format!("{module}::{}", name.unwrap_or_default());
                self.add(file, body, &inner);
                self.ends.push((inner, body.end_byte() - 1));
            }
        }
    }
}

/// The tests of a source file, and the rest of it.
pub fn divide(path: &str, text: &str) -> Option<(String, String)> {
    let ranges: Vec<_> =
        Outline::of(path.ends_with(".rs").then_some(text)?).items.into_iter().map(|it| it.range).collect();
    let tests = ranges.iter().map(|range| format!("{}\n", &text[range.clone()])).collect();
    Some((tests, edited(text.into(), ranges.into_iter().map(|range| (range, String::new())).collect())))
}

/// The candidate's code with the reference's tests in place of its own.
pub fn source(reference: &str, candidate: String) -> String {
    let (ours, theirs) = (Outline::of(reference), Outline::of(&candidate));
    let clashes =
        |item: &Item| ours.items.iter().any(|it| (&it.module, &it.identity) == (&item.module, &item.identity));
    let removed = theirs.items.iter().filter(|item| item.holds_tests || clashes(item));
    let mut edits: Vec<_> = removed.map(|item| (item.range.clone(), String::new())).collect();
    for (module, end) in &theirs.ends {
        let items = ours.items.iter().filter(|item| item.module == *module);
        edits.push((*end..*end, items.map(|item| format!("\n{}\n", &reference[item.range.clone()])).collect()));
    }
    edited(candidate, edits)
}

fn edited(mut text: String, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    for (range, with) in edits.into_iter().rev().filter(|(range, _)| range.start <= range.end) {
        if text.get(range.clone()).is_some() {
            text.replace_range(range, &with);
        }
    }
    text
}

/// The candidate's manifest, with all that the reference's says about tests.
pub fn manifest(reference: &str, candidate: String) -> String {
    let (Ok(ours), Ok(mut theirs)) = (reference.parse::<Table>(), candidate.parse::<Table>()) else { return candidate };
    if ours.is_empty() {
        return candidate;
    }
    let platforms = ours.get("target").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    let mut paths: Vec<_> = platforms.map(|platform| vec!["target", platform, "dev-dependencies"]).collect();
    paths.extend(
        ["dev-dependencies", "dev_dependencies", "test", "profile", "lib.test", "lib.harness", "package.autotests"]
            .map(|it| it.split('.').collect()),
    );
    paths.iter().for_each(|path| copy(Some(&ours), &mut theirs, path));
    theirs.to_string()
}

fn copy(from: Option<&Table>, to: &mut Table, path: &[&str]) {
    let [key, rest @ ..] = path else { return };
    match from.and_then(|it| it.get(*key)) {
        Some(value) if rest.is_empty() => drop(to.insert((*key).into(), value.clone())),
        None if rest.is_empty() => drop(to.remove(*key)),
        value => {
            let mut inner = to.get(*key).and_then(Value::as_table).cloned().unwrap_or_default();
            copy(value.and_then(Value::as_table), &mut inner, rest);
            if !inner.is_empty() || to.contains_key(*key) {
                to.insert((*key).into(), inner.into());
            }
        }
    }
}

pub fn test_modules(package: Package) -> Result<BTreeSet<String>> {
    let mut files = BTreeSet::new();
    for path in package.tree.paths().filter(|path| path.ends_with(".rs")) {
        let is_top = ["lib.rs", "main.rs", "mod.rs"].contains(&file_name(path));
        let folder = if is_top { folder_of(path).to_owned() } else { format!("{}/", path.trim_end_matches(".rs")) };
        for declared in TEST_MODULE.captures_iter(&package.text(path)?.unwrap_or_default()) {
            let module = format!("{folder}{}", &declared[1]);
            files.extend(package.tree.below(&module).map(str::to_owned).chain([format!("{module}.rs")]));
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> String {
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_references_tests_replace_the_candidates() {
        let reference = "fn a() {}\nmod m { #[test] fn deep() {} }\n#[cfg(test)] fn aid() { 1 }\n#[cfg(all(test, unix))]\nmod tests { }";
        let candidate = "fn b() {}\nmod m { fn c() {} }\n#[cfg(test)] fn aid() { 2 }\n#[cfg(test)] use x::y;\n/// Mine.\n#[test] fn t() {}\n#[cfg(not(test))] fn d() {}";
        assert_eq!(
            words(&source(reference, candidate.into())),
            "fn b() {} mod m { fn c() {} #[test] fn deep() {} } #[cfg(test)] use x::y; #[cfg(not(test))] fn d() {} \
             #[cfg(test)] fn aid() { 1 } #[cfg(all(test, unix))] mod tests { }"
        );
    }

    #[test]
    fn a_manifest_keeps_its_dependencies_and_loses_its_say_over_tests() {
        let candidate = "[lib]\nharness = false\n[dependencies]\na = '1'\n[[test]]\nname = 'x'\n";
        let grafted = manifest("[dev-dependencies]\nb = '2'\n", candidate.into());
        assert_eq!(grafted.parse::<Table>(), "[lib]\n[dependencies]\na = '1'\n[dev-dependencies]\nb = '2'".parse());
    }
}
