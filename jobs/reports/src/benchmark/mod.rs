//! An evaluation's results as documents.

mod funnel;
mod junit;
mod page;
mod summary;

use anyhow::Result;
use retro_benchmark::Results;

use crate::templates;
pub use funnel::Funnel;
pub use junit::junit;
pub use page::html;
pub(crate) use page::{Page, abridged};
pub use summary::{Summary, outcome};

/// A forge takes a comment of 65,536 characters at most.
const MOST_MARKDOWN_ROWS: usize = 100;

/// A comment for a pull request.
pub fn markdown(results: &Results) -> Result<String> {
    let mut summary = Summary::of(results);
    let tasks_left_out = summary.differing.rows.len().saturating_sub(MOST_MARKDOWN_ROWS);
    summary.differing.rows.truncate(MOST_MARKDOWN_ROWS);
    #[derive(serde::Serialize)]
    struct Comment {
        summary: Summary,
        tasks_left_out: usize,
    }
    templates::render("benchmark.md", Comment { summary, tasks_left_out })
}
