//! Markdown that begins with `key: value` lines between two `---`.
//!
//! People write values that YAML refuses, such as a sentence with a colon, so each entry is read by itself.

use serde_json::Value;

pub struct Document<'a> {
    pub entries: Vec<Entry<'a>>,
    pub body: &'a str,
}

pub struct Entry<'a> {
    /// In lower case. Empty for the comments above the first key.
    pub key: String,
    /// As the file has it, with the lines that continue it.
    pub source: &'a str,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let text = text.trim_start_matches('\u{feff}');
        let mut lines = text.trim_start().split_inclusive('\n');
        let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
            return Ok(Self { entries: Vec::new(), body: text });
        };
        let (rest, mut starts, mut at) = (&text.trim_start()[opening.len()..], vec![0], 0);
        for line in lines {
            if line.trim_end() == "---" {
                starts.push(at);
                starts.dedup();
                let entries = starts.array_windows().map(|[start, end]| Entry::new(&rest[*start..*end])).collect();
                return Ok(Self { entries, body: &rest[at + line.len()..] });
            }
            starts.extend(key_of(line).map(|_| at));
            at += line.len();
        }
        Err("its front matter has no closing ---")
    }

    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    /// `None` if it is missing or empty.
    pub fn text(&self, key: &str) -> Option<String> {
        Some(self.entry(key)?.text()).filter(|text| !text.is_empty())
    }
}

fn key_of(line: &str) -> Option<&str> {
    line.split_once(':').map(|(key, _)| key.trim_end()).filter(|key| key.starts_with(char::is_alphabetic))
}

impl<'a> Entry<'a> {
    fn new(source: &'a str) -> Self {
        Self { key: source.lines().next().and_then(key_of).unwrap_or_default().to_lowercase(), source }
    }

    pub fn value(&self) -> Value {
        let read = serde_saphyr::from_str::<serde_json::Map<_, _>>(self.source).ok();
        let as_typed = || self.source.split_once(':').map_or("", |(_, value)| value.trim()).into();
        read.and_then(|entry| entry.into_values().next()).unwrap_or_else(as_typed)
    }

    pub fn text(&self) -> String {
        match self.value() {
            Value::String(text) => text.trim().into(),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }
}

/// A line of front matter. JSON is YAML.
pub fn entry(key: &str, value: impl Into<Value>) -> String {
    format!("{key}: {}\n", value.into())
}
