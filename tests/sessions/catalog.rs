use std::fs;

use retro_test_support::*;
use serde_json::json;

const CONFIG: &str = "home/.config/retro/config.toml";

#[test]
fn a_rule_changes_the_catalog_and_reads_no_log() {
    let world = World::empty();
    world.write(
        CONFIG,
        "# Mine\njobs = 2\n\n# Also mine\n[[rules]]\nid = 'late'\ntags = ['late']\nmatch.started_after = 2027-06-01\n",
    );
    chat("math", CWD, "Below is a math problem").save(&world);
    chat("work", CWD, "Add a page").save(&world);
    chat("temp", "/tmp/x", "Try it").save(&world);
    Log::claude("empty").user("Hello?").save(&world);
    Log::codex("exec", json!({"source": "exec"})).user("Go").says("So.").save(&world);
    world.retro("sync").ok();
    assert_eq!(ids(&world, "--excluded"), ["empty", "temp"]);

    let rule = r#"{"id":"aime","match":{"prompt":"(?i)^below(?=\\sis)","host":["Claude"],"cwd":["/home/*/app/**"]},"tags":["ignore"]}"#;
    let files = || {
        Vec::from_iter(files_in(&world.path("")).into_iter().map(|it| (it.metadata().unwrap().modified().unwrap(), it)))
    };
    let before = files();
    assert_includes(&world.retro(&format!("rules test {rule} --json")).json()[0], json!({"matched": 1, "total": 5}));
    assert_eq!(files(), before);

    world.retro(&format!("rules add {rule}")).ok();
    assert_eq!(world.last_run()["counts"]["ran"], 1);
    assert_eq!(ids(&world, "--included"), ["exec", "work"]);
    assert_eq!(world.read("archive/signals/sessions.jsonl").lines().count(), 2);
    world.retro(&format!("rules add {rule}")).fails("already a rule", "remove it first");
    world.retro("rules disable builtin.empty").ok();
    world.retro("rules remove aime").ok();
    assert_eq!(ids(&world, "--excluded"), ["temp"]);
    world.retro("rules enable builtin.empty").ok();
    assert!(
        world.read(CONFIG).contains("# Mine\n") && world.read(CONFIG).contains("# Also mine\n[[rules]]\nid = 'late'")
    );
    for (flags, expected) in [
        ("--automated", &["exec"][..]),
        ("--client codex-exec --agent codex", &["exec"]),
        ("--tag Scratch --interactive --host claude", &["temp"]),
        ("--project app --search PAGE", &["work"]),
        ("--since 2027/1/5", &[]),
    ] {
        assert_eq!(ids(&world, flags), expected, "{flags}");
    }
    assert_has(&world.retro("sessions list --since 01/02/2027").exits(2).stderr, "write it as 2027-01-04");
}

