//! Comparisons, the gate and the report's formats.

use retro_test_support::*;
use serde_json::{Value, json};

const CREATE: &str = "touch $(cut -d' ' -f2)";

#[test]
fn the_gate_follows_the_interval() {
    let world = World::with_tasks(6);
    let define = |file: &str, script: &str| {
        world.define(file, &json!({"id": "mine", "runner": {"kind": "process", "command": ["sh", "-c", script]}}))
    };
    define("old", CREATE);
    let gate = |flags: &str| world.run(&format!("--agent new.json --baseline old.json {flags}"));

    define("new", "true");
    let ran = gate("--max-regression 0.05").exits(3);
    assert_has(&ran.stdout, "mine scores 1.00 lower than mine@baseline on 6 tasks");
    assert_has(
        &ran.stdout,
        "That is beyond noise.\n\nGate failed: the interval shows a loss of more than 0.05 for mine.",
    );
    let compare = |flags: &str| world.retro(&format!("benchmark taskset compare --name calc {flags}"));
    compare("old.json new.json").ok();
    compare("old.json new.json --max-regression 0.05").exits(3);
    compare("mine --baseline old.json --max-regression 1").ok();
    assert_has(&compare("new.json old.json --strict").ok().stdout, "Gate passed");
    compare("mine yours").fails("no attempts by yours", "mine, mine@baseline");

    define("new", "grep -v answer0 | cut -d' ' -f2 | xargs -r touch");
    let ran = gate("--max-regression 0.05").ok();
    assert_has(&ran.stdout, "more tasks would settle it.\n\nGate inconclusive");
    assert!(ran.finished_jobs().iter().all(|job| !job.contains("baseline")), "{}", ran.stderr);
    gate("--max-regression 0.05 --strict").exits(3);
    let comparison = compare("old.json mine --json").json()["comparisons"][0].take();
    assert_eq!((list(&comparison["differing_tasks"]).len(), &comparison["difference"]), (1, &json!(-1.0 / 6.0)));

    let ran = compare("mine --baseline noop --strict").ok();
    assert_eq!(ran.finished_jobs().len(), 0, "noop's trees have been scored before");
    assert_has(&ran.stdout, "mine scores 0.83 higher than noop");

    define("new", CREATE);
    assert_has(&gate("--strict").ok().stdout, "mine is the same agent as its baseline");
    world.write("new.json", r#"{"runner": {"kind": "process", "command": ["no-such-program"]}}"#);
    assert_has(&gate("--max-regression 1").exits(3).stdout, "new has scores for 0 of 6 attempts");
    world.run("--agent oracle --max-regression 0.1").exits(2);
    gate("--max-regression 5").exits(2);
}

#[test]
fn seeds_give_pass_at_k_and_budgets_count_dear_attempts_as_zero() {
    let (world, model) = (World::with_tasks(2), Model::start(|_| Reply::Says("Hello.".into())));
    world.connect(&model);
    let program = "file, seed = sys.stdin.read().split()[1], int(os.environ['RETRO_SEED'])\n\
                   [ask() for _ in range(1 + seed)]\nif seed == 2 or '0' in file: open(file, 'w')";
    let flags =
        format!("{} --seeds 0,1,2 --token-budget 2500,5000 --json", world.caller("mine", &["gpt-5.4"], program));
    let mine = world.run(&flags).json()["agents"][0].take();
    let is_near = |figure: &Value, expected: f64| (figure.as_f64().unwrap() - expected).abs() < 1e-9;
    for (k, expected) in [("1", 4.0 / 6.0), ("2", 5.0 / 6.0), ("3", 1.0)] {
        assert!(is_near(&mine["pass_at_k"][k], expected), "{mine:#}");
    }
    assert_eq!(mine["solved_on_every_seed"], 0.5);
    assert!(is_near(
        &mine["resources"]["cost_usd_per_solved"],
        mine["resources"]["cost_usd_total"].as_f64().unwrap() / 4.0
    ));
    let [tight, ample] = list(&mine["budget_conditionals"]) else { panic!("{mine:#}") };
    assert!(is_near(&tight["score"], 2.0 / 6.0) && tight["over_budget"] == 2 && is_near(&ample["score"], 4.0 / 6.0));
}

#[test]
fn every_format_keeps_users_text_as_text() {
    let world = World::with_bug();
    let title = "Make add sum <script>alert(1)</script> | `x` @all \u{1b}[2J";
    world.commit(title, &[(CALC, FIXED), ("tests/test_add.py", TEST_ADD)]);
    world.build().ok();
    let runner = json!({"kind": "process", "command": ["sh", "-c", "echo '# </pre><img src=x>' >> src/calc/__init__.py; echo I tried"]});
    let agent = world.define("odd", &json!({"id": "<b>\"a|b\"</b>", "runner": runner}));
    let render =
        |format: &str| world.run(&format!("{agent} --baseline oracle --strict --format {format}")).exits(3).stdout;

    let page = render("html");
    assert!(["<script", "<img", "<b>\"", "\u{1b}", "src=\"", "href="].iter().all(|it| !page.contains(it)), "{page}");
    ["<svg", "&lt;img src=x&gt;</ins>", "Gate inconclusive"].iter().for_each(|part| assert_has(&page, part));

    let comment = render("markdown");
    assert_has(&comment, "| `<b>\"a\\|b\"</b>` | 0.00 |");
    assert_has(&comment, "| 0 | 1 | `Make add sum <script>alert(1)</script> \\| 'x' @all \u{fffd}[2J` |");

    let xml = render("junit");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let suites = document.descendants().filter(|node| node.has_tag_name("testsuite"));
    let suites: Vec<_> =
        suites.map(|it| ["name", "tests", "failures"].map(|name| it.attribute(name).unwrap())).collect();
    assert_eq!(suites, [["<b>\"a|b\"</b>", "1", "1"], ["oracle", "1", "0"], ["gate", "1", "1"]]);
    assert_eq!(
        serde_json::from_str::<Value>(&render("json")).unwrap()["comparisons"][0]["gate"]["outcome"],
        "inconclusive"
    );

    let commit = world.git(&["rev-parse", "--short", "HEAD"]);
    let shown = world.retro(&format!("benchmark taskset attempt --name calc --task {commit} --agent odd.json")).ok();
    for part in ["failed   tests/test_add.py::test_add", "assert add(2, 3) == 5", "prints   I tried", "+# </pre>"] {
        assert_has(&shown.stdout, part);
    }
    world.retro("benchmark taskset attempt --name calc --task zz --agent oracle").fails("no task", "taskset report");
}
