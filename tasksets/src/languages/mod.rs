//! What differs between languages, apart from their test runners: toolchain, dependencies and copies in an image.
//! A new one is a module here and a line in [`LANGUAGES`].

mod go;
mod node;
mod python;
mod rust;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use retro_store::{Changes, Entry, Object, Store};
use serde::{Deserialize, Serialize};

use crate::mining::paths::is_test;
use crate::package::{Package, folders_above};
use crate::runners::Framework;
use crate::{Split, tally};
pub(crate) use rust::workspace as cargo_workspace;

pub(crate) const LANGUAGES: [&Language; 4] = [&python::LANGUAGE, &rust::LANGUAGE, &go::LANGUAGE, &node::LANGUAGE];

/// For a project that is known only by its test command.
pub(crate) const OTHER: Language = Language {
    name: "other",
    extensions: &[],
    manifests: &[],
    frameworks: &[],
    by_products: &[],
    script: "probe() { :; }",
    helpers: &[],
    setup: None,
    warms_up: false,
    needs_tools: false,
    detect: |_, _| Ok(Needs::default()),
    outline: |_| Ok(Outline::default()),
    mirror_variables: &[],
    mirror_files: &[],
};

pub(crate) struct Language {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// The files that mark the folder of a package.
    pub manifests: &'static [&'static str],
    /// The first that recognises a package is used.
    pub frameworks: &'static [Framework],
    /// Names of folders that tools leave behind. New ones are not part of a candidate.
    pub by_products: &'static [&'static str],
    /// Shell functions: `probe`, and as far as they apply `warm_up`, `tools`, `resolve` and `install`.
    pub script: &'static str,
    /// Programs that the script finds in its home folder.
    pub helpers: &'static [(&'static str, &'static str)],
    /// A shell command for each fresh tree.
    pub setup: Option<&'static str>,
    /// Whether every image gets the layer of `warm_up`, which needs no network.
    pub warms_up: bool,
    /// Whether `tools` may have an installer to fetch.
    pub needs_tools: bool,
    /// Takes the outcome and the base.
    pub detect: fn(Package, Package) -> Result<Needs>,
    /// For a package in which no framework finds tests.
    pub outline: fn(Package) -> Result<Outline>,
    /// Prefixes of the user's variables that name mirrors, in upper case.
    pub mirror_variables: &'static [&'static str],
    /// The user's files that do, each with its place in an install's home folder.
    pub mirror_files: &'static [(&'static str, &'static str)],
}

/// What a test runner would otherwise say of a package.
#[derive(Default)]
pub(crate) struct Outline {
    pub modules: BTreeSet<String>,
    pub env: BTreeMap<String, String>,
}

impl Outline {
    fn of(module: Option<String>) -> Self {
        Self { modules: module.into_iter().collect(), ..Self::default() }
    }
}

/// What a commit's own files say that its tests need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// The language's official image.
    pub toolchain: Option<String>,
    /// What was detected, and from which file.
    pub reasons: Vec<String>,
    /// All that an install sees of the project. None of it is source.
    pub files: Changes,
    pub pinning: Pinning,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pinning {
    /// There is nothing that could be installed.
    #[default]
    Nothing,
    /// The files are all that an install needs.
    Pinned,
    /// The installer tidies the lock file first, so that equal sets of dependencies look the same.
    Locked,
    /// The installer picks versions, as of a date if it is given one.
    Open,
}

impl Language {
    pub fn named(name: &str) -> &'static Self {
        LANGUAGES.into_iter().find(|language| language.name == name).unwrap_or(&OTHER)
    }

    pub fn has(&self, path: &str) -> bool {
        path.rsplit_once('.').is_some_and(|(_, extension)| self.extensions.contains(&extension))
    }

    /// The folders of the packages that `changed` is about, the likeliest first, and then the root.
    pub fn packages<'a>(&self, repository: Package, changed: &[&'a str]) -> Vec<&'a str> {
        let is_package = |folder: &&str| {
            self.manifests.iter().any(|name| repository.tree.contains(&format!("{folder}{name}"))) && !is_test(folder)
        };
        let ours = changed.iter().filter(|path| self.has(path));
        let homes = ours.map(|path| (!is_test(path), folders_above(path).find(is_package).unwrap_or_default()));
        let mut homes = Vec::from_iter(tally(homes).into_keys());
        homes.sort_by_key(|(is_source, folder)| (*is_source, folder.matches('/').count()));
        homes.into_iter().map(|(_, folder)| folder).chain([""]).collect()
    }
}

impl Needs {
    pub fn of(store: &Store, split: &Split) -> Result<Self> {
        let [outcome, base] = [&split.reference.load(store)?, &split.base.load(store)?];
        let package = |tree| Package { store, tree, folder: &split.project.folder };
        (Language::named(&split.project.language).detect)(package(outcome), package(base))
    }

    pub fn objects(&self) -> Vec<Object> {
        self.files.objects().collect()
    }

    fn add(&mut self, store: &Store, path: impl Into<String>, text: impl AsRef<[u8]>) -> Result<()> {
        self.files.0.insert(path.into(), Some(Entry::file(store.put(text.as_ref())?)));
        Ok(())
    }

    /// Adds the files of both sides, below `outcome/` and, if they differ, `base/`.
    fn add_sides(&mut self, store: &Store, outcome: Skeleton, base: Skeleton) -> Result<()> {
        let base = if base == outcome { Skeleton::new() } else { base };
        let sides = [("outcome", outcome), ("base", base)];
        sides.iter().try_for_each(|(side, files)| {
            files.iter().try_for_each(|(path, text)| self.add(store, format!("{side}/{path}"), text))
        })
    }

    /// `found` is a version and the file that gave it.
    fn choose_toolchain(&mut self, image: &str, found: Option<(String, String)>, otherwise: &str) {
        let (version, reason) = match found {
            Some((version, path)) => (version, format!("from {path}")),
            None => (otherwise.into(), "since no file names a version".into()),
        };
        self.reasons.push(format!("toolchain {image}:{version}, {reason}"));
        self.toolchain = Some(format!("{image}:{version}"));
    }
}

/// Manifests and lock files, by path.
type Skeleton = BTreeMap<String, String>;

/// The first version in the nearest of the files `names`, or on the line of `tool` in `.tool-versions`.
fn version_file(package: Package, names: &[&str], tool: &str) -> Result<Option<(String, String)>> {
    let Some(path) = package.nearest(names).or(package.nearest(&[".tool-versions"])) else { return Ok(None) };
    let text = package.text(&path)?.unwrap_or_default();
    let is_ours = |line: &&str| !line.starts_with('#') && (!path.ends_with(".tool-versions") || line.starts_with(tool));
    let version = text.lines().filter(is_ours).find_map(|line| versions_in(line).next());
    Ok(version.map(|version| (version.to_owned(), path)))
}

fn versions_in(text: &str) -> impl Iterator<Item = &str> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+(\.\d+){0,2}").expect("it is valid"));
    VERSION.find_iter(text).map(|found| found.as_str())
}

fn lines(items: &BTreeSet<String>) -> String {
    items.iter().map(|item| format!("{item}\n")).collect()
}
