//! Results as tables and documents. A table is built once, for the terminal, Markdown and HTML alike.

pub mod benchmark;
pub mod blast;
pub mod dashboard;
pub mod extract;
pub mod figures;
pub mod runs;
pub mod serve;
mod templates;
pub mod wrapped;

use serde::Serialize;

#[derive(Serialize)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Serialize)]
pub struct Column {
    pub heading: String,
    /// Figures are aligned to the right. Other text may be a user's.
    pub is_figure: bool,
}

impl Table {
    /// A heading that starts with `>` is that of figures.
    pub fn new<Row: IntoIterator<Item = String>>(
        headings: impl IntoIterator<Item = impl AsRef<str>>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let column = |heading: &str| Column {
            heading: heading.strip_prefix('>').unwrap_or(heading).into(),
            is_figure: heading.starts_with('>'),
        };
        Self {
            columns: headings.into_iter().map(|heading| column(heading.as_ref())).collect(),
            rows: rows.into_iter().map(Vec::from_iter).collect(),
        }
    }

    /// Drops the columns in which nothing is known.
    pub fn without_blanks(mut self) -> Self {
        for index in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[index] == figures::UNKNOWN) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }
}
