//! The user's own commands.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use retro_test_support::*;

const CHAIN: &str = "
[steps.count]
command = 'echo count >> ran; wc -l < words/a.txt > out/count'
inputs = ['words/*.txt']
outputs = ['out/count']

[steps.double]
command = 'echo double >> ran; mkdir -p site; cat out/count out/count > site/double; ln -sf double site/link'
inputs = ['out']
outputs = ['site']
";

/// The commands that ran in one more run.
fn ran(world: &World, text: &str) -> String {
    world.write("ran", "");
    world.batch(text).ok();
    world.read("ran").replace('\n', " ").trim().into()
}

#[test]
fn a_command_runs_only_when_what_it_is_given_is_new() {
    let world = World::empty();
    world.write("words/a.txt", "one\n");
    assert_eq!((&*ran(&world, CHAIN), &*ran(&world, CHAIN)), ("count double", ""));
    world.write("words/a.txt", "uno\n");
    assert_eq!(ran(&world, CHAIN), "count");
    world.write("words/a.txt", "uno\ndos\n");
    assert_eq!((&*ran(&world, CHAIN), &*world.read("site/link")), ("count double", "2\n2\n"));

    let why = world.retro("jobs why double").ok().stdout;
    let chain = why
        .split_once("inputs > out/count changed")
        .unwrap()
        .1
        .split_once("command/night/count ran in run 4")
        .unwrap()
        .1;
    assert_has(chain, "inputs > words/a.txt changed");

    world.write("words/a.txt", "one\n");
    fs::remove_dir_all(world.path("site")).unwrap();
    assert_eq!((&*ran(&world, CHAIN), &*world.read("site/link")), ("", "1\n1\n"));
    assert_eq!(ran(&world, &CHAIN.replace("wc -l", "wc -w")), "count");
    assert_has(&world.retro("jobs why count").ok().stdout, "command changed");

    world.write("site/mine", "kept");
    assert_eq!((&*ran(&world, CHAIN), &*world.read("site/mine")), ("double", "kept"));
    assert_has(&world.batch(CHAIN).ok().stderr, "did not write site/mine");
    world.write("site/mine", "edited");
    assert_eq!((&*ran(&world, CHAIN), &*world.read("site/mine")), ("double", "edited"));
}

#[test]
fn a_large_input_that_changes_at_once_is_noticed() {
    let (world, steps) = (World::empty(), "[steps.a]\ncommand = 'tail -c1 big > end'\ninputs = 'big'\noutputs = 'end'");
    for last in ["a", "b", "a"] {
        world.write("big", "x".repeat(1 << 20) + last);
        world.batch(steps).ok();
        assert_eq!(world.read("end"), last);
    }
}

