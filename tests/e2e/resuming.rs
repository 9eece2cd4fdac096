//! Kills, interrupts, rivals and damage.

use std::collections::HashSet;
use std::fs;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use retro_test_support::*;

/// Returns the command and its container once seed 0 is done and seed 1, which takes a while, is running.
fn start_slow_run(world: &World) -> (Child, String, String) {
    let agent = world.agent("slow", &format!("{SOLVE}; [ $RETRO_SEED = 0 ] || exec sleep 4"));
    let line = format!("benchmark taskset run --name calc {agent} --seeds 0,1 -j 1");
    let child = world.start(&line);
    let is_sleeping = |container: &String| {
        let processes = world.command("docker").args(["top", container, "-o", "pid,comm"]).output().unwrap();
        String::from_utf8_lossy(&processes.stdout).contains("sleep")
    };
    let container = wait_for(|| world.live_containers().into_iter().find(is_sleeping));
    (child, line, container)
}

fn agent_jobs(ran: &Ran) -> Vec<&str> {
    ran.finished_jobs().into_iter().filter(|job| job.starts_with("agent/")).collect()
}

#[test]
fn after_a_kill_the_same_command_does_only_what_is_left_and_removes_its_containers() {
    let world = World::with_task();
    let (mut child, line, container) = start_slow_run(&world);
    assert_eq!(world.last_run()["state"], "running");
    let bystander = docker(&["create", "--label", "retro.archive=another", "--label", "retro.owner=x", &IMAGE, "true"]);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(world.last_run()["state"], "killed");

    let resumed = world.retro(&line).ok();
    assert!(matches!(agent_jobs(&resumed)[..], [job] if job.ends_with("seed-1")), "{}", resumed.stderr);
    assert_eq!(world.report()["agents"][0]["scored_attempts"], 2);
    assert_eq!(docker(&["ps", "-aq", "--filter", &format!("id={container}")]), "");
    docker(&["rm", &bystander]);
}

#[test]
fn kills_at_any_moment_repeat_no_finished_job() {
    let world = World::with_bug();
    world.commit_fix(&[]);
    let agent = world.agent("mine", &format!("{SOLVE}; echo $RETRO_SEED > seed"));
    let line = format!("benchmark repo calc --base-image {} {agent} --seeds 0,1,2", *IMAGE);
    let mut finished = HashSet::new();
    for round in 0.. {
        let mut child = world.start(&line);
        std::thread::sleep(std::time::Duration::from_millis(5 + 40 * round * round));
        child.kill().unwrap();
        let ran = Ran::of(child);
        assert!(ran.finished_jobs().into_iter().all(|job| finished.insert(job.to_owned())), "{}", ran.stderr);
        if ran.code.is_some() {
            ran.ok();
            break;
        }
    }
    assert_eq!(world.report()["agents"][0]["tasks"][0]["scores"], serde_json::json!([1.0, 1.0, 1.0]));
}

#[test]
fn an_interrupt_keeps_what_finished_and_caches_nothing_else() {
    let world = World::with_task();
    let (child, line, container) = start_slow_run(&world);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_has(&Ran::of(child).exits(130).stderr, "Finished work is kept");
    assert_eq!(docker(&["ps", "-aq", "--filter", &format!("id={container}")]), "");
    assert_eq!(world.last_run()["state"], "interrupted");
    assert!(world.report()["agents"][0]["status_counts"]["not_run"].as_u64() >= Some(1));
    assert!(matches!(agent_jobs(&world.retro(&line).ok())[..], [job] if job.ends_with("seed-1")));
}

#[test]
fn a_second_process_waits_for_the_first_instead_of_repeating_it() {
    let world = World::with_task();
    let (first, line, _) = start_slow_run(&world);
    let second = world.retro(&line).ok();
    assert_eq!((agent_jobs(&Ran::of(first).ok()).len(), agent_jobs(&second).len()), (2, 0));
    assert_eq!(world.report()["agents"][0]["benchmark_score"], 1.0);
}

#[test]
fn a_container_that_is_killed_from_outside_makes_no_zero() {
    let world = World::with_task();
    let (child, _, container) = start_slow_run(&world);
    docker(&["kill", &container]);
    assert_has(&Ran::of(child).ok().stderr, "will be tried again");
    assert_eq!(world.report()["agents"][0]["benchmark_score"], 1.0);
}

#[test]
fn damaged_objects_are_rebuilt() {
    let world = World::with_task();
    for (index, object) in files_in(&world.path("archive/store/objects")).into_iter().enumerate() {
        let content = fs::read(&object).unwrap();
        fs::write(object, if index % 2 == 0 { content[..content.len() / 2].to_vec() } else { b"altered".into() })
            .unwrap();
    }
    assert_has(&world.assert_scores(&[("honest", SOLVE, 1.0)]).stderr, "A stored object is damaged");
}

#[test]
fn tasks_and_attempts_survive_the_loss_of_the_ledger() {
    let world = World::with_task();
    world.assert_scores(&[("honest", SOLVE, 1.0)]);
    world.write("archive/store/ledger.sqlite", "not a database, but long enough to be read as one");
    assert_eq!(world.build().ok().finished_jobs(), [""; 0]);
    assert_eq!(world.assert_scores(&[("honest", SOLVE, 1.0)]).finished_jobs(), [""; 0]);
}
