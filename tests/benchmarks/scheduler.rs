//! Measures the scheduler beside ninja, which must be on the `PATH`: `cargo bench --bench scheduler`.
//!
//! In the graph, each job but the first needs two earlier ones.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use retro_orchestrator::{Handle, Invocation, Job, Plan, Scheduler, Spec};
use retro_store::Store;
use retro_test_support::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const IN_PROCESS: &str = "--in-process";

fn main() {
    match &Vec::from_iter(std::env::args())[..] {
        [_, flag, root, jobs] if flag == IN_PROCESS => in_process(Path::new(root), jobs.parse().unwrap()).unwrap(),
        _ => {
            commands(10_000);
            jobs(100_000);
            status(1_000_000);
        }
    }
}

fn needs(job: usize) -> Vec<usize> {
    let mut needs = Vec::from_iter([2, 3].iter().filter(|_| job > 0).map(|fan| (job - 1) / fan));
    needs.dedup();
    needs
}

struct Trivial(usize, Vec<Handle<usize>>);

impl Job for Trivial {
    type Output = usize;
    const KIND: &str = "trivial";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.0.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        ["a", "b"]
            .into_iter()
            .zip(&self.1)
            .fold(spec.param("number", &self.0), |spec, (name, it)| spec.input(name, it));
    }

    async fn run(&self, _: &Store) -> Result<usize> {
        Ok(self.0)
    }
}

/// Prints its peak memory.
#[tokio::main]
async fn in_process(root: &Path, jobs: usize) -> Result<()> {
    let planner = async |plan: &Plan| {
        let mut handles: Vec<Handle<usize>> = Vec::new();
        for job in 0..jobs {
            handles.push(plan.add(Trivial(job, needs(job).into_iter().map(|need| handles[need].clone()).collect())));
        }
        for (job, handle) in handles.iter().enumerate() {
            assert_eq!(*handle.output().await?, job);
        }
        Ok(())
    };
    Scheduler::open(Store::open(root)?, std::thread::available_parallelism()?)?
        .run(Invocation::default(), &(), planner)
        .await?;
    let status = fs::read_to_string("/proc/self/status")?;
    println!("{}", status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim());
    std::process::exit(0)
}

fn ours(world: &World, jobs: usize) -> String {
    succeed(world.command(std::env::current_exe().unwrap()).args([IN_PROCESS, "archive", &jobs.to_string()]))
}

fn with_ninja_file(jobs: usize) -> World {
    let inputs = |job| needs(job).iter().map(|need| format!(" out/{need}")).collect::<String>();
    let (world, builds) = (World::empty(), (0..jobs).map(|job| format!("build out/{job}: echo{}\n", inputs(job))));
    world
        .write("ninja/build.ninja", format!("rule echo\n  command = echo $out > $out\n{}", builds.collect::<String>()));
    world
}

fn ninja(world: &World) -> f64 {
    let mut ninja = Command::new("ninja");
    let slots = std::thread::available_parallelism().unwrap().to_string();
    timed(|| drop(succeed(ninja.args(["-j", &slots]).current_dir(world.path("ninja")).stdout(Stdio::null()))))
}

fn jobs(jobs: usize) {
    let (world, mut memory) = (with_ninja_file(jobs), String::new());
    side_by_side(&format!("{jobs} jobs, cold"), 1, |_| (timed(|| memory = ours(&world, jobs)), ninja(&world)));
    print!("  peak memory: {memory}");
    side_by_side("all cached", 5, |_| (timed(|| memory = ours(&world, jobs)), ninja(&world)));
    print!("  peak memory: {memory}");
    assert_eq!(world.last_run()["counts"]["cached"], jobs);
}

fn commands(jobs: usize) {
    let step = |job| {
        let inputs = Vec::from_iter(needs(job).iter().map(|need| format!("out/{need}")));
        format!("[steps.s{job}]\ncommand = 'echo out/{job} > out/{job}'\ninputs = {inputs:?}\noutputs = 'out/{job}'\n")
    };
    // Removing one would slow the file system down for the next round.
    let mut worlds = Vec::new();
    let batch = |world: &World| timed(|| drop(world.retro(NIGHT).ok()));
    side_by_side(&format!("{jobs} commands, cold"), 3, |_| {
        let world = worlds.push_mut(with_ninja_file(jobs));
        world.write("night.toml", (0..jobs).map(step).collect::<String>());
        (batch(world), ninja(world))
    });
    assert_eq!(worlds[0].last_run()["counts"]["ran"], jobs);
    side_by_side("all cached", 5, |_| (batch(&worlds[0]), ninja(&worlds[0])));
}

fn status(jobs: usize) {
    let (world, mut memory) = (World::empty(), String::new());
    let seconds = timed(|| memory = ours(&world, jobs));
    println!("{jobs} jobs, cold: {seconds:.2} s and {}", memory.trim());
    for line in ["jobs status", "jobs status 1", "jobs why trivial/999"] {
        println!("  {line}: {:.3} s", median((0..5).map(|_| timed(|| drop(world.retro(line).ok()))).collect()));
    }
}