#[test]
fn a_failure_blocks_only_what_needs_it_and_retry_does_only_that() {
    let world = World::empty();
    let steps = "[steps.flaky]\ncommand = 'echo Checking; cat mended'\n\
                 [steps.after]\ncommand = 'touch after'\nneeds = 'flaky'\n\
                 [steps.other]\ncommand = 'echo once >> other'";
    world.write("night.toml", steps);
    let ran = world.retro("jobs run night.toml --json").exits(1);
    assert_eq!(statuses(&ran), "flaky failed, after blocked, other completed");
    assert_has(&world.retro("jobs status 1").ok().stdout, "exited with 1: cat: mended: No such file");
    assert_has(&world.retro("jobs logs 1 flaky").ok().stdout, "printed:\nChecking\n");
    assert_has(&world.retro("jobs graph").ok().stdout, r#"label="after\nblocked""#);

    world.write("mended", "");
    assert_eq!(statuses(&world.retro("jobs retry --json").ok()), "flaky completed, after completed");
    assert_eq!((world.read("other"), world.path("after").exists()), ("once\n".into(), true));
    world.retro("jobs retry 2").fails("nothing failed", "resume");
}

#[test]
fn what_did_not_make_its_outputs_from_its_inputs_is_not_cached() {
    let world = World::empty();
    world.write("in", "");
    for _ in 0..2 {
        assert_has(
            &world.batch("[steps.a]\ncommand = 'true'\noutputs = 'out'").exits(1).stdout,
            "did not make its output out",
        );
        let edits = "[steps.a]\ncommand = 'cp in copy; echo more >> in'\ninputs = 'in'\noutputs = 'copy'";
        assert_has(&world.batch(edits).exits(1).stdout, "the input in changed while the command ran");
    }
    assert_has(&world.batch("[steps.a]\ncommand = 'sleep 60'\ntimeout = '1s'").exits(1).stdout, "ran out of its 1.0 s");
}

#[test]
fn a_command_gets_only_the_variables_that_it_names_and_they_are_in_its_key() {
    let world = World::empty();
    world.set("OPENAI_API_KEY", KEY);
    let steps = "[steps.a]\ncommand = 'echo $MODE $SHADE $OPENAI_API_KEY > a; : $DEPLOY_TOKEN'\noutputs = 'a'\n\
                 env = { MODE = 'fast' }\npass_env = ['SHADE', 'DEPLOY_TOKEN']";
    world.set("DEPLOY_TOKEN", KEY);
    for shade in ["red", "green"] {
        world.set("SHADE", shade);
        world.batch(steps).ok();
        assert_eq!(world.read("a"), format!("fast {shade}\n"));
    }
    world.assert_no_file_has(KEY);
}

#[test]
fn a_dry_run_changes_nothing_and_does_not_guess_below_a_step_that_would_run() {
    let world = World::empty();
    world.write("words/a.txt", "one\n");
    world.write("night.toml", CHAIN);
    let prospects = || {
        let steps = world.retro("jobs run night.toml --dry-run --json").json()["steps"].take();
        Vec::from_iter(list(&steps).iter().map(|step| text(&step["prospect"]))).join(" ")
    };
    assert_eq!((&*prospects(), world.path("ran").exists()), ("would_run may_run", false));
    world.retro(NIGHT).ok();
    assert_eq!(prospects(), "cached cached");
}

#[test]
fn a_command_that_signals_its_group_spares_the_others() {
    let world = World::empty();
    world.write("night.toml", "[steps.calm]\ncommand = 'sleep 1'\n[steps.rash]\ncommand = 'sleep 0.3; kill -9 0'");
    assert_eq!(statuses(&world.retro("jobs run night.toml -j2 --json").exits(1)), "calm completed, rash failed");
}

#[test]
fn every_spelling_of_an_output_waits_for_it() {
    let world = World::empty();
    world.write("out/[x].txt", "stale");
    symlink("out", world.path("latest")).unwrap();
    symlink("nowhere", world.path("out/.#lock")).unwrap();
    let spellings = [world.path("out/[x].txt").display().to_string(), "calc/../out/*.txt".into(), "latest".into()];
    let reader =
        |(n, input)| format!("[steps.r{n}]\ncommand = 'cat out/*.txt > r{n}'\ninputs = '{input}'\noutputs = 'r{n}'\n");
    let readers: String = spellings.iter().enumerate().map(reader).collect();
    world
        .batch(&format!(
            "{readers}[steps.make]\ncommand = \"sleep 0.3; printf new > 'out/[x].txt'\"\noutputs = 'out/[x].txt'"
        ))
        .ok();
    assert_eq!(["r0", "r1", "r2"].map(|file| world.read(file)), ["new"; 3]);
}

#[test]
fn outputs_come_back_as_they_were_and_a_link_or_a_pipe_is_refused() {
    let world = World::empty();
    let steps = "[steps.a]\ncommand = 'umask 077; mkdir -p keys/none; echo > keys/id'\noutputs = 'keys'";
    world.batch(steps).ok();
    fs::remove_dir_all(world.path("keys")).unwrap();
    assert_has(&world.batch(steps).ok().stdout, "cached");
    let modes = ["keys", "keys/none", "keys/id"].map(|path| world.path(path).metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o700, 0o600]);
    assert_has(
        &world.batch("[steps.a]\ncommand = 'ln -s keys o'\noutputs = 'o'").exits(1).stdout,
        "the output o is a link",
    );
    assert_has(
        &world.batch("[steps.a]\ncommand = 'mkfifo p'\noutputs = 'p'").exits(1).stdout,
        "neither a file nor a folder",
    );
}
