//! Questions to the user. They go to stderr, and the answers come from stdin.

use std::io::{self, Write};

use anyhow::Result;

use crate::output;

/// In lower case. `None` at the end of the input.
pub fn ask(question: &str) -> Result<Option<String>> {
    io::stderr().write_all(output::inert(question).as_bytes())?;
    Ok(io::stdin().lines().next().transpose()?.map(|line| line.trim().to_lowercase()))
}

/// The places of those that the user picks, of a list that is numbered from 1. `None` to quit.
pub fn pick(question: &str, count: usize) -> Result<Option<Vec<usize>>> {
    loop {
        let answer = ask(question)?.unwrap_or("q".into());
        let place = |word: &str| word.parse::<usize>().ok()?.checked_sub(1).filter(|place| *place < count);
        match &*answer {
            "q" | "quit" => return Ok(None),
            "a" | "all" => return Ok(Some((0..count).collect())),
            "s" | "skip" => return Ok(Some(Vec::new())),
            _ => {
                match answer.split([',', ' ']).filter(|word| !word.is_empty()).map(place).collect::<Option<Vec<_>>>() {
                    Some(places) if !places.is_empty() => return Ok(Some(places)),
                    _ => output::note(format!("  Type numbers from 1 to {count}, or one of the letters.")),
                }
            }
        }
    }
}

pub fn picked<T>(items: impl IntoIterator<Item = T>, places: &[usize]) -> Vec<T> {
    items.into_iter().enumerate().filter(|(place, _)| places.contains(place)).map(|(_, item)| item).collect()
}
