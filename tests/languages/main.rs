//! Real toolchains and installers, with a registry on loopback: `cargo test --test languages`.

mod go;
mod node;
mod python;
mod rust;

use retro_test_support::*;
use serde_json::Value;

/// Builds with `flags`, checks that the oracle passes and doing nothing fails, and returns the tasks.
#[track_caller]
fn sound_tasks(world: &World, image: &str, flags: &str) -> Vec<Value> {
    if !world.path(CONFIG).exists() {
        // To copy a toolchain's image takes longer than most of these tests.
        world.write(CONFIG, "keep_images = false");
    }
    let ran =
        world.retro(&format!("benchmark repo calc --base-image {image} --agent oracle --agent noop --json {flags}"));
    if ran.code != Some(0) {
        panic!("{}\n{}", ran.stderr, world.retro("benchmark taskset env --name calc").stdout);
    }
    let shown = ran.json();
    let scores: Vec<_> = list(&shown["results"]["agents"]).iter().map(|it| it["benchmark_score"].as_f64()).collect();
    assert_eq!(scores, [Some(1.0), Some(0.0)], "{shown:#}");
    list(&shown["taskset"]["tasks"]).to_vec()
}

fn names(tests: &Value) -> Vec<&str> {
    list(tests).iter().map(text).collect()
}
