//! Results as text for people.

mod funnel;
mod overview;
mod results;
mod runs;

pub use funnel::Funnel;
pub use overview::overview;
pub use results::results;
pub use runs::runs;

const TITLE_WIDTH: usize = 60;

fn short_sha(sha: &str) -> String {
    sha.chars().take(10).collect()
}
