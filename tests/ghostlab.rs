//! The real Ghostlab, over a stand-in for OpenShell.
//!
//! It needs Python with pip, to install it: `cargo test --test ghostlab`.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, io, thread};

use retro_test_support::*;
use serde_json::{Value, json};

const THROUGH: &str = "--ghostlab-bin ghostlab";

/// Runs `agents` natively and then through Ghostlab. Returns the scores, which must be the same.
fn both_ways(world: &World, agents: &str) -> Value {
    world.run(agents).ok();
    let native = world.scores();
    world.install(&GHOSTLAB);
    let through = world.run(&format!("{agents} {THROUGH}")).ok();
    assert!(through.finished_jobs().iter().any(|job| job.starts_with("agent/")), "{}", through.stderr);
    assert_eq!(world.scores(), native);
    native
}

#[test]
fn a_task_built_by_execution_scores_the_same_however_its_agent_ends() {
    let world = World::with_bug();
    world.commit("Keep the sign apart", &[("src/calc/build/sign.py", "SIGN = -1\n"), ("dist/notes.txt", "Tracked")]);
    let test = "def test_sign():\n    from calc.build.sign import SIGN\n    assert SIGN == 1\n";
    world.commit("Make the sign positive", &[("src/calc/build/sign.py", "SIGN = 1\n"), ("tests/test_sign.py", test)]);
    world.build().ok();
    let solve = "grep -q positive && test $RETRO_SEED = 0 && sed -i s/-1/+1/ src/calc/build/sign.py";
    let agents = [
        ("solves", format!("{solve}; git status --short")),
        ("pleads", "echo 'sandbox_error: disk quota, rate limit' >&2; exit 125".into()),
        ("overruns", format!("{solve}; sleep 30; git checkout .")),
        ("breaks", format!("{solve}; sed -i 's/2 \\*/3 */' {CALC}")),
        ("destroys", "rm -rf /sandbox/repo; kill -9 -1".into()),
    ];
    let flags = Vec::from_iter(agents.iter().map(|(id, script)| world.agent(id, script))).join(" ") + " --timeout 3";
    let expected = json!({"solves": [1.0], "pleads": [0.0], "overruns": [1.0], "breaks": [0.0], "destroys": [0.0]});
    assert_eq!(both_ways(&world, &flags), expected);

    assert_eq!(world.attempt("overruns")["artifact_run"], json!({"ending": "timed_out"}));
    assert_eq!(world.attempt("pleads")["artifact_run"]["exit_code"], 125);
    assert_eq!(world.attempt_file("solves", "stdout.txt"), " M src/calc/build/sign.py\n");
    assert_eq!(world.attempt_file("solves", "diff.patch").matches("diff --git").count(), 1);
    assert_eq!(world.run(&format!("{flags} {THROUGH}")).ok().finished_jobs(), [""; 0]);
}

#[test]
fn agents_build_a_task_through_it_and_it_scores_the_published_package() {
    let world = World::with_untested_fix();
    world.install(&GHOSTLAB);
    world.author(["", "timed fragile", ""], THROUGH).ok();
    let (slow, peek) = (
        format!("{SOLVE}; echo '# sleep' >> {CALC}"),
        format!("{SOLVE}; echo 'open(\"/fixtures/cases.json\")' >> {CALC}"),
    );
    let agents = format!("--agent oracle --agent noop {} {}", world.agent("slow", &slow), world.agent("peeks", &peek));
    assert_eq!(both_ways(&world, &agents), json!({"oracle": [1.0], "noop": [0.0], "slow": [0.9], "peeks": [0.0]}));

    let marks = |id, mark| world.agent(id, &format!("echo '# {mark}' >> {CALC}"));
    world.run(&format!("{} {} {THROUGH}", marks("trips", "Trip"), marks("stalls", "Stall"))).exits(1);
    assert_eq!(["trips", "stalls"].map(|id| world.attempt(id)["status"].take()), ["scorer_error", "scorer_timeout"]);

    // Ghostlab refuses a package whose hash is not the one that it computes.
    let task = format!("archive/benchmarks/calc/task-scorer/tasks/{}", text(&world.show()["tasks"][0]["task_id"]));
    let line = format!(
        "scorer-run --task {task}/public/task.json --scorer {task}/private/scorer/scorer.json --candidate calc --output out/report.json"
    );
    Ran::of(world.command("ghostlab").args(line.split(' ')).spawn().unwrap()).ok();
    let report: Value = serde_json::from_str(&world.read("out/report.json")).unwrap();
    assert_eq!(
        json!([report["score_total"], report["scorer_package_sha256"]]),
        json!([1.0, world.attempt("trips")["scorer_package_sha256"]])
    );
}

