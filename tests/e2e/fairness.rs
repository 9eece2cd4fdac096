//! What a prompt gains and loses, the flags, and `taskset check`.

use retro_test_support::*;
use serde_json::{Value, json};

fn task(message: &str, added: &str, check: &str) -> (World, Value) {
    let world = World::with_bug();
    let test = format!("import calc\n\n\ndef test_new():\n    {check}\n");
    world.commit(message, &[(CALC, &format!("{BUGGY}\n\n{added}\n")), ("tests/test_new.py", &test)]);
    world.build().ok();
    let task = world.show()["tasks"][0].take();
    (world, task)
}

fn flags(task: &Value) -> Vec<&str> {
    list(&task["flags"]).iter().map(|flag| text(&flag["kind"])).collect()
}

#[test]
fn a_name_that_the_tests_need_is_stated_without_its_body() {
    let added =
        "def halve(number, *, exact=False):\n    return _shifted(number)\n\n\ndef _shifted(n):\n    return n >> 1";
    let (_, task) = task("Support division by two (#12)", added, "assert calc.halve(4) == 2");
    let signatures =
        "The tests rely on these names and signatures:\n\nsrc/calc/__init__.py\n    def halve(number, *, exact=False)";
    assert_eq!(task["prompt"], format!("Support division by two\n\n{signatures}"));
    assert_eq!((flags(&task), &task["stated_names"]), (vec![], &json!(["halve"])));
}

#[test]
fn an_errors_text_is_stated_and_still_flagged() {
    let added = "def check(n):\n    raise ValueError(f'{n} is out '\n        'of range')";
    let check = "import pytest; pytest.raises(ValueError, calc.check, 1).match('is out of range')";
    let (_, task) = task("Add check", added, check);
    assert_eq!(
        task["prompt"],
        "Add check\n\nThe tests expect these error texts:\n\n    f'{n} is out ' 'of range', from check in src/calc/__init__.py"
    );
    assert_eq!(flags(&task), ["unstated_literal"]);
    let (_, in_prose) = self::task("Add check, for a number that is out of range", added, check);
    assert_has(text(&in_prose["prompt"]), "The tests expect these error texts");
}

#[test]
fn the_changelogs_entry_joins_the_prompt() {
    let world = World::with_bug();
    let entry =
        "Unreleased\n----------\n\n- ``add`` no more subtracts its\n  arguments (:issue:`7`). Thanks :user:`dev`.\n";
    world.commit_fix(&[("CHANGES.rst", entry)]);
    world.build().ok();
    let prompt = "Make add return the sum\n\nFor the changelog:\n\n- ``add`` no more subtracts its arguments.";
    assert_eq!(world.show()["tasks"][0]["prompt"], prompt);
}

/// Fault 12.
#[test]
fn a_name_with_no_signature_and_an_exact_text_are_flagged() {
    let added = "class Meter:\n    def __init__(self):\n        self.tick_count = f'no ticks since {0}'";
    let (world, task) = task("Add Meter", added, "assert calc.Meter().tick_count == 'no ticks since 0'");
    assert_eq!(flags(&task), ["unstated_name", "unstated_literal"]);
    assert_eq!(task["prompt"], "Add Meter\n\nThe tests use these new names:\n\n    tick_count");

    world.commit_fix(&[(CALC, &format!("{FIXED}\n\n{added}\n"))]);
    world.build().ok();
    let report = world.run(&world.agent("adder", SOLVE)).ok().stdout;
    assert_has(&report, "2 tasks, 1 of them flagged");
    assert_has(&report, "unstated_name, unstated_literal");
    let agent = &world.report()["agents"][0];
    assert_eq!((&agent["benchmark_score"], &agent["unflagged_score"]), (&json!(0.5), &json!(1.0)));
}

#[test]
fn quoted_solution_code_is_removed_and_other_leaks_are_flagged() {
    let added = "def mean(values):\n    running_total = sum(values)\n    return running_total / max(len(values), 1)";
    let message = "Add mean, beside `double`\n\nLike so:\n\n```python\nreturn running_total / max(len(values), 1)\n```\n\n\
                   See https://example.com/calc/pull/7\n\nAn empty list gives 0.";
    let (_, clean) = task(message, added, "assert calc.mean([]) == 0");
    assert_eq!(clean["prompt"], "Add mean, beside `double`\n\nLike so:\n\nAn empty list gives 0.");
    assert_eq!((flags(&clean), &clean["removed_quotes"]), (vec![], &json!(1)));
    let (_, leaky) = task("Add mean, which keeps a running_total", added, "assert calc.mean([]) == 0");
    assert_eq!(flags(&leaky), ["prompt_leak"]);
}

#[test]
fn check_finds_the_hunks_that_no_test_notices() {
    let world = World::with_bug();
    world.commit_fix(&[
        ("src/calc/extra.py", "UNTESTED = 1\n"),
        ("src/calc/notes.py", "# Only a comment.\n"),
        ("README.md", "Adds."),
    ]);
    world.build().ok();
    let shown = world.retro("benchmark taskset check --name calc").ok().stdout;
    assert_has(&shown, "the tests pass with src/calc/extra.py:1 undone");
    assert_has(&shown, "The oracle passes and the base fails on 1 of 1 task.");
    let again = world.retro("benchmark taskset check --name calc --json");
    assert_eq!(again.finished_jobs().len(), 2, "the oracle and the base run again, and no hunk does");
    let task = world.show()["tasks"][0].take();
    let checked = again.json()["tasks"][text(&task["task_id"])].take();
    assert_eq!(checked["hunks"], json!({"src/calc/__init__.py:2": true, "src/calc/extra.py:1": false}));
    assert_eq!(flags(&task), ["weak_tests"]);
}
