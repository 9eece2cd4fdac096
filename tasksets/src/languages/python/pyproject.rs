//! `pyproject.toml` in its dialects, and the lock files that go with it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::requirements::{Declared, name_of};
use crate::package::{entries, join, strings};
use crate::tally;

pub fn declared(pyproject: &Value, folder: &str) -> Declared {
    let (project, tool) = (&pyproject["project"], &pyproject["tool"]);
    let poetry = &tool["poetry"];
    let mut declared = Declared {
        name: project["name"].as_str().or(poetry["name"].as_str()).map(str::to_owned),
        always: requirements(&project["dependencies"]),
        ..Declared::default()
    };
    declared.always.extend(of_poetry(&poetry["dependencies"]));
    let paths = entries(&poetry["dependencies"]).chain(entries(&tool["uv"]["sources"]));
    declared.siblings.extend(paths.filter_map(|(_, it)| Some(join(folder, it["path"].as_str()?))));

    let mut add = |name: &str, group: Vec<String>| {
        if !group.is_empty() {
            declared.groups.entry(name_of(name)).or_default().extend(group);
        }
    };
    for table in [&project["optional-dependencies"], &pyproject["dependency-groups"], &tool["pdm"]["dev-dependencies"]]
    {
        entries(table).for_each(|(name, group)| add(name, requirements(group)));
    }
    entries(&poetry["group"]).for_each(|(name, group)| add(name, of_poetry(&group["dependencies"])));
    entries(&tool["hatch"]["envs"]).for_each(|(name, env)| {
        add(&name.replace("default", "dev").replace("hatch-", ""), requirements(&env["dependencies"]));
    });
    add("dev", of_poetry(&poetry["dev-dependencies"]));
    add("dev", requirements(&tool["uv"]["dev-dependencies"]));
    declared
}

/// A group that includes another gets `[name]` for it.
fn requirements(list: &Value) -> Vec<String> {
    let included = list.as_array().into_iter().flatten().filter_map(|it| it["include-group"].as_str());
    strings(list).map(str::to_owned).chain(included.map(|group| format!("[{group}]"))).collect()
}

fn of_poetry(table: &Value) -> Vec<String> {
    let requirement = |(name, spec): (&String, &Value)| {
        let extras = Some(Vec::from_iter(strings(&spec["extras"])).join(",")).filter(|it| !it.is_empty());
        let extras = extras.map(|it| format!("[{it}]")).unwrap_or_default();
        let version = spec.as_str().or(spec["version"].as_str()).map(poetry_range).unwrap_or_default();
        let marker = spec["markers"].as_str().map(|it| format!("; {it}")).unwrap_or_default();
        format!("{name}{extras}{version}{marker}")
    };
    entries(table).filter(|(name, spec)| *name != "python" && spec["path"].is_null()).map(requirement).collect()
}

fn poetry_range(range: &str) -> String {
    let range = range.replace(' ', "");
    let version = range.trim_start_matches(['^', '~']);
    let parts: Vec<u64> = version.split('.').map_while(|part| part.parse().ok()).collect();
    let below = |index: usize| {
        let index = index.min(parts.len() - 1);
        let kept: String = parts[..index].iter().map(|part| format!("{part}.")).collect();
        format!(">={version},<{kept}{}", parts[index].saturating_add(1))
    };
    match range.chars().next() {
        _ if range.contains('|') => String::new(),
        Some('^') if !parts.is_empty() => below(parts.iter().position(|part| *part > 0).unwrap_or(usize::MAX)),
        Some('~') if !parts.is_empty() => below(1),
        Some('0'..='9') => format!("=={range}"),
        Some('<' | '>' | '=' | '!' | '~') => range,
        _ => String::new(),
    }
}

/// A package with a version for each Python is left to the installer.
pub fn locked(lock: &Value, own: &BTreeSet<String>) -> BTreeSet<String> {
    let packages = || {
        let all = lock["package"].as_array().into_iter().flatten();
        all.filter_map(|it| Some((name_of(it["name"].as_str()?), it["version"].as_str()?)))
    };
    let counts = tally(packages().map(|(name, _)| name));
    let single = packages().filter(|(name, _)| counts[name] == 1 && !own.contains(name));
    single.map(|(name, version)| format!("{name}=={version}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poetrys_ranges_become_standard_ones() {
        for (range, standard) in [
            ("^1.2.3", ">=1.2.3,<2"),
            ("^0.2", ">=0.2,<0.3"),
            ("^0.0", ">=0.0,<0.1"),
            ("~1.2.3", ">=1.2.3,<1.3"),
            ("~=1.2", "~=1.2"),
            (">= 1, < 2", ">=1,<2"),
            ("1.2.*", "==1.2.*"),
            ("*", ""),
        ] {
            assert_eq!(poetry_range(range), standard);
        }
    }
}
