//! `retro`'s own steps in a batch.

use retro_test_support::*;
use serde_json::{Value, json};

#[test]
fn a_batch_goes_from_two_repositories_to_their_reports_and_then_has_nothing_to_do() {
    let world = World::with_bug();
    world.commit_fix(&[]);
    world.git(&["clone", "-q", ".", "../fork"]);
    world.agent("mine", &format!("echo thinking; {SOLVE}"));
    let calc = calc_steps("agents = ['mine.json', 'noop']\nseeds = [0, 1]");
    let fork =
        calc_steps("agent = 'mine.json'\ntimeout = 99").replace("'calc'", "'fork'").replace("[steps.", "[steps.fork-");
    let more = "[steps.sessions]\ndo = 'sync'\n[steps.bundle]\ndo = 'bundle'\ntaskset = 'calc'\ntrees = true\n\
                [steps.tell]\ncommand = 'grep -c agent_id report.json > told'\ninputs = 'report.json'\noutputs = 'told'";
    let ran = world.batch(&format!("{calc}{}{more}", fork.replace("report.json", "fork.html"))).ok();
    assert_has(&ran.stdout, "11 steps: 11 completed");
    let report: Value = serde_json::from_str(&world.read("report.json")).unwrap();
    assert_eq!((&report, &report["agents"][0]["tasks"][0]["scores"]), (&world.report(), &json!([1.0, 1.0])));
    assert_has(&world.read("fork.html"), "<html");
    assert_eq!(ran.finished_jobs().iter().filter(|job| job.starts_with("validate/")).count(), 1);

    let retro = world.retro("jobs retro --json").json();
    assert_eq!(retro["stats"]["files_touched"], json!([CALC, "told"]));
    assert_has(&world.retro("jobs logs 1 mine/seed-1").ok().stdout, "thinking");
    let graph = world.retro("jobs graph --every-job --json").json();
    let kind =
        |place: &Value| text(&graph["nodes"][place.as_u64().unwrap() as usize]["name"]).split('/').next().unwrap();
    let edges = Vec::from_iter(list(&graph["edges"]).iter().map(|edge| (kind(&edge[0]), kind(&edge[1]))));
    assert!(
        [("bundle", "split"), ("agent", "diff"), ("validate", "score")].iter().all(|it| edges.contains(it)),
        "{edges:?}"
    );

    world.retro(NIGHT).ok();
    assert_eq!(world.last_run()["counts"]["ran"], 0);

    world.agent("mine", &format!("{SOLVE}; touch more"));
    world.retro(NIGHT).ok();
    world.retro("jobs why score/").fails("several jobs", "name one");
    let why = world.retro(&format!("jobs why score/{}/mine/seed-1", text(&report["tasks"][0]["task_id"]))).ok().stdout;
    assert_has(
        why.split_once("candidate changed").unwrap().1.split_once("session changed").unwrap().1,
        "agent changed",
    );
}

#[test]
fn the_cap_is_for_the_whole_batch_and_holds_until_it_has_run_to_its_end() {
    let world = World::with_tasks(2);
    let model = world.dollar_a_reply();
    for id in ["a", "b"] {
        world.caller(id, &["own"], &format!("ask() # {id}"));
    }
    let step = |id| format!("[steps.{id}]\ndo = 'run'\ntaskset = 'calc'\nagents = '{id}.json'\n");
    world.write("night.toml", format!("max_cost = 2.5\n{}{}[steps.hello]\ncommand = 'true'", step("a"), step("b")));
    assert_has(&world.retro("jobs run night.toml --dry-run").ok().stdout, "would run: 2 attempts");
    for _ in 0..2 {
        world.retro("jobs run night.toml --only hello").ok();
        assert_has(&world.retro("jobs run night.toml -j1").ok().stderr, "The cap of $2.50 is reached");
        assert_eq!(model.requests().len(), 2);
    }
    assert_eq!(world.retro("jobs resume --max-cost 9 --json").json()["spent_usd"], 4.0);
    assert_eq!(world.last_run()["spent_usd"], 2.0);
    assert_eq!(world.retro("jobs retro --json").json()["stats"]["total_billing_usd_micros"], 2_000_000);
    assert_eq!(world.retro("jobs run night.toml --json").json()["spent_usd"], 0.0);
}

#[test]
fn a_gate_that_is_not_met_blocks_a_command_but_not_the_report() {
    let world = World::with_task();
    let steps = calc_steps("agents = 'noop'\nbaseline = 'oracle'\nstrict = true");
    world.write("night.toml", steps + "[steps.deploy]\ncommand = 'true'\nneeds = 'run'");
    let ran = world.retro("jobs run night.toml --json").exits(3);
    assert_has(&statuses(&ran), "run failed, report completed, deploy blocked");
}

#[test]
fn a_resumed_batch_does_not_resample_again() {
    let world = World::with_task();
    let model = world.dollar_a_reply();
    world.caller("mine", &["own"], "ask()");
    world.write(
        "night.toml",
        "max_cost = 1.5\n[steps.run]\ndo = 'run'\ntaskset = 'calc'\nagents = 'mine.json'\nresample = true",
    );
    for (line, paid) in [(NIGHT, 1), ("jobs resume 2", 1), (NIGHT, 2)] {
        assert!(!world.retro(line).ok().stderr.contains("cap"));
        assert_eq!(model.requests().len(), paid);
    }
}
