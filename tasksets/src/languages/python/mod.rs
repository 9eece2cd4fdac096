//! Python: pip, uv, Poetry and dependency groups.

mod pyproject;
mod requirements;
mod setup;

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Language, Needs, Pinning, lines, version_file, versions_in};
use crate::package::Package;
use crate::runners::python::{PYTEST, UNITTEST};
use requirements::{Requirements, name_of};

pub const LANGUAGE: Language = Language {
    name: "python",
    extensions: &["py", "pyi"],
    manifests: &["pyproject.toml", "setup.py", "setup.cfg"],
    frameworks: &[UNITTEST, PYTEST],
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
    script: include_str!("script.sh"),
    helpers: &[("install.py", include_str!("install.py")), ("probe.py", include_str!("probe.py"))],
    setup: None,
    warms_up: false,
    needs_tools: true,
    detect,
    outline: crate::runners::python::outline,
    mirror_variables: &[
        "PIP_INDEX",
        "PIP_EXTRA_INDEX",
        "PIP_TRUSTED",
        "UV_INDEX",
        "UV_DEFAULT_INDEX",
        "UV_EXTRA_INDEX",
        "UV_INSECURE",
    ],
    mirror_files: &[
        ("/etc/pip.conf", ".pip/pip.conf"),
        ("~/.pip/pip.conf", ".pip/pip.conf"),
        ("~/.config/pip/pip.conf", ".config/pip/pip.conf"),
        ("$PIP_CONFIG_FILE", ".config/pip/pip.conf"),
        ("~/.config/uv/uv.toml", ".config/uv/uv.toml"),
    ],
};

const DEFAULT_VERSION: &str = "3.13";
/// The oldest that the test drivers run on.
const OLDEST_MINOR: u32 = 8;

fn detect(outcome: Package, base: Package) -> Result<Needs> {
    let (ours, theirs) = (Requirements::of(outcome)?, Requirements::of(base)?);
    let mut wanted = ours.wanted.clone();
    // One environment serves both sides, so it keeps what the commit drops.
    let names: BTreeSet<_> = wanted.iter().map(|it| name_of(it)).collect();
    wanted.extend(theirs.wanted.into_iter().filter(|it| !names.contains(&name_of(it))));
    if (UNITTEST.detect)(outcome)?.is_none() {
        wanted.insert("pytest".into());
    }
    // Projects leave time zones to the system, and a slim image has none.
    for path in outcome.paths().filter(|path| LANGUAGE.has(path)) {
        if outcome.text(path)?.is_some_and(|text| text.contains("import zoneinfo") || text.contains("from zoneinfo")) {
            wanted.insert("tzdata".into());
        }
    }

    let mut needs = Needs { pinning: Pinning::Open, ..Needs::default() };
    needs.choose_toolchain("python", version(outcome)?, DEFAULT_VERSION);
    needs.reasons.extend(ours.reasons);
    needs.add(outcome.store, "requirements.in", lines(&wanted))?;
    needs.add(outcome.store, "locked.txt", lines(&ours.locked))?;
    needs.add(outcome.store, "own.txt", lines(&ours.own))?;
    Ok(needs)
}

/// The pinned version, or else the newest that the project declares, or else the oldest that it allows.
fn version(package: Package) -> Result<Option<(String, String)>> {
    if let Some(pinned) = version_file(package, &[".python-version"], "python")? {
        return Ok(Some(pinned));
    }
    for name in LANGUAGE.manifests {
        let text = package.own(name)?.unwrap_or_default();
        let minor = |line: &str| versions_in(line).next()?.strip_prefix("3.")?.split('.').next()?.parse::<u32>().ok();
        let minors = |marks: &[&str]| {
            text.lines().filter(|line| marks.iter().any(|it| line.contains(it))).filter_map(minor).max()
        };
        let found = minors(&["Language :: Python ::"]).or(minors(&["requires-python", "python_requires", "python = "]));
        if let Some(minor) = found {
            return Ok(Some((format!("3.{}", minor.max(OLDEST_MINOR)), package.path(name))));
        }
    }
    Ok(None)
}
