//! `cargo test`. A unit is a target: a library, a program or a file of `tests/`.

mod graft;
mod targets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::bytes::Regex;
use retro_containers::{Command, Files, Finished, WORKSPACE};
use retro_store::{Entry, Kind, Store, Tree};
use serde_json::Value;

use super::report::vouched;
use super::{Batch, Compiler, Framework, Role, Runner, Selection, Status, Step, TestRunner, options_among, quoted};
use crate::languages::cargo_workspace::Workspace;
use crate::package::{Package, file_name, folder_of, folders_above, join};
use targets::Target;

pub const CARGO: Framework = Framework { name: "cargo test", detect };

/// It sorts after the project's tests.
const CANARY: &str = "zzz_retro_canary";
const TEST_FOLDERS: [&str; 5] = ["tests", "testdata", "test_data", "test-data", "snapshots"];

static TEST_MACRO: LazyLock<Regex> = LazyLock::new(|| {
    let macros = "(?:debug_)?assert(?:_eq|_ne)?|panic|matches|test";
    Regex::new(&format!(r"(?:macro_rules\s*!\s*|\bas\s+)(?:r#)?({macros})\b")).expect("it is valid")
});

struct Cargo {
    workspace: Workspace,
    targets: BTreeMap<String, Target>,
    units: BTreeSet<String>,
    /// Files that only a `#[cfg(test)] mod` brings in.
    test_modules: BTreeSet<String>,
    features: Vec<String>,
}

fn detect(package: Package) -> Result<Option<Runner>> {
    let workspace = Workspace::around(package)?;
    let targets = targets::of(package.tree, &workspace);
    if targets.is_empty() {
        return Ok(None);
    }
    let (units, test_modules) = (targets.keys().cloned().collect(), graft::test_modules(package)?);
    Ok(Some(Box::new(Cargo { workspace, targets, units, test_modules, features: Vec::new() })))
}

impl TestRunner for Cargo {
    fn role(&self, path: &str) -> Role {
        let is_test = folder_of(path).split('/').any(|part| TEST_FOLDERS.contains(&part))
            || self.test_modules.contains(path)
            || self.targets.get(path).is_some_and(Target::is_test);
        let is_member_code = self
            .member_of(path)
            .is_some_and(|folder| path.starts_with(&format!("{folder}src/")) && folder.contains("tests/"));
        match is_test && !is_member_code {
            true if path.ends_with(".rs") => Role::Test,
            true => Role::Fixture,
            _ if folder_of(path).ends_with(".cargo/") || file_name(path).starts_with("rust-toolchain") => Role::Runner,
            _ => Role::Source,
        }
    }

    fn modules(&self) -> BTreeSet<String> {
        self.workspace.members.iter().map(|member| member.name.clone()).collect()
    }

    fn units(&self) -> &BTreeSet<String> {
        &self.units
    }

    /// A module belongs to the nearest target above it, and a library comes before a program.
    fn unit_with(&self, path: &str) -> Option<&str> {
        let is_top = |unit: &&String| !self.targets[*unit].is_test() || file_name(unit) == "main.rs";
        let within = |folder| self.units.iter().filter(|unit| folder_of(unit) == folder).find(is_top);
        let above = || {
            folders_above(path).take_while(|it| it.len() >= self.member_of(path).map_or(0, str::len)).find_map(within)
        };
        self.units.get(path).or_else(|| above().filter(|_| path.ends_with(".rs"))).map(String::as_str)
    }

    fn follow(&mut self, command: &[String]) {
        self.features = options_among(command, &["--features", "-F"], &["--all-features", "--no-default-features"]);
    }

    fn divide(&self, path: &str, content: &str) -> Option<(String, String)> {
        graft::divide(path, content)
    }

    fn restore(&self, reference: Package, candidate: &mut Tree) -> Result<()> {
        let changed =
            reference.tree.changes_to(candidate).0.into_iter().filter_map(|(path, entry)| Some((path, entry?)));
        for (path, entry) in changed.filter(|(path, _)| path.ends_with(".rs") || file_name(path) == "Cargo.toml") {
            let (ours, theirs) = (reference.text(&path)?, Package { tree: candidate, ..reference }.text(&path)?);
            let (ours, theirs) = (ours.unwrap_or_default(), theirs.unwrap_or_default());
            // A link could lead to a file whose tests nobody has replaced.
            let theirs = if entry.kind == Kind::Symlink { String::new() } else { theirs };
            let grafted =
                if path.ends_with(".rs") { graft::source(&ours, theirs) } else { graft::manifest(&ours, theirs) };
            candidate.insert(&path, Entry::file(reference.store.put(grafted.as_bytes())?));
        }
        Ok(())
    }

    fn overrides(&self, path: &str, content: &[u8]) -> BTreeSet<String> {
        let found = TEST_MACRO.captures_iter(content).filter(|_| path.ends_with(".rs"));
        found.map(|it| format!("{}!", String::from_utf8_lossy(&it[1]))).collect()
    }

