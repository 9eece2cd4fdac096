//! The Python runners. Each runs through a driver of ours, and `retro_guard.py` is what the drivers share.

mod layout;
mod pytest;
mod unittest;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;
use retro_containers::{Command, Files, ROOT, WORKSPACE};
use retro_store::{Entry, Tree};
use serde_json::{Value, json};

use super::Batch;
use crate::languages::Outline;
use crate::package::Package;
use layout::Layout;
pub use pytest::PYTEST;
pub use unittest::UNITTEST;

/// A setting that has the build write the project's version into a module.
static VERSION_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:write_to|version[-_]file)["']?\s*[=:]\s*["']([\w/.-]+\.py)["']"#).expect("it is valid")
});

impl Layout {
    fn env(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("PYTHONPATH".into(), self.import_path().join(":"))])
    }

    fn import_path(&self) -> Vec<String> {
        self.roots.iter().map(|root| format!("{WORKSPACE}/{root}").trim_end_matches('/').into()).collect()
    }

    /// `request` has what is particular to the driver.
    fn command(&self, batch: &Batch, nonce: &str, mut request: Value) -> Command {
        request["nonce"] = json!(nonce);
        request["selection"] = json!(batch.selection);
        request["folder"] = json!(self.folder);
        request["roots"] = json!(self.import_path());
        request["own_names"] = json!(self.names);
        request["test_code"] = json!(self.test_code);
        let mut command = Command::new(["python3", "-B", &format!("{ROOT}/runner/driver.py")], Duration::MAX);
        command.stdin = request.to_string().into();
        // Otherwise the ids of tests that are made from a set differ between runs.
        command.env.insert("PYTHONHASHSEED".into(), "0".into());
        command
    }
}

pub fn outline(package: Package) -> Result<Outline> {
    let layout = Layout::with_any_tests(package.tree, package.folder);
    Ok(Outline { env: layout.env(), modules: layout.modules })
}

fn add_driver(files: &mut Files, driver: &str) {
    files.add_bytes(format!("{ROOT}/runner/driver.py"), driver.into());
    files.add_bytes(format!("{ROOT}/runner/retro_guard.py"), include_bytes!("retro_guard.py").into());
}

/// The project is never built, so nothing else would write that module.
fn add_version_file(reference: Package, candidate: &mut Tree) -> Result<()> {
    const MODULE: &str = "__version__ = version = '0.0.0'\n__version_tuple__ = version_tuple = (0, 0, 0)\n";
    for manifest in ["pyproject.toml", "setup.py"] {
        for named in VERSION_FILE.captures_iter(&reference.own(manifest)?.unwrap_or_default()) {
            let path = reference.path(&named[1]);
            if !candidate.contains(&path) {
                candidate.insert(&path, Entry::file(reference.store.put(MODULE.as_bytes())?));
            }
        }
    }
    Ok(())
}