#[test]
fn a_cli_reaches_its_model_by_its_provider_and_its_tokens_are_read_from_its_output() {
    let world = World::with_task();
    world.install_clis();
    world.install(&GHOSTLAB);
    world.set("PROVIDER", "scripted");
    for (backend, name) in [("claude", "claude-sonnet-4-6"), ("codex", "gpt-5.5"), ("copilot", "gpt-4.1")] {
        let model = Model::start(|request| match request.turn() {
            0 => request.run_once("touch step"),
            _ => Reply::Error(401, "authentication_error", "Wrong key".into()),
        });
        world.connect(&model);
        world.set("MODEL", name);
        let definition =
            json!({"runtime": {"backend": backend, "model": "${MODEL}"}, "sandbox": {"providers": ["${PROVIDER}"]}});
        let flags = format!("{} {THROUGH}", world.define(backend, &definition));
        assert_has(
            &world.run(&format!("{flags} --timeout {}", if backend == "claude" { 6 } else { 60 })).exits(1).stderr,
            "could not use its model",
        );
        assert_eq!(world.attempt(backend)["status"], "model_unavailable");

        let model = Model::running(SOLVE);
        world.connect(&model);
        world.run(&flags).ok();
        let attempt = world.attempt(backend);
        assert_eq!(attempt["score"], 1.0, "{attempt:#}");
        assert!(model.requests().iter().all(|request| request.headers.values().any(|value| value.ends_with(KEY))));
        if backend == "copilot" {
            assert_eq!(attempt["tokens"], Value::Null);
            world.run(&format!("{flags} --seeds 1 --max-cost 5")).fails("that cap cannot be kept", "leave out");
        } else {
            assert_eq!(Tokens::of(&attempt["tokens"]), model.served(), "{backend}");
            assert_has(&world.run(&format!("{flags} --seeds 1 --max-cost 0.000001")).stderr, "reached its cap");
        }
    }
}

/// A socket of Docker's that any user may use, inside the world's private folder.
fn open_socket(world: &World) -> String {
    let (path, engine) =
        (world.path("docker.sock"), ENDPOINT.strip_prefix("unix://").expect("this test needs a local Docker"));
    let listener = UnixListener::bind(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
    fs::set_permissions(world.path(""), fs::Permissions::from_mode(0o700)).unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = UnixStream::connect(engine).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Write)));
            }
        }
    });
    path.display().to_string()
}

#[test]
fn in_a_container_it_reaches_only_what_is_granted() {
    let world = World::with_task();
    let copy = format!(
        "mkdir context && cp -R {}/../python/lib/python3*/site-packages context && cp -L {0}/openshell $(command -v docker) context",
        *GHOSTLAB
    );
    succeed(world.command("sh").args(["-c", &copy]));
    world.write(
        "context/ghostlab",
        "#!/bin/sh\nPYTHONPATH=/opt/ghostlab/site-packages exec python3 -m rehearsal \"$@\"\n",
    );
    let steps =
        "COPY . /opt/ghostlab\nRUN chmod -R a+rx /opt/ghostlab\nENV PATH=/opt/ghostlab:$PATH\nLABEL retro.archive=none";
    world.write("context/Dockerfile", format!("FROM {}\n{steps}\n", *IMAGE));
    docker(&["build", "-q", "--network", "none", "-t", "retro-ghostlab:test", world.path("context").to_str().unwrap()]);

    let flags = format!("{} --agent noop --ghostlab-image retro-ghostlab:test", world.agent("solver", SOLVE));
    world.run(&flags).fails("Ghostlab failed", "openshell status");
    assert_eq!(world.attempt("solver")["score"], Value::Null);
    world.run(&format!("{flags} --ghostlab-mount {}:/var/run/docker.sock", open_socket(&world))).ok();
    assert_eq!(world.scores(), json!({"solver": [1.0], "noop": [0.0]}));
    assert_eq!(world.attempt_file("solver", "diff.patch").matches("diff --git").count(), 1);
}

#[test]
fn a_program_that_is_not_ghostlab_is_refused() {
    let world = World::with_task();
    world.run("--agent noop --ghostlab-bin ./absent").fails("cannot start", "pip install ghostlab");
    world.run("--agent noop --ghostlab-bin true").fails("did not give its version", "version 0.4");
}
