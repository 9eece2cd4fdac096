//! The shared cache in a folder. The suite `s3` has it on a server.

use std::fs;
use std::net::TcpListener;

use retro_test_support::*;
use serde_json::json;

const STEPS: &str = "[steps.open]\ncommand = 'echo open >> ran; echo open > open'\noutputs = 'open'\nshare = true\n\
                     [steps.own]\ncommand = 'echo private-words > own'\noutputs = 'own'\n\
                     [steps.sessions]\ndo = 'sync'";

fn uploaded(world: &World) -> String {
    files_in(&world.path("team"))
        .iter()
        .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned())
        .collect()
}

fn in_another_archive(world: &World, name: &str) -> Ran {
    world.set("RETRO_ROOT", world.path(name).to_str().unwrap());
    fs::remove_file(world.path("open")).unwrap();
    let ran = world.batch(STEPS).ok();
    assert_eq!(world.read("open"), "open\n");
    ran
}

#[test]
fn a_second_archive_gets_the_same_report_and_the_image() {
    let (world, model) = World::with_built_image();
    world.set("RETRO_SHARED_CACHE", "team");
    check_sharing(&world, &model, || world.set("RETRO_SHARED_CACHE_ACCESS", "read"));
    assert!(!uploaded(&world).contains("/new/"));
}

#[test]
fn nothing_is_written_without_leave_and_nothing_private_unless_it_is_named() {
    let (world, model) = (World::empty(), Model::start(|_| crate::retros::submits(json!([]))));
    world.set("LLM_BASE_URL", &model.url);
    let row = json!({"type": "user", "uuid": "u", "message": {"role": "user", "content": "private-words"}});
    world.write("home/.claude/projects/p/s.jsonl", format!("{row}\n"));
    let settings =
        format!("[run.execution]\nretros = true\n[shared_cache]\nurl = '{}'\n", world.path("team").display());
    world.write(CONFIG, &settings);
    assert_has(&world.batch(STEPS).ok().stderr, "is not there");
    assert!(!world.path("team").exists());

    world.write(CONFIG, format!("{settings}write = true"));
    world.batch(STEPS).ok();
    assert_has(&uploaded(&world), "command/night/open");
    assert_eq!(files_in(&world.path("team")).len(), 2);
    world.write(CONFIG, format!("{settings}write = true\ninclude = ['answer']"));
    world.batch(STEPS).ok();
    assert_has(&uploaded(&world), "answer/retro-of-3");

    world.write(".retro/project.toml", "[shared_cache]\nurl = 'elsewhere'");
    world.retro(NIGHT).fails("cannot set shared_cache", "your own config.toml");
}

#[test]
fn what_does_not_match_its_digest_is_not_used_and_is_replaced() {
    let world = World::empty();
    world.set("RETRO_SHARED_CACHE", "team");
    world.set("RETRO_SHARED_CACHE_ACCESS", "read-write");
    world.batch(STEPS).ok();
    for (folder, from, to) in [("objects", "open", "evil"), ("results", r#"{"open":"#, r#"{"evil":"#)] {
        let file = files_in(&world.path("team/v1").join(folder)).remove(0);
        fs::write(&file, world.read(&file).replace(from, to)).unwrap();
        assert_has(&in_another_archive(&world, folder).stderr, "is damaged, and is not used");
    }
    in_another_archive(&world, "last");
    assert_eq!(world.read("ran"), "open\n".repeat(3));
}

#[test]
fn a_cache_that_is_down_is_named_once_and_the_run_goes_on() {
    let (world, listener) = (World::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    world.write(
        CONFIG,
        format!(
            "[shared_cache]\nurl = 's3://team/retro'\nwrite = true\nendpoint = 'http://{}'",
            listener.local_addr().unwrap()
        ),
    );
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let said = world.batch(STEPS).ok().stderr;
    assert_eq!(
        said.matches("the shared cache s3://team/retro failed, so the run goes on without it").count(),
        1,
        "{said}"
    );
}
