use std::fs;
use std::os::unix::fs::PermissionsExt;

use retro_test_support::*;
use serde_json::{Value, json};

const RAW: &str = "archive/raw/claude-code/a/transcript.jsonl";

fn events(world: &World, key: &str) -> Vec<Value> {
    let text = world.read(format!("archive/normalized/{key}.events.jsonl"));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_second_sync_does_only_what_changed() {
    let world = World::empty();
    let log = chat("a", CWD, "Add a login page").save(&world);
    Log::codex("b", json!({})).user("Explain it").says("So.").save(&world);
    assert_eq!(world.retro("sync --json").json()["imported"].as_array().unwrap().len(), 2);
    assert_eq!(world.read(RAW), world.read(log.path()));
    assert_has(&world.read("archive/rendered/claude-code/a.md"), "Add a login page");

    assert_has(&world.retro("sync").ok().stdout, "0 new, 0 updated, 2 unchanged");
    assert_eq!(world.last_run()["counts"]["ran"], 0);
    log.user("And a logout").save(&world);
    assert_eq!(world.retro("sync --json").json()["updated"], json!(["claude-code/a"]));
    assert_includes(&world.last_run()["counts"], json!({"ran": 4, "cached": 2}));

    let before = values(&world, "claude a");
    for derived in ["normalized", "rendered", "catalog", "signals", "store/objects", "store"] {
        fs::remove_dir_all(world.path(&format!("archive/{derived}"))).unwrap();
        world.retro("sync").ok();
        assert!(world.path(&format!("archive/{derived}")).exists() || derived == "store/objects");
        assert_eq!(values(&world, "claude a"), before, "{derived}");
    }
}

#[test]
fn half_a_line_is_finished_later() {
    let world = World::empty();
    let log = chat("a", CWD, "First").user("Second ✓");
    let whole = lines(&log.rows);
    world.write(&log.path(), &whole.as_bytes()[..whole.find('✓').unwrap() + 1]);
    world.retro("sync").ok();
    assert_eq!(values(&world, "claude a")["activity.user_turns"], 1);
    log.save(&world);
    world.retro("sync").ok();
    assert_eq!(values(&world, "claude a")["activity.user_turns"], 2);
    assert_eq!(world.read(RAW), whole);
    assert!(!world.path("archive/raw-revisions").exists());
}

#[test]
fn a_rewritten_log_keeps_its_earlier_revisions() {
    let world = World::empty();
    let versions = [chat("a", CWD, "First"), chat("a", CWD, "Other"), Log::claude("a").user("Other")];
    for version in &versions {
        version.clone().save(&world);
        world.retro("sync").ok();
        assert_eq!(world.read(RAW), lines(&version.rows));
    }
    let kept = Vec::from_iter(files_in(&world.path("archive/raw-revisions")).iter().map(|path| world.read(path)));
    assert!(kept.len() == 2 && versions[..2].iter().all(|version| kept.contains(&lines(&version.rows))));
}

#[test]
fn an_emptied_log_and_a_second_one_with_its_id_lose_nothing() {
    let world = World::empty();
    let log = chat("a", CWD, "The longer one").save(&world);
    let copy = chat("a", "/home/dev/moved", "Short").save(&world);
    world.write(&copy.path().replace("a.jsonl", "b (copy).jsonl"), lines(&chat("b", CWD, "Odd").rows));
    world.retro("sync").ok();
    assert_eq!(world.read(&files_in(&world.path("archive/raw/claude-code/a/sidecars"))[0]), lines(&copy.rows));
    fs::remove_file(world.path(&copy.path())).unwrap();
    world.write(&log.path(), "");
    world.retro("sync").ok();
    assert_eq!((world.read(RAW), ids(&world, "--included").len()), (lines(&log.rows), 2));
}

/// Fault 36.
#[test]
fn a_deleted_log_stays_and_doctor_warns_of_the_clean_up() {
    let world = World::empty();
    let log = chat("a", CWD, "Keep me").save(&world);
    world.retro("sync").ok();
    fs::remove_file(world.path(&log.path())).unwrap();
    for command in ["sync", "import claude --all --force", "import renormalize"] {
        world.retro(command).ok();
    }
    assert_eq!(world.read(RAW), lines(&log.rows));
    assert_eq!(record(&world, "claude/a")["first_prompt"], "Keep me");
    let findings = world.retro("doctor").ok().stdout;
    assert_has(&findings, "warning  Claude Code deletes its logs after 30 days");
    assert_has(&findings, "fix: run `retro setup`");
}

#[test]
fn bad_rows_are_counted_and_unknown_ones_kept() {
    let world = World::empty();
    let log = chat("a", CWD, "Go").row(json!({"type": "novel", "detail": "kept"})).save(&world);
    let (deep, long) =
        (format!("{{\"a\":{}\n", "[".repeat(100_000)), format!("{{\"a\":\"{}\"}}\n", "x".repeat(33 << 20)));
    append(&world, &log.path(), &format!("not json\n\r\n[1]\n{deep}{long}"));
    append(&world, &log.path(), "{\"type\":\"user\",\"timestamp\":7.5,\"message\":{\"content\":\"cut \\ud83d\"}}\r\n");
    assert_eq!(world.retro("sync --json").json()["bad_rows"], json!({"claude-code/a": 4}));
    assert_includes(&values(&world, "claude a"), json!({"activity.user_turns": 2, "quality.unknown_events": 1}));
    let unknown = events(&world, "claude-code/a").into_iter().find(|it| it["event_type"] == "unknown").unwrap();
    assert_eq!(unknown["payload"]["raw"]["detail"], "kept");
    assert_eq!(unknown["raw_ref"], json!({"path": "raw/claude-code/a/transcript.jsonl", "line": 3}));
}

#[test]
fn one_bad_session_is_named_and_stops_no_other() {
    let world = World::empty();
    chat("a", CWD, "Go").save(&world);
    world.write("home/.codex/archived_sessions/rollout-2027-01-04T10-00-00-torn.jsonl.zst", "not zstd");
    world.write("home/.config/Code/User/workspaceStorage/w/chatSessions/cut.json", "{\"requests\": [");
    let ran = world.retro("sync").exits(1);
    assert_has(&ran.stderr, "Failed: codex/torn: cannot read");
    assert_has(&ran.stderr, "Failed: vscode-copilot/cut: cannot read");
    assert_eq!(ids(&world, ""), ["a"]);
    fs::remove_dir_all(world.path("home")).unwrap();
    world.retro("sync").ok();
}

#[test]
fn each_form_of_import_takes_what_it_names() {
    let world = World::empty();
    for (age, log) in [chat("new", CWD, "1"), chat("mid", CWD, "2"), chat("old", CWD, "3")].into_iter().enumerate() {
        let file = fs::File::open(world.path(&log.save(&world).path())).unwrap();
        file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_hours(age as u64)).unwrap();
    }
    Log::codex("thread", json!({})).user("4").says("So.").save(&world);
    Log::codex("lab", json!({"originator": "ghostlab"})).user("5").says("So.").save(&world);
    world.write("home/.copilot/session-state/67686f73-746c-1/events.jsonl", "{}\n");
    assert_eq!(list(&world.retro("list --json").json()).len(), 4);
    assert_includes(
        &world.retro("list --host CC --json").json()[1],
        json!({"session_id": "mid", "title": "2", "imported": false}),
    );

    for (command, imported) in [
        ("claude --latest --no-render", json!(["claude-code/new"])),
        ("codex --latest", json!(["codex/thread"])),
        ("codex --thread-id thread", json!([])),
        ("all --limit-per-host 2", json!(["claude-code/mid"])),
        ("claude --session-id ol", json!(["claude-code/old"])),
        ("all", json!([])),
    ] {
        assert_eq!(world.retro(&format!("import {command} --json")).json()["imported"], imported, "{command}");
        assert_eq!(world.path("archive/rendered/claude-code/new.md").exists(), !command.ends_with("--no-render"));
    }
    assert_eq!(ids(&world, ""), ["mid", "new", "old", "thread"]);
    world.retro("import claude").exits(2);
    world.retro("import claude ../x").fails("there is no session", "retro list --host claude-code");
    world.retro("import gemini --all").fails("there is no host", "extensions list");
    world.retro("sessions list --host cluade").fails("there is no host", "extensions list");
    world.retro("import cursor --latest").fails("no sessions", "retro list");

    assert_eq!(
        world.retro("import renormalize --host codex --dry-run --json").json()["sessions"],
        json!(["codex/thread"])
    );
    assert_eq!(world.retro("import renormalize --since 2027-02-01 --json").json()["sessions"], json!([]));
    world.retro("import renormalize --session old").ok();
    assert_eq!(world.last_run()["counts"]["ran"], 1);
    assert_has(&world.read(world.retro("render claude old").ok().stdout.trim()), "## User");
    assert_eq!(world.retro("show claude old --json").json()["events"], json!({"message": 2, "usage": 1}));
}

