//! Whether a signal and rejection go together beyond chance.
//!
//! Rounds of one session are related: a hard task brings both long rounds and rejections. So each test takes the larger
//! of two p-values: Pearson's, and that of a score test whose variance comes from whole sessions. Benjamini and
//! Hochberg's procedure then holds the false discoveries of a family to 5%.

use serde::{Deserialize, Serialize};

const FALSE_DISCOVERY_RATE: f64 = 0.05;
/// With the signal, and without it.
const FEWEST_ROUNDS: u64 = 10;
const FEWEST_SESSIONS: usize = 5;
/// In each cell of the table, if there were no effect.
const FEWEST_EXPECTED: f64 = 5.0;

/// Of one session, or of all.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub rounds: u64,
    pub rejected: u64,
    pub signal: u64,
    pub rejected_signal: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    MoreRejection,
    LessRejection,
    WithinNoise,
    TooFew,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Test {
    pub verdict: Verdict,
    pub significant: bool,
    /// Rounds with the signal, and without.
    pub n_pos: u64,
    pub n_neg: u64,
    pub n_rejected_signal: u64,
    pub n_rejected_no_signal: u64,
    pub rejection_rate_when_signal: f64,
    pub rejection_rate_baseline: f64,
    pub pass_rate_pos: f64,
    pub pass_rate_neg: f64,
    pub p_value: f64,
    /// The least false-discovery rate at which it would count.
    pub q_value: f64,
    /// Of rejection.
    pub odds_ratio: f64,
    pub or_ci: [f64; 2],
}

/// Each item has the counts of every session for one hypothesis.
pub(super) fn test_all(hypotheses: impl Iterator<Item = Vec<Counts>>) -> Vec<Test> {
    let mut tests = Vec::from_iter(hypotheses.map(|sessions| Test::of(&sessions)));
    let mut family = Vec::from_iter(tests.iter_mut().filter(|test| test.verdict != Verdict::TooFew));
    family.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
    let (size, mut least) = (family.len() as f64, 1.0_f64);
    for (rank, test) in family.into_iter().enumerate().rev() {
        least = least.min(test.p_value * size / (rank + 1) as f64);
        (test.q_value, test.significant) = (least, least <= FALSE_DISCOVERY_RATE);
        if test.significant {
            test.verdict = if test.odds_ratio > 1.0 { Verdict::MoreRejection } else { Verdict::LessRejection };
        }
    }
    tests
}

