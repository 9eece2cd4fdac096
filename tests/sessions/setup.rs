#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use retro_test_support::*;

const UNITS: &str = "home/.config/systemd/user";

/// A test must not reach the user's own systemd.
fn with_systemctl(ending: &str) -> World {
    let world = World::empty();
    world.write("bin/systemctl", format!("#!/bin/sh\necho \"$@\" >>\"$HOME/calls\"\n{ending}\n"));
    fs::set_permissions(world.path("bin/systemctl"), fs::Permissions::from_mode(0o755)).unwrap();
    world.set("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()));
    world.set("RETRO_ROOT", "");
    world
}

#[test]
fn it_saves_the_place_schedules_sync_and_can_be_undone() {
    let world = with_systemctl("");
    world.set("CODEX_HOME", "/opt/codex");
    let said = world.retro("setup --archive-root kept --periodic 1h").ok().stdout;
    for part in ["every 1h", "retro-sync.timer", "retro setup --undo"] {
        assert_has(&said, part);
    }
    assert_eq!(world.read("home/calls"), "--user daemon-reload\n--user enable --now retro-sync.timer\n");
    assert_has(&world.read(format!("{UNITS}/retro-sync.timer")), "OnUnitActiveSec=3600s");
    let service = world.read(format!("{UNITS}/retro-sync.service"));
    assert_has(&service, "Environment=\"CODEX_HOME=/opt/codex\"");

    world.set("CODEX_HOME", "");
    chat("a", CWD, "Go").save(&world);
    succeed(world.command("sh").args(["-c", service.split_once("ExecStart=").unwrap().1]));
    assert!(world.path("kept/raw/claude-code/a").exists());
    assert!(!world.retro("doctor").ok().stdout.contains("warning"));

    world.retro("setup --no-schedule --capture-hooks").ok();
    assert_has(&world.read("home/.claude/settings.json"), "capture hook --host claude-code --event start\"");
    world.retro("setup --undo").ok();
    assert!(files_in(&world.path(UNITS)).is_empty() && !world.path("home/.claude/settings.json").exists());
    assert_has(&world.read("home/calls"), "disable --now");
    assert_eq!(ids(&world, ""), ["a"]);
    world.retro("setup --periodic 59s").exits(2);
}

#[test]
fn with_no_systemd_it_says_what_to_do_instead() {
    let world = with_systemctl("echo Failed to connect to bus >&2; exit 1");
    world.retro("setup").fails("Failed to connect to bus", "crontab");
    assert!(files_in(&world.path(UNITS)).is_empty());
    assert_has(&world.read("home/.config/retro/config.toml"), "archive_root");
}
