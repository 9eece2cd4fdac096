//! Means of scores, and how sure they are.

use serde::{Deserialize, Serialize};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_scores_still_leave_doubt() {
        let Interval { low, high } = score_interval(&[1.0; 7]).unwrap();
        assert!((0.57..0.59).contains(&low) && high == 1.0, "{low} {high}");
    }

    #[test]
    fn intervals_cover_the_truth() {
        let mut random = fastrand::Rng::with_seed(1);
        for (tasks, truth) in [5, 20, 100].into_iter().flat_map(|n| [0.02, 0.3, 0.5, 0.9].map(|p| (n, p))) {
            let covers = |_: &u32| {
                let scores: Vec<_> = (0..tasks).map(|_| f64::from(random.f64() < truth)).collect();
                score_interval(&scores).is_some_and(|it| (it.low..=it.high).contains(&truth))
            };
            let covered = (0..4000).filter(covers).count();
            assert!(covered >= 3680, "{covered} of 4000 with {tasks} tasks at {truth}");
        }
    }
}
