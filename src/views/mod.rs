//! Results as text for people.

pub mod archive;
pub mod batch;
pub mod cache;
pub mod capture;
pub mod catalog;
mod checks;
mod environments;
mod forecast;
pub mod hypotheses;
mod inspection;
pub mod learning;
mod overview;
pub mod playbook;
pub mod reports;
mod results;
pub mod runs;
pub mod signals;

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use checks::checks;
pub use environments::environments;
pub use forecast::forecast;
pub use inspection::inspection;
pub use overview::overview;
pub use results::{comparison, results};

pub fn local_time(at: Timestamp) -> String {
    TimeZone::system().to_datetime(at).strftime("%Y-%m-%d %H:%M").to_string()
}

pub fn local_time_of_day(at: Timestamp) -> String {
    TimeZone::system().to_datetime(at).strftime("%H:%M:%S").to_string()
}

/// With a blank line between them, and without the empty ones.
fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
