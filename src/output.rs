//! Every write to stdout and stderr. Text from repositories and agents cannot steer the terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, presets};
use retro_reports::Table;
use retro_reports::figures::shortened;
use serde::Serialize;

/// A result.
pub fn print(text: impl Display) -> Result<()> {
    write_result(&inert(&text.to_string()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    write_result(&serde_json::to_string_pretty(value)?)
}

pub fn print_json_line(value: &impl Serialize) -> Result<()> {
    write_result(&serde_json::to_string(value)?)
}

/// For a view that is drawn over itself, whose lines must not wrap.
pub fn fitted(text: &str) -> String {
    let width = rustix::termios::tcgetwinsize(io::stdout()).map(|size| usize::from(size.ws_col)).ok();
    let width = width.filter(|width| *width > 1).unwrap_or(80);
    Vec::from_iter(inert(text).lines().map(|line| shortened(line, width))).join("\n")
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

pub fn inert(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // XML has no way to write these two.
    let is_unfit = |c: char| steers(c) && !"\n\t".contains(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace('\r', " ").replace(is_unfit, "\u{fffd}")
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

pub fn one_line(text: &str) -> String {
    inert(first_line(text)).replace('\t', " ")
}

/// A `retro` command that can be pasted into a shell.
pub fn command_line(arguments: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into);
    arguments.into_iter().fold("retro".into(), |line, word| format!("{line} {}", quote(word.as_ref())))
}

/// Columns that line up.
pub fn table(Table { columns, rows }: &Table) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|column| one_line(&column.heading)));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| one_line(cell))));
    for (shown, column) in table.column_iter_mut().zip(columns) {
        shown.set_padding((0, 2));
        if column.is_figure {
            shown.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
