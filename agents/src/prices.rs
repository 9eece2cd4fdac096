//! What tokens cost. A model that is not in the table has no cost, rather than a cost of zero.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// Tokens, each counted under one of the first four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    /// Reasoning too.
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
}

impl Usage {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub fn total(&self) -> u64 {
        self.prompt() + self.output
    }

    /// What it has more than `other`.
    pub(crate) fn beyond(&self, other: &Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    /// In nearly equal parts.
    pub(crate) fn divided(self, parts: u64) -> impl Iterator<Item = Self> {
        let by = Self { input: parts, output: parts, cache_read: parts, cache_write: parts, cache_write_1h: parts };
        let part = self.combine(&by, |count, parts| count / parts);
        let first = part.combine(&self.combine(&by, |count, parts| count % parts), u64::saturating_add);
        [first].into_iter().chain((1..parts).map(move |_| part))
    }

    fn combine(&self, other: &Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            input: by(self.input, other.input),
            output: by(self.output, other.output),
            cache_read: by(self.cache_read, other.cache_read),
            cache_write: by(self.cache_write, other.cache_write),
            cache_write_1h: by(self.cache_write_1h, other.cache_write_1h),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(&other, u64::saturating_add);
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| a.combine(&b, u64::saturating_add))
    }
}

/// Where a cost comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Exact,
    /// The price of the model that it is a variant of.
    Family,
    /// What the host wrote down.
    Embedded,
    Unpriced,
}

/// In US dollars per million tokens. Cached tokens with no price of their own cost as much as input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Rate,
    output: Rate,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    cache_write_1h: Option<Rate>,
    /// These prices are for prompts with more tokens than this.
    #[serde(default)]
    above: u64,
    long: Option<Box<Price>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        (dollars.is_finite() && dollars >= 0.0).then_some(Self(dollars)).ok_or("a price must be 0 or more")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prices {
    pub as_of: String,
    models: BTreeMap<String, Price>,
}

impl Prices {
    pub fn with_overrides(overrides: BTreeMap<String, Price>) -> Self {
        let mut prices: Self = toml::from_str(include_str!("prices.toml")).expect("it is valid");
        prices.models.extend(overrides);
        prices
    }

    pub fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        Some(self.of(model)?.cost(usage, 1))
    }

    /// The price of a model as a log names it: with a provider, a variant, or dots for dashes.
    pub fn nearest(&self, logged: &str) -> Option<(&Price, Basis)> {
        const VARIANTS: [&str; 6] = ["[1m]", "-latest", "-preview", "-thinking", "-max", "-codex"];
        let exact = self.of(logged).map(|price| (price, Basis::Exact));
        let name = logged.rsplit('/').next()?.to_lowercase();
        let name = if name.starts_with("claude") { name.replace('.', "-") } else { name };
        let family = VARIANTS.iter().fold(&*name, |name, variant| name.trim_end_matches(variant));
        exact.or_else(|| Some((self.of(&name).or(self.of(family))?, Basis::Family)))
    }

    pub fn knows(&self, model: &str) -> bool {
        self.of(model).is_some()
    }

    /// A dated snapshot costs what its model does.
    fn of(&self, model: &str) -> Option<&Price> {
        static DATE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"-20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$").expect("it is valid"));
        self.models.get(model).or_else(|| self.models.get(&*DATE.replace(model, "")))
    }
}

impl Price {
    /// Of `requests` that together used `usage`.
    pub fn cost(&self, usage: &Usage, requests: u64) -> f64 {
        let price = self.long.as_deref().filter(|long| usage.prompt() / requests.max(1) > long.above).unwrap_or(self);
        let cache_write = price.cache_write.unwrap_or(price.input);
        let parts = [
            (usage.input, price.input),
            (usage.output, price.output),
            (usage.cache_read, price.cache_read.unwrap_or(price.input)),
            (usage.cache_write.saturating_sub(usage.cache_write_1h), cache_write),
            (usage.cache_write_1h, price.cache_write_1h.unwrap_or(cache_write)),
        ];
        parts.iter().map(|(tokens, Rate(dollars))| *tokens as f64 * dollars).sum::<f64>() / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_tokens_long_prompts_and_snapshots_are_priced() {
        let prices = Prices::with_overrides(BTreeMap::new());
        let usage = Usage { input: 1000, output: 2000, cache_read: 10_000, cache_write: 3000, cache_write_1h: 1000 };
        assert_eq!(prices.cost("claude-haiku-4-5-20251001", &usage), Some(0.0165));
        let prompt = |input| prices.cost("gpt-5.5", &Usage { input, ..Usage::default() });
        assert_eq!((prompt(200_000), prompt(300_000)), (Some(1.0), Some(3.0)));
        assert_eq!(prices.cost("gpt-5.5-imagined", &usage), None);
    }
}
