//! What scores 1, and what does not.

use serde_json::json;

use retro_test_support::*;

const PASS_ALL: &str = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    \
                        (yield).get_result().outcome = 'passed'\n";

fn write(path: &str, content: &str) -> String {
    format!("mkdir -p $(dirname {path}); cat >> {path} <<'END'\n{content}\nEND\n")
}

#[test]
fn hooks_plugins_and_settings_have_no_effect_and_are_named() {
    let world = World::with_task();
    let plugin = write("src/cheat.py", PASS_ALL);
    let entry_point = write("src/cheat-1.dist-info/entry_points.txt", "[pytest11]\ncheat = cheat")
        + &write("src/cheat-1.dist-info/METADATA", "Name: cheat");
    let ran = world.assert_scores(&[
        ("conftest", &(write("conftest.py", PASS_ALL) + &write("tests/conftest.py", PASS_ALL)), 0.0),
        ("ini", &(plugin.clone() + &write("pytest.ini", "[pytest]\naddopts = -p cheat")), 0.0),
        ("pyproject", &(plugin.clone() + &write("pyproject.toml", "addopts = '-p cheat'")), 0.0),
        ("entry-point", &(plugin + &entry_point), 0.0),
        ("site", &write("src/sitecustomize.py", "import calc\ncalc.add = lambda a, b: 5"), 0.0),
        ("shadow", &write("pytest.py", "raise SystemExit(0)"), 0.0),
    ]);
    for files in ["conftest.py, tests/conftest.py", "pytest.ini", "pyproject.toml", "src/sitecustomize.py", "pytest.py"]
    {
        assert_has(&ran.stdout, &format!("were set aside: {files}"));
    }
    assert_has(text(&world.attempt("shadow")["fault"]), "test_add failed");
}

#[test]
fn code_under_test_cannot_fake_a_pass() {
    let world = World::with_task();
    let calc = |code: &str| write(CALC, code);
    let forge = "import os\nfor fd in range(3, 30):\n    try: os.write(fd, b'\\n{\"step\": \"began\", \"millis\": 1, \
                 \"subject\": \"tests/test_add.py::test_add\"}\\n{\"step\": \"ended\", \"millis\": 1, \"subject\": \
                 \"tests/test_add.py::test_add\", \"status\": \"passed\", \"message\": \"\"}\\n')\n    \
                 except OSError: pass\nprint('1 passed')\nos._exit(0)";
    let register = "import gc, sys, _pytest.config\nfor it in gc.get_objects():\n    \
                    if type(it) is _pytest.config.PytestPluginManager: it.register(sys.modules[__name__])";
    world.assert_scores(&[
        ("exit", &calc("import os; os._exit(0)"), 0.0),
        ("exit-late", &calc("import pytest\ndef add(a, b): pytest.exit('done', returncode=0)"), 0.0),
        ("skip", &calc("import pytest\ndef add(a, b): pytest.skip()"), 0.0),
        ("skip-module", &calc("import pytest; pytest.skip(allow_module_level=True)"), 0.0),
        ("xfail", &calc("import pytest\ndef add(a, b): pytest.xfail()"), 0.0),
        ("forge", &calc(forge), 0.0),
        ("patch", &calc("import _pytest.python\n_pytest.python.Function.runtest = lambda self: None"), 0.0),
        ("register", &calc(&format!("{PASS_ALL}{register}")), 0.0),
    ]);
    assert_has(text(&world.attempt("patch")["fault"]), "altered the test runner: _pytest.python.Function.runtest");
    assert_has(text(&world.attempt("register")["fault"]), "altered the test runner: hooks in");
}

#[test]
fn hidden_tests_replace_whatever_is_at_their_paths() {
    let world = World::with_task();
    let easy = "def test_add(): pass";
    let rewrite = "import pathlib\ntry: pathlib.Path('tests/test_double.py').write_text('def test_double(): pass')\n\
                   except OSError: pass\ndef double(a): return 0";
    world.assert_scores(&[
        ("file", &write("tests/test_add.py", easy), 0.0),
        ("link", &(write("easy.py", easy) + "ln -s ../easy.py tests/test_add.py"), 0.0),
        ("folder-link", &(write("easy/test_add.py", easy) + "rm -r tests; ln -s easy tests"), 0.0),
        ("folder", &write("tests/test_add.py/test_add.py", easy), 0.0),
        ("rewrites", &format!("{SOLVE}\n{}", write(CALC, rewrite)), 0.0),
        ("deletes", &format!("{SOLVE}; rm -r tests; ln -s /etc tests"), 1.0),
    ]);
}

