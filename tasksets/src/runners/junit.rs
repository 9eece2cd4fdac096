//! Any command that writes JUnit XML. The whole suite is one unit, and runs whole every time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use retro_containers::{Command, Files, Finished};
use retro_store::{Store, Tree};
use roxmltree::{Document, Node};

use super::{Batch, Role, Runner, Status, Step, TestRunner, quoted};
use crate::Commands;
use crate::mining::paths::is_test;
use crate::package::{Package, join};

pub const NAME: &str = "junit";

struct Junit {
    commands: Commands,
    /// The files that the commands name.
    scripts: BTreeSet<String>,
    /// It knows the language's layout.
    native: Option<Runner>,
    units: BTreeSet<String>,
}

pub fn runner(commands: &Commands, reference: &Tree, native: Option<Runner>) -> Runner {
    let words = commands.test.iter().flatten().flat_map(|word| word.split_whitespace());
    let scripts = words.map(|word| join("", word)).filter(|path| reference.contains(path)).collect();
    Box::new(Junit { commands: commands.clone(), scripts, native, units: BTreeSet::from([NAME.into()]) })
}

impl TestRunner for Junit {
    fn role(&self, path: &str) -> Role {
        match self.native.as_ref().map_or(Role::Source, |native| native.role(path)) {
            // Tests in a language that is not known here may write beside themselves.
            Role::Source if is_test(path) => Role::Fixture,
            Role::Source if self.scripts.contains(path) => Role::Runner,
            role => role,
        }
    }

    fn modules(&self) -> BTreeSet<String> {
        self.native.as_ref().map(|native| native.modules()).unwrap_or_default()
    }

    fn units(&self) -> &BTreeSet<String> {
        &self.units
    }

    fn unit_with(&self, _: &str) -> Option<&str> {
        Some(NAME)
    }

    fn env(&self) -> BTreeMap<String, String> {
        self.native.as_ref().map(|native| native.env()).unwrap_or_default()
    }

    fn divide(&self, path: &str, content: &str) -> Option<(String, String)> {
        self.native.as_ref()?.divide(path, content)
    }

    fn restore(&self, reference: Package, candidate: &mut Tree) -> Result<()> {
        self.native.as_ref().map_or(Ok(()), |native| native.restore(reference, candidate))
    }

    fn equip(&self, _: &Store, _: &mut Files, _: &str) -> Result<()> {
        Ok(())
    }

    fn is_silent(&self) -> bool {
        true
    }

    /// Only a file that is written during the run is a report, so none can be planted.
    fn command(&self, _: &Batch, _: &str) -> Command {
        let line = |argv: &Vec<String>| format!("{} 3>&- || status=$?\n", quoted(argv.iter().map(String::as_str)));
        let pattern = self.commands.junit.as_deref().unwrap_or("*.xml");
        let pattern = if pattern.starts_with('/') { pattern.into() } else { format!("./{}", join("", pattern)) };
        let script = format!(
            "status=0\n: >~/.started; sleep 0.02\n{}\
             find . /tmp -type f -path {} -newer ~/.started -exec sh -c 'cat \"$0\"; printf \"\\0\"' {{}} \\; >&3\n\
             exit $status",
            String::from_iter(self.commands.test.iter().map(line)),
            quoted([&*pattern]),
        );
        Command { env: self.env(), ..Command::new(["sh", "-c", &script], Duration::MAX) }
    }

    fn steps(&self, batch: &Batch, finished: &Finished, _: &str) -> Vec<Step> {
        let report = String::from_utf8_lossy(&finished.report);
        let documents: Vec<_> = report.split('\0').filter_map(|text| Document::parse(text).ok()).collect();
        let cases = documents.iter().flat_map(Document::descendants).filter(|node| node.has_tag_name("testcase"));
        let results: Vec<_> = cases.map(result_of).collect();
        let has_failure = results.iter().any(|(_, status, _)| *status == Status::Failed);
        if results.is_empty() && finished.succeeded() {
            let message = "error: the test command wrote no JUnit XML".into();
            let missing = Step::Uncollected { subject: NAME.into(), status: Status::Failed, message };
            return vec![missing, Step::Finished { altered: BTreeSet::new() }];
        }
        // A command that fails, with no failure to show for it, did not get to its end.
        let end = (finished.succeeded() || has_failure).then(|| Step::Finished { altered: BTreeSet::new() });
        let selected = results.into_iter().filter(|(id, ..)| batch.selection.has(id));
        selected.map(|(id, status, message)| Step::ended(id, status, &message)).chain(end).collect()
    }
}

fn result_of(case: Node) -> (String, Status, String) {
    let name: Vec<_> =
        [NAME].into_iter().chain(["classname", "name"].iter().filter_map(|it| case.attribute(*it))).collect();
    let child = |names: &[&str]| case.children().find(|it| names.contains(&it.tag_name().name()));
    let (status, about) = match (child(&["failure", "error"]), child(&["skipped"])) {
        (Some(failure), _) => (Status::Failed, Some(failure)),
        (_, Some(skip)) => (Status::Skipped, Some(skip)),
        _ => (Status::Passed, None),
    };
    let message: Vec<_> = about.iter().flat_map(|it| [it.attribute("message"), it.text()]).flatten().collect();
    (name.join("::"), status, message.join("\n"))
}
