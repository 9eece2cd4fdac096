//! Means of scores, and how sure they are.

use serde::{Deserialize, Serialize};

use crate::tally;

/// The 97.5th percentile of the normal distribution.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Of the values as a whole population.
pub fn standard_deviation(values: &[f64]) -> Option<f64> {
    let centre = mean(values.iter().copied())?;
    mean(values.iter().map(|value| (value - centre).powi(2))).map(f64::sqrt)
}

/// A 95% interval for the mean of independent scores between 0 and 1.
///
/// Like Agresti and Coull's, it is a normal interval after adding about two observations at each end
/// of the range, so it has width even where all scores are equal. Each bound gets a little more
/// weight on its own side, without which a few tasks near 0 or 1 are covered too rarely.
pub fn score_interval(scores: &[f64]) -> Option<Interval> {
    const OWN_SIDE: f64 = 2.0;
    const OTHER_SIDE: f64 = 1.7;
    let bound = |ones: f64, z: f64| {
        let count = scores.len() as f64 + OWN_SIDE + OTHER_SIDE;
        let centre = (scores.iter().sum::<f64>() + ones) / count;
        let squares = scores.iter().map(|score| score * score).sum::<f64>() + ones;
        (centre + z * ((squares / count - centre * centre) / count).sqrt()).clamp(0.0, 1.0)
    };
    (!scores.is_empty()).then(|| Interval { low: bound(OTHER_SIDE, -Z), high: bound(OWN_SIDE, Z) })
}

/// The unbiased estimate of the chance that at least one of `k` attempts passes. `None` with fewer attempts.
pub fn pass_at_k(attempts: usize, passes: usize, k: usize) -> Option<f64> {
    let fails = |drawn: usize| (attempts - passes).saturating_sub(drawn) as f64 / (attempts - drawn) as f64;
    (k <= attempts).then(|| 1.0 - (0..k).map(fails).product::<f64>())
}

/// To 1, 2 or 5 times a power of ten.
pub fn round_up(value: f64) -> f64 {
    let exponent = value.log10().floor();
    let candidates = [1, 2, 5, 10].into_iter().filter_map(|digit| format!("{digit}e{exponent}").parse().ok());
    candidates.into_iter().find(|round| *round >= value).unwrap_or(value)
}

/// A difference between scores that is too small to act on.
pub const NEGLIGIBLE: f64 = 0.05;

/// Independent differences between two scores, each from -1 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Differences {
    count: f64,
    sum: f64,
    squares: f64,
    /// How many are not the commonest value.
    unusual: f64,
}

impl Differences {
    pub fn of(values: &[f64]) -> Option<Self> {
        let commonest = tally(values.iter().map(|value| (value * 1e6).round() as i64)).into_values().max()?;
        Some(Self {
            count: values.len() as f64,
            sum: values.iter().sum(),
            squares: values.iter().map(|value| value * value).sum(),
            unusual: (values.len() - commonest) as f64,
        })
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count
    }

    /// Whether a mean shows as 0.00.
    pub fn is_level(mean: f64) -> bool {
        mean.abs() < 0.005
    }

    /// A 95% interval for the mean.
    ///
    /// A sample in which nearly all values are alike says little about the spread, so, as in
    /// [`score_interval`], about one observation is added at each end of the range. Those fade as the
    /// sample shows a spread of its own. The constants are set by `tests/intervals.rs`.
    pub fn interval(&self) -> Interval {
        const OWN_SIDE: f64 = 1.1;
        const OTHER_SIDE: f64 = 0.75;
        const HALF_FADED_AT: f64 = 5.0;
        /// A little over [`Z`], for skewed samples.
        const WIDTH: f64 = 2.1;
        let weight = 1.0 / (1.0 + (self.unusual / HALF_FADED_AT).powi(2));
        let added = weight * (OWN_SIDE + OTHER_SIDE);
        let bound = |side: f64| {
            let count = self.count + added;
            let centre = (self.sum + side * weight * (OWN_SIDE - OTHER_SIDE)) / count;
            let variance = ((self.squares + added) / count - centre * centre).max(0.0);
            (centre + side * WIDTH * (variance / (count - 1.0)).sqrt()).clamp(-1.0, 1.0)
        };
        Interval { low: bound(-1.0), high: bound(1.0) }
    }

    /// How many times as many values like these would, four times in five, put the interval clear of 0.
    /// For a level mean, how many would put it within [`NEGLIGIBLE`].
    pub fn growth_to_settle(&self) -> f64 {
        /// The 80th percentile of the normal distribution.
        const POWER: f64 = 0.8416;
        let (mean, deviation) = (self.mean(), (self.squares / self.count - self.mean().powi(2)).max(0.0).sqrt());
        let settles = |growth: &f64| {
            let [count, sum, squares, unusual] =
                [self.count, self.sum, self.squares, self.unusual].map(|it| it * growth);
            let Interval { low, high } = Self { count, sum, squares, unusual }.interval();
            match Self::is_level(mean) {
                true => high.max(-low) <= NEGLIGIBLE,
                false => low.max(-high) > POWER * deviation / count.sqrt(),
            }
        };
        (0..2000).map(|step| 1.01_f64.powi(step)).find(settles).unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_still_leave_doubt() {
        let Interval { low, high } = score_interval(&[1.0; 7]).unwrap();
        assert!((0.57..0.59).contains(&low) && high == 1.0, "{low} {high}");
        let Interval { low, high } = Differences::of(&[0.0; 200]).unwrap().interval();
        assert!(low < -0.01 && high > 0.01, "{low} {high}");
    }

    #[test]
    fn pass_at_k_counts_the_draws_with_a_pass() {
        let chances = [1, 2, 4, 5].map(|k| pass_at_k(4, 1, k));
        assert_eq!(chances, [Some(0.25), Some(0.5), Some(1.0), None]);
    }
}
