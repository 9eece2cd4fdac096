//! Each outage is named and waited out, and changes no score.

use std::io::{BufRead, BufReader};
use std::process::Child;

use retro_test_support::*;
use serde_json::json;

fn run_step(agent: &str) -> String {
    format!(
        "[steps.run]\ndo = 'run'\ntaskset = 'calc'\nagents = '{agent}.json'\nseeds = [0, 1]\n[steps.report]\ndo = 'report'\ntaskset = 'calc'\n"
    )
}

/// Waits until the batch says that it is waiting, mends the outage, and checks how the batch ends.
fn mend(world: &World, mut child: Child, cause: &str, mend: impl FnOnce()) {
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_has(&said.find(|line| line.contains("after an outage")).expect("it waits"), cause);
    assert_has(text(&world.last_run()["paused_by"]), cause);
    mend();
    let rest = Vec::from_iter(said).join("\n");
    assert!(child.wait().unwrap().success(), "{rest}");
    let run = world.last_run();
    assert_eq!((&run["state"], &run["failures"]), (&json!("finished"), &json!([])));
    assert_eq!(world.report()["agents"][0]["tasks"][0]["scores"], json!([1.0, 1.0]));
    assert!(world.retro("jobs retro --json").json()["stats"]["total_retries"].as_u64() > Some(0));
    assert_eq!(world.containers(), "");
}

#[test]
fn the_engine_goes_away() {
    let (world, engine) = (World::with_task(), FakeEngine::start(|_, _| None));
    world.agent("slow", &format!("sleep 2; {SOLVE}"));
    world.write("night.toml", run_step("slow"));
    world.set("DOCKER_HOST", &engine.url);
    let child = world.start(NIGHT);
    wait_for(|| world.live_containers().pop());
    engine.set_away(true);
    mend(&world, child, &format!("Docker at {}", engine.url), || engine.set_away(false));
}

#[test]
fn the_provider_goes_down() {
    let world = World::with_task();
    let model = world.dollar_a_reply();
    model.rescript(|_| Reply::Error(529, "overloaded_error", "Overloaded".into()));
    world.caller("mine", &["own"], "assert ask()[0] == 200; solve()");
    world.write("night.toml", run_step("mine"));
    mend(&world, world.start(NIGHT), "Overloaded", || model.rescript(|_| Reply::Says("Hello.".into())));
}

#[test]
fn when_patience_ends_the_report_is_made_of_what_there_is_and_a_failed_command_has_run_once() {
    let world = World::with_task();
    world.dollar_a_reply().rescript(|_| Reply::Error(503, "api_error", "Down".into()));
    world.caller("mine", &["own"], "ask()");
    world.write(
        "night.toml",
        format!("patience = '1s'\n{}[steps.bad]\ncommand = 'echo once >> bad; false'", run_step("mine")),
    );
    assert_eq!(
        statuses(&world.retro("jobs run night.toml --json").exits(1)),
        "run failed, report completed, bad failed"
    );
    assert_eq!((&world.report()["agents"][0]["scored_attempts"], &*world.read("bad")), (&json!(0), "once\n"));
}

#[test]
fn an_outage_that_always_strikes_in_mid_attempt_is_not_paid_for_all_night() {
    let world = World::with_task();
    let model = world.dollar_a_reply();
    model.rescript(|it| {
        if it.mentions("second") { Reply::Error(503, "api_error", "Down".into()) } else { Reply::Says("Hi".into()) }
    });
    world.caller("mine", &["own"], "ask(); ask(user='second')");
    assert_has(&world.batch(&run_step("mine").replace("[0, 1]", "0")).exits(1).stdout, "It has spent $12.00");
}

#[test]
fn the_disk_fills() {
    let world = World::with_task();
    world.agent("large", &format!("{SOLVE}; head -c 3000000 /dev/urandom > noise"));
    world.write("night.toml", run_step("large"));
    let script = "set -e; mkdir small; mount -t tmpfs -o size=64m tmpfs small; cp -a archive small/
        export RETRO_ROOT=$PWD/small/archive
        head -c $(($(df -B1 --output=avail small | tail -1) - 2000000)) /dev/zero > small/filler
        $0 jobs run night.toml 2> said & batch=$!
        until grep -q 'after an outage' said; do kill -0 $batch; sleep 0.1; done
        rm small/filler; wait $batch; $0 cache verify; rm -r archive; cp -a small/archive .";
    let ran = world.with_own_mounts(script);
    assert_eq!(ran.code, Some(0), "{}{}", ran.stderr, world.read("said"));
    assert_has(&world.read("said"), "the disk is full");
    assert_eq!(world.report()["agents"][0]["tasks"][0]["scores"], json!([1.0, 1.0]));
    assert_eq!(world.last_run()["state"], "finished");
}
