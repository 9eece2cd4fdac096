//! Reads an agent's definition file, which has Ghostlab's format.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use retro_containers::ROOT;
use retro_store::{Entry, Store};
use serde::Deserialize;

use crate::{Agent, Kind, Process, PromptMode};

const LARGEST_DEFINITION: u64 = 1 << 20;
const LARGEST_UPLOAD: u64 = 256 << 20;
const EXAMPLE: &str = r#"{"id": "mine", "runner": {"kind": "process", "command": ["sh", "-c", "..."]}}"#;

#[derive(Deserialize)]
struct Definition {
    id: Option<String>,
    runner: Option<Runner>,
    #[serde(default)]
    sandbox: Sandbox,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runner {
    #[serde(rename = "kind")]
    _kind: RunnerKind,
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    timeout_seconds: Option<NonZeroU64>,
    #[serde(default)]
    prompt_mode: PromptMode,
    /// Output is kept as it comes.
    #[serde(rename = "parser")]
    _parser: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RunnerKind {
    Process,
}

#[derive(Default, Deserialize)]
struct Sandbox {
    #[serde(default)]
    uploads: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Upload {
    source: PathBuf,
    target: String,
}

pub(crate) fn load(path: &Path, store: &Store) -> Result<Agent> {
    read(path, store).map_err(|error| match error.is::<retro_store::Error>() {
        true => error,
        false => {
            anyhow!("cannot use the agent file {}: {error:#}\nhint: the smallest one is {EXAMPLE}", path.display())
        }
    })
}

fn read(path: &Path, store: &Store) -> Result<Agent> {
    ensure!(fs::metadata(path)?.len() <= LARGEST_DEFINITION, "it is larger than 1 MiB");
    let text = fs::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}');
    let is_yaml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"));
    let definition: Definition = if is_yaml { serde_saphyr::from_str(text)? } else { serde_json::from_str(text)? };

    let id = definition.id.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    let names_a_folder =
        (1..=100).contains(&id.len()) && !id.starts_with('.') && !id.contains(|c: char| c == '/' || c.is_control());
    ensure!(names_a_folder, "the id {id:?} must have 1 to 100 characters, no slash and no leading dot");
    let Runner { command, env, timeout_seconds, prompt_mode, .. } = definition.runner.context("it has no `runner`")?;
    ensure!(command.first().is_some_and(|program| !program.is_empty()), "its `command` is empty");
    if prompt_mode == PromptMode::ReplacePlaceholder && !command.iter().any(|word| word.contains("{prompt}")) {
        bail!("its `prompt_mode` is replace-placeholder, but its `command` has no {{prompt}}");
    }

    let mut uploads = BTreeMap::new();
    for Upload { source, target } in &definition.sandbox.uploads {
        let target = target.trim_end_matches('/');
        let inside = target.strip_prefix(ROOT).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let is_plain = inside.is_some_and(|rest| rest.split('/').skip(1).all(|part| !matches!(part, "" | "." | "..")));
        ensure!(is_plain, "the upload target {target:?} is not a folder below {ROOT}");
        let source = path.with_file_name("").join(source);
        let source = source.canonicalize().with_context(|| format!("cannot upload {}", source.display()))?;
        upload(&source, target, store, &mut uploads)?;
    }
    let timeout_seconds = timeout_seconds.map(NonZeroU64::get);
    Ok(Agent { id, kind: Kind::Process(Process { command, env, prompt_mode, timeout_seconds, uploads }) })
}

/// Copies `source` into `folder`, under its own name. Links inside it stay links.
fn upload(source: &Path, folder: &str, store: &Store, uploads: &mut BTreeMap<String, Entry>) -> Result<()> {
    use retro_store::Kind::{Executable, File, Symlink};
    let about = || format!("cannot upload {}", source.display());
    let target = format!("{folder}/{}", source.file_name().and_then(|name| name.to_str()).with_context(about)?);
    let found = fs::symlink_metadata(source).with_context(about)?;
    let (kind, content) = if found.is_dir() {
        let mut entries = fs::read_dir(source).with_context(about)?;
        return entries.try_for_each(|entry| upload(&entry?.path(), &target, store, uploads));
    } else if found.is_symlink() {
        (Symlink, fs::read_link(source).with_context(about)?.as_os_str().as_bytes().to_vec())
    } else {
        ensure!(found.is_file() && found.len() <= LARGEST_UPLOAD, "{}: it must be a file of at most 256 MiB", about());
        (if found.permissions().mode() & 0o100 == 0 { File } else { Executable }, fs::read(source).with_context(about)?)
    };
    uploads.insert(target, Entry { kind, digest: store.put(&content)? });
    Ok(())
}
