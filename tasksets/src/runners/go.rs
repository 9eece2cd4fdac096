//! `go test`. A unit is a `_test.go` file, and each package is one process. Subtests count with their parent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;
use retro_containers::{CACHE, Command, Files, Finished, WORKSPACE};
use retro_store::{Digest, Store, Tree};

use super::report::vouched;
use super::{
    Batch, Compiler, Framework, Role, Runner, Selection, Status, Step, TestRunner, options_among, quoted, unit_of,
};
use crate::package::{Package, file_name, folder_of, folders_above};

pub const GO_TEST: Framework = Framework { name: "go test", detect };

/// Examples run after all tests, and this one's file sorts last.
const CANARY: &str = "Example_retroCanary";

static DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(?:package (\w+)|func ((?:Test|Example|Fuzz)\w*)\()").expect("it is valid"));
static EVENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:=== (RUN|CONT|PAUSE|NAME) +|--- (PASS|FAIL|SKIP): )([^\s/]+)(/?)").expect("it is valid")
});

#[derive(Default)]
struct GoTest {
    module: String,
    units: BTreeSet<String>,
    tests: BTreeSet<String>,
    /// The name of the package in each folder that has tests.
    packages: BTreeMap<String, String>,
    tags: Vec<String>,
}

pub fn module_in(manifest: &str) -> Option<String> {
    manifest
        .lines()
        .find_map(|line| Some(line.strip_prefix("module")?.split_whitespace().next()?.trim_matches('"').into()))
}

fn detect(package: Package) -> Result<Option<Runner>> {
    let Some(manifest) = package.own("go.mod")? else { return Ok(None) };
    let mut runner = GoTest { module: module_in(&manifest).unwrap_or_default(), ..GoTest::default() };
    let is_ours = |path: &&str| {
        let module = folders_above(path).find(|folder| package.tree.contains(&format!("{folder}go.mod")));
        let is_ignored = |part: &str| part.starts_with(['.', '_']) || ["testdata", "vendor"].contains(&part);
        module == Some(package.folder) && !path[package.folder.len()..].split('/').any(is_ignored)
    };
    for path in package.paths().filter(|path| path.ends_with("_test.go")).filter(is_ours) {
        for found in DECLARATION.captures_iter(&package.text(path)?.unwrap_or_default()) {
            runner.tests.extend(found.get(2).map(|name| format!("{path}::{}", name.as_str())));
            if let Some(name) = found.get(1).filter(|_| !runner.units.contains(path)) {
                runner.packages.insert(folder_of(path).into(), name.as_str().trim_end_matches("_test").into());
                runner.units.insert(path.into());
            }
        }
    }
    Ok((!runner.units.is_empty()).then(|| Box::new(runner) as Runner))
}

impl TestRunner for GoTest {
    fn role(&self, path: &str) -> Role {
        match file_name(path) {
            name if name.ends_with("_test.go") => Role::Test,
            "go.work" | "go.work.sum" | "go.env" => Role::Runner,
            _ if folder_of(path).split('/').any(|part| part == "testdata") => Role::Fixture,
            // Otherwise a candidate could bring its own copy of an assertion library.
            _ if folder_of(path).split('/').any(|part| part == "vendor") => Role::Runner,
            _ => Role::Source,
        }
    }

    fn modules(&self) -> BTreeSet<String> {
        BTreeSet::from([self.module.clone()])
    }

    fn units(&self) -> &BTreeSet<String> {
        &self.units
    }

    fn follow(&mut self, command: &[String]) {
        self.tags = options_among(command, &["-tags"], &[]);
    }

    /// The reference's requirements cover all that the image has. The hidden tests may need them, and a
    /// candidate's own could put a folder in an assertion library's place.
    fn restore(&self, reference: Package, candidate: &mut Tree) -> Result<()> {
        let paths = ["go.mod", "go.sum"].map(|name| reference.path(name));
        candidate.extend(paths.iter().filter_map(|path| Some((path, reference.tree.get(path)?))));
        Ok(())
    }

