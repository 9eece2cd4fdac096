//! Seeded simulations of whole evaluations. `-- --nocapture` prints the worst cases.

use fastrand::Rng;
use retro_tasksets::statistics::{Differences, Interval, mean, score_interval};

const ROUNDS: usize = 3000;
const TASKS: [usize; 5] = [5, 12, 30, 60, 200];
const SEEDS: [u32; 4] = [1, 2, 3, 5];

/// Kinds of task, each with its share and the two agents' chances on it.
type Population = Vec<(f64, [f64; 2])>;

/// From tasks that are all alike to tasks that are always or never solved, whose seeds all say the same.
fn populations(scores: [f64; 2]) -> Vec<Population> {
    let [low, high] = scores;
    let nested = [(low, [1.0, 1.0]), (high - low, [0.0, 1.0]), (1.0 - high, [0.0, 0.0])];
    let apart =
        |a: f64, b: f64| ((if a > 0.0 { low } else { 1.0 - low }) * (if b > 0.0 { high } else { 1.0 - high }), [a, b]);
    let unrelated = [apart(0.0, 0.0), apart(0.0, 1.0), apart(1.0, 0.0), apart(1.0, 1.0)];
    let spread = |kinds: &[(f64, [f64; 2])], spread: f64| -> Population {
        kinds
            .iter()
            .map(|(share, it)| (*share, [0, 1].map(|agent| spread * it[agent] + (1.0 - spread) * scores[agent])))
            .collect()
    };
    vec![
        spread(&nested, 0.0),
        spread(&nested, 0.5),
        spread(&nested, 0.75),
        spread(&unrelated, 0.7),
        spread(&unrelated, 1.0),
    ]
}

/// The first agent's score on each task, and the second's less that.
fn evaluate(random: &mut Rng, population: &Population, tasks: usize, seeds: u32) -> [Vec<f64>; 2] {
    let mut task = |_| {
        let mut left = random.f64();
        let is_drawn = |(share, _): &&(f64, _)| {
            left -= share;
            left < 0.0
        };
        let (_, chances) = population.iter().find(is_drawn).unwrap_or(&population[0]);
        let [first, second] =
            chances.map(|chance| (0..seeds).filter(|_| random.f64() < chance).count() as f64 / f64::from(seeds));
        (first, second - first)
    };
    (0..tasks).map(&mut task).unzip().into()
}

fn intervals([scores, differences]: &[Vec<f64>; 2]) -> [Interval; 2] {
    [score_interval(scores).unwrap(), Differences::of(differences).unwrap().interval()]
}

fn bootstrap_width(random: &mut Rng, values: &[f64]) -> f64 {
    let mut resample = |_| mean(values.iter().map(|_| values[random.usize(..values.len())])).unwrap();
    let mut means: Vec<_> = (0..399).map(&mut resample).collect();
    means.sort_by(f64::total_cmp);
    means[389] - means[9]
}

fn designs(least_tasks: usize) -> impl Iterator<Item = (usize, u32)> {
    TASKS.into_iter().filter(move |tasks| *tasks >= least_tasks).flat_map(|tasks| SEEDS.map(|seeds| (tasks, seeds)))
}

#[test]
fn intervals_cover_the_truth_and_have_width() {
    let (mut random, mut worst) = (Rng::with_seed(1), [1.0_f64; 2]);
    for scores in [[0.01, 0.02], [0.05, 0.2], [0.1, 0.95], [0.3, 0.6], [0.5, 0.5], [0.85, 0.99], [0.98, 0.98]] {
        for (population, (tasks, seeds)) in
            populations(scores).iter().flat_map(|it| designs(0).map(move |design| (it, design)))
        {
            let mut covered = [0.0; 2];
            for _ in 0..ROUNDS {
                let found = intervals(&evaluate(&mut random, population, tasks, seeds));
                for (index, truth) in [scores[0], scores[1] - scores[0]].into_iter().enumerate() {
                    assert!(found[index].high > found[index].low);
                    covered[index] +=
                        f64::from((found[index].low..=found[index].high).contains(&truth)) / ROUNDS as f64;
                }
            }
            assert!(
                covered.iter().all(|share| *share >= 0.93),
                "{covered:?} with {tasks} tasks, {seeds} seeds, {population:?}"
            );
            worst = [0, 1].map(|index| worst[index].min(covered[index]));
        }
    }
    println!("least coverage of a score, and of a difference: {worst:.3?}");
}

#[test]
fn they_are_not_much_wider_than_a_bootstrap() {
    let (mut random, mut worst) = (Rng::with_seed(2), [0.0_f64; 2]);
    for scores in [[0.3, 0.6], [0.5, 0.5], [0.7, 0.7]] {
        for (population, (tasks, seeds)) in
            populations(scores).iter().flat_map(|it| designs(30).map(move |design| (it, design)))
        {
            let mut widths = [(0.0, 0.0); 2];
            for _ in 0..3000 / tasks {
                let values = evaluate(&mut random, population, tasks, seeds);
                for ((ours, theirs), (it, values)) in widths.iter_mut().zip(intervals(&values).iter().zip(&values)) {
                    (*ours, *theirs) = (*ours + it.high - it.low, *theirs + bootstrap_width(&mut random, values));
                }
            }
            let ratios = widths.map(|(ours, theirs)| ours / theirs);
            assert!(
                ratios.iter().all(|ratio| *ratio <= 1.3),
                "{ratios:?} with {tasks} tasks, {seeds} seeds, {population:?}"
            );
            worst = [0, 1].map(|index| worst[index].max(ratios[index]));
        }
    }
    println!("greatest ratio for a score, and for a difference: {worst:.2?}");
}

#[test]
fn the_tasks_said_to_be_needed_do_settle_it() {
    let mut random = Rng::with_seed(3);
    let pilot: Vec<_> =
        [(1.0, 6), (-1.0, 3), (0.0, 21)].into_iter().flat_map(|(value, times)| vec![value; times]).collect();
    let needed = (Differences::of(&pilot).unwrap().growth_to_settle() * 30.0) as usize;
    let settles = |_: &usize| {
        Differences::of(&Vec::from_iter((0..needed).map(|_| pilot[random.usize(..30)]))).unwrap().interval().low > 0.0
    };
    let share = (0..ROUNDS).filter(settles).count() as f64 / ROUNDS as f64;
    assert!((0.75..0.85).contains(&share), "{share} with {needed} tasks");
}
