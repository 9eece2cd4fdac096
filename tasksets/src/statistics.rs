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
/// It is a normal interval after adding z²/2 observations at each end of the range, which for
/// scores of 0 or 1 is Agresti and Coull's. So it has width even where all scores are equal.
pub fn score_interval(scores: &[f64]) -> Option<Interval> {
    if scores.is_empty() {
        return None;
    }
    let added = Z * Z / 2.0;
    let count = scores.len() as f64 + 2.0 * added;
    let centre = (scores.iter().sum::<f64>() + added) / count;
    let squares = scores.iter().map(|score| score * score).sum::<f64>() + added;
    let margin = Z * ((squares / count - centre * centre) / count).sqrt();
    Some(Interval { low: (centre - margin).max(0.0), high: (centre + margin).min(1.0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_scores_still_leave_doubt() {
        let Interval { low, high } = score_interval(&[1.0; 7]).unwrap();
        assert!((0.59..0.60).contains(&low) && high == 1.0, "{low} {high}");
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
