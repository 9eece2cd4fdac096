use crate::*;

/// Stops it even if the test fails.
struct Daemon<'a>(&'a World);

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        self.0.retro("--down --dir calc");
    }
}

#[test]
fn it_waits_for_enough_rounds_reports_its_state_and_stops_by_its_lock() {
    let world = project();
    let status = || world.retro("playbook status --dir calc --json").json();
    world.write("calc/retro_config.yaml", "daemon:\n  poll_interval: 0.1\n  min_rounds: 3\n");
    world.retro("--up --dir calc").fails("is not set up", "");
    let model = with_parrot(&world);
    model.rescript(|_| Reply::Error(401, "auth", "Bad key".into()));
    let log = corrected(&world, "a", "use tabs").save(&world);

    // A pid that is left over is this test's own, which a signal would end.
    world.write("calc/.retro.pid", std::process::id().to_string());
    assert_has(&world.retro("--down --dir calc").ok().stdout, "No daemon was running");
    let (pid, _daemon) = (world.retro("--up --dir calc --json").json()["pid"].take(), Daemon(&world));
    world.retro("--up --dir calc").fails("running in", "playbook down");
    wait_for(|| status()["polled_at"].as_str().map(drop));
    assert_eq!((&status()["pid"], model.requests().len()), (&pid, 0));

    log.user("Thanks").save(&world);
    assert_has(&wait_for(|| status()["error"].as_str().map(String::from)), "Bad key");
    model.rescript(parrot);
    wait_for(|| status()["updated_at"].as_str().map(drop));
    assert_has(&world.read("calc/CLAUDE.md"), "use tabs");
    assert_has(&world.read("calc/.retro/daemon.log"), "+ ADD to CODING_PATTERNS: use tabs");

    assert_has(&world.retro("--down --dir calc").ok().stdout, "has stopped");
    assert_eq!((&status()["is_running"], world.path("calc/.retro.pid").exists()), (&json!(false), false));
}
