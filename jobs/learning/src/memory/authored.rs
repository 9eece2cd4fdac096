//! Memories that people write, as Markdown files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use retro_archive::catalog::Repository;
use retro_archive::parse_time;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::{Memory, Source, Status};
use crate::front_matter::Document;
use crate::mining::Scope;

const LARGEST_FILE: u64 = 1 << 20;

pub(super) fn read_all(folder: &Path) -> Result<Vec<Memory>> {
    ensure!(folder.is_dir(), "{} is not a folder\nhint: name one that has .md files", folder.display());
    let (mut memories, mut files) = (Vec::new(), BTreeMap::new());
    let is_shown = |it: &walkdir::DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
    for file in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let path = file?.into_path();
        if path.is_file()
            && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
            && !path.ends_with("README.md")
        {
            let unfit = |error| {
                anyhow!("cannot use {}: {error:#}\nhint: correct that file; nothing was imported", path.display())
            };
            let memory = read(&path).map_err(unfit)?;
            if let Some(other) = files.insert(memory.id.clone(), path.clone()) {
                let (other, path) = (other.display(), path.display());
                bail!("{other} and {path} both have the id {}\nhint: give one an `id:` of its own", memory.id);
            }
            memories.push(memory);
        }
    }
    ensure!(!memories.is_empty(), "{} has no .md files\nhint: write one for each memory", folder.display());
    Ok(memories)
}

fn read(path: &Path) -> Result<Memory> {
    ensure!(path.metadata()?.len() <= LARGEST_FILE, "it is larger than 1 MiB");
    let text = fs::read_to_string(path)?.replace("\r\n", "\n");
    let (document, usual) = (Document::parse(&text).map_err(anyhow::Error::msg)?, Memory::default());
    ensure!(!document.body.trim().is_empty(), "it has no text");
    let number = |key: &str, most: f64| {
        let read = |text: String| text.parse().ok().filter(|it| (0.0..=most).contains(it));
        document
            .text(key)
            .map(|text| read(text).with_context(|| format!("{key} must be a number up to {most}")))
            .transpose()
    };
    let (scope, folder) =
        (word(&document, "scope")?.unwrap_or(Scope::User), std::path::absolute(path)?.with_file_name(""));
    let origin_repo = match document.text("origin_repo") {
        Some(origin) if origin.starts_with(['/', '.']) => Some(Repository::of(&folder.join(origin)).names.remove(0)),
        Some(origin) => Some(Repository::name_of_remote(&origin)),
        None => (scope == Scope::Repo).then(|| Repository::of(&folder).names.remove(0)),
    };
    let written_at =
        document.text("created_at").map(|text| parse_time(&text)).transpose().map_err(anyhow::Error::msg)?;
    let memory = Memory {
        id: document.text("id").unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into()),
        source: Source::Authored,
        kind: word(&document, "kind")?.unwrap_or_default(),
        scope,
        status: word(&document, "status")?.unwrap_or(Status::Accepted),
        text: document.body.trim().into(),
        when_to_use: document.text("when_to_use").or(document.text("when")),
        origin_repo,
        confidence: number("confidence", 1.0)?.unwrap_or(0.8),
        priority: number("priority", 5.0)?.map_or(usual.priority, |it| it as u8),
        risk: word(&document, "risk")?.unwrap_or_default(),
        created_at: written_at.or(Some(Timestamp::now())),
        updated_at: Some(Timestamp::now()),
        ..usual
    };
    Ok(memory.sealed())
}

fn word<T: DeserializeOwned>(document: &Document, key: &str) -> Result<Option<T>> {
    let read = |text: String| serde_json::from_value(text.to_lowercase().replace(['-', ' '], "_").into());
    document.text(key).map(read).transpose().with_context(|| format!("its {key} is wrong"))
}
