//! Divides a commit into hidden tests and a reference solution.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use retro_store::{Changes, Store, Tree, TreeId};
use serde::{Deserialize, Serialize};

use crate::languages::{LANGUAGES, Language, OTHER, Outline};
use crate::package::{Package, file_name};
use crate::runners::{Role, Runner, junit};
use crate::{Code, Commands, Verdict};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub project: Project,
    pub base: TreeId,
    pub reference: TreeId,
    /// The files whose tests, fixtures or test configuration the commit changed.
    pub hidden: BTreeSet<String>,
    pub solution: Changes,
    /// Whether the two sides may need different dependencies.
    pub changes_manifest: bool,
    /// Lets an agent run the project from its workspace.
    pub env: BTreeMap<String, String>,
    /// Names of new folders that are not part of an agent's work.
    pub by_products: Vec<String>,
}

/// The package that a commit is about, and how its tests run. Most commits of a repository have the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub language: String,
    /// The framework that was detected.
    pub framework: Option<String>,
    /// Empty, or ending in `/`.
    pub folder: String,
    pub modules: BTreeSet<String>,
    pub commands: Commands,
}

impl Project {
    /// What reports the tests.
    pub fn runner(&self) -> &str {
        self.framework.as_deref().filter(|_| self.commands.junit.is_none()).unwrap_or(junit::NAME)
    }

    pub(crate) fn runner_for(&self, store: &Store, tree: &Tree) -> Result<Option<Runner>> {
        let detect = |name: &String| -> Result<_> {
            let found = Language::named(&self.language).frameworks.iter().find(|it| it.name == name);
            let framework =
                found.with_context(|| format!("this retro has no test runner named {name}\nhint: upgrade retro"))?;
            (framework.detect)(Package { store, tree, folder: &self.folder })
        };
        let mut native = self.framework.as_ref().map(detect).transpose()?.flatten();
        if self.runner() == junit::NAME {
            return Ok(Some(junit::runner(&self.commands, tree, native)));
        }
        let words = self.commands.test.iter().flatten().flat_map(|word| shlex::split(word).unwrap_or_default());
        native.iter_mut().zip([Vec::from_iter(words)]).for_each(|(runner, words)| runner.follow(&words));
        Ok(native)
    }

    /// The packages that the commit may be about, the likeliest first.
    fn candidates(repository: Package, changed: &[&str], commands: &Commands) -> Vec<Self> {
        let mut languages = LANGUAGES;
        languages.sort_by_key(|language| std::cmp::Reverse(changed.iter().filter(|it| language.has(it)).count()));
        let project = |language: &Language, framework: Option<&str>, folder: &str| Self {
            language: language.name.into(),
            framework: framework.map(str::to_owned),
            folder: folder.into(),
            modules: BTreeSet::new(),
            commands: commands.clone(),
        };
        let mut found = Vec::new();
        for language in languages {
            for folder in language.packages(repository, changed) {
                found.extend(language.frameworks.iter().map(|it| project(language, Some(it.name), folder)));
            }
        }
        let only_language = Some(languages[0]).filter(|it| changed.iter().any(|path| it.has(path)));
        found.extend((!commands.test.is_empty()).then(|| project(only_language.unwrap_or(&OTHER), None, "")));
        found
    }
}

