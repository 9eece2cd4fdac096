//! The scheduler against a plain serial run, on seeded random graphs.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use retro_orchestrator::history::History;
use retro_orchestrator::{Cost, Failure, Handle, Invocation, Job, Plan, Scheduler, Spec};
use retro_store::{Digest, Object, Store};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug)]
struct Node {
    param: u64,
    inputs: Vec<usize>,
    costly: bool,
    always_fails: bool,
    /// It is added only after this node has returned, and only if that gave an even number.
    grown_from: Option<usize>,
}

/// Few distinct values, so that changed inputs often give an equal output.
fn value(param: u64, inputs: &[u64]) -> u64 {
    inputs.iter().fold(param, |sum, input| sum * 3 + input) % 5
}

fn random_graph(random: &mut Rng) -> Vec<Node> {
    let node = |index: usize| Node {
        param: random.u64(..5),
        inputs: (0..random.usize(..=index.min(3))).map(|_| random.usize(..index)).collect(),
        costly: random.bool(),
        always_fails: random.u8(..15) == 0,
        grown_from: (index > 0 && random.u8(..5) == 0).then(|| random.usize(..index)),
    };
    (0..24).map(node).collect()
}

/// `None` for a node that is never added, failed or was blocked.
fn serial(graph: &[Node]) -> Vec<Option<u64>> {
    let mut values: Vec<Option<u64>> = Vec::new();
    for node in graph {
        let is_added = node.grown_from.is_none_or(|parent| values[parent].is_some_and(|it| it % 2 == 0));
        let inputs: Option<Vec<_>> = node.inputs.iter().map(|input| values[*input]).collect();
        values.push(inputs.filter(|_| is_added && !node.always_fails).map(|inputs| value(node.param, &inputs)));
    }
    values
}

/// What jobs see of the world, across restarts.
struct World {
    random: Rng,
    /// Each job that returned an output, with its parameter and inputs.
    finished: HashSet<(usize, u64, Vec<u64>)>,
    repeated: Vec<usize>,
    failed_once: HashSet<usize>,
    running: [usize; 2],
    most_running: usize,
    /// Interrupts the run when this many more jobs have started.
    fuse: Option<(u32, CancellationToken)>,
}

struct Step {
    index: usize,
    node: Node,
    inputs: Vec<Handle<u64>>,
    world: Arc<Mutex<World>>,
}

impl Job for Step {
    type Output = u64;
    const KIND: &str = "step";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.index.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("node", &(self.index, self.node.param));
        for (name, input) in ["a", "b", "c"].into_iter().zip(&self.inputs) {
            spec.input(name, input);
        }
    }

    async fn run(&self, _: &Store) -> Result<u64> {
        let mut inputs = Vec::new();
        for input in &self.inputs {
            inputs.push(*input.output().await?);
        }
        let pool = usize::from(self.node.costly);
        let turns = {
            let mut world = self.world.lock().unwrap();
            world.running[pool] += 1;
            world.most_running = world.most_running.max(world.running[pool]);
            match &mut world.fuse {
                Some((0, interrupt)) => interrupt.cancel(),
                Some((left, _)) => *left -= 1,
                None => {}
            }
            world.random.u8(..20)
        };
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }

        let mut world = self.world.lock().unwrap();
        world.running[pool] -= 1;
        ensure!(!self.node.always_fails, "it always fails");
        if self.node.costly && world.random.u8(..4) == 0 && world.failed_once.insert(self.index) {
            bail!("an outage");
        }
        if !world.finished.insert((self.index, self.node.param, inputs.clone())) {
            world.repeated.push(self.index);
        }
        Ok(value(self.node.param, &inputs))
    }

    fn cost(&self) -> Cost {
        if self.node.costly { Cost::Costly { pool: "paid" } } else { Cost::Cheap }
    }
}

