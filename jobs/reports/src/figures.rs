//! Numbers as people read them.

use retro_tasksets::fairness::Flag;

pub const UNKNOWN: &str = "-";

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or(UNKNOWN.into(), show)
}

pub fn score(score: f64) -> String {
    format!("{score:.2}")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Nothing that has a cost is shown as free.
pub fn dollars(dollars: f64) -> String {
    match dollars {
        0.0 | 0.1.. => format!("${dollars:.2}"),
        0.0001.. => format!("${dollars:.4}"),
        _ => "<$0.0001".into(),
    }
}

pub fn tokens(tokens: f64) -> String {
    match tokens {
        999_500_000.0.. => format!("{:.1}B", tokens / 1e9),
        999_500.0.. => format!("{:.1}M", tokens / 1e6),
        10_000.0.. => format!("{:.0}k", tokens / 1e3),
        _ => format!("{tokens:.0}"),
    }
}

pub fn duration(millis: f64) -> String {
    match (millis / 1000.0) as u64 {
        ..60 => format!("{:.1} s", millis / 1000.0),
        seconds @ ..3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn short_sha(sha: &str) -> String {
    sha.chars().take(10).collect()
}

/// The first line, cut to `width` characters.
pub fn shortened(text: &str, width: usize) -> String {
    let line = text.lines().next().unwrap_or_default();
    if line.chars().count() <= width { line.into() } else { line.chars().take(width - 1).chain(['…']).collect() }
}

pub fn flag_names(flags: &[Flag]) -> String {
    Vec::from_iter(flags.iter().map(|flag| flag.kind.name())).join(", ")
}
