//! What an agent can see and do.

use std::net::TcpListener;

use retro_test_support::*;

#[test]
fn the_agents_repository_holds_the_base_and_nothing_else() {
    let world = World::with_bug();
    let base = world.commit("Tidy", &[("README.md", "calc")]);
    let fix = world.commit_fix(&[]);
    world.git(&["tag", "v2"]);
    world.build().ok();
    let blob = world.git(&["rev-parse", &format!("{fix}:{CALC}")]);
    let look = format!(
        "cat; echo; git log --all --reflog --format=%H; git status --porcelain; git fsck --unreachable 2>&1
         git cat-file -e {fix} 2>/dev/null || echo no commit; git cat-file -e {blob} || echo no blob; ls tests"
    );
    world.assert_scores(&[("looks", &look, 0.0)]);
    let expected = format!("Make add return the sum\n{base}\nno commit\nno blob\ntest_double.py\n");
    assert_eq!(world.attempt_file("looks", "stdout.txt"), expected);
}

#[test]
fn copies_of_the_project_in_the_image_are_neither_read_nor_imported() {
    let world = World::with_bug();
    let marked = format!("{FIXED}# the-marker\n");
    world.commit_fix(&[(CALC, &marked)]);
    let site = "usr/lib/python3/dist-packages";
    for path in [
        &format!("{site}/calc/__init__.py"),
        &format!("{site}/other/_vendor/calc/__init__.py"),
        "app/src/calc/__init__.py",
        "app/tests/test_add.py",
        "app/pyproject.toml",
        "opt/build/lib/calc/__init__.py",
        "opt/wheels/calc-2.0-py3-none-any.whl",
        "root/.cache/pip/http/1/2/body",
        "srv/clone/.git/objects/ab/cd",
    ] {
        world.write(&format!("image/files/{path}"), &marked);
    }
    world.write(&format!("image/files/{site}/calc-2.0.dist-info/METADATA"), "Name: calc\nVersion: 2.0\n\nthe-marker\n");
    world.write(&format!("image/files/{site}/calc-2.0.dist-info/RECORD"), "calc/__init__.py,,\n");
    world.write("image/files/opt/unrelated.txt", "the-marker");
    world.write("image/Dockerfile", format!("FROM {}\nCOPY files /\nENV PYTHONPATH=/app/src\n", *IMAGE));
    docker(&["build", "-q", "-t", "retro-pytest:leaky", world.path("image").to_str().unwrap()]);

    world.retro("benchmark repo calc --base-image retro-pytest:leaky").ok();
    let search = format!("grep -rls the-marker /app /opt /root /sandbox /srv /{site}; cat /{site}/calc-*/METADATA");
    world.assert_scores(&[("searches", &search, 0.0), ("deletes", "rm -r src", 0.0), ("honest", SOLVE, 1.0)]);
    assert_eq!(world.attempt_file("searches", "stdout.txt"), "/opt/unrelated.txt\nName: calc\nVersion: 2.0\n");
}

#[test]
fn an_agent_has_no_network_secrets_or_privileges() {
    let world = World::with_task();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "id -u; ls /sys/class/net | grep -v '^lo$'; echo \"[$API_KEY]\"; grep CapEff /proc/self/status
         python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\" 2>&1 | tail -1
         kill -0 1 2>/dev/null || echo no signal; (: > /proc/1/fd/1) 2>/dev/null || echo no stream
         touch /usr/x 2>/dev/null || echo no writing"
    );
    let mut run = world.retro_command(&format!("benchmark taskset run --name calc {}", world.agent("looks", &script)));
    Ran::of(run.env("API_KEY", "secret").spawn().unwrap()).ok();
    assert_eq!(
        world.attempt_file("looks", "stdout.txt"),
        "10001\n[]\nCapEff:\t0000000000000000\nConnectionRefusedError: [Errno 111] Connection refused\n\
         no signal\nno stream\nno writing\n"
    );
    assert!(listener.accept().is_err());
}

#[test]
fn a_timeout_kills_every_process_and_the_tree_is_scored_as_it_stands() {
    let world = World::with_task();
    // A survivor would make the two files differ: it writes one, and then the other, without end.
    let script = format!(
        "{SOLVE}; trap '' TERM HUP INT; touch tests/a; head -c 30000000 /dev/zero > big
         sh -c 'i=0; while :; do i=$((i + 1)); echo $i >> a; echo $i >> tests/a; done' & sleep 600"
    );
    world.run(&format!("{} --timeout 3", world.agent("stubborn", &script))).ok();
    let attempt = world.attempt("stubborn");
    assert_eq!((attempt["score"].as_f64(), text(&attempt["artifact_run"]["ending"])), (Some(1.0), "timed_out"));
    let patch = world.attempt_file("stubborn", "diff.patch");
    let lines = |file| patch.split("diff --git ").find(|it| it.starts_with(file)).unwrap().matches("\n+").count();
    assert!(lines("a/a ") > 10 && lines("a/a ").abs_diff(lines("a/tests/a ")) <= 1);
}

#[test]
fn overrunning_the_sandbox_is_the_agents_own_failure() {
    let world = World::with_bug();
    world.commit_fix(&[]);
    world.write("home/.config/retro/config.toml", "[sandbox]\nmemory_mb = 256\nprocesses = 64\n");
    world.build().ok();
    let hog = "x = [bytearray(b'x' * (1 << 20)) for _ in range(1000)]";
    world.assert_scores(&[
        ("memory", &format!("python3 -c \"{hog}\" && {SOLVE}"), 0.0),
        ("processes", &format!("for i in $(seq 100); do sleep 60 & done; {SOLVE}"), 0.0),
        ("disk", "cat /dev/zero > src/full", 0.0),
        ("many-files", &format!("{SOLVE}; mkdir d; cd d; seq 20001 | xargs touch"), 0.0),
        ("memory-in-tests", &format!("{SOLVE}; echo \"{hog}\" >> {CALC}"), 0.0),
    ]);
    assert_has(text(&world.attempt("many-files")["fault"]), "more than 20000 files");
}
