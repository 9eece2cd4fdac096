//! Each mistake gets its cause and the next step, loses nothing and makes no score.

use serde_json::json;

use retro_test_support::*;

fn without_engine(world: &World, line: &str) -> Ran {
    let socket = format!("unix://{}", world.path("absent.sock").display());
    Ran::of(world.retro_command(line).env("DOCKER_HOST", socket).spawn().unwrap())
}

#[test]
fn repositories_that_cannot_make_tasks() {
    let world = World::empty();
    world.retro("benchmark repo absent").fails("absent does not exist", "git repository");
    world.write("plain/file", "");
    world.retro("benchmark repo plain").fails("is not in a git repository", "name the folder");
    world.retro("benchmark repo calc").fails("has no commits", "check out a branch");
    world.commit("Start", &[("calc.py", BUGGY)]);
    world.commit("Make add return the sum", &[("calc.py", FIXED)]);
    without_engine(&world, "benchmark repo calc --agent noop")
        .fails("has no tests of a known runner", "code and its tests");
    world.run("--agent noop").fails("has no tasks", "taskset show");
}

#[test]
fn images_that_cannot_be_used() {
    let world = World::with_task();
    // The registry is a listener of our own, which hangs up.
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let absent = format!("{}/absent:1", registry.local_addr().unwrap());
    std::thread::spawn(move || registry.incoming().for_each(drop));
    world.retro(&format!("benchmark repo calc --base-image {absent}")).fails("cannot pull it", "docker images");
    assert_eq!(list(&world.show()["tasks"]).len(), 1);

    world.write("image/Dockerfile", format!("FROM {}\nENV PATH=/nowhere\n", *IMAGE));
    docker(&["build", "-q", "-t", "retro-pytest:no-python", world.path("image").to_str().unwrap()]);
    world.retro("benchmark repo calc --base-image retro-pytest:no-python").fails("cannot run pytest", "--base-image");
}

#[test]
fn no_engine_makes_attempts_invalid_until_it_is_back() {
    let world = World::with_task();
    without_engine(&world, &format!("benchmark repo calc --base-image {}", *IMAGE))
        .fails("cannot reach Docker", "start Docker");
    let line = format!("benchmark taskset run --name calc --agent oracle {}", world.agent("mine", SOLVE));
    without_engine(&world, &line).fails("cannot reach Docker", "start Docker");
    let report = world.report();
    for (agent, status) in list(&report["agents"]).iter().zip(["scorer_error", "harness_error"]) {
        assert_eq!((&agent["benchmark_score"], &agent["valid_coverage"]), (&json!(null), &json!(0.0)));
        assert_eq!(agent["status_counts"], json!({status: 1}));
    }
    assert_eq!(world.last_run()["counts"]["failed"], 2);
    assert_has(&world.retro("jobs status").ok().stdout, "failed: cannot reach Docker");

    let results = world.retro(&format!("{line} --json")).json();
    assert!(list(&results["agents"]).iter().all(|agent| agent["benchmark_score"] == 1.0));
    assert_eq!(without_engine(&world, &format!("{line} --json")).json(), results);
}

#[test]
fn broken_agents() {
    let world = World::with_task();
    let runner = |fields: &str| format!(r#"{{"runner": {{"kind": "process", {fields}}}}}"#);
    for (content, cause) in [
        ("{\"id\": \"x\",".to_owned(), "line 1"),
        ("{}".into(), "no `runner`"),
        (runner(r#""command": []"#), "`command` is empty"),
        (runner(r#""command": "ls -l""#), "expected a sequence"),
        (runner(r#""command": ["ls"], "timeout": 5"#), "unknown field `timeout`"),
        (r#"{"id": "../x"}"#.into(), "no leading dot"),
    ] {
        world.write("broken.json", content);
        assert_has(&world.run("--agent broken.json").fails(cause, "the smallest one").stderr, "broken.json");
    }
    world.run("--agent orcale").fails("neither a built-in agent nor a file", "oracle");
    world.write("other/twin.json", runner(r#""command": ["false"]"#));
    world
        .run(&format!("{} --agent other/twin.json", world.agent("twin", "true")))
        .fails("two different agents", "`id`");
    world.retro("benchmark taskset report --name calc").fails("has no evaluation", "taskset run");

    world.write("absent.json", runner(r#""command": ["no-such-program"]"#));
    world.run("--agent absent.json").fails("the agent did not start: no-such-program", "in the image");
    assert_eq!(world.attempt("absent")["score"], json!(null));
}

#[test]
fn unknown_names_and_settings() {
    let world = World::with_bug();
    world.retro("benchmark taskset show --name calc").fails("no taskset named calc", "retro benchmark repo");
    world.retro("benchmark taskset select --name calc --commit-repo calc").ok();
    world.retro("benchmark taskset show --name clac").fails("no taskset named clac", "its tasksets are calc");
    world.retro("benchmark taskset show --name ../calc").fails("cannot name a taskset", "letters");
    world.run("--agent noop").fails("has no build", "taskset build --name calc");
    world.run("--agent noop --seeds x").exits(2);

    world.write("calc/.retro/project.toml", "archive_root = '/elsewhere'");
    world.retro("benchmark repo calc").fails("cannot set archive_root", "config.toml");
    world.write("home/.config/retro/config.toml", "\u{feff}_version = 1\r\n[sandbox]\r\nmemory = 512\r\n");
    world.retro("doctor").fails("unknown key sandbox.memory", "did you mean sandbox.memory_mb?");
}

#[test]
fn doctor_gives_each_problem_its_fix() {
    let world = World::empty();
    let checks = world.retro("doctor --json").json();
    assert_eq!(
        list(&checks["checks"]).iter().map(|it| text(&it["name"])).collect::<Vec<_>>(),
        ["engine", "disk", "archive", "sync", "hooks", "hooks", "hooks", "capture"]
    );
    world.write("archive/store/ledger.sqlite", "not a database, but long enough to be read as one");
    let findings = without_engine(&world, "doctor").exits(1).stdout;
    assert_has(&findings, "fix: start Docker");
    assert_has(&findings, "its ledger was damaged, and is rebuilt");
}

/// The archive is copied to a small file system in a mount namespace of its own.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_makes_no_score_and_loses_nothing() {
    let world = World::with_task();
    let (small, large) = (world.agent("small", SOLVE), world.agent("large", &format!("{SOLVE}; seq 900000 > big")));
    let script = format!(
        "mkdir small && mount -t tmpfs -o size=4m tmpfs small && cp -a archive small || exit 9
         export RETRO_ROOT=small/archive
         $0 benchmark taskset run --name calc {small} >/dev/null 2>&1 || exit 8
         $0 doctor
         $0 benchmark taskset run --name calc {large}; status=$?
         rm -r archive; cp -a small/archive .; exit $status"
    );
    let ran = world.with_own_mounts(&script);
    assert_has(&ran.fails("the disk is full", "free some space").stdout, "fix: free some space");

    let scores = || list(&world.report()["agents"]).iter().map(|it| it["benchmark_score"].as_f64()).collect::<Vec<_>>();
    assert_eq!(scores(), [Some(1.0), None]);
    assert!(world.run(&format!("{small} {large}")).ok().finished_jobs().iter().all(|job| job.contains("/large/")));
    assert_eq!(scores(), [Some(1.0), Some(1.0)]);
}
