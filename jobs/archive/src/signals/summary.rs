//! Signals across the published sessions.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Signal, path, rounded};
use crate::Layout;

#[derive(Serialize)]
pub struct Summary {
    pub sessions: usize,
    pub signals: BTreeMap<&'static str, Distribution>,
}

#[derive(Default, Serialize)]
pub struct Distribution {
    /// Of the sessions that it applies to.
    pub count: usize,
    #[serde(flatten)]
    pub numbers: Option<Numbers>,
    /// How many sessions have each value, for a signal that is no number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, usize>,
    #[serde(skip)]
    samples: Vec<f64>,
}

#[derive(Serialize)]
pub struct Numbers {
    pub sum: f64,
    pub mean: f64,
    pub min: f64,
    pub median: f64,
    pub p90: f64,
    pub max: f64,
}

pub fn summarize(layout: Layout, wanted: &[&Signal]) -> Result<Summary> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow)]
        values: foldhash::HashMap<&'a str, Value>,
    }
    let mut signals = BTreeMap::from_iter(wanted.iter().map(|signal| (signal.id, Distribution::default())));
    let text = crate::catalog::read_text(&path(layout))?;
    for line in text.lines() {
        let line: Line =
            serde_json::from_str(line).with_context(|| format!("cannot read {}", path(layout).display()))?;
        for (distribution, value) in signals.iter_mut().filter_map(|(id, it)| Some((it, line.values.get(id)?))) {
            distribution.count += 1;
            match value {
                Value::Number(number) => distribution.samples.extend(number.as_f64()),
                Value::String(label) => *distribution.values.entry(label.clone()).or_default() += 1,
                other => *distribution.values.entry(other.to_string()).or_default() += 1,
            }
        }
    }
    signals.values_mut().for_each(|it| it.numbers = Numbers::of(&mut it.samples));
    Ok(Summary { sessions: text.lines().count(), signals })
}

impl Numbers {
    fn of(samples: &mut [f64]) -> Option<Self> {
        samples.sort_by(f64::total_cmp);
        let (last, sum) = (samples.len().checked_sub(1)?, samples.iter().sum::<f64>());
        let quantile = |share: f64| {
            let at = share * last as f64;
            let (low, high) = (samples[at.floor() as usize], samples[at.ceil() as usize]);
            rounded(low + (high - low) * at.fract())
        };
        let (mean, sum) = (rounded(sum / samples.len() as f64), if sum.fract() == 0.0 { sum } else { rounded(sum) });
        Some(Self { sum, mean, min: samples[0], median: quantile(0.5), p90: quantile(0.9), max: samples[last] })
    }
}
