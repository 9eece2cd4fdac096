//! `setup.py`, `setup.cfg` and `tox.ini`. The first is read, never run.

use anyhow::Result;
use ini::{Ini, ParseOption};
use tree_sitter::Node;

use super::requirements::{Declared, name_of, of_lines};
use crate::package::Package;
use crate::syntax::{Parsed, children, descendants};

pub fn script(text: String) -> Declared {
    let mut declared = Declared::default();
    let Some(file) = Parsed::of("setup.py", text) else { return declared };
    let field = |node: Node<'_>, name| node.child_by_field_name(name).map_or("", |it| file.text_of(it)).to_owned();
    // Follows a variable to its first assignment.
    let resolved = |value| {
        let mut assignments = descendants(file.root()).filter(|it| it.kind() == "assignment");
        let assigned = assignments.find(|it| field(*it, "left") == file.text_of(value));
        assigned.and_then(|it| it.child_by_field_name("right")).unwrap_or(value)
    };
    let listed = |value| -> Vec<String> {
        let lists = descendants(resolved(value)).filter(|it| ["list", "tuple"].contains(&it.kind()));
        let items = lists.flat_map(children).filter(|it| it.kind() == "string");
        items.flat_map(|it| file.strings(it)).map(|(_, text)| text.to_owned()).collect()
    };
    let string = |node| file.strings(resolved(node)).next().map(|(_, text)| text.to_owned());
    for argument in descendants(file.root()).filter(|it| it.kind() == "keyword_argument") {
        let Some(value) = argument.child_by_field_name("value") else { continue };
        match &*field(argument, "name") {
            "name" if declared.name.is_none() => declared.name = string(value),
            "install_requires" => declared.always = listed(value),
            "tests_require" => declared.groups.entry("test".into()).or_default().extend(listed(value)),
            "extras_require" => {
                for pair in children(resolved(value)) {
                    let (key, value) = (pair.child_by_field_name("key"), pair.child_by_field_name("value"));
                    declared.groups.extend(key.and_then(string).map(|it| name_of(&it)).zip(value.map(listed)));
                }
            }
            _ => {}
        }
    }
    declared
}

pub fn cfg(text: &str) -> Declared {
    let file = parse(text);
    let listed = |text: &str| {
        text.lines().map(|it| it.trim().to_owned()).filter(|it| it.starts_with(char::is_alphanumeric)).collect()
    };
    let extras = file.section(Some("options.extras_require")).into_iter().flat_map(|it| it.iter());
    Declared {
        name: file.get_from(Some("metadata"), "name").map(str::to_owned),
        always: file.get_from(Some("options"), "install_requires").map(listed).unwrap_or_default(),
        groups: extras.map(|(name, group)| (name_of(name), listed(group))).collect(),
        siblings: Vec::new(),
    }
}

/// What every tox environment installs.
pub fn tox(package: Package) -> Result<Declared> {
    let file = parse(&package.own("tox.ini")?.unwrap_or_default().replace("{toxinidir}/", ""));
    let unconditional = |key| {
        let lines = file.get_from(Some("testenv"), key).unwrap_or_default().lines().map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.contains([':', '{']))
    };
    let mut group = of_lines(package, package.folder, &Vec::from_iter(unconditional("deps")).join("\n"), 0)?;
    group.extend(unconditional("extras").chain(unconditional("dependency_groups")).map(|it| format!("[{it}]")));
    let groups = Some(("test".to_owned(), group)).filter(|(_, group)| !group.is_empty());
    Ok(Declared { groups: groups.into_iter().collect(), ..Declared::default() })
}

fn parse(text: &str) -> Ini {
    let options = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..ParseOption::default()
    };
    Ini::load_from_str_opt(text, options).unwrap_or_default()
}