impl Test {
    fn of(sessions: &[Counts]) -> Self {
        let sum = |of: fn(&Counts) -> u64| sessions.iter().map(of).sum::<u64>();
        let (n_pos, n_rejected_signal) = (sum(|it| it.signal), sum(|it| it.rejected_signal));
        let (n_neg, n_rejected_no_signal) = (sum(|it| it.rounds) - n_pos, sum(|it| it.rejected) - n_rejected_signal);
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let rounds = n_pos + n_neg;
        let (x, y) = (share(n_pos, rounds), share(n_rejected_signal + n_rejected_no_signal, rounds));

        // The sum over a session's rounds of (signal - x) (rejected - y).
        let score = |it: &Counts| {
            it.rejected_signal as f64 - x * it.rejected as f64 - y * it.signal as f64 + x * y * it.rounds as f64
        };
        let total: f64 = sessions.iter().map(score).sum();
        let if_unrelated = rounds as f64 * x * (1.0 - x) * y * (1.0 - y);
        let variance = sessions.iter().map(|it| score(it).powi(2)).sum::<f64>().max(if_unrelated);
        let p_value = if if_unrelated > 0.0 { libm::erfc(total.abs() / (2.0 * variance).sqrt()) } else { 1.0 };

        let cells = [n_rejected_signal, n_pos - n_rejected_signal, n_rejected_no_signal, n_neg - n_rejected_no_signal];
        let [a, b, c, d] = cells.map(|cell| cell as f64 + 0.5);
        // The interval widens by what the sessions add to the variance, beyond what the effect itself does.
        let spread = sessions.iter().map(|it| (score(it) - total * share(it.rounds, rounds)).powi(2)).sum::<f64>();
        let widening = if if_unrelated > 0.0 { (spread / if_unrelated).max(1.0) } else { 1.0 };
        let (odds_ratio, error) = (a * d / (b * c), ((1.0 / a + 1.0 / b + 1.0 / c + 1.0 / d) * widening).sqrt());

        let having = |has: fn(&&Counts) -> bool| sessions.iter().filter(has).count();
        let is_enough = n_pos.min(n_neg) >= FEWEST_ROUNDS
            && having(|it| it.signal > 0).min(having(|it| it.signal < it.rounds)) >= FEWEST_SESSIONS
            && rounds as f64 * x.min(1.0 - x) * y.min(1.0 - y) >= FEWEST_EXPECTED;
        let (when_signal, baseline) = (share(n_rejected_signal, n_pos), share(n_rejected_no_signal, n_neg));
        Self {
            verdict: if is_enough { Verdict::WithinNoise } else { Verdict::TooFew },
            significant: false,
            n_pos,
            n_neg,
            n_rejected_signal,
            n_rejected_no_signal,
            rejection_rate_when_signal: when_signal,
            rejection_rate_baseline: baseline,
            pass_rate_pos: 1.0 - when_signal,
            pass_rate_neg: 1.0 - baseline,
            p_value,
            q_value: 1.0,
            odds_ratio,
            or_ci: [-1.96, 1.96].map(|z| odds_ratio * (z * error).exp()),
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use retro_archive::rounds::{Deed, Round, Step};

    use super::*;
    use crate::hypotheses::built_in;

    const CORPORA: u64 = 200;
    const ROUNDS: usize = 1000;

    /// Each session has its own habits, and its own user's temper, which are not related. The odds of rejection are
    /// `odds_ratio` times as high in a round that has the first hypothesis's signal.
    fn corpus(seed: u64, mean_rounds: usize, odds_ratio: f64) -> Vec<Test> {
        let (mut random, hypotheses, mut left) = (Rng::with_seed(seed), built_in(), ROUNDS);
        let mut by_hypothesis = vec![Vec::new(); hypotheses.len()];
        while left > 0 {
            let rounds = (1 + (-random.f64().ln() * (mean_rounds - 1) as f64) as usize).min(left);
            let (temper, busyness, care) = (0.2 * (3.0 * random.f64() - 1.5).exp(), random.usize(2..16), random.f64());
            let mut counts = vec![Counts::default(); hypotheses.len()];
            for _ in 0..rounds {
                let round = round(&mut random, busyness, care);
                let odds = temper * if hypotheses[0].predicate.holds(&round) { odds_ratio } else { 1.0 };
                let rejected = u64::from(random.f64() < odds / (1.0 + odds));
                for (it, hypothesis) in counts.iter_mut().zip(&hypotheses) {
                    let signal = u64::from(hypothesis.predicate.holds(&round));
                    (it.rounds, it.rejected) = (it.rounds + 1, it.rejected + rejected);
                    (it.signal, it.rejected_signal) = (it.signal + signal, it.rejected_signal + signal * rejected);
                }
            }
            by_hypothesis.iter_mut().zip(counts).for_each(|(sessions, counts)| sessions.push(counts));
            left -= rounds;
        }
        test_all(by_hypothesis.into_iter())
    }

    fn round(random: &mut Rng, busyness: usize, care: f64) -> Round {
        use Deed::*;
        let steps = Vec::from_iter((0..random.usize(..busyness)).map(|_| Step {
            deed: [Read, Read, Search, Edit, Edit, Write, Check, Command, Delegate][random.usize(..9)],
            paths: vec![random.u8(..6).to_string()],
            size: random.u32(..2400),
            failed: random.f64() > 0.6 + 0.4 * care,
            is_empty: random.u8(..8) == 0,
            is_seen: random.f64() < care,
            ..Step::default()
        }));
        Round { messages: 2 * steps.len() as u32 + 1, reply_chars: random.u32(..1500), steps, ..Round::default() }
    }

    fn share_of_corpora(mean_rounds: usize, odds_ratio: f64, shows: fn(&[Test]) -> bool) -> f64 {
        let share =
            (0..CORPORA).filter(|seed| shows(&corpus(*seed, mean_rounds, odds_ratio))).count() as f64 / CORPORA as f64;
        println!("sessions of about {mean_rounds} rounds, odds ratio {odds_ratio}: {share}");
        share
    }

    #[test]
    fn no_effect_is_rarely_a_discovery() {
        for mean_rounds in [3, 10, 25] {
            assert!(share_of_corpora(mean_rounds, 1.0, |tests| tests.iter().any(|test| test.significant)) <= 0.05);
        }
    }

    #[test]
    fn an_odds_ratio_of_three_is_found() {
        for mean_rounds in [3, 10] {
            assert!(share_of_corpora(mean_rounds, 3.0, |tests| tests[0].verdict == Verdict::MoreRejection) >= 0.9);
        }
    }

    /// As scipy's `chi2_contingency` has it for [[30, 70], [15, 85]], without Yates's correction.
    #[test]
    fn unrelated_rounds_give_about_pearsons_value() {
        let cells = [(30, 1, 1), (70, 1, 0), (15, 0, 1), (85, 0, 0)];
        let one = |(count, signal, rejected)| {
            vec![Counts { rounds: 1, rejected, signal, rejected_signal: signal * rejected }; count]
        };
        let test = Test::of(&cells.map(one).concat());
        assert!((test.p_value - 0.011_085).abs() < 1e-5 && (test.odds_ratio - 2.3865).abs() < 1e-3, "{}", test.p_value);
    }
}
