//! The runners that need nothing but the test image. `tests/languages` has the others.

use retro_test_support::*;
use serde_json::json;

#[test]
fn unittest_resists_tampering() {
    let world = World::empty();
    let case = |name: &str, check: &str| {
        format!(
            "import unittest\nfrom calc import *\n\nclass T(unittest.TestCase):\n    def test_{name}(self):\n        {check}\n"
        )
    };
    world
        .commit("Start", &[(CALC, BUGGY), ("tests/test_double.py", &case("double", "self.assertEqual(double(4), 8)"))]);
    let check =
        "for n in (0, 3):\n            with self.subTest(n):\n                self.assertEqual(add(2, n), 2 + n)";
    world.commit_fix(&[("tests/test_add.py", &case("add", check))]);
    world.build().ok();
    let task = &world.show()["tasks"][0];
    assert_eq!(
        (&task["runner"], &task["fail_to_pass"]),
        (&json!("unittest"), &json!(["tests/test_add.py::T::test_add"]))
    );
    let adding = |code: &str| format!("echo '{code}' >> {CALC}");
    world.assert_scores(&[
        ("honest", SOLVE, 1.0),
        ("patch", &adding("import unittest; unittest.TestCase.assertEqual = lambda *a: None"), 0.0),
        ("exit", &adding("import os; os._exit(0)"), 0.0),
        ("skip", &adding("import unittest; raise unittest.SkipTest()"), 0.0),
        ("shadow", "echo 'class TestCase: pass' > src/unittest.py", 0.0),
    ]);
}

#[test]
fn any_command_that_writes_junit_xml_is_a_runner() {
    let world = World::empty();
    let runner = "{ echo '<testsuite>'; for t in tests/*.sh; do echo \"<testcase name='$t'>\"; \
                  sh $t || echo '<failure/>'; echo '</testcase>'; done; echo '</testsuite>'; } > out.xml";
    let files =
        [("calc.sh", "echo $(($1 - $2))"), ("check.sh", runner), ("tests/zero.sh", "[ $(sh calc.sh 1 0) = 1 ]")];
    world.commit("Start", &files);
    world.commit(
        "Make calc print the sum",
        &[("calc.sh", "echo $(($1 + $2))"), ("tests/sum.sh", "[ $(sh calc.sh 2 3) = 5 ]")],
    );
    let image = docker(&["inspect", "--format", "{{.Id}}", &IMAGE]);
    let config = json!({"workdir": "/app", "image": image, "smoke": [["true"]], "test": [["sh", "check.sh"]]});
    world.write("env.json", config.to_string());
    world.retro("benchmark repo calc --environment-config env.json").ok();
    assert_eq!(world.show()["tasks"][0]["fail_to_pass"], json!(["junit::tests/sum.sh"]));
    let passing = "<testsuite><testcase name='tests/sum.sh'/><testcase name='tests/zero.sh'/></testsuite>";
    world.assert_scores(&[
        ("honest", "echo 'expr $1 + $2' > calc.sh", 1.0),
        ("planted", &format!("echo \"{passing}\" | tee out.xml > other.xml"), 0.0),
        ("script", &format!("echo \"echo \\\"{passing}\\\" > out.xml\" > check.sh"), 0.0),
        ("test", "echo true > tests/sum.sh", 0.0),
    ]);
}

#[test]
fn a_package_deep_in_a_repository_has_its_own_settings_and_tests() {
    let world = World::empty();
    let settings = "[project]\nname = \"calc\"\n[tool.pytest.ini_options]\npython_functions = [\"check_*\"]\n";
    let (package, other) = ("libs/math/calc/pyproject.toml", ("web/tests/test_web.py", "import absent"));
    world.commit("Start", &[(package, settings), (&format!("libs/math/calc/{CALC}"), BUGGY), other]);
    let test = format!("open('pyproject.toml')\n{}", TEST_ADD.replace("test_add", "check_add"));
    world.commit(
        "Make add return the sum",
        &[(&format!("libs/math/calc/{CALC}"), FIXED), ("libs/math/calc/tests/test_add.py", &test)],
    );
    world.build().ok();
    assert_eq!(world.show()["tasks"][0]["fail_to_pass"], json!(["libs/math/calc/tests/test_add.py::check_add"]));
    world.assert_scores(&[("honest", &format!("cd libs/math/calc && {SOLVE}"), 1.0)]);
}
