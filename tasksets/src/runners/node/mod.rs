//! The JavaScript runners. Each is a driver of ours and a [`Tool`]; `guard.cjs` is what the drivers share.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use retro_containers::{Command, Files, ROOT};
use retro_store::{Entry, Store, Tree};
use serde_json::{Value, json};

use super::{Batch, Framework, Role, Runner, Selection, TestRunner, options_among};
use crate::languages::Language;
use crate::package::{Package, entries, file_name, folder_of, folders_above};

pub const JEST: Framework =
    Framework { name: "jest", detect: |it| detect(it, &Tool::new("jest", include_str!("jest.cjs"))) };
pub const MOCHA: Framework =
    Framework { name: "mocha", detect: |it| detect(it, &Tool::new("mocha", include_str!("mocha.cjs"))) };
pub const VITEST: Framework =
    Framework { name: "vitest", detect: |it| detect(it, &Tool::new("vitest", include_str!("vitest.cjs"))) };
pub const NODE_TEST: Framework =
    Framework { name: "node --test", detect: |it| detect(it, &Tool::new(BUILT_IN, include_str!("node_test.cjs"))) };

const BUILT_IN: &str = "--test";
const PROGRAMS: [&str; 4] = ["jest", "mocha", "vitest", BUILT_IN];
const TEST_FOLDERS: [&str; 8] =
    ["test", "tests", "spec", "__tests__", "__mocks__", "__snapshots__", "__fixtures__", "testdata"];
const RUNNER_FILES: [&str; 9] = [
    ".babelrc",
    ".mocharc",
    ".swcrc",
    "babel.config.",
    "jest.config.",
    "jest.setup.",
    "mocha.opts",
    "vite.config.",
    "vitest.",
];
/// What `package.json` says about how tests run.
const SETTINGS: [&str; 3] = ["babel", "jest", "mocha"];
/// Node's own options, which a project may give its runner.
const LOADERS: [&str; 4] = ["--import", "--loader", "--experimental-loader", "--conditions"];

#[derive(Clone, Copy)]
struct Tool {
    /// The word that starts it in a script.
    program: &'static str,
    driver: &'static str,
}

impl Tool {
    const fn new(program: &'static str, driver: &'static str) -> Self {
        Self { program, driver }
    }
}

struct NodeRunner {
    tool: Tool,
    folder: String,
    /// The words of the project's own command for the tool.
    script: Vec<String>,
    units: BTreeSet<String>,
    modules: BTreeSet<String>,
}

fn detect(package: Package, tool: &Tool) -> Result<Option<Runner>> {
    let Some((_, script)) = program_of(package)?.filter(|(program, _)| *program == tool.program) else {
        return Ok(None);
    };
    let mut runner = NodeRunner {
        tool: *tool,
        folder: package.folder.into(),
        script,
        units: BTreeSet::new(),
        modules: BTreeSet::new(),
    };
    for path in package.paths().filter(|path| is_test_code(path) && !path.ends_with(".d.ts")) {
        // The others have rules of their own for which files hold tests.
        if tool.program != BUILT_IN || package.text(path)?.is_some_and(|text| text.contains("node:test")) {
            runner.units.insert(path.into());
        }
    }
    for path in
        package.tree.paths().filter(|path| file_name(path) == "package.json" && runner_role(path) == Role::Source)
    {
        runner.modules.extend(package.data(path)?["name"].as_str().map(|name| format!("{name}={}", folder_of(path))));
    }
    Ok((!runner.units.is_empty()).then(|| Box::new(runner) as Runner))
}

/// The runner that the nearest `package.json` starts or depends on, and the command that starts it.
fn program_of(package: Package) -> Result<Option<(&'static str, Vec<String>)>> {
    for folder in folders_above(package.folder) {
        let manifest = package.data(&format!("{folder}package.json"))?;
        let mut scripts: Vec<_> = entries(&manifest["scripts"]).collect();
        scripts.sort_by_key(|(name, _)| (!name.starts_with("test"), name.len()));
        for line in scripts.iter().filter_map(|(_, it)| it.as_str()).flat_map(|it| it.split(['&', ';', '|'])) {
            let words = shlex::split(line).unwrap_or_default();
            let starts = |program: &&str| {
                words.iter().any(|it| file_name(it).trim_matches('_').trim_end_matches(".js") == *program)
            };
            if let Some(program) = PROGRAMS.into_iter().find(starts) {
                return Ok(Some((program, if folder == package.folder { words } else { Vec::new() })));
            }
        }
        if let Some(program) =
            PROGRAMS.into_iter().find(|it| !manifest["devDependencies"][it].is_null() || !manifest[it].is_null())
        {
            return Ok(Some((program, Vec::new())));
        }
    }
    Ok(Some((BUILT_IN, Vec::new())))
}

