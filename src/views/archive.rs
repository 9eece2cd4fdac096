use indicatif::DecimalBytes;
use retro_archive::import::{Preview, Report};
use retro_reports::Table;
use retro_reports::figures::{UNKNOWN, or_unknown, shortened};
use retro_tasksets::{count, some_of};
use serde::Serialize;
use serde_json::Value;

use super::{local_time, paragraphs};
use crate::output::table;

#[derive(Serialize)]
pub struct Provider {
    pub host: String,
    pub display_name: String,
    pub api_version: Option<u32>,
    /// `None` if it is built in.
    pub path: Option<String>,
    pub error: Option<String>,
}

pub fn report(report: &Report) -> String {
    let Report { imported, updated, rewritten, unchanged, synthetic, bad_rows, sessions, excluded, .. } = report;
    let one = match (&imported[..], &updated[..]) {
        ([key], []) | ([], [key]) => format!(" That is {key}."),
        _ => String::new(),
    };
    let mut lines = vec![
        format!("{} new, {} updated, {unchanged} unchanged.{one}", imported.len(), updated.len()),
        format!("The archive has {}, of which {excluded} excluded.", count(*sessions, "session")),
    ];
    if !rewritten.is_empty() {
        let keys = some_of(rewritten.iter().map(ToString::to_string));
        lines.push(format!("Rewritten by the host, with the earlier revision kept: {keys}"));
    }
    if !bad_rows.is_empty() {
        let (rows, keys) = (bad_rows.values().sum::<u64>() as usize, bad_rows.keys().map(ToString::to_string));
        lines.push(format!("Skipped {} in {}", count(rows, "bad or unfinished row"), some_of(keys)));
    }
    lines.extend((*synthetic > 0).then(|| format!("Left out {}.", count(*synthetic, "Ghostlab session"))));
    lines.join("\n")
}

pub fn previews(previews: &[Preview]) -> String {
    if previews.is_empty() {
        return "No host has a session here.".into();
    }
    let row = |it: &Preview| {
        [
            it.key.to_string(),
            local_time(it.modified_at),
            or_unknown(it.size_bytes, |bytes| DecimalBytes(bytes).to_string()),
            if it.imported { "yes" } else { "no" }.into(),
            or_unknown(it.cwd.as_deref(), |cwd| shortened(cwd.rsplit('/').next().unwrap_or(cwd), 24)),
            or_unknown(it.title.as_deref(), |title| shortened(title, 50)),
        ]
    };
    table(&Table::new(["SESSION", "CHANGED", ">SIZE", "IMPORTED", "FOLDER", "TITLE"], previews.iter().map(row)))
}

pub fn providers(providers: &[Provider]) -> String {
    let row = |it: &Provider| {
        let state = if it.error.is_some() { "FAILED" } else { "ok" };
        [it.host.clone(), it.display_name.clone(), state.into(), it.path.clone().unwrap_or("built in".into())]
    };
    let all = table(&Table::new(["HOST", "NAME", "STATE", "FROM"], providers.iter().map(row)));
    paragraphs([all].into_iter().chain(providers.iter().filter_map(|provider| provider.error.clone())))
}

/// A record, with a line for each field at any depth.
pub fn fields(record: &Value) -> String {
    fn gather(name: String, value: &Value, rows: &mut Vec<[String; 2]>) {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                let prefix = if name.is_empty() { name } else { name + "." };
                fields.iter().for_each(|(key, value)| gather(format!("{prefix}{key}"), value, rows));
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                rows.extend(items.iter().map(|item| [name.clone(), inline(item)]));
            }
            _ => rows.push([name, shortened(&inline(value), 160)]),
        }
    }
    let mut rows = Vec::new();
    gather(String::new(), record, &mut rows);
    table(&Table::new(["FIELD", "VALUE"], rows))
}

pub(super) fn inline(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(inline)).join(", "),
        Value::Object(fields) => {
            let told = fields.iter().filter(|(key, value)| !value.is_null() && !matches!(&***key, "schema" | "key"));
            Vec::from_iter(told.map(|(key, value)| format!("{key}={}", inline(value)))).join(" ")
        }
        other => other.to_string(),
    };
    if text.is_empty() { UNKNOWN.into() } else { text }
}