    fn equip(&self, store: &Store, files: &mut Files, nonce: &str) -> Result<()> {
        let canary = format!("\n#[test]\nfn {CANARY}() {{ assert_eq!(1, 2, \"{nonce}\"); }}\n");
        self.units.iter().try_for_each(|unit| files.append(store, &format!("{WORKSPACE}/{unit}"), &canary))
    }

    fn batches(&self, selection: Selection) -> Vec<Batch> {
        selection.batches_by(|unit| unit)
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }

    fn command(&self, batch: &Batch, _: &str) -> Command {
        let (selection, target) = (&batch.selection, &self.targets[batch.part()]);
        let name = |test: &String| test.split_once("::").map(|(_, name)| name.to_owned());
        let options = ["-Zunstable-options", "--format=json", "--test-threads=1", "--exact"];
        let mut command = Command::new([&*batch.program].into_iter().chain(options), Duration::MAX);
        if selection.units.is_empty() {
            command.argv.extend(selection.tests.iter().filter_map(name).chain([CANARY.into()]));
        }
        command.argv.extend(selection.except.iter().filter_map(name).map(|name| format!("--skip={name}")));
        let member = &self.workspace.members[target.member];
        command.folder = member.folder.clone();
        command.reports_on_stdout = true;
        let variables = [
            // It unlocks the JSON format.
            ("RUSTC_BOOTSTRAP", "1".into()),
            ("CARGO", "cargo".into()),
            ("CARGO_MANIFEST_DIR", format!("/{}", join(WORKSPACE, &member.folder))),
            ("CARGO_PKG_NAME", member.name.clone()),
            ("CARGO_PKG_VERSION", member.version.clone()),
        ];
        command.env.extend(variables.map(|(name, value)| (name.into(), value)));
        command
    }

    fn steps(&self, batch: &Batch, finished: &Finished, nonce: &str) -> Vec<Step> {
        let (mut steps, mut busy_with, mut canary_failed, mut is_over) = (Vec::new(), None, false, false);
        let report = String::from_utf8_lossy(&finished.report);
        let events =
            report.lines().filter_map(|line| serde_json::from_str::<Value>(&line[line.find("{ \"type\"")?..]).ok());
        for event in events {
            let text = |key: &str| event[key].as_str().unwrap_or_default();
            let subject = format!("{}::{}", batch.part(), text("name"));
            let status = match (text("type"), text("event")) {
                ("suite", event) => {
                    is_over = event != "started";
                    continue;
                }
                (_, "started" | "timeout") => {
                    busy_with = (text("name") != CANARY).then_some(subject);
                    continue;
                }
                (_, "ok") => Status::Passed,
                (_, "ignored") => Status::Skipped,
                _ => Status::Failed,
            };
            busy_with = None;
            if text("name") == CANARY {
                canary_failed = status == Status::Failed && text("stdout").contains(nonce);
            } else {
                steps.push(Step::ended(subject, status, text("stdout")));
            }
        }
        // A file that is switched off as a whole has no canary either.
        let is_empty = steps.is_empty() && finished.succeeded();
        vouched(steps, is_over && (canary_failed || is_empty), busy_with)
    }
}

impl Compiler for Cargo {
    fn build(&self, batches: &[&Batch]) -> Command {
        let mut by_member = BTreeMap::<_, Vec<&str>>::new();
        for target in batches.iter().map(|batch| &self.targets[batch.part()]) {
            by_member.entry(target.member).or_default().extend(target.flags());
        }
        let line = |(member, flags): (usize, Vec<&str>)| {
            let folder = format!("{WORKSPACE}/{}", self.workspace.members[member].folder);
            let arguments = quoted(flags.into_iter().chain(self.features.iter().map(String::as_str)));
            format!(
                "cd {} && cargo test --no-run --message-format=json-diagnostic-short,json-render-diagnostics {arguments}\n",
                quoted([&*folder])
            )
        };
        let mut command =
            Command::new(["sh", "-c", &String::from_iter(by_member.into_iter().map(line))], Duration::MAX);
        // Each tree is built once.
        command.env.insert("CARGO_INCREMENTAL".into(), "0".into());
        command
    }

    fn program(&self, batch: &Batch, built: &Finished) -> Option<String> {
        let source = join(WORKSPACE, batch.part());
        let messages =
            built.stdout.split(|byte| *byte == b'\n').filter_map(|it| serde_json::from_slice::<Value>(it).ok());
        let mut tests = messages.filter(|it| it["profile"]["test"] == true);
        let ours = tests.find(|it| it["target"]["src_path"].as_str().is_some_and(|path| join("", path) == source))?;
        ours["executable"].as_str().map(str::to_owned)
    }
}

impl Cargo {
    /// The folder of the package that `path` is in.
    fn member_of(&self, path: &str) -> Option<&str> {
        let folders = self.workspace.members.iter().map(|member| member.folder.as_str());
        folders.filter(|folder| path.starts_with(folder)).max_by_key(|folder| folder.len())
    }
}
