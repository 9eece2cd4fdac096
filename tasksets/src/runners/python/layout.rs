//! Where a Python project keeps its code and its tests.

use std::collections::BTreeSet;

use retro_store::Tree;

use crate::package::file_name;
use crate::runners::Role;

const TEST_FOLDERS: [&str; 5] = ["tests", "testdata", "test_data", "test-data", "__snapshots__"];
const TOP_LEVEL_TEST_FOLDERS: [&str; 3] = ["fixtures", "test", "testing"];
const RUNNER_FILES: [&str; 7] =
    ["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "sitecustomize.py", "usercustomize.py"];
const RUNNER_MODULES: [&str; 6] = ["pytest", "_pytest", "pluggy", "unittest", "sitecustomize", "usercustomize"];
/// Top-level names that are not what a project ships.
const CHORES: [&str; 10] =
    ["bench", "benchmarks", "doc", "docs", "example", "examples", "noxfile", "scripts", "setup", "tools"];

pub struct Layout {
    /// Of the package whose tests run.
    pub folder: String,
    /// The folders that go on the import path, each empty or ending in `/`.
    pub roots: Vec<String>,
    /// The project's importable modules, such as `six` or `google/cloud/storage`.
    pub modules: BTreeSet<String>,
    /// Every name that the reference could import from the workspace.
    pub names: BTreeSet<String>,
    pub test_code: BTreeSet<String>,
    /// The test code of the package.
    pub units: BTreeSet<String>,
    /// Folders that hold tests, under a name that could also be a part of the product.
    proven_test_folders: BTreeSet<String>,
}

impl Layout {
    /// `None` if the package has no Python tests.
    pub fn of(reference: &Tree, folder: &str) -> Option<Self> {
        Some(Self::with_any_tests(reference, folder)).filter(|layout| !layout.units.is_empty())
    }

    pub fn with_any_tests(reference: &Tree, folder: &str) -> Self {
        let code = || reference.paths().filter_map(|path| Some((path, path.strip_suffix(".py")?)));
        let test_modules = reference.paths().filter(|path| is_test_module(file_name(path)));
        let folders = test_modules.flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let mut layout = Self {
            folder: folder.into(),
            roots: roots(reference, folder),
            units: BTreeSet::new(),
            modules: BTreeSet::new(),
            names: code().flat_map(|(_, module)| module.split('/')).map(str::to_owned).collect(),
            test_code: BTreeSet::new(),
            proven_test_folders: folders.filter(|it| sounds_like_tests(file_name(it))).map(str::to_owned).collect(),
        };
        for (path, _) in code() {
            match layout.role(path) {
                Role::Test => drop(layout.test_code.insert(path.to_owned())),
                Role::Source => layout.modules.extend(layout.module_of(path, reference)),
                Role::Fixture | Role::Runner => {}
            }
        }
        layout.units = layout.test_code.iter().filter(|path| path.starts_with(folder)).cloned().collect();
        layout
    }

    pub fn role(&self, path: &str) -> Role {
        let name = file_name(path);
        let in_test_folder = path.match_indices('/').map(|(end, _)| &path[..end]).any(|folder| {
            TEST_FOLDERS.iter().any(|known| known.eq_ignore_ascii_case(file_name(folder)))
                || TOP_LEVEL_TEST_FOLDERS.contains(&folder)
                || self.proven_test_folders.contains(folder)
        });
        if is_test_module(name) || name == "conftest.py" || (in_test_folder && name.ends_with(".py")) {
            Role::Test
        } else if in_test_folder {
            Role::Fixture
        } else if RUNNER_FILES.contains(&name) || self.steers_imports(path) {
            Role::Runner
        } else {
            Role::Source
        }
    }

    /// Bytecode can stand in for its source, and package metadata can register plugins.
    fn steers_imports(&self, path: &str) -> bool {
        let mut tops = self.roots.iter().filter_map(|root| path.strip_prefix(root)?.split('/').next());
        let is_runner = |name| RUNNER_MODULES.contains(&name) && !self.names.contains(name);
        let shadows = |top| str::split(top, '.').take(1).any(is_runner);
        path.ends_with(".pyc")
            || tops.any(|top| top.ends_with(".dist-info") || top.ends_with(".egg-info") || shadows(top))
    }

    /// The outermost package of a source file, or the file itself if it lies directly in a root.
    fn module_of(&self, path: &str, reference: &Tree) -> Option<String> {
        let root = self.roots.iter().filter(|root| path.starts_with(*root)).max_by_key(|root| root.len())?;
        let inside = &path[root.len()..];
        let mut folders = inside.match_indices('/').map(|(end, _)| &inside[..end]);
        let module = match folders.find(|folder| reference.contains(&format!("{root}{folder}/__init__.py"))) {
            Some(package) => package,
            None => inside.strip_suffix(".py").filter(|module| !root.is_empty() || !module.contains('/'))?,
        };
        (!CHORES.contains(&module.split('/').next()?)).then(|| module.to_owned())
    }
}

/// The package, the repository and the projects just inside it, each after its `src` and `lib`.
fn roots(reference: &Tree, package: &str) -> Vec<String> {
    let nested =
        reference.paths().filter_map(|path| path.strip_suffix("pyproject.toml").or(path.strip_suffix("setup.py")));
    let nested = nested.filter(|folder| {
        let is_chore = |part| CHORES.contains(&part) || sounds_like_tests(part);
        folder.ends_with('/') && folder.matches('/').count() <= 2 && !folder.split('/').any(is_chore)
    });
    let is_package = |folder: &str| reference.contains(&format!("{folder}__init__.py"));
    let mut roots = Vec::new();
    let others: BTreeSet<_> =
        nested.filter(|folder| !is_package(folder)).chain([""]).filter(|it| *it != package).collect();
    for project in [package].into_iter().chain(others) {
        for inner in ["src", "lib", "python"].map(|name| format!("{project}{name}")) {
            if reference.below(&inner).any(|path| path.ends_with(".py")) && !is_package(&format!("{inner}/")) {
                roots.push(format!("{inner}/"));
            }
        }
        roots.push(project.to_owned());
    }
    roots
}

fn is_test_module(name: &str) -> bool {
    name.strip_suffix(".py").is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test") || stem == "tests")
}

fn sounds_like_tests(folder: &str) -> bool {
    let folder = folder.to_ascii_lowercase();
    ["test", "testing", "testsuite", "unittests"].contains(&&*folder)
        || folder.split(['_', '-']).any(|it| it == "tests")
}

#[cfg(test)]
mod tests {
    use retro_store::{Digest, Entry};

    use super::*;

    fn layout(paths: &[&str]) -> Layout {
        Layout::of(&paths.iter().map(|path| (path, Entry::file(Digest::of(path)))).collect(), "").unwrap()
    }

    #[test]
    fn a_products_test_helpers_are_source() {
        let layout = layout(&["web/__init__.py", "web/test/client.py", "web/db/test/test_a.py", "tests/a.json"]);
        for (path, role) in [
            ("web/test/client.py", Role::Source),
            ("pyproject.toml", Role::Source),
            ("web/db/test/util.py", Role::Test),
            ("web/conftest.py", Role::Test),
            ("tests/a.json", Role::Fixture),
            ("pytest.py", Role::Runner),
            ("_pytest/main.py", Role::Runner),
            ("x.dist-info/entry_points.txt", Role::Runner),
        ] {
            assert_eq!(layout.role(path), role, "{path}");
        }
    }

    #[test]
    fn modules_are_found_in_flat_src_and_namespace_layouts() {
        let layout = layout(&[
            "six.py",
            "setup.py",
            "docs/conf.py",
            "src/ns/pkg/__init__.py",
            "src/ns/pkg/a.py",
            "api/pyproject.toml",
            "api/server/__init__.py",
            "examples/demo/setup.py",
            "tests/test_a.py",
        ]);
        assert_eq!(layout.roots, ["src/", "", "api/"]);
        assert_eq!(Vec::from_iter(layout.modules), ["ns/pkg", "server", "six"]);
    }
}
