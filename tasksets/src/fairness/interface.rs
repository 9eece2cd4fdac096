//! The names that a commit introduces and its tests use. No solution could guess them.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::commit::{Commit, File, has_word};
use crate::package::file_name;
use crate::syntax::{Definition, Parsed};

const HEADING: &str = "\n\nThe tests rely on these names and signatures:\n";
/// Tests call these without naming them.
const CALLED_UNNAMED: [&str; 3] = ["__init__", "__call__", "constructor"];

#[derive(Default)]
pub struct Interface {
    /// For the end of the prompt.
    pub text: String,
    pub names: Vec<String>,
}

/// Where the types decide whether the tests compile, even a name that `message` has gets its signature.
pub fn needed(commit: &Commit, message: &str) -> Interface {
    let (used, mut interface) = (commit.names_in_tests(), Interface::default());
    let imported = String::from_iter(commit.tests.iter().flat_map(File::added_strings).map(|it| format!("{it}\n")));
    let referenced = references(commit);
    let tests_inside = commit.tests.iter().any(|file| file.path.split('/').any(|folder| folder == "src"));
    for file in &commit.sources {
        let old = file.before.as_ref().map(Parsed::definitions).unwrap_or_default();
        let stem = module_name(&file.path);
        let is_new_module = file.before.is_none() && (used.contains(stem) || has_word(&imported, stem));
        let is_unplaced = (is_new_module && !has_word(message, stem)) || commit.homes_of_tests.contains(&file.path);
        let is_unstated = |name: &String| used.contains(&**name) && !has_word(message, name);
        let is_needed = |new: &Definition| {
            let mut earlier = old
                .iter()
                .filter(|it| (&it.name, it.within.len()) == (&new.name, new.within.len()) && same_scope(it, new));
            match earlier.clone().next() {
                _ if earlier.any(|it| it.signature == new.signature) => false,
                // Tests outside a crate cannot mean this, whatever words they use.
                _ if !tests_inside && new.within.iter().chain([&new.signature]).any(|it| it.starts_with("pub(")) => {
                    false
                }
                _ if file.after.is_typed => used.contains(&*new.name),
                Some(before) => new.parameters.iter().any(|it| {
                    let is_passed =
                        used.contains(&*new.name) || CALLED_UNNAMED.contains(&&*new.name) || referenced.contains(&**it);
                    is_passed && !before.parameters.contains(it) && is_unstated(it)
                }),
                None => {
                    is_unstated(&new.name)
                        || (used.contains(&*new.name) && (is_unplaced || new.parameters.iter().any(is_unstated)))
                }
            }
        };
        let all = file.after.definitions();
        let needed: Vec<_> = all.iter().filter(|it| is_needed(it)).collect();
        let is_implied = |it: &Definition| {
            CALLED_UNNAMED.contains(&&*it.name) && needed.iter().any(|class| it.within.last() == Some(&class.signature))
        };
        let shown: Vec<_> = all.iter().filter(|it| needed.contains(it) || is_implied(it)).collect();
        if !shown.is_empty() || is_unplaced {
            interface.text +=
                &format!("\n{}{}\n{}", file.path, if file.before.is_none() { " (new)" } else { "" }, outline(&shown));
            interface
                .names
                .extend(needed.iter().map(|it| it.name.clone()).chain(is_unplaced.then(|| file.path.clone())));
        }
    }
    if !interface.text.is_empty() {
        interface.text = format!("{HEADING}{}", interface.text.trim_end());
    }
    interface
}

/// New names that are no definition, such as an attribute that is only assigned, or the key of an option.
pub fn unstated(commit: &Commit, prompt: &str) -> Vec<String> {
    let introduced: BTreeSet<_> = commit.sources.iter().flat_map(added_names).map(|(_, name)| name).collect();
    let is_new = |name: &&str| introduced.contains(name) && !has_word(prompt, name) && !commit.base_has_word(name);
    references(commit).into_iter().filter(is_new).map(str::to_owned).collect()
}

fn added_names(file: &File) -> impl Iterator<Item = (Node<'_>, &str)> {
    file.added_names().map(|node| (node, file.after.text_of(node)))
}

fn references(commit: &Commit) -> BTreeSet<&str> {
    commit.tests.iter().flat_map(added_names).filter(|(node, _)| is_reference(*node)).map(|(_, name)| name).collect()
}

/// Whether a name must be defined outside the test. One that stands alone may be the test's own variable.
fn is_reference(name: Node) -> bool {
    let Some(parent) = name.parent() else { return false };
    let is = |field| parent.child_by_field_name(field) == Some(name);
    ["attribute", "field", "property", "key"].into_iter().any(is)
        || (is("name") && ["keyword_argument", "scoped_identifier", "import_specifier"].contains(&parent.kind()))
        || ["dotted_name", "use_list"].contains(&parent.kind())
}

/// A class whose bases change is still the same class.
fn same_scope(old: &Definition, new: &Definition) -> bool {
    let head = |signature: &str| {
        signature.split('(').take(if signature.starts_with("func (") { 2 } else { 1 }).collect::<String>()
    };
    old.within.iter().map(|it| head(it)).eq(new.within.iter().map(|it| head(it)))
}

fn module_name(path: &str) -> &str {
    let stem = file_name(path).split('.').next().unwrap_or_default();
    if ["__init__", "index", "mod"].contains(&stem) { path.rsplit('/').nth(1).unwrap_or(stem) } else { stem }
}

fn outline(definitions: &[&Definition]) -> String {
    let (mut text, mut open) = (String::new(), Vec::new());
    for definition in definitions {
        let path: Vec<_> = definition.within.iter().chain([&definition.signature]).collect();
        let shared = open.iter().zip(&path).take_while(|(a, b)| a == b).count();
        text.extend(
            path.iter().enumerate().skip(shared).map(|(depth, line)| format!("{}{line}\n", "    ".repeat(depth + 1))),
        );
        open = path;
    }
    text
}
