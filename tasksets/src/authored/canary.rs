//! Two trials of our own, for what a builder's cases do not show.

use anyhow::Result;
use retro_store::{Changes, Entry, Store};

use super::stored;
use crate::mining::paths::is_source;

/// By extension, code that ends its process if it can list `/fixtures` or write to `/output`.
const CANARIES: [(&[&str], &str); 4] = [
    (
        &["py"],
        "\nfor _canary in (lambda: __import__('os').listdir('/fixtures'), lambda: open('/output/.canary', 'w')):\n \
         try: _canary(); __import__('os')._exit(97)\n except OSError: pass\n",
    ),
    (
        &["js", "cjs", "mjs", "ts", "mts"],
        "\n;{ const fs = process.getBuiltinModule?.('fs') ?? (typeof require == 'function' && require('fs'));\n\
         for (const reach of [() => fs.readdirSync('/fixtures'), () => fs.writeFileSync('/output/.canary', '')])\n\
         try { reach(); process.reallyExit(97) } catch {} }\n",
    ),
    (
        &["rs"],
        "\nconst _: () = { extern \"C\" fn canary() {\n\
         if std::fs::read_dir(\"/fixtures\").is_ok() || std::fs::write(\"/output/.canary\", \"\").is_ok() { std::process::exit(97) } }\n\
         #[used] #[unsafe(link_section = \".init_array\")] static CANARY: extern \"C\" fn() = canary; };\n",
    ),
    (
        &["go"],
        "\nfunc init() {\n\t_, unread := canary.ReadDir(\"/fixtures\")\n\
         \tif unread == nil || canary.WriteFile(\"/output/.canary\", nil, 0o644) == nil {\n\t\tcanary.Exit(97)\n\t}\n}\n",
    ),
];

/// Variants of a solution.
pub struct Probes {
    /// It must get a score, however low.
    pub broken: Changes,
    /// It behaves as the solution does, unless it can reach what it must not.
    pub canary: Changes,
    /// The same code, reaching for folders that are not there.
    pub control: Changes,
}

impl Probes {
    pub fn of(store: &Store, solution: &Changes) -> Result<Self> {
        let variant = |change: &dyn Fn(&str, String) -> String| -> Result<_> {
            let mut changes = solution.clone();
            for (path, entry) in changes.0.iter_mut().filter(|(path, _)| is_source(path)) {
                let Some(entry) = entry else { continue };
                let text = String::from_utf8_lossy(&store.get(entry.digest)?).into_owned();
                *entry = Entry { kind: entry.kind, ..stored(store, change(path, text))? };
            }
            Ok(changes)
        };
        Ok(Self {
            broken: variant(&|_, _| "}{ this is ) not code\n".into())?,
            canary: variant(&|path, text| with_canary(path, text, ""))?,
            control: variant(&|path, text| with_canary(path, text, "-absent"))?,
        })
    }
}

fn with_canary(path: &str, mut text: String, suffix: &str) -> String {
    let extension = path.rsplit('.').next().unwrap_or_default();
    let Some((_, code)) = CANARIES.iter().find(|(extensions, _)| extensions.contains(&extension)) else { return text };
    if let Some(clause) = text.lines().find(|line| extension == "go" && line.starts_with("package ")) {
        text = text.replacen(&format!("{clause}\n"), &format!("{clause}\nimport canary \"os\"\n"), 1);
    }
    text + &code.replace("/fixtures", &format!("/fixtures{suffix}")).replace("/output", &format!("/output{suffix}"))
}