impl Split {
    pub fn of(store: &Store, base: TreeId, reference: TreeId, commands: &Commands) -> Result<Verdict<Self>> {
        let (before, after) = (base.load(store)?, reference.load(store)?);
        let (changes, repository) = (before.changes_to(&after), Package { store, tree: &after, folder: "" });
        let (mut tried, mut first_rejection) = (BTreeSet::new(), None);
        for project in Project::candidates(repository, &Vec::from_iter(changes.paths()), commands) {
            let package = (project.language.clone(), project.folder.clone(), project.framework.is_some());
            let bare = Project { commands: Commands::default(), ..project.clone() };
            if tried.contains(&package) || bare.runner_for(store, &after)?.is_none() {
                continue;
            }
            tried.insert(package);
            let Some(runner) = project.runner_for(store, &after)? else { continue };
            let (hidden, solution) =
                match divide(&runner, Package { tree: &before, ..repository }, repository, &changes)? {
                    Ok(parts) => parts,
                    Err(rejection) => {
                        first_rejection.get_or_insert(rejection);
                        continue;
                    }
                };
            let language = Language::named(&project.language);
            let is_manifest = |path| {
                language.manifests.contains(&file_name(path)) || path.contains("requirements") || path.contains("lock")
            };
            return Ok(Ok(Self {
                changes_manifest: changes.paths().any(is_manifest),
                project: Project { modules: runner.modules(), ..project },
                base,
                reference,
                hidden,
                solution,
                env: runner.env(),
                by_products: language.by_products.iter().map(|name| (*name).to_owned()).collect(),
            }));
        }
        let cause = "at this commit the repository has no tests of a known runner, or no manifest such as go.mod";
        Ok(Err(first_rejection.unwrap_or(Code::NoTestChange.because(cause))))
    }

    /// For a task whose scorer an agent writes. Nothing is hidden, and the project need not have tests.
    pub fn whole(store: &Store, base: TreeId, reference: TreeId, commands: &Commands) -> Result<Self> {
        let after = reference.load(store)?;
        let (solution, repository) =
            (base.load(store)?.changes_to(&after), Package { store, tree: &after, folder: "" });
        let changed = Vec::from_iter(solution.paths());
        let mut candidates = Project::candidates(repository, &changed, &Commands::default());
        candidates.retain(|it| changed.iter().any(|path| Language::named(&it.language).has(path)));
        let mut tested = None;
        for project in &candidates {
            if let Some(runner) = project.runner_for(store, &after)? {
                tested = Some((project.clone(), Outline { modules: runner.modules(), env: runner.env() }));
                break;
            }
        }
        let (project, Outline { modules, env }) = match (tested, candidates.into_iter().next()) {
            (Some(tested), _) => tested,
            (None, first) => {
                let (language, folder) =
                    first.map_or((OTHER.name.into(), String::new()), |it| (it.language, it.folder));
                let outline = (Language::named(&language).outline)(Package { folder: &folder, ..repository })?;
                (
                    Project { language, framework: None, folder, modules: BTreeSet::new(), commands: commands.clone() },
                    outline,
                )
            }
        };
        let by_products =
            Language::named(&project.language).by_products.iter().map(|name| (*name).to_owned()).collect();
        let project = Project { modules, commands: commands.clone(), ..project };
        Ok(Self {
            project,
            base,
            reference,
            hidden: BTreeSet::new(),
            solution,
            changes_manifest: false,
            env,
            by_products,
        })
    }
}

/// A source file that holds tests too can be on both sides.
fn divide(
    runner: &Runner,
    base: Package,
    outcome: Package,
    changes: &Changes,
) -> Result<Verdict<(BTreeSet<String>, Changes)>> {
    let (mut hidden, mut solution, mut changes_code) = (BTreeSet::new(), Changes::default(), false);
    for (path, entry) in &changes.0 {
        if runner.role(path) != Role::Source {
            hidden.insert(path.clone());
            continue;
        }
        solution.0.insert(path.clone(), *entry);
        let parts = |side: Package| anyhow::Ok(runner.divide(path, &side.text(path)?.unwrap_or_default()));
        let Some(((old_tests, old_code), (tests, code))) = parts(base)?.zip(parts(outcome)?) else {
            changes_code = true;
            continue;
        };
        hidden.extend((old_tests != tests).then(|| path.clone()));
        changes_code |= !old_code.split_whitespace().eq(code.split_whitespace());
    }
    Ok(if hidden.iter().all(|path| runner.role(path) == Role::Runner) {
        Err(Code::NoTestChange.because("it changes no test or fixture"))
    } else if !changes_code {
        Err(Code::CommitNoSourceChange.because("it changes only tests and their configuration"))
    } else {
        Ok((hidden, solution))
    })
}
