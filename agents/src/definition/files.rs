//! Copies the files that a definition names into the store.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use retro_store::{Entry, Kind, Store};
use serde::de::DeserializeOwned;

const LARGEST_TEXT: u64 = 1 << 20;
const LARGEST_FILE: u64 = 1 << 30;
const MOST_FILES: usize = 50_000;

pub type Entries = BTreeMap<String, Entry>;

/// `path` as a file at `beside` means it.
pub fn resolve(beside: &Path, path: &Path) -> Result<PathBuf> {
    let path = beside.with_file_name("").join(path);
    path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::metadata(path)
        .and_then(|found| (found.len() <= LARGEST_TEXT).then(|| fs::read_to_string(path)).transpose());
    Ok(text?.context("it is larger than 1 MiB")?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// JSON, or YAML if it is named so.
pub fn read_data<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path)?;
    let is_yaml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"));
    Ok(if is_yaml { serde_saphyr::from_str(&text)? } else { serde_json::from_str(&text)? })
}

pub fn name_of(path: &Path) -> Result<&str> {
    path.file_name()
        .and_then(|name| name.to_str())
        .with_context(|| format!("the name of {} is not UTF-8", path.display()))
}

/// Copies the file or folder `source` to `target`. Links inside it stay links.
pub fn copy(source: &Path, target: &str, store: &Store, entries: &mut Entries) -> Result<()> {
    copy_except(source, target, store, entries, &|_, _| false, MOST_FILES)
}

/// `is_left` is given each target, and whether that is a folder. Sockets, pipes and names that are not
/// UTF-8 are left too.
pub fn copy_except(
    source: &Path,
    target: &str,
    store: &Store,
    entries: &mut Entries,
    is_left: &dyn Fn(&str, bool) -> bool,
    most: usize,
) -> Result<()> {
    let about = || format!("cannot read {}", source.display());
    let found = fs::symlink_metadata(source).with_context(about)?;
    let (kind, content) = if found.is_dir() {
        return fs::read_dir(source).with_context(about)?.try_for_each(|entry| {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, entry.file_name().into_string().ok());
            let is_plain = kind.is_dir() || kind.is_file() || kind.is_symlink();
            let target =
                name.map(|name| format!("{target}/{name}")).filter(|it| is_plain && !is_left(it, kind.is_dir()));
            target.map_or(Ok(()), |target| copy_except(&entry.path(), &target, store, entries, is_left, most))
        });
    } else if found.is_symlink() {
        (Kind::Symlink, fs::read_link(source).with_context(about)?.as_os_str().as_bytes().to_vec())
    } else {
        ensure!(found.is_file() && found.len() <= LARGEST_FILE, "{}: it must be a file of at most 1 GiB", about());
        let kind = if found.permissions().mode() & 0o100 == 0 { Kind::File } else { Kind::Executable };
        (kind, fs::read(source).with_context(about)?)
    };
    ensure!(entries.len() < most, "it names more than {most} files");
    entries.insert(target.to_owned(), Entry { kind, digest: store.put(&content)? });
    Ok(())
}
