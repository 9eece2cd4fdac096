//! pytest, run through `driver.py`.

mod layout;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use retro_containers::{Command, Files, ROOT, WORKSPACE};
use retro_store::{Entry, Store, Tree};
use serde::Deserialize;
use serde_json::json;

use super::{Framework, Role, Runner, Selection, Step, TestRunner};
use layout::Layout;

pub const FRAMEWORK: Framework = Framework {
    name: "pytest",
    detect,
    probe,
    by_products: &[
        "__pycache__",
        ".hypothesis",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
        "node_modules",
        "venv",
    ],
};

/// Where pytest looks for its settings, in its order, and the text that shows they are there.
const SETTINGS: [(&str, &str); 7] = [
    ("pytest.toml", ""),
    (".pytest.toml", ""),
    ("pytest.ini", ""),
    (".pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("tox.ini", "[pytest]"),
    ("setup.cfg", "[tool:pytest]"),
];

struct Pytest {
    layout: Layout,
    settings: (String, Entry),
}

fn detect(store: &Store, reference: &Tree) -> Result<Option<Runner>> {
    let Some(layout) = Layout::of(reference) else { return Ok(None) };
    let settings = settings(store, reference, &layout)?;
    Ok(Some(Box::new(Pytest { layout, settings })))
}

/// The file that pytest is pointed at. Of one that candidates may edit, it is a copy.
fn settings(store: &Store, reference: &Tree, layout: &Layout) -> Result<(String, Entry)> {
    for (name, section) in SETTINGS {
        let Some(entry) = reference.get(name) else { continue };
        if String::from_utf8_lossy(&store.get(entry.digest)?).contains(section) {
            let editable = layout.role(name) == Role::Source;
            return Ok((if editable { format!(".retro-{name}") } else { name.to_owned() }, entry));
        }
    }
    Ok((".retro-pytest.ini".into(), Entry::file(store.put(b"[pytest]\n")?)))
}

fn probe(modules: &BTreeSet<String>) -> Command {
    let argv = ["python3", "-c", include_str!("probe.py")].into_iter().chain(modules.iter().map(String::as_str));
    Command::new(argv, Duration::from_secs(900))
}

impl TestRunner for Pytest {
    fn role(&self, path: &str) -> Role {
        if path == self.settings.0 { Role::Runner } else { self.layout.role(path) }
    }

    fn modules(&self) -> BTreeSet<String> {
        self.layout.modules.clone()
    }

    fn env(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("PYTHONPATH".into(), self.roots().join(":"))])
    }

    fn settings(&self) -> Tree {
        Tree::from_iter([self.settings.clone()])
    }

    fn may_hook(&self, path: &str) -> bool {
        self.role(path) == Role::Runner
            || path.ends_with("conftest.py")
            || SETTINGS.iter().any(|(name, _)| *name == path)
    }

    fn hooks_in(&self, path: &str, content: &str) -> String {
        let Some((_, section)) = SETTINGS.iter().find(|(name, section)| *name == path && !section.is_empty()) else {
            return content.to_owned();
        };
        let mut inside = false;
        let in_section = |line: &&str| {
            inside = if line.starts_with('[') { line.starts_with(section) } else { inside };
            inside && !line.trim().is_empty()
        };
        content.lines().filter(in_section).collect()
    }

    fn prepare(&self, files: &mut Files, selection: &Selection, nonce: &str) -> Command {
        let driver = format!("{ROOT}/runner/driver.py");
        files.add_bytes(driver.clone(), include_bytes!("driver.py").into());
        let request = json!({
            "nonce": nonce,
            "selection": selection,
            "settings": self.settings.0,
            "roots": self.roots(),
            "own_names": self.layout.names,
            "test_code": self.layout.test_code,
        });
        let mut command = Command::new(["python3", "-B", &driver], Duration::MAX);
        command.stdin = request.to_string().into();
        command.resident = true;
        // Otherwise the ids of tests that are made from a set differ between runs.
        command.env.insert("PYTHONHASHSEED".into(), "0".into());
        command
    }

    fn steps(&self, report: &[u8], nonce: &str) -> Vec<(Duration, Step)> {
        #[derive(Deserialize)]
        struct Line {
            millis: u64,
            #[serde(flatten)]
            step: Step,
        }
        let ours = report.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(nonce.as_bytes()));
        let lines = ours.filter_map(|json| serde_json::from_slice::<Line>(json).ok());
        lines.map(|line| (Duration::from_millis(line.millis), line.step)).collect()
    }

    fn file_of<'a>(&self, test: &'a str) -> &'a str {
        test.split_once("::").map_or(test, |(file, _)| file)
    }
}

impl Pytest {
    fn roots(&self) -> Vec<String> {
        self.layout.roots.iter().map(|root| format!("{WORKSPACE}/{root}").trim_end_matches('/').into()).collect()
    }
}
