//! Gates, labels and sampling. None of it needs an engine.

use serde_json::{Value, json};

use retro_test_support::*;

fn select(world: &World, flags: &str) -> Value {
    world.retro(&format!("benchmark taskset select --name calc --commit-repo calc --json {flags}")).json()
}

fn selected(selection: &Value) -> Vec<&str> {
    list(&selection["selected"]).iter().map(|source| text(&source["session_id"])).collect()
}

#[test]
fn each_gate_has_its_code() {
    let world = World::empty();
    let root = world.commit("Start", &[("a.py", "a = 1\n")]);
    let chores =
        world.commit("Chores", &[("README.md", "x"), ("uv.lock", "x"), ("vendor/x.py", "x"), ("tests/t.py", "x")]);
    let wide = world.commit("Wide", &[("b.py", "b"), ("c.py", "c"), ("d.py", "d")]);
    let long = world.commit("Long", &[("long.py", &(0..101).map(|it| format!("x{it} = 1\n")).collect::<String>())]);
    world.git(&["mv", "long.py", "moved.py"]);
    let moved = world.commit("Move", &[]);
    let undone_late = world.commit("Try one thing", &[("e.py", "e")]);
    world.day.set(world.day.get() + 8);
    let undone = world.commit("Try another", &[("f.py", "f")]);
    world.git(&["revert", "--no-edit", &undone, &undone_late]);
    let revert = world.git(&["rev-parse", "HEAD"]);
    world.git(&["checkout", "-qb", "side"]);
    let side = world.commit("Side", &[("g.py", "g")]);
    world.git(&["checkout", "-q", "main"]);
    world.git(&["merge", "-q", "--no-ff", "side", "-m", "Bring in side"]);
    let merge = world.git(&["rev-parse", "HEAD"]);

    let before = files_in(&world.path("calc")).into_iter().map(|it| (it.metadata().unwrap().modified().unwrap(), it));
    let before: Vec<_> = before.collect();
    let selection = select(&world, "--commit-max-files 2 --commit-max-lines 100");
    for (commit, code) in [
        (&root, "COMMIT_NO_SOURCE_CHANGE"),
        (&chores, "COMMIT_NO_SOURCE_CHANGE"),
        (&wide, "COMMIT_TOO_LARGE"),
        (&long, "COMMIT_TOO_LARGE"),
        (&undone, "OUTCOME_NOT_DURABLE"),
        (&revert, "COMMIT_REVERT_COMMIT"),
        (&merge, "COMMIT_MERGE_COMMIT"),
    ] {
        assert_eq!(rejection(&selection, commit)["code"], code);
    }
    assert!([&moved, &side, &undone_late].iter().all(|commit| selected(&selection).contains(&commit.as_str())));
    assert_eq!(selection["counts"]["by_label"], json!({"successful_surviving": 2, "unlabeled": 1}));
    assert_eq!(before.len(), files_in(&world.path("calc")).len());
    assert!(before.iter().all(|(time, file)| file.metadata().unwrap().modified().unwrap() == *time));

    assert_eq!(selected(&select(&world, "--commit-scan 1")), [&side]);
    let with_merges = select(&world, "--commit-scan 1 --commit-include-merges");
    let merged = list(&with_merges["selected"]).iter().find(|it| it["session_id"] == merge).unwrap();
    assert_eq!(merged["base"]["sha"], revert);
    assert_eq!(select(&world, "--commit-window-days 30")["counts"]["selected"], 0);
}

#[test]
fn sampling_is_seeded_and_takes_from_each_stratum_in_turn() {
    let world = World::empty();
    world.git(&["remote", "add", "origin", "https://dev:secret@example.com/team/calc.git"]);
    world.commit("Start", &[]);
    for (index, verb) in ["Fix", "Fix", "Fix", "Fix", "Fix", "Fix", "Add", "Refactor"].iter().enumerate() {
        world.commit(&format!("{verb} part {index}"), &[("a.py", &index.to_string())]);
    }
    let three = select(&world, "--limit 3 --max-per-repo 9");
    let mut kinds: Vec<_> = list(&three["selected"]).iter().map(|it| text(&it["work_kind"])).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["build", "debug", "refactor"]);
    assert_eq!(three["counts"]["by_code"]["SAMPLED_OUT"], 5);
    assert_eq!(three["sampling"]["dropped"][0]["stratum"], "team_calc|debug|small");
    assert_eq!(three["sampling"]["dropped"][0]["reason"], "limit");
    assert!(!three.to_string().contains("secret"));

    let capped = select(&world, "--limit 5");
    assert_eq!((selected(&capped).len(), text(&capped["sampling"]["dropped"][0]["reason"])), (2, "repo_cap"));
    let (first, again, other) = (select(&world, ""), select(&world, "--seed 0"), select(&world, "--seed 1"));
    assert_eq!(selected(&first).len(), 8);
    assert_eq!(selected(&first), selected(&again));
    assert_ne!(selected(&first), selected(&other));
    assert!(selected(&select(&world, "--strategy lexicographic")).is_sorted());
}
