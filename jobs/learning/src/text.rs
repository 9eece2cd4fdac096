//! Small things that are done to prose.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// In lower case.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// The share of their words that two texts have in common.
pub fn likeness(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    a.intersection(b).count() as f64 / a.union(b).count().max(1) as f64
}

pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// On one line, in at most `width` characters.
pub fn brief(text: &str, width: usize) -> String {
    let line = one_line(text);
    if line.chars().count() <= width { line } else { line.chars().take(width - 1).chain(['…']).collect() }
}

/// With their closing marks and spaces, so that joining them gives the text.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n').flat_map(|line| line.split_inclusive(". ")).flat_map(|it| it.split_inclusive("! "))
}

/// `added`, with the line ends of the file that it goes into.
pub fn with_line_ends_of(file: &str, added: &str) -> String {
    let added = added.replace("\r\n", "\n");
    if file.contains("\r\n") { added.replace('\n', "\r\n") } else { added }
}

/// A JSON schema as providers take it: every property is required, and no other is allowed.
pub fn object_schema(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().into_iter().flat_map(|it| it.keys().cloned()));
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn list_schema(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub fn text_schema() -> Value {
    json!({"type": "string"})
}
