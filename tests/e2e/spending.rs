//! Caps, prices, forecasts and fresh samples.

use retro_test_support::*;
use serde_json::{Value, json};

#[test]
fn a_cap_leaves_all_agents_compared_on_the_same_tasks_and_makes_no_zero() {
    let world = World::with_tasks(3);
    let model = world.dollar_a_reply();
    let program = "ask(); ask(); open(sys.stdin.read().split()[1], 'w')";
    let flags = format!(
        "{} {} -j1 --json",
        world.caller("a", &["own"], program),
        world.caller("b", &["own"], &format!("{program} "))
    );
    let ran = world.run(&format!("{flags} --max-cost 5.5"));
    assert_has(&ran.stderr, "reached its cap");
    let results = ran.json();
    assert_eq!((model.requests().len(), &results["halt"]["spent"]), (5, &json!(5.0)));
    assert_eq!(results["agents"][0]["status_counts"], json!({"scored": 1, "cut_short": 1, "not_run": 1}));
    assert_eq!(results["agents"][1]["status_counts"], json!({"scored": 1, "not_run": 2}));
    assert!(
        list(&results["agents"]).iter().all(|it| it["benchmark_score"] == 1.0 && it["tasks"][0]["mean_score"] == 1.0)
    );

    world.run(&format!("{flags} --max-cost 5.5")).ok();
    assert_eq!(model.requests().len(), 5);
    let results = world.run(&format!("{flags} --max-cost 13")).json();
    assert_eq!((model.requests().len(), &results["halt"]), (13, &Value::Null));
    assert!(
        list(&results["agents"])
            .iter()
            .all(|it| it["valid_coverage"] == 1.0 && it["resources"]["cost_usd_per_solved"] == 2.0)
    );
}

#[test]
fn an_attempt_at_its_own_cap_is_scored_as_it_stands() {
    let world = World::with_task();
    let model = world.dollar_a_reply();
    let (early, late) = (
        world.caller("early", &["own"], "solve()\nwhile True: ask()"),
        world.caller("late", &["own"], "while True: ask()"),
    );
    world.run(&format!("{early} {late} --max-attempt-cost 3")).ok();
    for (id, score) in [("early", 1.0), ("late", 0.0)] {
        let attempt = world.attempt(id);
        assert_eq!(
            [&attempt["score"], &attempt["cost_usd"], &attempt["artifact_run"]["ending"]],
            [&json!(score), &json!(3.0), &json!("over_budget")]
        );
    }
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn an_unknown_price_is_refused_under_a_cap_and_is_otherwise_unknown() {
    let (world, model) = (World::with_task(), Model::start(|_| Reply::Says("Hello.".into())));
    world.connect(&model);
    let agent = world.caller("mine", &["own"], "ask()");
    for cap in ["--max-cost 5", "--max-attempt-cost 5", "--max-cost 5 --dry-run"] {
        world.run(&format!("{agent} {cap}")).fails("own has no known price", "[prices.\"own\"]");
    }
    assert!(model.requests().is_empty());
    let ran = world.run(&agent).ok();
    assert!(ran.stdout.contains("unknown") && !ran.stdout.contains('$'), "{}", ran.stdout);

    world.dollar_a_reply();
    assert_eq!(world.run(&format!("{agent} --json")).json()["agents"][0]["resources"]["cost_usd_total"], 1.0);
    world.write(".retro/project.toml", "[prices.own]\ninput = 0\noutput = 0\n");
    world.run(&agent).fails("cannot set prices", "your own config.toml");
}

#[test]
fn a_dry_run_does_nothing_and_forecasts_from_history() {
    let world = World::with_task();
    let model = world.dollar_a_reply();
    let agent = world.caller("mine", &["own"], "ask(); ask()");
    assert_has(&world.run(&format!("{agent} --dry-run")).ok().stdout, "a guess");
    world.retro("benchmark taskset report --name calc").fails("has no evaluation", "taskset run");

    world.run(&agent).ok();
    let forecast = world.run(&format!("{agent} --seeds 0,1,2 --dry-run --json")).json();
    let mine = &forecast["agents"][0];
    assert_eq!((list(&mine["cached"]).len(), list(&mine["to_run"]).len(), &mine["basis"]), (1, 2, &json!("history")));
    assert_eq!((&forecast["cost_usd"], &forecast["spent_usd"], model.requests().len()), (&json!(4.0), &json!(2.0), 2));
    assert_has(&world.run(&format!("{agent} --seeds 0,1,2 --dry-run --max-cost 5")).ok().stdout, "cut that short");
}

#[test]
fn resampling_keeps_the_old_attempts_and_continues_if_it_is_cut_short() {
    let world = World::with_task();
    let model = world.dollar_a_reply();
    let flags = format!("{} --seeds 0,1 -j1 --json", world.caller("mine", &["own"], "print(ask())"));
    let run = |more: &str| {
        (text(&world.run(&format!("{flags} {more}")).json()["eval_id"]).to_owned(), model.requests().len())
    };
    assert_eq!(run(""), ("eval-0001".into(), 2));
    let first = world.attempt_path("mine", "stdout.txt");
    assert_eq!(run("--resample --max-cost 1"), ("eval-0002".into(), 3));
    assert_eq!(run("--resample"), ("eval-0002".into(), 4));
    assert_eq!(run(""), ("eval-0002".into(), 4));
    assert_eq!(run("--resample"), ("eval-0003".into(), 6));
    assert_has(&world.read(first), "reply_1");
    assert_has(&world.attempt_file("mine", "stdout.txt"), "reply_5");
    let compared = world.retro("benchmark taskset compare --name calc eval-0001/mine mine").ok();
    assert_has(&compared.stdout, "eval-0003/mine scores the same as eval-0001/mine");
}