    fn equip(&self, _: &Store, files: &mut Files, nonce: &str) -> Result<()> {
        for (folder, package) in &self.packages {
            let canary = format!(
                "package {package}_test\n\nimport retro \"fmt\"\n\nfunc {CANARY}() {{\n\tretro.Println(\"{nonce}\")\n\t// Output: nothing\n}}\n"
            );
            files.add_bytes(format!("{WORKSPACE}/{folder}zzz_retro_canary_test.go"), canary.into());
        }
        Ok(())
    }

    fn batches(&self, selection: Selection) -> Vec<Batch> {
        selection.batches_by(folder_of)
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }

    fn command(&self, batch: &Batch, _: &str) -> Command {
        let names: Vec<_> = self.selected(batch).into_keys().chain([CANARY]).collect();
        let filter = format!("-test.run=^({})$", names.join("|"));
        let command = Command::new([&*batch.program, "-test.v", "-test.paniconexit0", &filter], Duration::MAX);
        Command { folder: batch.part().into(), reports_on_stdout: true, ..command }
    }

    fn steps(&self, batch: &Batch, finished: &Finished, nonce: &str) -> Vec<Step> {
        let (ids, report) = (self.selected(batch), String::from_utf8_lossy(&finished.report));
        let (mut steps, mut running, mut canary_failed) = (Vec::new(), Vec::new(), false);
        let mut said = BTreeMap::<&str, String>::new();
        let mut events = EVENT.captures_iter(&report).peekable();
        while let Some(event) = events.next() {
            let part = |index| event.get(index).map_or("", |it| it.as_str());
            let until = events.peek().map_or(report.len(), |next| next.get_match().start());
            let (name, output) =
                (part(3), report[event.get_match().end()..until].split_once('\n').unwrap_or_default().1);
            *said.entry(name).or_default() += output;
            let Some(&id) = ids.get(name).filter(|_| part(4).is_empty()) else {
                canary_failed |= name == CANARY && part(2) == "FAIL" && output.contains(nonce);
                continue;
            };
            running.retain(|other| *other != id);
            match (part(1), part(2)) {
                ("PAUSE", _) => {}
                (_, "PASS") => steps.push(Step::ended(id.clone(), Status::Passed, "")),
                (_, "SKIP") => steps.push(Step::ended(id.clone(), Status::Skipped, &said[name])),
                (_, "FAIL") => steps.push(Step::ended(id.clone(), Status::Failed, &said[name])),
                _ => running.push(id),
            }
        }
        // A test that panics is reported as failed, and then takes the process down.
        let has_panicked = !canary_failed && finished.stderr.windows(10).any(|it| it == b"[recovered");
        let panicked = steps.pop_if(|last| has_panicked && matches!(last, Step::Ended { status: Status::Failed, .. }));
        let busy_with = match panicked {
            Some(Step::Ended { subject, .. }) => Some(subject),
            _ => running.pop().cloned(),
        };
        vouched(steps, canary_failed, busy_with)
    }
}

impl Compiler for GoTest {
    fn build(&self, batches: &[&Batch]) -> Command {
        let tags = quoted(self.tags.iter().map(String::as_str));
        let line = |batch: &&Batch| {
            let (folder, program) = (quoted([&*format!("{WORKSPACE}/{}", batch.part())]), program_of(batch));
            format!("cd {folder} && go test -c -vet=off -ldflags='-s -w' {tags} -o {program} && echo {program}\n")
        };
        Command::new(["sh", "-c", &String::from_iter(batches.iter().map(line))], Duration::MAX)
    }

    fn program(&self, batch: &Batch, built: &Finished) -> Option<String> {
        Some(program_of(batch)).filter(|program| String::from_utf8_lossy(&built.stdout).contains(program))
    }
}

impl GoTest {
    /// The ids of the tests of `batch`, by name.
    fn selected(&self, batch: &Batch) -> BTreeMap<&str, &String> {
        self.tests.iter().filter(|id| batch.selection.has(id)).map(|id| (&id[unit_of(id).len() + 2..], id)).collect()
    }
}

fn program_of(batch: &Batch) -> String {
    format!("{CACHE}/{}.test", Digest::of(batch.part()).prefix(12))
}
