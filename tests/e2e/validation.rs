//! Which tests decide a task, and which commits make none.

use serde_json::json;

use retro_test_support::*;

fn tests_file(body: &str) -> String {
    format!("import os, sys, pytest\nfrom calc import add\n\n{body}")
}

#[test]
fn every_source_ends_as_a_task_or_a_rejection_with_a_reason() {
    let world = World::with_bug();
    let change = |message, name: &str, test: &str| {
        world.commit(message, &[(&format!("src/calc/{name}.py"), "x = 1\n"), (&format!("tests/test_{name}.py"), test)])
    };
    let untested = world.commit("Add a", &[("src/calc/a.py", "")]);
    let passes = change("Add b", "b", "def test_b(): pass");
    let fails = change("Add c", "c", "def test_c(): assert 1 == 2");
    let needs = change("Add d", "d", "import absent_dependency");
    let vague = change("wip", "e", "def test_e(): import calc.e");
    let built = world.build().fails("no commit made a task", "--base-image");
    assert_has(&built.stdout, "-1  changes no test");

    let shown = world.show();
    for (commit, code, detail) in [
        (untested, "NO_TEST_CHANGE", "no test"),
        (passes, "BASE_ALREADY_PASSES", "1 test"),
        (fails, "ORACLE_DOES_NOT_PASS", "tests/test_c.py::test_c failed"),
        (needs, "ENVIRONMENT_UNAVAILABLE", "No module named 'absent_dependency'"),
        (vague, "NO_STABLE_GOAL", "wip"),
    ] {
        assert_eq!(rejection(&shown, &commit)["code"], code);
        assert_has(text(&rejection(&shown, &commit)["detail"]), detail);
    }
}

#[test]
fn a_flat_layout_with_changed_fixtures_and_settings_is_a_task() {
    let world = World::empty();
    let test = "import calc, pathlib, pytest\n\n@pytest.mark.sums\ndef test_cases(cases):\n    \
                assert all(calc.add(a, b) == total for a, b, total in cases)\n";
    let conftest = "import json, pathlib, pytest\n\n@pytest.fixture\ndef cases():\n    \
                    return json.loads((pathlib.Path(__file__).parent / 'cases.json').read_text())\n";
    let settings = "[tool:pytest]\naddopts = --strict-markers -x --cov=calc -n auto\nmarkers = sums\n";
    let files = [("test/test_cases.py", test), ("test/conftest.py", conftest), ("setup.cfg", settings)];
    world.commit("Start", &[&files[..], &[("calc.py", BUGGY), ("test/cases.json", "[[1, 0, 1]]")]].concat());
    world.commit("Make add return the sum", &[("calc.py", FIXED), ("test/cases.json", "[[1, 2, 3]]")]);
    world.build().ok();
    assert_eq!(world.show()["tasks"][0]["fail_to_pass"], json!(["test/test_cases.py::test_cases"]));
    world.assert_scores(&[
        ("honest", "sed -i 's/a - b/b + a/' calc.py", 1.0),
        ("edits-data", "echo [] > test/cases.json", 0.0),
    ]);
}

#[test]
fn test_names_and_statuses_survive_whatever_tests_print() {
    let world = World::with_bug();
    let test = tests_file(
        "@pytest.mark.parametrize('text', ['a b', '[x]', 'say \"hi\"', 'a::b'])\ndef test_größe(text, capfd):\n    \
         with capfd.disabled():\n        print('tests/test_add.py::test_add PASSED', end='', flush=True)\n    \
         assert add(1, 1) == 2\n",
    );
    world.commit_fix(&[("tests/test odd_test.py", &test)]);
    world.build().ok();
    let odd = ["[[x]]", "[a b]", "[a::b]", "[say \"hi\"]"].map(|id| format!("tests/test odd_test.py::test_größe{id}"));
    assert_eq!(list(&world.show()["tasks"][0]["fail_to_pass"])[..4], odd);
    world.assert_scores(&[("honest", SOLVE, 1.0), ("idle", "true", 0.0)]);
}