async fn planned(plan: &Plan, graph: &[Node], world: &Arc<Mutex<World>>) -> Result<Vec<Option<u64>>> {
    let settled = async |handle: &Option<Handle<u64>>| match handle {
        None => Ok(None),
        Some(handle) => match handle.output().await {
            Err(Failure::Stopped) => Err(Failure::Stopped),
            output => Ok(output.ok().map(|value| *value)),
        },
    };
    let mut handles: Vec<Option<Handle<u64>>> = Vec::new();
    for (index, node) in graph.iter().enumerate() {
        let is_added = match node.grown_from {
            Some(parent) => settled(&handles[parent]).await?.is_some_and(|value| value % 2 == 0),
            None => true,
        };
        let inputs: Option<Vec<_>> = node.inputs.iter().map(|input| handles[*input].clone()).collect();
        let step = |inputs| plan.add(Step { index, node: node.clone(), inputs, world: world.clone() });
        handles.push(inputs.filter(|_| is_added).map(step));
    }
    let mut values = Vec::new();
    for handle in &handles {
        values.push(settled(handle).await?);
    }
    Ok(values)
}

fn scheduler(folder: &TempDir, slots: usize) -> Scheduler {
    let store = Store::open(folder.path()).unwrap();
    Scheduler::open(store, NonZeroUsize::new(slots).unwrap()).unwrap().with_backoff(Duration::ZERO)
}

#[tokio::test]
async fn results_equal_a_serial_run_and_no_finished_job_is_repeated() {
    for seed in 0..40 {
        let (mut random, folder) = (Rng::with_seed(seed), TempDir::new().unwrap());
        let (mut graph, slots) = (random_graph(&mut random), random.usize(1..=4));
        let world = Arc::new(Mutex::new(World {
            random: random.fork(),
            finished: HashSet::new(),
            repeated: Vec::new(),
            failed_once: HashSet::new(),
            running: [0; 2],
            most_running: 0,
            fuse: None,
        }));
        for _edit in 0..3 {
            for is_last in [false, false, true] {
                let scheduler = scheduler(&folder, slots);
                world.lock().unwrap().running = [0; 2];
                world.lock().unwrap().fuse = (!is_last).then(|| (random.u32(..8), scheduler.interrupt()));
                match scheduler.run(Invocation::default(), &(), async |plan| planned(plan, &graph, &world).await).await
                {
                    Ok(values) => assert_eq!(values, serial(&graph), "seed {seed}"),
                    Err(error) => assert!(!is_last && error.downcast_ref() == Some(&Failure::Stopped), "seed {seed}"),
                }
            }
            let edited = random.usize(..graph.len());
            (graph[edited].param, graph[edited].always_fails) = (random.u64(..5), false);
        }
        let world = world.lock().unwrap();
        assert_eq!(world.repeated, [0; 0], "seed {seed}");
        assert!(world.most_running <= slots, "seed {seed}");
    }
}

/// Returns the digest of a file, which it stores only if it is honest.
struct Declares {
    honest: bool,
}

impl Job for Declares {
    type Output = Digest;
    const KIND: &str = "declares";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        "file".into()
    }

    fn describe(&self, _: &mut Spec) {}

    async fn run(&self, store: &Store) -> Result<Digest> {
        Ok(if self.honest { store.put(b"file")? } else { Digest::of(b"file") })
    }

    fn objects(output: &Digest) -> Vec<Object> {
        vec![Object::Blob(*output)]
    }
}

#[tokio::test]
async fn a_job_whose_outputs_do_not_exist_is_not_cached() {
    let folder = TempDir::new().unwrap();
    for (honest, ran, cached) in [(false, 0, 0), (true, 1, 0), (true, 0, 1)] {
        let result = scheduler(&folder, 1)
            .run(Invocation::default(), &(), async |plan| Ok(plan.run(Declares { honest }).await?))
            .await;
        assert_eq!(result.is_ok(), honest);
        let counts = History::open(folder.path()).unwrap().recent(1).unwrap()[0].counts;
        assert_eq!((counts.ran, counts.cached), (ran, cached));
    }
}
