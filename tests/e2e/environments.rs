//! The sources of an environment, other than installs.

use std::os::unix::fs::PermissionsExt;

use retro_test_support::*;
use serde_json::{Value, json};

/// Passes only where something has left a mark.
const NEEDS_MARK: &str = "from calc import add\nopen('mark')\n\n\ndef test_add():\n    assert add(2, 3) == 5\n";

fn image_id() -> String {
    docker(&["inspect", "--format", "{{.Id}}", &IMAGE])
}

fn config() -> Value {
    json!({"workdir": "/work/app", "image": image_id(), "setup": [["touch", "/work/app/mark"]], "smoke": [["ls", "mark"]]})
}

/// Returns the base.
fn needing_mark(files: &[(&str, &str)]) -> (World, String) {
    let world = World::with_bug();
    let base = world.commit("Describe the environment", files);
    world.commit_fix(&[("tests/test_add.py", NEEDS_MARK)]);
    (world, base)
}

#[track_caller]
fn assert_comes_from(world: &World, flags: &str, source: &str) {
    let shown = world.retro(&format!("benchmark repo calc --agent oracle --json {flags}")).json();
    assert_eq!(shown["results"]["agents"][0]["benchmark_score"], 1.0);
    let groups = world.retro("benchmark taskset env --name calc --json").json();
    assert_eq!(list(&groups["groups"][0]["trials"]).last().unwrap()["source"], source, "{groups:#}");
}

#[test]
fn a_config_comes_first_and_select_keeps_it_for_build() {
    let (world, _) = needing_mark(&[]);
    world.write("env.json", config().to_string());
    world.retro("benchmark taskset select --name calc --commit-repo calc --environment-config env.json").ok();
    world.retro("benchmark taskset build --name calc").ok();
    world.assert_scores(&[("sees_setup", &format!("test -e /work/app/mark && {SOLVE}"), 1.0)]);
    assert_comes_from(&world, &format!("--environment-config env.json --base-image {}", *IMAGE), "explicit");
}

#[test]
fn a_bad_config_is_refused_with_its_cause() {
    let (world, _) = needing_mark(&[]);
    let build = "benchmark repo calc --environment-config env.json";
    for (key, value, cause) in [
        ("image", json!(*IMAGE), "is not pinned"),
        ("env", json!({"Api_Key": "x"}), "Api_Key is a secret"),
        ("smoke", json!([]), "no `smoke`"),
        ("workdir", json!("/usr"), "path of its own"),
        ("setpu", json!([]), "unknown field `setpu`"),
    ] {
        let mut config = config();
        config[key] = value;
        world.write("env.json", config.to_string());
        world.retro(build).fails(cause, "taskset env --write");
    }
    world.write("env.json", config().to_string().replace(r#"["ls","mark"]"#, r#"["ls","absent"]"#));
    world.retro(build).fails("on the base, a smoke command failed: ls: cannot access 'absent'", "taskset env");
    world.write("calc/env.json", config().to_string());
    world.retro("benchmark repo calc --environment-config calc/env.json").fails("inside the repository", "move it out");
}

#[test]
fn an_environment_file_is_matched_by_base_and_nothing_else_is_tried() {
    let (world, base) = needing_mark(&[]);
    let mut record = config();
    record["validated"] = json!({"base": true, "outcome": true, "runs": 2});
    record["base_sha"] = json!("0".repeat(40));
    let flags = format!("--environment-file envs.json --base-image {}", *IMAGE);
    world.write("envs.json", record.to_string());
    world.retro(&format!("benchmark repo calc {flags}")).fails(&format!("no record for {base}"), "");
    record["base_sha"] = json!(base);
    world.write("envs.json", json!([record, record]).to_string());
    world.retro(&format!("benchmark repo calc {flags}")).fails("two records for the base", "correct it");
    world.write("envs.json", json!({"environments": [record]}).to_string());
    assert_comes_from(&world, &flags, "explicit");
}

#[test]
fn a_dev_container_is_built_offline_unless_both_network_flags_are_given() {
    let container = r#"{ // With a comment.
        "build": {"dockerfile": "Dockerfile", "context": ".."},
        "customizations": {"retro-task-scorer": {"setup": [["cp", "/mark", "."]], "smoke": [["true"]],}}}"#;
    // The time keeps the builder from answering out of its cache.
    let step = format!("test -e /sys/class/net/eth0 # {:?}", std::time::SystemTime::now());
    let dockerfile = format!("FROM {}\nCOPY pyproject.toml /mark\nRUN {step}", *IMAGE);
    let (world, _) =
        needing_mark(&[(".devcontainer/devcontainer.json", container), (".devcontainer/Dockerfile", &dockerfile)]);
    let base_image = format!("--base-image {}", *IMAGE);
    let build = format!("benchmark repo calc {base_image} --build-network-allowlist example.com");
    world.retro(&build).exits(1);
    assert_has(&world.show().to_string(), "the Dockerfile's build failed, with no network");
    world
        .retro(&format!("benchmark repo calc {base_image} --build-network-name x"))
        .fails("no network by itself", "allowlist");

    let network = docker(&["network", "create", "--internal", &format!("retro-test-{}", std::process::id())]);
    let ran = world.retro(&format!("{build} --build-network-name {network}"));
    docker(&["network", "rm", &network]);
    ran.ok();
    assert_comes_from(&world, &base_image, "project_container");
}

#[test]
fn a_workflows_steps_run_on_the_ci_image() {
    let steps = "jobs:\n  test:\n    env: {NAME: mark}\n    steps:\n      - uses: actions/checkout@v4\n      \
                 - run: pip install -e .\n      - run: touch $NAME\n      - run: python3 -m pytest\n";
    let (world, _) = needing_mark(&[(".github/workflows/ci.yml", steps)]);
    assert_comes_from(&world, &format!("--ci-base-image {}", *IMAGE), "ci_derived");
}

#[test]
fn repolaunch_gets_a_copy_of_the_base() {
    let (world, base) = needing_mark(&[]);
    let checks = format!("[ $1 = resolve-environment ] && [ $5 = {base} ] && grep -q 'a - b' $3/{CALC}");
    world.write("launch", format!("#!/bin/sh\n{checks} && echo '{}' > $7\n", config()));
    std::fs::set_permissions(world.path("launch"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_comes_from(&world, "--repolaunch-bin launch", "repolaunch");
    world.retro("benchmark repo calc --repolaunch-bin sh").fails("cannot read sh", "the program's path");
}

#[test]
fn the_default_image_follows_the_repositorys_own_files() {
    let world = World::with_bug();
    world.commit_fix(&[(".python-version", "3.10.4\r\n")]);
    // The engine would ask a registry for it, so this one is told that there is none.
    let engine =
        FakeEngine::start(|_, path| path.contains("/images/").then(|| (404, json!({"message": "no registry"}))));
    world.set("DOCKER_HOST", &engine.url);
    world.retro("benchmark repo calc").fails("python:3.10.4", "--base-image");
}
