//! `retro cache`, and the loss of the ledger or of an image.

use std::fs;

use retro_test_support::*;
use serde_json::json;

const ALL_THAT_CAN_GO: &str = "cache gc --max-size 0 --max-age 0s";

fn has_image(id: &str) -> bool {
    docker(&["images", "--no-trunc", "--quiet"]).contains(id)
}

#[test]
fn no_clean_up_touches_a_taskset_or_its_image_until_the_taskset_is_removed() {
    let (world, model) = World::with_built_image();
    world.retro(NIGHT).ok();
    let (report, image) = (world.read("report.json"), world.task_image());
    assert_has(&world.retro(ALL_THAT_CAN_GO).ok().stderr, "is data, which stays");
    world.retro("cache verify").ok();
    assert_eq!(world.retro(NIGHT).ok().finished_jobs(), [""; 0]);
    assert_eq!(world.read("report.json"), report);

    world.retro(ALL_THAT_CAN_GO).ok();
    world.remove_task_image();
    fs::rename(world.path("calc"), world.path("gone")).unwrap();
    world.assert_scores(&[("new", &format!("test -e /opt/mark && {SOLVE}"), 1.0)]);
    assert!(has_image(&image) && model.requests().len() == 1);

    fs::remove_dir_all(world.path("archive/benchmarks/calc")).unwrap();
    let preview = world.retro(&format!("{ALL_THAT_CAN_GO} --dry-run --json")).json();
    assert!(preview["garbage"]["image copies"]["bytes"].as_u64() > Some(1_000_000) && has_image(&image), "{preview:#}");
    let left = world.retro(&format!("{ALL_THAT_CAN_GO} --json")).json();
    assert_eq!((&left["data"]["paid results"]["count"], has_image(&image)), (&json!(2), false), "{left:#}");
    assert!(files_in(&world.path("archive/store/objects")).len() < 10);
    world.retro("cache verify").ok();
}

#[test]
fn the_size_cap_takes_the_oldest_first_and_a_live_run_stops_a_clean_up() {
    let world = World::empty();
    let step = |name: &str| {
        format!(
            "[steps.{name}]\ncommand = 'echo {name} >> ran; head -c 1000000 /dev/urandom > {name}'\noutputs = '{name}'\n"
        )
    };
    ["old", "new"].iter().for_each(|name| drop(world.batch(&step(name)).ok()));
    let live = world.start_waiting("");
    assert_eq!(world.retro("cache gc --max-size 0 --json").json()["is_skipped"], true);
    let waiting = world.start("cache gc --max-size 1.5MB --wait");
    assert_eq!(files_in(&world.path("archive/store/objects")).len(), 2);
    world.write("go", "");
    [live, waiting].into_iter().for_each(|child| drop(Ran::of(child).ok()));
    world.batch(&(step("old") + &step("new"))).ok();
    assert_eq!(world.read("ran"), "old\nnew\nold\n");
    assert_has(&world.retro("cache stats").ok().stdout, "quick results");
}

#[test]
fn verify_names_what_is_damaged_and_the_next_run_mends_it() {
    let world = World::empty();
    let steps = "[steps.a]\ncommand = 'sleep 1; echo whole > a'\noutputs = 'a'";
    world.batch(steps).ok();
    fs::write(&files_in(&world.path("archive/store/objects"))[0], "altered").unwrap();
    assert_has(&world.retro("cache verify").exits(1).stdout, "the result of command/night/a lacks the object");
    fs::remove_file(world.path("a")).unwrap();
    world.batch(steps).ok();
    assert_eq!(world.read("a"), "whole\n");
    world.retro("cache verify").ok();
}

#[test]
fn a_ledger_that_is_deleted_or_damaged_anywhere_is_rebuilt_and_slow_work_is_not_repeated() {
    let (world, ledger) = (World::empty(), "archive/store/ledger.sqlite");
    world.batch("[steps.a]\ncommand = 'sleep 1; echo once >> ran; touch a'\noutputs = 'a'").ok();
    for spoilt_from in [0, 4096, 3 * 4096] {
        world.retro("jobs status").ok();
        let mut bytes = fs::read(world.path(ledger)).unwrap();
        bytes[spoilt_from..].fill(0xAA);
        world.write(ledger, bytes);
        assert_has(&world.retro(NIGHT).ok().stderr, "the ledger was damaged, and is rebuilt");
    }
    fs::remove_file(world.path(ledger)).unwrap();
    assert_eq!(world.retro("jobs run night.toml --json").json()["run"], "5");
    assert_eq!(world.read("ran"), "once\n");
    assert_eq!(world.retro("jobs retro 1 --json").json()["stages"][0]["jobs_ran"], 1);
}

#[test]
fn a_ledger_of_version_1_opens_whole() {
    let world = World::empty();
    fs::create_dir_all(world.path("archive/store")).unwrap();
    let first_release = r#"
        CREATE TABLE runs (id INTEGER PRIMARY KEY, owner, command, state, started_at, updated_at, counts, error);
        CREATE TABLE events (run, at, event);
        CREATE INDEX events_by_run ON events (run);
        CREATE TABLE results (key BLOB PRIMARY KEY, job, manifest, digest, output);
        CREATE TABLE claims (key BLOB PRIMARY KEY, run) WITHOUT ROWID;
        INSERT INTO runs VALUES (7, 'o', 'retro sync', 'failed', 1000, 9000,
            '{"ran":1,"cached":0,"failed":1,"blocked":0,"running":0,"pending":0}', NULL);
        INSERT INTO events VALUES (7, 1000, '{"type":"started","job":"scan/a","costly":false}'),
            (7, 3000, '{"type":"finished","job":"scan/a","costly":false,"millis":2000}'),
            (7, 4000, '{"type":"failed","job":"score/a","cause":"no engine"}');
        PRAGMA user_version = 1"#;
    rusqlite::Connection::open(world.path("archive/store/ledger.sqlite"))
        .unwrap()
        .execute_batch(first_release)
        .unwrap();
    assert_eq!(world.last_run()["failures"], json!([{"job": "score/a", "cause": "no engine"}]));
    let retro = world.retro("jobs retro 7 --json").json();
    assert_eq!([&retro["stages"][0]["duration_ms"], &retro["stats"]["stages_failed"]], [2000, 1]);
    world.retro("jobs retry").ok();
    assert_eq!(world.last_run()["id"], "8");
}

#[test]
fn a_disk_with_no_byte_free_can_be_cleaned_up() {
    let world = World::empty();
    world.write("night.toml", "[steps.a]\ncommand = 'head -c 3000000 /dev/urandom > a'\noutputs = 'a'");
    let script = "set -e; mkdir archive; mount -t tmpfs -o size=8m tmpfs archive; $0 jobs run night.toml
        cat /dev/zero > archive/filler || $0 jobs status; $0 cache gc --max-size 0; $0 sync";
    assert_has(&world.with_own_mounts(script).ok().stdout, "Removed 3.00 MB");
}