#[test]
fn only_the_owner_can_read_the_archive() {
    let world = World::empty();
    chat("a", CWD, "Go").save(&world);
    fs::create_dir(world.path("archive")).unwrap();
    world.retro("sync").ok();
    for path in files_in(&world.path("archive")) {
        for part in path.ancestors().take_while(|part| part.starts_with(world.path("archive"))) {
            assert_eq!(part.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", part.display());
        }
    }
}

#[test]
fn syncs_at_the_same_time_copy_each_byte_once() {
    let world = World::empty();
    let mut log = chat("a", CWD, "Go");
    for _ in 0..3 {
        log = (0..200).fold(log, |log, _| log.says(&"word ".repeat(400))).save(&world);
        Vec::from_iter((0..4).map(|_| world.start("sync"))).into_iter().for_each(|sync| drop(Ran::of(sync).ok()));
        assert!(world.read(RAW) == lines(&log.rows));
    }
    assert_eq!(values(&world, "claude a")["activity.assistant_turns"], 601);
    assert!(!world.path("archive/raw-revisions").exists());
}

#[test]
fn a_transcript_holds_the_logs_text_as_text() {
    let world = World::empty();
    chat("a", CWD, "```\n<script>\u{1b}[2J").save(&world);
    world.retro("sync").ok();
    assert_has(&world.read("archive/rendered/claude-code/a.md"), "````\n```\n<script>[2J\n````\n");
    chat("b", CWD, "\u{1b}[2Jgone").save(&world);
    assert!(["list", "sync", "sessions list"].iter().all(|it| !world.retro(it).ok().stdout.contains('\u{1b}')));
}
