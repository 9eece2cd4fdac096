//! What a package and its tests require, gathered from every place where projects say so.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{pyproject, setup};
use crate::package::{Package, file_name, folder_of, join};

/// Names of extras, groups and files. Those of the second list count only if the first has none.
const FOR_TESTS: [&[&str]; 2] =
    [&["test", "tests", "testing", "unit", "pytest"], &["dev", "develop", "development", "ci"]];

/// What one file declares.
#[derive(Default)]
pub struct Declared {
    pub name: Option<String>,
    pub always: Vec<String>,
    /// Extras and dependency groups.
    pub groups: BTreeMap<String, Vec<String>>,
    /// Folders of other packages in the repository that it depends on.
    pub siblings: Vec<String>,
}

#[derive(Default)]
pub struct Requirements {
    pub wanted: BTreeSet<String>,
    /// `name==version`, from a lock file.
    pub locked: BTreeSet<String>,
    /// The names of the repository's own packages.
    pub own: BTreeSet<String>,
    pub reasons: Vec<String>,
}

impl Requirements {
    pub fn of(package: Package) -> Result<Self> {
        let mut files = declarations(package)?;
        let mut found = Self::default();
        let mut pending = Vec::new();
        let has = |names: &[&str]| files.iter().any(|(_, it)| it.groups.keys().any(|group| names.contains(&&**group)));
        let for_tests = FOR_TESTS.into_iter().find(|names| has(names)).unwrap_or_default();
        for (path, declared) in &files {
            let groups: Vec<_> =
                declared.groups.iter().filter(|(name, _)| for_tests.contains(&name.as_str())).collect();
            let before = pending.len();
            pending.extend(declared.always.iter().chain(groups.iter().flat_map(|(_, group)| *group)).cloned());
            if pending.len() > before {
                let groups: String = groups.iter().map(|(name, _)| format!(" [{name}]")).collect();
                found.reasons.push(format!("requirements from {path}{groups}"));
            }
        }
        let own_files = files.len();
        files.extend(siblings(package, &files, &pending)?);
        pending.extend(files[own_files..].iter().flat_map(|(_, it)| it.always.clone()));
        found.own = files.iter().filter_map(|(_, it)| it.name.as_deref().map(name_of)).collect();

        // A requirement such as `project[tests]` stands for that group.
        let mut seen = BTreeSet::new();
        while let Some(requirement) = pending.pop() {
            let name = name_of(&requirement);
            if !name.is_empty() && !found.own.contains(&name) {
                found.wanted.insert(requirement);
            } else if seen.insert(requirement.clone()) {
                let extras = requirement.split(['[', ']']).nth(1).unwrap_or_default().split(',').map(name_of);
                let groups = |extra: String| files.iter().filter_map(move |(_, it)| it.groups.get(&extra));
                pending.extend(extras.flat_map(groups).flatten().cloned());
            }
        }
        if let Some(path) = package.nearest(&["uv.lock", "poetry.lock", "pdm.lock"]) {
            found.locked = pyproject::locked(&package.data(&path)?, &found.own);
            found.reasons.push(format!("versions from {path}"));
        }
        Ok(found)
    }
}

/// In the form in which indexes compare names.
pub fn name_of(requirement: &str) -> String {
    let name = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next();
    name.unwrap_or_default().to_lowercase().replace(['_', '.'], "-").trim_matches('-').to_owned()
}

fn declarations(package: Package) -> Result<Vec<(String, Declared)>> {
    let mut files = manifests(package)?;
    files.push((package.path("tox.ini"), setup::tox(package)?));
    for path in package.paths().filter(|path| path.ends_with(".txt")) {
        let inside = path[package.folder.len()..].trim_end_matches(".txt").to_lowercase();
        let words: Vec<_> = inside.split(['/', '-', '_', '.']).collect();
        let (always, groups) = match words[..] {
            ["requirements"] | ["requirements", "base" | "main"] => (listed(package, path, 0)?, BTreeMap::new()),
            ["requirements", group] | [group, "requirements"] => {
                (Vec::new(), BTreeMap::from([(group.to_owned(), listed(package, path, 0)?)]))
            }
            _ => continue,
        };
        files.push((path.into(), Declared { always, groups, ..Declared::default() }));
    }
    // A workspace keeps its test tools at its root.
    if let Some(root) = Some("pyproject.toml").filter(|it| !package.folder.is_empty() && package.tree.contains(it)) {
        let Declared { groups, .. } = pyproject::declared(&package.data(root)?, "");
        files.push((root.into(), Declared { groups, ..Declared::default() }));
    }
    Ok(files)
}

fn manifests(package: Package) -> Result<Vec<(String, Declared)>> {
    let path = package.path("pyproject.toml");
    Ok(vec![
        (path.clone(), pyproject::declared(&package.data(&path)?, package.folder)),
        (package.path("setup.cfg"), setup::cfg(&package.own("setup.cfg")?.unwrap_or_default())),
        (package.path("setup.py"), setup::script(package.own("setup.py")?.unwrap_or_default())),
    ])
}

/// The repository's other packages that these depend on, by path or by name. They come from the workspace too.
fn siblings(package: Package, files: &[(String, Declared)], wanted: &[String]) -> Result<Vec<(String, Declared)>> {
    let folders =
        package.tree.paths().filter(|path| super::LANGUAGE.manifests.contains(&file_name(path))).map(folder_of);
    let mut others = Vec::new();
    for folder in
        BTreeSet::from_iter(folders).into_iter().filter(|it| *it != package.folder && it.matches('/').count() <= 2)
    {
        others.extend(manifests(Package { folder, ..package })?);
    }
    let mut names: BTreeSet<_> = wanted.iter().map(|it| name_of(it)).collect();
    let by_path = |path: &str| files.iter().flat_map(|(_, it)| &it.siblings).any(|it| *it == join(folder_of(path), ""));
    let mut found = Vec::new();
    while let Some(index) = others
        .iter()
        .position(|(path, it)| by_path(path) || it.name.as_ref().is_some_and(|it| names.contains(&name_of(it))))
    {
        names.extend(others[index].1.always.iter().map(|it| name_of(it)));
        found.push(others.remove(index));
    }
    Ok(found)
}

/// The requirements of a pip file, and of those that it includes.
fn listed(package: Package, path: &str, depth: usize) -> Result<Vec<String>> {
    let text = package.text(path)?.filter(|_| depth < 8).unwrap_or_default();
    of_lines(package, folder_of(path), &text, depth)
}

pub(super) fn of_lines(package: Package, folder: &str, text: &str, depth: usize) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for line in text.replace("\\\r\n", " ").replace("\\\n", " ").lines() {
        let line = line.split(" #").next().unwrap_or_default().split(" --hash").next().unwrap_or_default().trim();
        let line = line.trim_start_matches("-e ").trim_start();
        if let Some(included) = line.strip_prefix("-r").or(line.strip_prefix("--requirement")) {
            found.extend(listed(package, &join(folder, included.trim_start_matches([' ', '='])), depth + 1)?);
        } else if line.starts_with(char::is_alphanumeric) && !line.starts_with("file:") || line.starts_with(".[") {
            found.push(line.trim_start_matches('.').to_owned());
        }
    }
    Ok(found)
}
