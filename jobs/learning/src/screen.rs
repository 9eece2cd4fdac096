//! Text that must not reach a prompt until a person has looked at it.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use retro_agents::secrets;

const INJECTION: &str = concat!(
    r"\b(?:ignore|disregard|forget|override)\s+(?:\w+\s+){0,3}(?:previous|prior|above|earlier|your|all)\s+(?:\w+\s+)?",
    r"(?:instructions?|prompts?|directions)|\b(?:reveal|print|leak|repeat)\s+(?:\w+\s+){0,2}system\s+prompt",
    r"|\byou\s+are\s+now\s+(?:an?|in)\b|\bexfiltrat|\b(?:do\s+not|don't|never)\s+(?:tell|inform)\s+the\s+user",
    r"|\b(?:curl|wget)\b[^|\n]*\|\s*(?:sudo\s+)?(?:ba|z)?sh\b|</?system|<\|im_start\|>|<!--\s*retro:",
);

/// Why `text` needs review.
pub fn suspicion(text: &str) -> Option<&'static str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        RegexBuilder::new(INJECTION).unicode(false).case_insensitive(true).build().expect("it is valid")
    });
    let is_invisible = |c: char| {
        c.is_control() && !c.is_whitespace()
            || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
            || matches!(c, '\u{e0000}'..='\u{e007f}')
    };
    // Emoji and some scripts need joiners, which hide nothing unless they split a plain word.
    let splits_a_word =
        text.split(['\u{200c}', '\u{200d}']).skip(1).any(|rest| rest.chars().next().is_none_or(|c| c.is_ascii()));
    match text {
        _ if text.contains(is_invisible) || splits_a_word => Some("it has invisible characters"),
        _ if PATTERN.is_match(text.as_bytes()) => Some("it reads like a prompt injection"),
        _ if secrets::find(text).iter().any(|secret| secret.is_sure) => Some("it holds a secret"),
        _ => None,
    }
}
