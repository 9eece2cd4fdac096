//! From a repository to scores.

use serde_json::json;

use retro_test_support::*;

const MINUS: [(&str, &str); 2] = [
    ("src/calc/minus.py", "def minus(a):\n    return -a\n"),
    ("tests/test_minus.py", "from calc.minus import minus\n\n\ndef test_minus():\n    assert minus(2) == -2\n"),
];

#[test]
fn one_command_builds_runs_and_reports_and_then_only_does_what_is_new() {
    let world = World::with_bug();
    let base = world.git(&["rev-parse", "HEAD"]);
    let fix = world.commit_fix(&[]);
    let mine = world.agent("mine", &format!("{SOLVE}; touch notes"));
    let command = format!("benchmark repo calc --base-image {} --agent oracle --agent noop {mine}", *IMAGE);
    let first = world.retro(&command).ok();
    assert_has(&first.stdout, "oracle   1.00  0.13 to 1.00       1/1");
    assert_has(&first.stdout, "noop     0.00  0.00 to 0.87       1/1");

    let task = &world.show()["tasks"][0];
    assert_eq!((text(&task["base_sha"]), text(&task["outcome_sha"])), (&*base, &*fix));
    assert_eq!(task["prompt"], "Make add return the sum");
    assert_eq!(task["fail_to_pass"], json!(["tests/test_add.py::test_add"]));
    assert_eq!(task["pass_to_pass"], json!(["tests/test_double.py::test_double"]));
    assert_has(&world.attempt_file("mine", "diff.patch"), "+    return b + a");
    assert_has(&world.attempt_file("noop", "tests.json"), "assert add(2, 3) == 5");
    let public = world.path(&format!("archive/benchmarks/calc/task-scorer/tasks/{}/public", text(&task["task_id"])));
    assert!(files_in(&public).iter().all(|file| !world.read(file).contains(&fix)));

    assert_eq!(world.retro(&command).ok().stdout, first.stdout);
    assert_eq!(world.last_run()["counts"]["ran"], 0);

    world.commit("Add minus", &MINUS);
    world.retro(&command).ok();
    let (scan, building, attempts) = (1, 5, 3 * 3);
    assert_eq!(world.last_run()["counts"]["ran"], scan + building + attempts);
    let scores: Vec<_> = list(&world.report()["agents"]).iter().map(|it| it["benchmark_score"].clone()).collect();
    assert_eq!(scores, [1.0, 0.0, 0.5]);
    assert_eq!(world.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn stages_run_one_at_a_time_and_tasks_outlive_their_repository() {
    let world = World::with_bug();
    let fix = world.commit_fix(&[]);
    let stage = |line: &str| world.retro(&format!("benchmark taskset {line} --name calc"));
    stage(&format!("select --sources commits --commit-repo calc --base-image {}", *IMAGE)).ok();
    stage("bundle --selected-only --trees").ok();
    let bundle = format!("archive/benchmarks/calc/task-scorer/sources/commit__calc__{}", &fix[..12]);
    assert_eq!(world.read(format!("{bundle}/repo/base/{CALC}")), BUGGY);
    assert_has(&world.read(format!("{bundle}/repo/change.patch")), "+    return a + b");

    std::fs::remove_dir_all(world.path("calc")).unwrap();
    assert_has(&stage("build").ok().stderr, "Next: retro benchmark taskset run --name calc");
    let by_seed = world.agent("by-seed", &format!("[ $RETRO_SEED = 2 ] || {SOLVE}"));
    stage(&format!("run {by_seed} --seeds 0,1,2,3")).ok();
    assert_has(&stage("run --agent noop").ok().stdout, "3/4");

    let report = world.report();
    let agent = &report["agents"][0];
    assert_eq!(report["schema_version"], "retro-benchmark-aggregate-v1");
    assert_eq!(agent["tasks"][0]["scores"], json!([1.0, 1.0, 0.0, 1.0]));
    assert_eq!((&agent["benchmark_score"], &agent["valid_coverage"]), (&json!(0.75), &json!(1.0)));
    assert_eq!(report["agents"][1]["agent_id"], "noop");
}

#[test]
fn a_changed_agent_runs_again_in_an_evaluation_of_its_own() {
    let world = World::with_task();
    let definition = "runner:\r\n  kind: process\r\n  command: [sh, /sandbox/tools/go.sh, '{prompt}']\r\n  \
                      prompt_mode: replace-placeholder\r\n  env: {WHO: me}\r\n\
                      sandbox:\r\n  uploads: [{source: tools, target: /sandbox}]\r\n";
    world.write("agents/mine.YML", format!("\u{feff}{definition}"));
    world.write("agents/tools/go.sh", "echo \"$WHO: $1\"");
    world.run("--agent agents/mine.YML").ok();
    assert_eq!(world.attempt_file("mine", "stdout.txt"), "me: Make add return the sum\n");

    world.write("agents/tools/go.sh", SOLVE);
    let results = world.run("--agent agents/mine.YML --json").json();
    assert_eq!((text(&results["eval_id"]), &results["agents"][0]["benchmark_score"]), ("eval-0002", &json!(1.0)));
    let earlier = world.retro("benchmark taskset report --name calc --eval eval-0001 --json").json();
    assert_eq!(earlier["agents"][0]["benchmark_score"], 0.0);
}

#[test]
fn text_from_a_repository_cannot_steer_the_terminal() {
    let world = World::with_bug();
    world.commit("Sum \u{1b}]0;owned\u{7} numbers", &[(CALC, FIXED), ("tests/test_add.py", TEST_ADD)]);
    world.build().ok();
    let shown = world.retro("benchmark taskset show --name calc").ok().stdout;
    assert_has(&shown, "Sum \u{fffd}]0;owned\u{fffd} numbers");
}

#[test]
fn every_command_has_an_example() {
    let world = World::empty();
    let stages = ["select", "bundle", "build", "run", "report", "compare", "attempt", "show"];
    let stages = stages.map(|it| format!("benchmark taskset {it}"));
    for command in stages.iter().map(String::as_str).chain(["", "doctor", "jobs status", "benchmark repo"]) {
        let help = world.retro(&format!("{command} --help")).ok().stdout.replace("Examples:", "Example:");
        assert_has(&help, &format!("Example:\n  retro {command}"));
    }
}
