//! Times one attempt by an instant agent, natively and with Ghostlab: `cargo bench --bench attempt`.

use retro_test_support::*;

const ROUNDS: usize = 5;

fn main() {
    let authored = World::with_untested_fix();
    authored.author([""; 3], "").ok();
    for (kind, world) in [("agents", &authored), ("execution", &World::with_task())] {
        world.install(&GHOSTLAB);
        side_by_side(&format!("a task built by {kind}, against retro through Ghostlab"), ROUNDS, |seed| {
            (attempt(world, seed, ""), attempt(world, seed, "--ghostlab-bin ghostlab"))
        });
    }
    side_by_side("a task built by agents, against Ghostlab's two commands alone", ROUNDS, |seed| {
        (attempt(&authored, 100 + seed, ""), alone(&authored, seed))
    });
}

fn attempt(world: &World, seed: usize, flags: &str) -> f64 {
    let flags = format!("{} --seeds {seed} {flags} --json", world.agent("instant", SOLVE));
    timed(|| assert_eq!(world.run(&flags).json()["agents"][0]["benchmark_score"], 1.0))
}

fn alone(world: &World, seed: usize) -> f64 {
    let task = world.show()["tasks"][0].take();
    let folder = format!("archive/benchmarks/calc/task-scorer/tasks/{}", text(&task["task_id"]));
    world.git(&["checkout", "-q", text(&task["base_sha"])]);
    let lines = [
        format!(
            "artifact-run --agent instant.json --workspace calc --prompt-file {folder}/public/prompt.txt \
             --run-dir run-{seed} --export-workspace state.tar --sandbox-image {}",
            text(&task["image"])
        ),
        format!(
            "scorer-run --task {folder}/public/task.json --scorer {folder}/private/scorer/scorer.json \
             --candidate run-{seed}/state.tar --output run-{seed}/report.json"
        ),
    ];
    let seconds =
        timed(|| lines.iter().for_each(|line| drop(succeed(world.command("ghostlab").args(line.split_whitespace())))));
    assert_has(&world.read(format!("run-{seed}/report.json")), "\"passed\": true");
    seconds
}
