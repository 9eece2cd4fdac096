//! Every write to stdout and stderr. Text from repositories and agents cannot steer the terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, presets};
use serde::Serialize;

/// A result.
pub fn print(text: impl Display) -> Result<()> {
    write_result(&inert(&text.to_string()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    write_result(&serde_json::to_string_pretty(value)?)
}

/// Progress, a hint or an error.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", inert(&text.to_string())).as_bytes());
}

fn write_result(text: &str) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

fn inert(text: &str) -> String {
    let steers =
        |c: char| c.is_control() && c != '\n' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(['\t', '\r'], " ").replace(steers, "\u{fffd}")
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

pub fn one_line(text: &str) -> String {
    inert(first_line(text))
}

/// The first line, cut to `width` characters.
pub fn shortened(text: &str, width: usize) -> String {
    let line = one_line(text);
    if line.chars().count() <= width { line } else { line.chars().take(width - 1).chain(['…']).collect() }
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        ..60 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ ..3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// A `retro` command that can be pasted into a shell.
pub fn command_line(arguments: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into);
    arguments.into_iter().fold("retro".into(), |line, word| format!("{line} {}", quote(word.as_ref())))
}

/// Columns that line up. A heading that starts with `>` aligns its column to the right.
pub fn table<Row: IntoIterator<Item = String>>(
    headings: impl IntoIterator<Item = impl AsRef<str>>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let headings: Vec<_> = headings.into_iter().map(|heading| one_line(heading.as_ref())).collect();
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|it| it.strip_prefix('>').unwrap_or(it)));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| one_line(&cell)).collect::<Vec<_>>()));
    for (column, heading) in table.column_iter_mut().zip(&headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
