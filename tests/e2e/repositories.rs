//! Repositories as they come: faults 29 to 32.

use std::fs;

use retro_test_support::*;
use serde_json::{Value, json};

/// What must not depend on the repository's shape. Also checks that nothing in it was written.
fn tasks_of(world: &World, folder: &str) -> Value {
    let stamps = || {
        Vec::from_iter(
            files_in(&world.path(folder))
                .into_iter()
                .map(|it| (it.symlink_metadata().unwrap().modified().unwrap(), it)),
        )
    };
    let before = stamps();
    // An archive of its own, so that nothing comes from another shape's cache.
    let shown =
        world.retro(&format!("benchmark repo {folder} --root {folder}.archive --base-image {} --json", *IMAGE)).json();
    assert_eq!(stamps(), before);
    list(&shown["taskset"]["tasks"])
        .iter()
        .map(|it| json!([it["prompt"], it["fail_to_pass"], it["pass_to_pass"]]))
        .collect()
}

fn url(world: &World) -> String {
    world.git(&["config", "uploadpack.allowFilter", "true"]);
    format!("file://{}", world.path("calc").display())
}

#[test]
fn every_shape_gives_the_tasks_of_a_plain_clone() {
    let world = World::with_bug();
    std::os::unix::fs::symlink("größe.txt", world.path("calc/link")).unwrap();
    world.commit("Add data", &[("größe.txt", "5"), (".gitattributes", "größe.txt export-ignore\ntests export-ignore")]);
    world.commit_fix(&[("tests/test_add.py", &TEST_ADD.replace("== 5", "== int(open('link').read())"))]);
    let (plain, url) = (tasks_of(&world, "calc"), url(&world));
    assert_eq!(list(&plain).len(), 1);

    world.git(&["clone", "-q", "--bare", ".", "../bare.git"]);
    world.git(&["clone", "-q", "--depth=2", &url, "../shallow"]);
    world.git(&["clone", "-q", "--sparse", ".", "../sparse"]);
    world.git(&["-C", "../sparse", "sparse-checkout", "set", "--sparse-index", "tests"]);
    world.git(&["clone", "-q", "--ref-format=reftable", ".", "../reftable"]);
    world.git(&["worktree", "add", "-q", "--detach", "../linked"]);
    world.git(&["init", "-q", "-b", "main", "--object-format=sha256", "../sha256"]);
    succeed(world.command("sh").args(["-c", "git -C calc fast-export main | git -C sha256 fast-import --quiet"]));
    for shape in ["bare.git", "shallow", "sparse", "reftable", "linked", "sha256"] {
        assert_eq!(tasks_of(&world, shape), plain, "{shape}");
    }
}

#[test]
fn a_partial_or_shallow_clone_is_mined_as_far_as_it_goes() {
    let world = World::with_bug();
    let old = world.commit_fix(&[]);
    world.commit(
        "Add an answer",
        &[("src/calc/answer.py", ""), ("tests/test_answer.py", "def test_it():\n    import calc.answer\n")],
    );
    let url = url(&world);
    for (option, folder, cause) in
        [("--filter=blob:none", "partial", "not found"), ("--depth=2", "shallow", "no known parent")]
    {
        world.git(&["clone", "-q", option, &url, &format!("../{folder}")]);
        assert_eq!(list(&tasks_of(&world, folder)).len(), 1);
        let shown =
            world.retro(&format!("benchmark taskset show --name {folder} --root {folder}.archive --json")).json();
        assert_eq!(rejection(&shown, &old)["code"], "COMMIT_OBJECTS_MISSING");
        assert_has(text(&rejection(&shown, &old)["detail"]), cause);
    }
}

#[test]
fn submodules_and_lfs_files_are_filled_in_or_named() {
    let (world, library) = (World::with_bug(), World::empty());
    library.commit("Pinned", &[("two.txt", "2")]);
    world.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", &url(&library), "deps/lib"]);
    // The SHA-256 of "3".
    let id = "4e07408562bedb8b60ce05c1decfe3ad16b72230967de01f640b7e4729b49fce";
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 1\n");
    world.commit("Add data", &[("three.bin", &pointer), (".gitattributes", "*.bin filter=lfs")]);
    let test =
        TEST_ADD.replace("add(2, 3)", "add(int(open('deps/lib/two.txt').read()), int(open('three.bin').read()))");
    world.commit_fix(&[("tests/test_add.py", &test)]);
    world.write("calc/deps/lib/two.txt", "7");

    world.build().fails("does not have three.bin", "git lfs fetch");
    world.write(&format!("calc/.git/lfs/objects/4e/07/{id}"), "3");
    fs::rename(world.path("calc/.git/modules"), world.path("modules")).unwrap();
    world.build().fails("does not have deps/lib", "git submodule update");
    fs::rename(world.path("modules"), world.path("calc/.git/modules")).unwrap();
    world.build().ok();
    let look = format!("[ $(cat deps/lib/two.txt three.bin) = 23 ] && [ -z \"$(git status --short)\" ] && {SOLVE}");
    world.assert_scores(&[("honest", &look, 1.0)]);
}
