//! For benchmarks.

use std::time::Instant;

/// In seconds.
pub fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each round times ours and then theirs. The first is not counted, unless it is the only one.
pub fn side_by_side(what: &str, rounds: usize, round: impl FnMut(usize) -> (f64, f64)) {
    let warm_ups = usize::from(rounds > 1);
    let (ours, theirs) = Vec::from_iter((0..rounds + warm_ups).map(round)).into_iter().skip(warm_ups).unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    println!("{what}: {ours:.2} s against {theirs:.2} s, ratio {:.3}", ours / theirs);
}
