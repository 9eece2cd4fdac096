//! Deriving and narrating.

use retro_test_support::*;
use serde_json::{Value, json};

pub const RETROS: &str = "[run.execution]\nretros = true\n";
pub const STEPS: &str = "[steps.good]\ncommand = 'echo the-needle; touch made'\noutputs = 'made'\n";

pub fn narrative(friction: Value) -> Value {
    json!({"smoothness": "bumpy", "intent": "To make a file", "outcome": "It is made", "friction_points": friction,
        "learnings": [{"category": "tool", "text": "It prints"}], "open_items": [{"kind": "test_gap", "description": "None"}]})
}

pub fn submits(friction: Value) -> Reply {
    Reply::Calls("submit_retro", narrative(friction))
}

pub fn narrated_by(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> (World, Model) {
    let (world, model) = (World::empty(), Model::start(script));
    world.write(".retro/project.toml", format!("_version = 1\n{RETROS}"));
    world.set("LLM_BASE_URL", format!("{}/v1", model.url));
    (world, model)
}

fn friction_in(stage: &str) -> Value {
    json!([{"kind": "tool_failure", "description": "It failed", "stage_id": stage}])
}

#[test]
fn the_narrator_reads_the_run_and_may_cite_only_its_stages() {
    let (world, model) = narrated_by(|request| match request.turn() {
        0 => Reply::Calls("grep", json!({"text": "THE-NEEDLE", "prefix": "stages/good@1/out"})),
        1 => Reply::Calls("read_file", json!({"path": "../../../night.toml"})),
        2 => submits(friction_in("imagined")),
        _ => submits(friction_in("bad")),
    });
    world.batch(&format!("{STEPS}[steps.bad]\ncommand = 'false'")).exits(1);
    let last = model.requests().pop().unwrap();
    for result in [
        "stages/good@1/output.log:1: the-needle",
        "There is no such file",
        r#"the stage \"imagined\" is not one of good, bad"#,
    ] {
        assert!(last.mentions(result), "{result} is not in {}", last.body);
    }
    let retro = world.retro("jobs retro 1 --json").json();
    assert_eq!((&retro["smoothness"], &retro["friction_points"]), (&json!("bumpy"), &friction_in("bad")));
    assert_eq!(retro["stats"]["files_touched"], json!(["made"]));
    assert_eq!([&retro["stats"]["stages_completed"], &retro["stats"]["stages_failed"]], [1, 1]);
    assert_has(&world.retro("jobs retro").ok().stdout, "- tool_failure, in bad: It failed");
    assert_eq!(world.last_run()["counts"]["ran"], 1);

    world.retro("jobs dump 1").ok();
    assert_has(&world.read("run-1/stages/retro/response.md"), "To make a file");
    assert_has(&world.read("run-1/stages/retro/prompt.md"), "bad: failed");
    assert_has(&world.read("run-1/events.jsonl"), r#""type":"retro.completed""#);
    assert_has(&world.read("run-1/stages/bad@1/status.json"), "exited with 1");
    world.retro("jobs dump 1").fails("run-1 is not empty", "--output");
}

#[test]
fn narration_is_off_unless_it_is_turned_on() {
    let (world, model) = narrated_by(|_| submits(json!([])));
    world.write("night.toml", STEPS);
    for line in ["jobs run night.toml --no-retro", "jobs run night.toml --dry-run", "sync"] {
        world.retro(line).ok();
    }
    world.write(".retro/project.toml", "");
    world.retro(NIGHT).ok();
    assert_eq!(model.requests().len(), 0);
    assert_eq!(world.retro("jobs retro 3 --narrate --json").json()["intent"], "To make a file");

    world.write(CONFIG, RETROS);
    world.commit("Start", &[("a.py", "")]);
    world.retro("benchmark taskset select --name calc --commit-repo calc").ok();
    let retro = world.retro("jobs retro 5 --json").json();
    assert_eq!([&retro["smoothness"], &retro["stages"][0]["stage_id"]], ["bumpy", "scan"]);
    world.write(CONFIG, "[run.execution]\nretro = true");
    world.retro(NIGHT).fails("unknown key run.execution.retro", "run.execution.retros?");
}

#[test]
fn a_failed_narration_fails_nothing_and_goes_on_from_its_cached_answers() {
    let script = |is_down| {
        move |request: &Request| match request.turn() {
            0 => Reply::Calls("list_files", json!({})),
            _ if is_down => Reply::Error(503, "api_error", "Down".into()),
            _ => submits(json!([])),
        }
    };
    let (world, model) = narrated_by(script(true));
    assert_has(&world.batch(STEPS).ok().stderr, "the run was not narrated");
    let retro = world.retro("jobs retro --json").json();
    assert_has(text(&retro["narration_error"]), "answered 503: Down");
    assert_eq!((&retro["stats"]["stages_completed"], &world.last_run()["state"]), (&json!(1), &json!("finished")));

    let before = model.requests().len();
    model.rescript(script(false));
    let retro = world.retro("jobs retro 1 --narrate --json").json();
    assert_eq!((&retro["smoothness"], &retro["narration_error"]), (&json!("bumpy"), &Value::Null));
    assert_eq!(model.requests().len(), before + 1);

    model.rescript(|_| submits(friction_in("imagined")));
    world.retro("jobs retro 1 --narrate").fails("no sound retro in 20 rounds", "LLM_MODEL");
    world.retro("cache gc --max-size 0 --max-age 0s").ok();
    std::fs::remove_file(world.path("archive/store/ledger.sqlite")).unwrap();
    assert_eq!(world.retro("jobs retro 1 --json").json()["smoothness"], "bumpy");
}
