//! JSON Lines as hosts write them: with torn rows, half characters and rows of many megabytes.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Json;

/// A longer row counts as a bad one.
pub(super) const LONGEST_ROW: usize = 32 << 20;

/// Reads a line into `row`, or its first bytes if it is too long. Returns false at the end.
pub(super) fn next_row(reader: &mut dyn BufRead, row: &mut Vec<u8>) -> io::Result<bool> {
    row.clear();
    loop {
        let buffer = reader.fill_buf()?;
        let end = memchr::memchr(b'\n', buffer);
        let length = end.map_or(buffer.len(), |end| end + 1);
        row.extend(&buffer[..length.min(LONGEST_ROW + 1 - row.len())]);
        reader.consume(length);
        if end.is_some() || length == 0 {
            return Ok(!row.is_empty());
        }
    }
}

/// Hands `row` to `read`. Returns false if it is neither blank nor a JSON object.
pub(super) fn parse(row: &[u8], read: &mut dyn FnMut(Json)) -> bool {
    let text = str::from_utf8(row).map_or_else(|_| String::from_utf8_lossy(row), Cow::from);
    let text = text.trim_start_matches('\u{feff}').trim();
    let mut attempt = |text: &str| serde_json::from_str(text).map(|value| read(Json(&value))).is_ok();
    text.is_empty() || text.starts_with('{') && (attempt(text) || attempt(&without_lone_surrogates(text)))
}

/// JavaScript writes half a character where it cuts a string in one.
pub(super) fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})";
        Regex::new(pattern).expect("it is valid")
    });
    ESCAPE.replace_all(json, |found: &Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_does_not_cost_the_row() {
        let mut text = String::new();
        assert!(parse(br#"{"a":"\ud83d\ude00 \\ud83d \ud83d"}"#, &mut |row| text = row.at("a").text().into()));
        assert_eq!(text, "\u{1f600} \\ud83d \u{fffd}");
        assert!(!parse(b"{\"a\":", &mut |_| ()) && !parse(b"[1]", &mut |_| ()) && parse(b" \r\n", &mut |_| ()));
    }
}
