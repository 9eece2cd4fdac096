//! Go modules.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Language, Needs, Pinning, Skeleton, lines, versions_in};
use crate::package::{Package, file_name};
use crate::runners::go::GO_TEST;
use crate::syntax::{Parsed, children};

pub const LANGUAGE: Language = Language {
    name: "go",
    extensions: &["go"],
    manifests: &["go.mod"],
    frameworks: &[GO_TEST],
    by_products: &[],
    script: include_str!("script.sh"),
    helpers: &[],
    // Unless it has trimmed its cache today, Go removes all of it that is a few days old.
    setup: Some(r#"mkdir -p "$GOCACHE" && date +%s >"$GOCACHE/trim.txt""#),
    warms_up: true,
    needs_tools: false,
    detect,
    outline: |package| {
        Ok(super::Outline::of(package.own("go.mod")?.as_deref().and_then(crate::runners::go::module_in)))
    },
    mirror_variables: &["GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE"],
    mirror_files: &[("~/.config/go/env", ".config/go/env")],
};

const MODULE_FILES: [&str; 4] = ["go.mod", "go.sum", "go.work", "go.work.sum"];
/// A module's `go` line is only a minimum, and the runner needs this much.
const OLDEST_MINOR: u32 = 21;

fn detect(outcome: Package, base: Package) -> Result<Needs> {
    let (path, mut needs) = (outcome.path("go.mod"), Needs::default());
    let manifest = outcome.text(&path)?.unwrap_or_default();
    let minor = |line: &str| versions_in(line).next()?.split('.').nth(1)?.parse::<u32>().ok();
    let minors = manifest.lines().filter(|it| it.starts_with("go ") || it.starts_with("toolchain ")).filter_map(minor);
    needs.choose_toolchain("golang", minors.max().map(|it| (format!("1.{}", it.max(OLDEST_MINOR)), path.clone())), "1");
    if manifest.contains("require") && outcome.tree.below(&outcome.path("vendor")).next().is_none() {
        needs.pinning = Pinning::Pinned;
        needs.reasons.push(format!("dependencies and their versions from {path}"));
        needs.add_sides(outcome.store, skeleton(outcome)?, skeleton(base)?)?;
        needs.add(outcome.store, "folder.txt", outcome.folder)?;
        needs.add(outcome.store, "imports.txt", lines(&imports(outcome, &manifest)?))?;
    }
    Ok(needs)
}

fn skeleton(package: Package) -> Result<Skeleton> {
    let paths = package.tree.paths().filter(|path| MODULE_FILES.contains(&file_name(path)));
    paths.map(|path| Ok((path.to_owned(), package.text(path)?.unwrap_or_default()))).collect()
}

/// The packages of other modules that this one imports.
fn imports(package: Package, manifest: &str) -> Result<BTreeSet<String>> {
    let words = manifest.lines().filter(|line| !line.starts_with("module")).flat_map(str::split_whitespace);
    let modules: Vec<_> = words.filter(|word| word.contains('/') && word.contains('.')).collect();
    let mut found = BTreeSet::new();
    for path in package.paths().filter(|path| LANGUAGE.has(path)) {
        let text = package.text(path)?.unwrap_or_default();
        let head = text.split("\nfunc ").next().unwrap_or_default();
        let Some(file) = Parsed::of(path, head.into()) else { continue };
        let declarations = children(file.root()).into_iter().filter(|it| it.kind() == "import_declaration");
        let named = declarations.flat_map(|it| file.strings(it)).map(|(_, name)| name);
        found.extend(named.filter(|name| modules.iter().any(|it| name.starts_with(it))).map(str::to_owned));
    }
    Ok(found)
}
