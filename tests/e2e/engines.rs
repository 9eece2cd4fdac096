//! Engines as they come: faults 23, 25, 27 and 28. Fault 24 is a unit test of the layers.

use retro_test_support::*;
use serde_json::json;

fn with_fix() -> World {
    let world = World::with_bug();
    world.commit_fix(&[]);
    world
}

#[test]
fn the_active_context_leads_to_a_remote_engine() {
    let (world, engine) = (with_fix(), FakeEngine::start(|_, _| None));
    let without_host = |program: &std::ffi::OsStr, line: &str| {
        succeed(world.command(program).env_remove("DOCKER_HOST").args(line.split(' ')))
    };
    without_host("docker".as_ref(), &format!("context create far --docker host={}", engine.url));
    without_host("docker".as_ref(), "context use far");
    assert_has(&without_host(RETRO.as_ref(), "doctor"), &engine.url);
    let agent = world.agent("honest", SOLVE);
    let shown = without_host(RETRO.as_ref(), &format!("benchmark repo calc --base-image {} {agent} --json", *IMAGE));
    assert_has(&shown, "\"benchmark_score\": 1.0");
    assert!(engine.requests().iter().any(|request| request.contains("/attach")));
}

#[test]
fn an_unknown_state_does_not_stop_the_clean_up() {
    let listed =
        json!([{"Id": "left-behind", "State": "stopping-soon", "Novel": 1, "Labels": {"retro.owner": "dead"}}]);
    let engine = FakeEngine::start(move |method, path| match method {
        "GET" if path.contains("/containers/json") => Some((200, listed.clone())),
        "DELETE" if path.contains("left-behind") => Some((200, json!({}))),
        _ => None,
    });
    let world = World::empty();
    world.set("DOCKER_HOST", &engine.url);
    assert_has(&world.retro("doctor").ok().stdout, "removed 1 container");
    assert!(engine.requests().iter().any(|it| it.starts_with("DELETE") && it.contains("left-behind")));
}

#[test]
fn an_image_of_another_platform_is_reported() {
    let version = json!({"ApiVersion": docker(&["version", "--format", "{{.Server.APIVersion}}"]), "Os": "linux", "Arch": "riscv64"});
    let (world, engine) =
        (with_fix(), FakeEngine::start(move |_, path| path.ends_with("/version").then(|| (200, version.clone()))));
    world.set("DOCKER_HOST", &engine.url);
    assert_has(&world.build().ok().stderr, "run in emulation: the image is linux/");
}

#[test]
fn requests_carry_a_version_that_the_engine_supports() {
    for (least, most, expected) in
        [("1.12", "1.41", Some("/v1.41/")), ("1.44", "1.44", Some("/v1.44/")), ("9.0", "9.1", None)]
    {
        let engine =
            FakeEngine::start(move |_, path| match path.strip_prefix("/v").and_then(|it| it.split_once('/')) {
                Some((version, _)) if !(least..=most).contains(&version) => {
                    Some((400, json!({"message": format!("client version {version} is not supported")})))
                }
                _ if path.ends_with("/version") => Some((200, json!({"ApiVersion": most, "MinAPIVersion": least}))),
                _ => None,
            });
        let world = World::empty();
        world.set("DOCKER_HOST", &engine.url);
        let ran = world.retro("doctor");
        match expected {
            Some(prefix) => {
                assert!(engine.requests().contains(&format!("GET {prefix}info")), "{:?}", engine.requests())
            }
            None => assert_has(&ran.exits(1).stdout, "is not supported"),
        }
    }
}