fn is_test_code(path: &str) -> bool {
    runner_role(path) == Role::Test
}

fn runner_role(path: &str) -> Role {
    let (name, folders) = (file_name(path), || folder_of(path).split('/'));
    let is_named_test = name
        .split('.')
        .rev()
        .skip(1)
        .take(1)
        .any(|it| ["test", "spec", "test-d"].contains(&it) || it.ends_with("_test"));
    if folders().chain([name]).any(|part| part == "node_modules") || RUNNER_FILES.iter().any(|it| name.starts_with(it))
    {
        Role::Runner
    } else if !is_named_test && !folders().any(|part| TEST_FOLDERS.contains(&part)) {
        Role::Source
    } else if Language::named("node").has(path) && !folders().any(|part| part.contains("fixtures")) {
        Role::Test
    } else {
        Role::Fixture
    }
}

impl TestRunner for NodeRunner {
    fn role(&self, path: &str) -> Role {
        runner_role(path)
    }

    fn modules(&self) -> BTreeSet<String> {
        self.modules.clone()
    }

    fn units(&self) -> &BTreeSet<String> {
        &self.units
    }

    fn restore(&self, reference: Package, candidate: &mut Tree) -> Result<()> {
        for path in folders_above(&self.folder).map(|folder| format!("{folder}package.json")) {
            let (ours, theirs) = (reference.data(&path)?, Package { tree: candidate, ..reference }.data(&path)?);
            if SETTINGS.iter().any(|key| ours[key] != theirs[key]) {
                let settings = entries(&ours).filter(|(key, _)| SETTINGS.contains(&key.as_str()));
                let rest = entries(&theirs).filter(|(key, _)| !SETTINGS.contains(&key.as_str()));
                let merged = Value::from_iter(rest.chain(settings).map(|(key, it)| (key.clone(), it.clone())));
                candidate.insert(&path, Entry::file(reference.store.put(merged.to_string().as_bytes())?));
            }
        }
        Ok(())
    }

    fn may_hook(&self, path: &str) -> bool {
        self.role(path) == Role::Runner || file_name(path) == "package.json"
    }

    fn hooks_in(&self, path: &str, content: &str) -> String {
        let manifest = serde_json::from_str::<Value>(content).ok().filter(|_| file_name(path) == "package.json");
        manifest
            .map_or(content.into(), |it| SETTINGS.iter().filter_map(|key| it.get(key)).map(Value::to_string).collect())
    }

    fn equip(&self, _: &Store, files: &mut Files, _: &str) -> Result<()> {
        files.add_bytes(format!("{ROOT}/runner/driver.cjs"), self.tool.driver.into());
        files.add_bytes(format!("{ROOT}/runner/guard.cjs"), include_bytes!("guard.cjs").into());
        Ok(())
    }

    /// Node's own runner gives each file a process.
    fn batches(&self, selection: Selection) -> Vec<Batch> {
        if self.tool.program == BUILT_IN { selection.batches_by(|unit| unit) } else { vec![Batch::of(selection)] }
    }

    fn command(&self, batch: &Batch, nonce: &str) -> Command {
        let driver = format!("{ROOT}/runner/driver.cjs");
        let mut command = Command::new(["node"], Duration::MAX);
        let is_experiment = |word: &&String| {
            word.starts_with("--experimental-") && !word.contains("coverage") && !word.contains("loader")
        };
        let script: Vec<_> = self.script.iter().map(|it| it.trim_start_matches("NODE_OPTIONS=").to_owned()).collect();
        if self.tool.program == BUILT_IN {
            command.argv.extend([format!("--require={driver}"), format!("--test-reporter={driver}")]);
            command.env.insert("RETRO_FIRST_PROCESS".into(), "1".into());
            command.argv.extend(options_among(&script, &["--require", "-r"], &[]));
        }
        command.argv.extend(options_among(&script, &LOADERS, &[]));
        command.argv.extend(script.iter().filter(is_experiment).cloned());
        command.argv.push(batch.part.as_ref().map_or(driver, |unit| format!("./{}", &unit[self.folder.len()..])));

        let arguments = self.script.iter().skip_while(|word| !file_name(word).contains(self.tool.program)).skip(1);
        let request = json!({"nonce": nonce, "selection": batch.selection, "arguments": Vec::from_iter(arguments)});
        command.stdin = request.to_string().into();
        command.folder = self.folder.clone();
        let variables = self
            .script
            .iter()
            .map_while(|word| if word == "cross-env" { Some(None) } else { word.split_once('=').map(Some) });
        let variables = variables.flatten().filter(|(name, _)| *name != "NODE_OPTIONS").chain([("CI", "true")]);
        command.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        command
    }
}
