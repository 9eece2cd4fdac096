//! What the user has said of single sessions. The file only grows, and is replayed in order.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use retro_store::At;
use serde::{Deserialize, Serialize};

use super::read_text;
use super::rules::check_tag;
use crate::{Key, Layout};

#[derive(Clone, Serialize, Deserialize)]
pub struct Annotation {
    #[serde(default)]
    schema: u32,
    pub at: String,
    pub key: Key,
    pub op: Operation,
    pub value: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Tag,
    Untag,
    SetProject,
    ClearProject,
    Note,
}

fn path(layout: Layout) -> PathBuf {
    layout.0.join("catalog/annotations.jsonl")
}

impl Annotation {
    pub fn read_all(layout: Layout) -> Result<Vec<Self>> {
        let (path, text) = (path(layout), read_text(&path(layout))?);
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
        let parse = |(number, line)| {
            serde_json::from_str(line).map_err(|error| {
                anyhow!("cannot read line {number} of {}: {error}\nhint: correct or remove that line", path.display())
            })
        };
        lines.map(parse).collect()
    }

    pub fn append(layout: Layout, key: Key, op: Operation, value: Option<&str>) -> Result<()> {
        let value = value.map(str::trim);
        ensure!(value != Some(""), "the value is empty\nhint: name one");
        if let (Operation::Tag | Operation::Untag, Some(tag)) = (op, value) {
            check_tag(tag).map_err(|error| anyhow!("{error}\nhint: choose another"))?;
        }
        let annotation =
            Self { schema: 1, at: format!("{:.0}", Timestamp::now()), key, op, value: value.map(Into::into) };
        let path = path(layout);
        fs::create_dir_all(path.with_file_name("")).at(&path)?;
        let mut file = File::options().append(true).create(true).open(&path).at(&path)?;
        file.lock().at(&path)?;
        let gap = if read_text(&path)?.ends_with(|last| last != '\n') { "\n" } else { "" };
        let line = format!("{gap}{}\n", serde_json::to_string(&annotation)?);
        Ok(file.write_all(line.as_bytes()).and_then(|()| file.sync_data()).at(&path)?)
    }
}
