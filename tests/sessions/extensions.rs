use std::fs;
use std::os::unix::fs::PermissionsExt;

use retro_test_support::*;
use serde_json::json;

const EXAMPLE: &str = include_str!("../../docs/retro-source-notes");

fn install(world: &World, path: &str, script: &str) {
    world.write(path, script);
    fs::set_permissions(world.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    world.set("PATH", format!("{}:{}:/usr/bin:/bin", world.path("bin").display(), world.path("other").display()));
}

#[test]
fn the_example_is_a_host_like_any_other() {
    let world = World::empty();
    install(&world, "bin/retro-source-notes", EXAMPLE);
    world.write("home/notes/a.txt", "Say \"hi\"\nHi\n");
    assert_has(&world.retro("extensions doctor").ok().stdout, "Plain notes");
    assert_eq!(world.retro("list --host notes --json").json()[0]["key"], "notes/a");
    world.retro("import notes --latest").ok();
    assert_eq!(record(&world, "notes/a")["first_prompt"], "Say \"hi\"");
    assert_has(&world.read("archive/rendered/notes/a.md"), "## Assistant");
    assert_eq!(world.retro("sync --json").json()["unchanged"], 1);
    assert_eq!(world.last_run()["counts"]["ran"], 0);

    world.write("home/notes/a.txt", "Other\nHi\nAgain\n");
    assert_eq!(world.retro("sync --json").json()["rewritten"], json!(["notes/a"]));
    fs::remove_file(world.path("bin/retro-source-notes")).unwrap();
    assert_eq!(values(&world, "notes a")["activity.user_turns"], 2);
    assert_has(&world.retro("extract").ok().stdout, "user: Again");
}

#[test]
fn what_fails_validation_changes_nothing() {
    let world = World::empty();
    install(&world, "bin/retro-source-notes", EXAMPLE);
    world.write("home/notes/a.txt", "Go\nSo\n");
    world.retro("sync").ok();
    let published =
        || ["raw/notes/a/notes.txt", "normalized/notes/a.events.jsonl"].map(|it| world.read(format!("archive/{it}")));
    let before = published();
    world.write("home/notes/a.txt", "Go\nSo\nMore\n");
    for (sabotage, cause) in [
        ("echo '{}' >>normalized/notes/a.events.jsonl", "line 4 of normalized/notes/a.events.jsonl"),
        ("sed -i 's/\"notes\"/\"codex\"/' normalized/notes/*", "it is not of notes/a"),
        ("mkdir raw/codex; echo x >raw/codex/x", "outside raw/notes/a/"),
        ("ln -sf \"$HOME/notes/a.txt\" $raw", "it wrote no file"),
        ("echo sorry >&2; exit 3", "sorry"),
    ] {
        install(&world, "bin/retro-source-notes", &format!("{EXAMPLE}\nif [ $1 = import ]; then {sabotage}; fi\n"));
        world.retro("sync").fails(cause, "nothing in the archive was changed");
        assert_eq!(published(), before);
    }
}

#[test]
fn an_unfit_extension_is_named_and_passed_over() {
    let world = World::empty();
    chat("a", CWD, "Go").save(&world);
    for path in
        ["bin/retro-source-notes", "other/retro-source-notes", "bin/retro-source-claude", "bin/retro-source-misnamed"]
    {
        install(&world, path, EXAMPLE);
    }
    install(&world, "bin/retro-source-future", "#!/bin/sh\necho '{\"api_version\": 2, \"host\": \"future\"}'");
    let findings = world.retro("extensions doctor").exits(1).stdout;
    for part in
        ["collides with the built-in claude", "other/retro-source-notes", "API version 2", "its host is \"notes\""]
    {
        assert_has(&findings, part);
    }
    assert_has(&world.retro("sync").ok().stderr, "Passed over future");
    assert_eq!(ids(&world, ""), ["a"]);
    world.retro("import future --all").fails("API version 2", "upgrade");
}
