use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use retro_test_support::*;
use serde_json::{Value, json};

const CLAUDE: &str = "home/.claude/settings.json";
const CODEX: &str = "home/.codex/hooks.json";
const COPILOT: &str = "home/.copilot/hooks/retro-capture.json";

fn read(world: &World, path: &str) -> Value {
    serde_json::from_str(&world.read(path)).unwrap()
}

/// As a host would, which shows whatever it prints to the model.
fn fire(world: &World, command: &str, payload: impl AsRef<[u8]>) {
    let mut hook =
        world.command("sh").args(["-c", command]).env_remove("RETRO_ROOT").stdin(Stdio::piped()).spawn().unwrap();
    let _ = hook.stdin.take().unwrap().write_all(payload.as_ref());
    let ran = Ran::of(hook).ok();
    assert_eq!([ran.stdout, ran.stderr], ["", ""]);
}

fn fire_claude(world: &World, event: &str, id: &str) {
    let command = read(world, CLAUDE)["hooks"][event][0]["hooks"][0]["command"].take();
    fire(world, text(&command), json!({"session_id": id, "cwd": world.path("calc/src")}).to_string());
}

/// Fault 40.
#[test]
fn the_users_settings_survive_whole() {
    let world = World::empty();
    let own = "{\r\n\t\"big\": 1.50,\r\n\t\"hooks\": {\"SessionEnd\": [], \"Stop\": [{\"hooks\": [{\"command\": \"retro sync\"}]}]}\r\n}";
    world.write("dotfiles/settings.json", own);
    fs::set_permissions(world.path("dotfiles/settings.json"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir_all(world.path("home/.claude")).unwrap();
    symlink(world.path("dotfiles/settings.json"), world.path(CLAUDE)).unwrap();
    assert_has(&world.retro("capture hooks install --dry-run").ok().stdout, "would install");
    assert_eq!(files_in(&world.path("home")).len(), 1);

    let backup = world.retro("capture hooks install --json").json()[0]["backup"].take();
    assert_eq!(world.read(text(&backup)), own);
    assert!(world.path(CLAUDE).is_symlink() && world.read(CLAUDE).contains("\t\"big\": 1.50,\r\n"));
    assert_eq!(world.path(CLAUDE).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    world.retro("capture hooks uninstall").ok();
    assert_eq!(world.read(CLAUDE), own);
    assert!(!world.path(CODEX).exists() && !world.path(COPILOT).exists());

    world.retro("capture hooks install --host codex").ok();
    let mut changed = read(&world, CODEX);
    changed["hooks"]["SessionStart"][0]["hooks"].as_array_mut().unwrap().push(json!({"command": "mine"}));
    world.write(CODEX, changed.to_string());
    world.retro("capture hooks uninstall").ok();
    assert_eq!(read(&world, CODEX), json!({"hooks": {"SessionStart": [{"hooks": [{"command": "mine"}]}]}}));

    for broken in ["{\"permissions\": {\"deny\": [\"rm\"],}}", "[]", "{\"hooks\": {\"SessionEnd\": 1}}"] {
        world.write(CLAUDE, broken);
        world.retro("capture hooks install").fails("settings.json", "it was not changed");
        assert_eq!(world.read(CLAUDE), broken);
    }
}

/// Faults 37 and 38.
#[test]
fn installing_explains_trust_and_status_tells_installed_from_fired() {
    let world = World::with_bug();
    assert_has(&world.retro("capture hooks install").ok().stdout, "until you trust it");
    assert!(!world.path("home/.codex/config.toml").exists());
    let timeout = |path| read(&world, path)["hooks"]["SessionEnd"][0]["hooks"][0]["timeout"].take();
    assert_eq!([timeout(CLAUDE), timeout(CODEX)], [10, 3]);
    let before = Vec::from_iter(files_in(&world.path("home")).iter().map(|path| world.read(path)));
    assert!(list(&world.retro("capture hooks install --json").json()).iter().all(|it| it["action"] == "unchanged"));
    assert_eq!(Vec::from_iter(files_in(&world.path("home")).iter().map(|path| world.read(path))), before);

    fire_claude(&world, "SessionStart", "a");
    let states = world.retro("capture hooks status --json").json();
    assert!(states[0]["last_fired_at"].is_string());
    assert_includes(&states[1], json!({"installed": true, "trusted": false, "last_fired_at": null}));

    // Neither has an end on record.
    for id in ["a", "b"] {
        let mut log = chat(id, CWD, "Go");
        log.rows.iter_mut().for_each(|row| row["timestamp"] = json!(jiff::Timestamp::now()));
        log.save(&world);
    }
    world.retro("sync").ok();
    let findings = world.retro("doctor").ok().stdout;
    assert_has(&findings, "1 of 2 (50%) sessions");
    assert_has(&findings, "codex: installed, not trusted, never fired");
}

/// Fault 39.
#[test]
fn the_first_start_and_the_last_end_stand() {
    let world = World::with_bug();
    world.retro("capture hooks install").ok();
    let base = world.git(&["rev-parse", "HEAD"]);
    ["SessionStart", "SessionEnd"].iter().for_each(|event| fire_claude(&world, event, "a"));
    let outcome = world.commit_fix(&[]);
    world.write("calc/new file", "");
    let index = fs::read(world.path("calc/.git/index")).unwrap();
    ["SessionStart", "SessionEnd"].iter().for_each(|event| fire_claude(&world, event, "a"));
    fire_claude(&world, "SessionStart", "no-conversation");
    assert_has(&world.retro("capture start --host claude --session-id a --cwd calc").ok().stdout, "Kept the start");

    let expected = json!({"head_sha": base, "clean": true, "branch": "main", "root": world.path("calc"), "head_tree": world.git(&["rev-parse", "HEAD~^{tree}"])});
    assert_includes(&read(&world, "archive/raw/claude-code/a/repo_start.json"), expected);
    let expected = json!({"head_sha": outcome, "clean": false, "porcelain": "? new file\0"});
    assert_includes(&read(&world, "archive/raw/claude-code/a/repo_end.json"), expected);
    assert_has(&world.read(&files_in(&world.path("archive/raw-revisions"))[0]), &base);
    assert_eq!(fs::read(world.path("calc/.git/index")).unwrap(), index);
    chat("a", CWD, "Go").save(&world);
    world.retro("sync").ok();
    assert_eq!(ids(&world, ""), ["a"]);
    world.retro("capture end --host claude --session-id a --cwd home").fails("not in a git repository", "--cwd");
}

#[test]
fn a_hook_is_silent_on_any_input_and_waits_for_nobody() {
    let world = World::with_bug();
    let hook = format!("{} capture hook --host claude --event start", RETRO.display());
    let payload = |id: &str, cwd: &str| json!({"session_id": id, "cwd": world.path(cwd)}).to_string().into_bytes();
    for input in
        [vec![], vec![0xff; 99], b"[]".into(), "[".repeat(9999).into(), payload("../x", "calc"), payload("a", "home")]
    {
        fire(&world, &hook, input);
    }
    fire(&world, &format!("{hook} --novel"), "");
    let archive = "home/.local/share/retro/rollout-memory";
    assert!(!world.path(&format!("{archive}/raw")).exists());
    assert_eq!(world.read("home/.local/state/retro/capture-hooks.log").lines().count(), 6);

    // All that a running batch or sync holds.
    world.write("home/.config/retro/config.toml", "misspelt = 1");
    fs::create_dir_all(world.path(&format!("{archive}/raw/cursor/c"))).unwrap();
    let held =
        ["store", "raw/cursor/c"].map(|folder| fs::File::open(world.path(&format!("{archive}/{folder}"))).unwrap());
    held.iter().for_each(|folder| folder.lock().unwrap());
    let ledger = rusqlite::Connection::open(world.path(&format!("{archive}/store/ledger.sqlite"))).unwrap();
    ledger.execute_batch("BEGIN EXCLUSIVE").unwrap();
    fire(
        &world,
        &hook,
        json!({"conversation_id": "c", "cursor_version": "3", "workspace_roots": [world.path("calc")]}).to_string(),
    );
    assert!(world.path(&format!("{archive}/raw/cursor/c/repo_start.json")).exists());
}
