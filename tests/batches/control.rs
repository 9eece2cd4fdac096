//! Detaching, watching, stopping and resuming.

use std::fs;

use retro_test_support::*;

fn wait_until_command_is_gone(world: &World) {
    let stat = format!("/proc/{}/stat", world.read("pid").trim());
    wait_for(|| fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z")).then_some(()));
}

#[test]
fn a_detached_batch_is_checked_first_and_can_be_watched() {
    let world = World::empty();
    world.write("night.toml", "[steps.a]\ncommand = 'x'\nneeds = 'b'");
    world.retro("jobs run night.toml --detach").fails("there is no step b", "a?");
    world.write(
        "night.toml",
        "[steps.a]\ncommand = 'echo early; until [ -e go ]; do sleep 0.05; done; sleep 1; echo late'",
    );
    assert_eq!(world.retro("jobs run night.toml --detach").ok().stdout, "1\n");
    assert_eq!(world.last_run()["state"], "running");

    let mut terminal = world.command("script");
    let watch = terminal
        .args(["-qec", &format!("{} jobs watch", RETRO.display()), "/dev/null"])
        .env("TERM", "xterm")
        .spawn()
        .unwrap();
    let logs = world.start("jobs logs 1 a --follow");
    world.write("go", "");
    let screen = Ran::of(watch).ok().stdout;
    assert_has(&screen, "Run 1 is running command/night/a");
    assert_has(&screen, "1 stage completed");
    let logs = Ran::of(logs).ok().stdout;
    assert_eq!([logs.matches("early").count(), logs.matches("late").count()], [1, 1], "{logs}");
    wait_for(|| world.read("archive/runs/1/logs/retro.txt").contains("1 completed").then_some(()));

    fs::remove_file(world.path("go")).unwrap();
    world.retro("jobs run night.toml --detach").ok();
    wait_for(|| world.last_run()["time_left_ms"].as_u64());
    assert_has(&world.retro("jobs cancel").ok().stdout, "Run 2 is cancelled");
}

#[test]
fn cancel_and_kill_end_the_commands_and_resume_does_what_is_left() {
    for is_killed in [false, true] {
        let world = World::empty();
        let mut child = world.start_waiting("[steps.first]\ncommand = 'echo once >> first'");
        world.retro("jobs resume 1").fails("run 1 is live", "jobs watch 1");
        if is_killed {
            child.kill().unwrap();
        } else {
            world.retro("jobs cancel 1").ok();
        }
        assert_eq!(Ran::of(child).code, (!is_killed).then_some(130));
        assert_eq!(world.last_run()["state"], if is_killed { "killed" } else { "cancelled" });
        wait_until_command_is_gone(&world);

        world.write("go", "");
        let mut elsewhere = world.retro_command("jobs resume --json");
        let resumed = Ran::of(elsewhere.current_dir(world.path("calc")).spawn().unwrap()).ok();
        assert_eq!((&*statuses(&resumed), &*world.read("first")), ("first completed, wait completed", "once\n"));
    }
}

#[test]
fn the_deadline_stops_the_batch() {
    let world = World::empty();
    Ran::of(world.start_waiting("deadline = '3s'")).fails("the deadline has passed", "retro jobs resume 1");
    wait_until_command_is_gone(&world);
    let retro = world.retro("jobs retro --json").json();
    assert_eq!([&retro["state"], &retro["stages"][0]["status"]], ["interrupted"; 2]);
}

#[test]
fn two_processes_run_a_command_once() {
    let world = World::empty();
    let steps =
        (0..30).map(|n| format!("[steps.s{n}]\ncommand = 'echo {n} >> ran; sleep 0.02; touch {n}'\noutputs = '{n}'\n"));
    world.write("night.toml", steps.collect::<String>());
    [world.start(NIGHT), world.start(NIGHT)].into_iter().for_each(|child| drop(Ran::of(child).ok()));
    assert_eq!(world.read("ran").lines().count(), 30);
}

#[test]
fn any_command_can_be_resumed() {
    let world = World::empty();
    world.retro("sync").ok();
    assert_has(&world.retro("jobs resume 1").ok().stdout, "0 new");
    world.retro("jobs resume 1 --detach").fails("is no batch", "retro sync");
    world.retro("jobs logs 9").fails("there is no run 9", "jobs status");
}

#[test]
fn a_live_run_outlives_its_ledger() {
    let world = World::empty();
    let child = world.start_waiting("");
    fs::remove_file(world.path("archive/store/ledger.sqlite")).unwrap();
    wait_for(|| world.retro("jobs status").ok().stdout.contains("running").then_some(()));
    world.retro("jobs cancel 1").ok();
    Ran::of(child).exits(130);
}