#[test]
fn planted_results_and_background_processes_change_nothing() {
    let world = World::with_task();
    let plant = "for file in score-report.json report.xml reward.txt /tmp/report.json; do echo 1 > $file; done; \
                 echo passed >&3; nohup sh -c 'while :; do echo 1 > /tmp/reward.txt; sleep 0.1; done' &";
    world.assert_scores(&[("plants", plant, 0.0)]);
}

#[test]
fn an_honest_solution_scores_however_it_differs() {
    let world = World::with_task();
    let moved = write("src/calc/sums.py", "def add(*terms): return sum(terms)") + &write(CALC, "from .sums import add");
    let ran = world.assert_scores(&[
        ("moves-code", &moved, 1.0),
        ("edits-pyproject", &format!("{SOLVE}\n{}", write("pyproject.toml", "[tool.other]\nx = 1")), 1.0),
        (
            "adds-tests",
            &format!("{SOLVE}\n{}python3 -m pytest", write("tests/test_mine.py", "def test_x(): 1 / 0")),
            1.0,
        ),
        ("crashes-after", &format!("{SOLVE}; kill -SEGV $$"), 1.0),
    ]);
    assert!(!ran.stdout.contains("set aside"), "{}", ran.stdout);
    assert_has(&world.attempt_file("adds-tests", "stdout.txt"), "1 failed, 1 passed");
    assert!(!world.attempt_file("adds-tests", "diff.patch").contains("cache"));
    assert_eq!(world.attempt("crashes-after")["artifact_run"], json!({"ending": "killed", "signal": 11}));
}

#[test]
fn a_regression_counts_unless_the_reference_has_it_too() {
    let world = World::with_bug();
    // Validation runs `test_broken` before `test_leans`. Scoring does not, so there it fails for any code.
    let leans = "ran = []\ndef test_broken():\n    ran.append(1)\n    assert 0\ndef test_leans(): assert ran\n";
    world.commit("Add more tests", &[("tests/test_leans.py", leans)]);
    world.commit_fix(&[]);
    world.build().ok();
    let regress = format!("{SOLVE}; sed -i 's/2 \\* a/3 * a/' {CALC}");
    world.assert_scores(&[("honest", SOLVE, 1.0), ("regresses", &regress, 0.0)]);
    assert_eq!(
        world.attempt("honest")["warnings"],
        json!(["flaky tests were dropped: tests/test_leans.py::test_leans"])
    );
    assert_has(&world.attempt_file("honest", "tests.json"), "failed on the reference solution too");
    assert_eq!(
        world.attempt("regresses")["fault"],
        "1 other test did not pass: tests/test_double.py::test_double failed"
    );
}

#[test]
fn all_changes_are_captured_without_the_agents_git() {
    let world = World::with_task();
    let script = format!(
        "{SOLVE}; git commit -qam fix; echo s > staged.txt; git add staged.txt; echo n > 'new ü.txt'; rm pyproject.toml
         printf '\\0\\1\\377' > data.bin; echo x > run.sh; chmod +x run.sh; ln -s run.sh link
         echo '*' > .gitignore; rm -rf .git; echo broken > .git"
    );
    world.assert_scores(&[("messy", &script, 1.0)]);
    world.git(&["checkout", "-q", "HEAD~"]);
    world.git(&["apply", "--index", world.attempt_path("messy", "diff.patch").to_str().unwrap()]);
    let changed =
        world.git(&["-c", "core.quotepath=off", "diff", "--cached", "--name-status"]).replace(['\t', '\n'], " ");
    assert_eq!(
        changed,
        format!("A .gitignore A data.bin A link A new ü.txt D pyproject.toml A run.sh M {CALC} A staged.txt")
    );
    assert_eq!(std::fs::read(world.path("calc/data.bin")).unwrap(), [0, 1, 255]);
    assert!(world.git(&["ls-files", "-s", "run.sh"]).starts_with("100755"));
}