#[test]
fn a_wrong_rule_is_refused_with_its_cause() {
    let world = World::empty();
    for (rule, cause) in [
        (r#"{"id":"a","tags":[]}"#, "no tags"),
        (r#"{"id":"builtin.a","tags":["x"]}"#, "must not begin"),
        (r#"{"id":"a","tags":["x"],"match":{"promt":"x"}}"#, "the keys are"),
        (r#"{"id":"a","tags":["x"],"match":{"title":"("}}"#, "wrong \"title\""),
        (r#"{"id":"a","tags":["x"],"match":{"host":{"not":"codex"}}}"#, "a list of strings"),
        (r#"{"id":"a","tag":"x"}"#, "unknown field"),
        ("rule.json", "cannot use rule.json"),
    ] {
        world.retro(&format!("rules add {rule}")).fails(cause, "--help");
    }
    assert!(!world.path(CONFIG).exists());
    world.retro("rules remove builtin.empty").fails("built in", "rules disable");
    world.write(CONFIG, "[projects.aliases]\na = 'b'\nb = 'a'\n");
    world.retro("sync").fails("cycle", "correct that file");
}

#[test]
fn the_dotfile_markers_and_annotations_apply_in_that_order() {
    let world = World::empty();
    world.write(CONFIG, "disabled_rules = ['builtin.temp-dir']");
    world.write("private/.retroignore", "\u{feff}# Nothing of this\r\n");
    world.write("private/deep/file", "");
    world.write("client/.retroignore", "Client # theirs\r\n");
    let (deep, client) = (world.path("private/deep").display().to_string(), world.path("client").display().to_string());
    chat("hidden", &deep, "Go").save(&world);
    chat("kept", &deep, "Go #retro:keep").save(&world);
    chat("marked", &client, "Go `#retro:keep` #RETRO:ignore #retro:tag=demo #retro:project=shop").save(&world);
    world.retro("sync").ok();
    fs::remove_dir_all(world.path("private")).unwrap();
    assert_eq!(ids(&world, "--excluded"), ["hidden", "marked"]);
    let explained = world.retro("sessions explain claude/marked --json").json();
    let sources =
        json!({"client": [format!("dotfile:{client}/.retroignore")], "demo": ["marker"], "ignore": ["marker"]});
    assert_includes(&explained, json!({"tag_sources": sources, "matched_exclude_tags": ["ignore"]}));
    assert_includes(&explained["project"], json!({"id": "shop", "source": "marker", "evidence": "marked-0"}));

    for command in ["untag claude/marked ignore", "tag claude/kept ignore", "set-project claude/kept shop"] {
        world.retro(&format!("sessions {command}")).ok();
    }
    fs::remove_dir_all(world.path("archive/store")).unwrap();
    assert_eq!(ids(&world, "--excluded"), ["hidden", "kept"]);
    assert_eq!(ids(&world, "--project shop"), ["kept", "marked"]);
    world.retro("sessions set-project claude/kept --clear").ok();
    assert_eq!(ids(&world, "--project shop"), ["marked"]);
    assert_has(&world.retro("sessions explain claude/kept").ok().stdout, "op=clear-project");
    world.retro("sessions tag claude/gone x").fails("no session", "sessions list");
}

#[test]
fn one_repository_is_one_project_from_every_path() {
    let world = World::with_bug();
    world.git(&["remote", "add", "origin", "https://me:secret@Example.com/Acme/calc.git"]);
    world.git(&["worktree", "add", "-q", "../linked"]);
    std::os::unix::fs::symlink(world.path("calc"), world.path("link")).unwrap();
    for (id, folder) in
        [("sub", "calc/src"), ("tree", "linked"), ("link", "link"), ("gone", "calc/.claude/worktrees/x")]
    {
        chat(id, &world.path(folder).display().to_string(), "Go").save(&world);
    }
    Log::codex("far", json!({"git": {"repository_url": "git@example.com:acme/calc.git"}})).user("Go").save(&world);
    chat("near", CWD, "Go").save(&world);
    chat("old", "/home/dev/old", "Go").save(&world);
    chat("globbed", "/srv/x/y", "Go").save(&world);
    world.write(CONFIG, "[[projects.paths]]\nglob = '/srv/**'\nproject = 'servers'\n");
    world.retro("sync").ok();
    assert_eq!(ids(&world, "--project example.com/acme/calc"), ["far", "gone", "link", "near", "sub", "tree"]);
    assert_eq!(record(&world, "tree")["git"]["root"], json!(world.path("calc")));
    assert!(!world.read("archive/catalog/sessions.jsonl").contains("secret"));

    world.retro("projects merge old calc").ok();
    world.retro("projects rename calc Calculator").ok();
    let shown = world.retro("projects show calculator --json").json();
    assert_includes(&shown, json!({"sessions": 7, "aliases": ["/home/dev/old"], "name": "Calculator"}));
    assert_includes(&record(&world, "old")["project"], json!({"id": "example.com/acme/calc", "source": "config"}));
    assert_has(&world.retro("projects list").ok().stdout, "servers");
    world.retro("projects merge example.com/acme/calc /home/dev/old").fails("cycle", "two projects");
}

#[test]
fn upstreams_settings_are_taken_over_once_and_its_files_kept() {
    let world = World::empty();
    let rule = json!({"id": "math", "match": {"prompt": "math"}, "tags": ["ignore"], "description": null});
    let theirs = json!({"archive_root": world.path("old"), "dashboard_dir": "/x", "rules": [rule]}).to_string();
    world.write("home/.local/share/retro/config.json", &theirs);
    let event = |id: &str, actor: &str| json!({"event_id": actor, "session_id": id, "actor": actor, "event_type": "message", "payload": {"text": "math"}});
    world.write("old/raw/claude-code/a/transcript.jsonl", lines(&chat("a", CWD, "Some math").rows));
    world.write("old/normalized/claude-code/a.events.jsonl", lines(&[event("a", "user")]));
    world.write("old/normalized/codex/only.events.jsonl", lines(&[event("only", "user"), event("only", "assistant")]));
    world.set("RETRO_ROOT", "");
    assert_has(&world.retro("sync").ok().stderr, "Took over");
    assert_eq!(ids(&world, "--excluded"), ["a", "only"]);
    assert_eq!(world.read("old/upstream/normalized/claude-code/a.events.jsonl"), lines(&[event("a", "user")]));
    world.retro("rules remove math").ok();
    assert_eq!(ids(&world, "--included"), ["a", "only"]);
    assert_eq!(world.read("home/.local/share/retro/config.json"), theirs);
}
