//! Results as text for people.

mod checks;
mod environments;
mod forecast;
mod funnel;
mod inspection;
mod overview;
mod results;
mod runs;

pub use checks::checks;
pub use environments::environments;
pub use forecast::forecast;
pub use funnel::Funnel;
pub use inspection::inspection;
pub use overview::overview;
pub use results::{comparison, results};
pub use runs::runs;

/// With a blank line between them, and without the empty ones.
fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