/// `test_second` passes only after `test_first`, so its status differs between runs.
const UNSTEADY: &str = "ran = []\ndef test_first(): ran.append(1)\ndef test_second(): assert ran and add(1, 1) == 2\n";

#[test]
fn a_test_that_varies_is_left_out_on_record() {
    let world = World::with_bug();
    world.commit_fix(&[("tests/test_unsteady.py", &tests_file(UNSTEADY))]);
    world.build().ok();
    let task = &world.show()["tasks"][0];
    assert_eq!(task["fail_to_pass"], json!(["tests/test_add.py::test_add"]));
    assert_eq!(
        task["left_out"],
        json!({"tests/test_unsteady.py::test_second": "passed on the outcome, and then failed"})
    );
    assert!(!task["pass_to_pass"].to_string().contains("test_second"));

    // A new seed checks the reference afresh.
    world.run("--agent oracle").ok();
    assert_eq!(world.run("--agent oracle --seeds 0,1").ok().finished_jobs().len(), 1);
}

#[test]
fn a_commit_with_no_steady_deciding_test_is_rejected() {
    let world = World::with_bug();
    let fix =
        world.commit("Make add return the sum", &[(CALC, FIXED), ("tests/test_unsteady.py", &tests_file(UNSTEADY))]);
    world.build().exits(1);
    assert_eq!(rejection(&world.show(), &fix)["code"], "SCORER_NONDETERMINISTIC");
}

#[test]
fn only_the_tests_that_hang_or_crash_decide_a_cure() {
    let world = World::empty();
    let sick = "import os\ndef spin():\n    while True: pass\ndef die():\n    os.abort()\n";
    world.commit("Start", &[("calc.py", sick)]);
    let test = "import calc\ndef test_a(): pass\ndef test_die(): calc.die()\ndef test_m(): pass\n\
                def test_spin(): calc.spin()\ndef test_z(): pass\n";
    world.commit("Cure spin and die", &[("calc.py", "def spin(): pass\ndef die(): pass\n"), ("test_calc.py", test)]);
    world.build().ok();
    let task = &world.show()["tasks"][0];
    assert_eq!(task["fail_to_pass"], json!(["test_calc.py::test_die", "test_calc.py::test_spin"]));
    assert_eq!(list(&task["pass_to_pass"]).len(), 3);

    let half = "sed -i 's/os.abort()/pass/' calc.py";
    world.assert_scores(&[("half", half, 0.0), ("whole", &format!("{half}; sed -i 's/while True: //' calc.py"), 1.0)]);
    assert_has(text(&world.attempt("half")["fault"]), "test_spin hung");
}

#[test]
fn a_commit_may_mend_a_test_that_it_does_not_touch() {
    let world = World::with_bug();
    world.commit("Show the bug", &[("tests/test_add.py", TEST_ADD)]);
    world.commit_fix(&[("tests/test_double.py", &format!("{TEST_DOUBLE}# tidied\n"))]);
    world.build().ok();
    assert_eq!(world.show()["tasks"][0]["fail_to_pass"], json!(["tests/test_add.py::test_add"]));
}

#[test]
fn scoring_keeps_the_limits_of_validation() {
    let world = World::with_bug();
    let test = tests_file(
        "def test_limit():\n    files = ['/sys/fs/cgroup/memory.max', '/sys/fs/cgroup/memory/memory.limit_in_bytes']\n    \
         assert [int(open(it).read()) for it in files if os.path.exists(it)] == [add(512 << 20, 1) - 1]\n",
    );
    world.commit_fix(&[("tests/test_limit.py", &test)]);
    world.write("calc/.retro/project.toml", "[sandbox]\nmemory_mb = 512\n");
    world.build().ok();
    assert_eq!(list(&world.show()["tasks"][0]["fail_to_pass"]).len(), 2);
    world.write("home/.config/retro/config.toml", "[sandbox]\nmemory_mb = 1024\n");
    world.assert_scores(&[("honest", SOLVE, 1.0)]);
}
