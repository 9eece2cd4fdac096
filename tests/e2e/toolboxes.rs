//! How an agent's own tools reach its sandbox, and what its identity covers.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use retro_test_support::*;
use serde_json::{Value, json};

fn agents_run(ran: &Ran) -> usize {
    ran.finished_jobs().iter().filter(|job| job.starts_with("agent/")).count()
}

fn with_dockerfile(world: &World, dockerfile: &str) -> String {
    world.write("runtime/Dockerfile", dockerfile.replace("BASE", text(&world.show()["tasks"][0]["image"])));
    let runner = json!({"kind": "process", "command": ["sh", "/opt/tool"]});
    world.define("mine", &json!({"runner": runner, "sandbox": {"image": "runtime/Dockerfile"}}))
}

/// A program for Linux that says a version and can do nothing else, as a stand-in for a CLI's build.
fn program_saying(world: &World, name: &str, version: &str) -> Vec<u8> {
    let source = format!(
        r#"fn main() {{ if std::env::args().any(|it| it == "--version") {{ println!("{version}") }} else {{ std::fs::write("by-{version}", "").unwrap() }} }}"#
    );
    world.write("program.rs", source);
    fs::create_dir_all(world.path(name).parent().unwrap()).unwrap();
    let flags = ["-C", "target-feature=+crt-static", "-C", "strip=symbols", "-o"];
    succeed(Command::new("rustc").args(flags).arg(world.path(name)).arg(world.path("program.rs")));
    fs::read(world.path(name)).unwrap()
}

/// Fault 26: the base was never pushed, and is named by its id.
#[test]
fn a_dockerfile_builds_offline_on_the_tasks_image_and_its_context_is_in_the_identity() {
    let world = World::with_task();
    world.write("runtime/tool", format!("{SOLVE}; cat /built"));
    let agent = with_dockerfile(&world, "# Mine\r\nfrom BASE\r\nCOPY tool /opt/\r\nRUN ls /sys/class/net > /built\r\n");
    assert_eq!(agents_run(&world.run(&agent).ok()), 1);
    assert_eq!(
        (world.attempt("mine")["score"].clone(), world.attempt_file("mine", "stdout.txt").contains("eth0")),
        (json!(1.0), false)
    );
    assert_eq!(agents_run(&world.run(&agent).ok()), 0);
    world.write("runtime/notes/unused.txt", "");
    assert_eq!(agents_run(&world.run(&agent).ok()), 1);
}

#[test]
fn a_dockerfile_that_could_bring_in_anything_else_is_refused() {
    let world = World::with_task();
    for (dockerfile, cause) in [
        (&*format!("FROM {}\n", *IMAGE), "write FROM sha256:"),
        ("FROM BASE AS one\nFROM BASE\n", "a single stage"),
        ("FROM BASE\nCOPY --from=other /a /b\n", "--from"),
        ("FROM BASE\nADD https://example.com/a /b\n", "only files of the context"),
        ("# syntax=other/builder\nFROM BASE\n", "another builder"),
        ("FROM BASE\nRUN echo no such tool; false\n", "no such tool"),
    ] {
        assert_has(&world.run(&with_dockerfile(&world, dockerfile)).exits(1).stderr, cause);
    }
    world.retro("benchmark taskset report --name calc").fails("has no evaluation", "taskset run");

    let runner = json!({"kind": "process", "command": ["sh", "-c", SOLVE]});
    world.run(&world.define("named", &json!({"runner": runner, "sandbox": {"image": "other/image:1"}}))).ok();
    assert_eq!(world.attempt("named")["score"], 1.0);
}

#[test]
fn the_identity_covers_the_cli_its_model_its_files_and_its_limits() {
    let (world, model) = (World::with_task(), Model::running("true"));
    world.connect(&model);
    world.set("RETRO_CLAUDE_BIN", "bin/claude");
    program_saying(&world, "bin/claude", "1.0.0");
    world.write("rules.md", "Be brief.");
    let agent = |name: &str| {
        world.define("mine", &json!({"runtime": {"backend": "claude", "model": name, "instructions": ["rules.md"]}}))
    };
    let runs = |flags: &str| agents_run(&world.run(flags).ok());

    assert_eq!([runs(&agent("opus")), runs(&agent("claude-opus-5-6")), runs(&agent("sonnet"))], [1, 0, 1]);
    let agent = agent("opus");
    assert_eq!(
        ["--timeout 9", "--max-attempt-cost 9", "--max-cost 9", "--seeds 1"].map(|it| runs(&format!("{agent} {it}"))),
        [1, 1, 0, 1]
    );
    world.write("rules.md", "Be thorough.");
    assert_eq!(runs(&agent), 1);
    world.write("bin/claude", fs::read(world.path("bin/claude")).unwrap());
    assert_eq!(runs(&agent), 0);
    program_saying(&world, "bin/claude", "1.0.1");
    assert_eq!((runs(&agent), &world.attempt("mine")["cli"]["version"]), (1, &json!("1.0.1")));
    assert_has(&world.attempt_file("mine", "diff.patch"), "by-1.0.1");
}

/// Fault 15.
#[test]
fn a_cli_is_checked_before_any_attempt() {
    let (world, model) = (World::with_task(), Model::running("true"));
    world.set("PATH", "/nowhere");
    world.run("--agent codex").fails("codex is not on the PATH", "RETRO_CODEX_BIN");
    world.set("RETRO_CODEX_BIN", "bin/codex");
    program_saying(&world, "bin/codex", "no version");
    world.run("--agent codex").fails("there is no key", "OPENAI_API_KEY");
    world.connect(&model);
    let ran = world
        .run(&format!("{} --agent codex", world.agent("other", "true")))
        .fails("does not start in the image", "RETRO_CODEX_BIN");
    assert_eq!(agents_run(&ran), 0);
}

/// Fault 15.
#[test]
fn a_cli_that_cannot_run_in_a_sandbox_is_fetched_once_in_its_own_version() {
    let (world, model) = (World::with_task(), Model::running("true"));
    world.connect(&model);
    world.write("bin/opencode", "#!/bin/sh\necho 1.2.3\n");
    fs::set_permissions(world.path("bin/opencode"), Permissions::from_mode(0o755)).unwrap();
    world.set("RETRO_OPENCODE_BIN", "bin/opencode");
    program_saying(&world, "release/opencode", "1.2.3");
    succeed(world.command("tar").args(["czf", "release.tar.gz", "-C", "release", "opencode"]));

    let (mirror, release) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), fs::read(world.path("release.tar.gz")).unwrap());
    world.set("RETRO_DOWNLOAD_MIRROR", format!("http://{}", mirror.local_addr().unwrap()));
    let served_once = thread::spawn(move || {
        let (mut stream, _) = mirror.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", release.len()).unwrap();
        stream.write_all(&release).map(|()| head.join("\n")).unwrap()
    });
    world.run("--agent opencode:openai/gpt-5.4").ok();
    let request = served_once.join().unwrap();
    assert!(request.contains("/releases/download/v1.2.3/opencode-linux-") && !request.contains(KEY), "{request}");
    let results = world.run("--agent opencode:openai/gpt-5.4 --seeds 0,1 --json").json();
    assert_eq!((&results["agents"][0]["scored_attempts"], &results["halt"]), (&json!(2), &Value::Null));
    assert_has(&world.attempt_file("opencode:openai%2Fgpt-5.4", "diff.patch"), "by-1.2.3");
}
