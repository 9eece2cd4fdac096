//! unittest, run through `run_unittest.py`, for a project that shows no sign of pytest.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retro_containers::{Command, Files};
use retro_store::{Store, Tree};
use serde_json::json;

use super::{Layout, add_driver, add_version_file};
use crate::package::{Package, file_name};
use crate::runners::{Batch, Framework, Role, Runner, TestRunner};

pub const UNITTEST: Framework = Framework { name: "unittest", detect };

const SETTINGS: [&str; 6] = [".cfg", ".ini", ".toml", ".yml", "Makefile", "setup.py"];

struct Unittest(Layout);

fn detect(package: Package) -> Result<Option<Runner>> {
    let Some(mut layout) = Layout::of(package.tree, package.folder) else { return Ok(None) };
    let is_setting = |path: &&str| path.contains("requirements") || SETTINGS.iter().any(|it| path.ends_with(it));
    let settings = package.tree.paths().filter(is_setting).filter(|path| path.matches('/').count() <= 2);
    let mut has_cases = false;
    for path in settings.chain(layout.units.iter().map(String::as_str)) {
        let text = package.text(path)?.unwrap_or_default();
        let has_plain_tests = text.lines().any(|line| line.starts_with("def test"));
        if has_plain_tests || text.contains("pytest") || path.contains("pytest") || file_name(path) == "conftest.py" {
            return Ok(None);
        }
        has_cases |= text.contains("TestCase");
    }
    layout.units.retain(|path| file_name(path).contains("test"));
    Ok(has_cases.then(|| Box::new(Unittest(layout)) as Runner))
}

impl TestRunner for Unittest {
    fn role(&self, path: &str) -> Role {
        self.0.role(path)
    }

    fn modules(&self) -> BTreeSet<String> {
        self.0.modules.clone()
    }

    fn units(&self) -> &BTreeSet<String> {
        &self.0.units
    }

    fn env(&self) -> BTreeMap<String, String> {
        self.0.env()
    }

    fn restore(&self, reference: Package, candidate: &mut Tree) -> Result<()> {
        add_version_file(reference, candidate)
    }

    fn equip(&self, _: &Store, files: &mut Files, _: &str) -> Result<()> {
        add_driver(files, include_str!("run_unittest.py"));
        Ok(())
    }

    fn command(&self, batch: &Batch, nonce: &str) -> Command {
        self.0.command(batch, nonce, json!({}))
    }
}
