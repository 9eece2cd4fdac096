use std::fs;

use retro_test_support::*;
use serde_json::json;

#[test]
fn it_holds_what_was_typed_and_nothing_else() {
    let world = World::empty();
    let key = format!("sk-ant-{}", "a1".repeat(20));
    let log = Log::claude("a")
        .user("<command-message>fix</command-message>\n<command-args>one\ntwo</command-args>")
        .user("<system-reminder>unseen</system-reminder>Mend it\r\nwithout <command-name>/x</command-name>")
        .runs("ls", Ok("unseen"))
        .calls("Agent", json!({"subagent_type": "Explore", "description": "Find it"}), Ok("unseen"))
        .calls("Skill", json!({"skill": "review", "args": "src"}), Ok("unseen"))
        .row(json!({"type": "user", "isMeta": true, "message": {"content": "unseen"}}))
        .row(json!({"type": "user", "isSidechain": true, "message": {"content": "unseen"}}))
        .user("[Request interrupted by user]")
        .user(&format!("{} {key} {}", "é".repeat(780), "x".repeat(20)))
        .says("unseen")
        .save(&world);
    log.fork("fork").after(60).user("Another way").save(&world);
    append(&world, &log.path(), "{\"torn\n");
    Log::codex("b", json!({})).after(3600).user("Explain it").says("unseen").save(&world);
    Log::codex("lab", json!({"originator": "ghostlab"})).user("unseen").save(&world);

    let ran = world.retro("extract --since 2020-01-01").ok();
    let expected = [
        "# retro extract — since 2020-01-01 — 3 sessions, 1 projects",
        "",
        "## 2027-01-04 · /home/dev/app",
        "session: a · first: 2027-01-04T10:00:01Z · last: 2027-01-04T10:00:13Z · 5 entries",
        "",
        "[01-04 10:00] /fix one two",
        "[01-04 10:00] user: Mend it",
        "    without <command-name>/x</command-name>",
        "[01-04 10:00] agent: Explore — Find it",
        "[01-04 10:00] skill: review src",
        &format!("[01-04 10:00] user: {} [REDACTED:anthropic …[+26 chars]", "é".repeat(780)),
        "",
        "## 2027-01-04 · /home/dev/app",
        "session: fork · first: 2027-01-04T10:01:13Z · last: 2027-01-04T10:01:13Z · 1 entries",
        "",
        "[01-04 10:01] user: Another way",
        "",
        "## 2027-01-04 · /home/dev/app",
        "session: codex/b · first: 2027-01-04T11:00:03Z · last: 2027-01-04T11:00:04Z · 1 entries",
        "",
        "[01-04 11:00] user: Explain it",
    ];
    assert_eq!(
        ran.stdout,
        (1..).zip(expected).map(|(number, line)| format!("{number:5} | {line}\n")).collect::<String>()
    );
    assert_has(&ran.stderr, "sessions kept: 3\nunparsable rows: 1\nread errors: 0");
    world.assert_no_file_has(&key);
}

#[test]
fn a_fork_has_only_its_own_turns_though_its_parent_is_older_than_since() {
    let world = World::empty();
    let parent = chat("a", CWD, "Earlier").save(&world);
    let touch = |log: &Log, at: &str| {
        let at: jiff::Timestamp = at.parse().unwrap();
        succeed(world.command("touch").args(["-d", &format!("@{}", at.as_second()), &log.path()]));
    };
    touch(&parent, "2027-01-04T11:00:00Z");
    touch(&parent.fork("b").user("Later").save(&world), "2027-01-09T11:00:00Z");
    let document = world.retro("extract --since 2027-01-07").ok().stdout;
    assert!(document.contains("Later") && !document.contains("Earlier"), "{document}");
}

#[test]
fn shards_are_balanced_and_hold_whole_sessions() {
    let world = World::empty();
    for (id, turns) in [("a", 6), ("b", 3), ("c", 2)] {
        (0..turns).fold(Log::claude(id), |log, _| log.user(&"x".repeat(900))).save(&world);
    }
    assert_has(&world.retro("extract --shards 2 -o history.md").ok().stderr, "history.2.md: ");
    assert_has(&world.read("history.1.md"), "1 sessions, 1 projects — shard 1/2");
    assert!(["session: b", "session: c"].iter().all(|it| world.read("history.2.md").contains(it)));
    assert_eq!(list(&world.retro("extract --shards 9 -o out --json").json()["files"]), ["out.1", "out.2", "out.3"]);
    for wrong in ["--shards 2", "--shards 0 -o x", "--since soon"] {
        world.retro(&format!("extract {wrong}")).exits(2);
    }
    world.retro("extract -o no/such.md").fails("cannot write no/such.md", "folder");
}

#[test]
fn since_and_project_choose_the_sessions() {
    let world = World::empty();
    let old = chat("old", "/home/dev/my_app", "Go").save(&world);
    fs::File::open(world.path(&old.path()))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_hours(48))
        .unwrap();
    chat("new", CWD, "Go").save(&world);
    Log::codex("b", json!({"cwd": "/home/dev/my_app"})).user("Go").save(&world);
    let kept = |flags: &str| world.retro(&format!("extract --json {flags}")).json()["sessions_kept"].take();
    assert_has(&world.retro("extract").ok().stderr, "(no retro run log, 30-day default)");
    assert_eq!(kept(""), 2);
    world.write("home/.atomic/retro-runs/1.json", r#"{"run_ts": "1970-01-02T12:00:00Z"}"#);
    assert_has(&world.retro("extract").ok().stderr, "since: 1970-01-02 (last retro run)");
    assert_eq!([kept(""), kept("--project -home-*-my-app"), kept("--project */app")], [3, 2, 0]);

    world.write("home/.codex/archived_sessions/rollout-torn.jsonl.zst", "not zstd");
    assert_has(&world.retro("extract").ok().stderr, "read errors: 1");
}
