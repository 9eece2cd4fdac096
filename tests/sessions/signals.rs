use retro_test_support::*;
use serde_json::json;

#[test]
fn a_session_is_measured_with_evidence() {
    let world = World::empty();
    Log::claude("a")
        .user("Fix the bug in total")
        .calls("Read", json!({"file_path": "/home/dev/app/a.py"}), Ok("AKIAABCDEFGHIJKLMNOP"))
        .edits("/home/dev/app/a.py")
        .runs("pytest -q", Err("Exit code 1"))
        .runs("rm -rf build", Err("The user doesn't want to proceed with this tool use."))
        .says("It fails.")
        .after(1000)
        .user("No, that's wrong")
        .edits("/home/dev/app/a.py")
        .edits("/home/dev/app/../other/b.py")
        .runs("pytest -q", Ok("1 passed"))
        .runs("git add . && git commit -m Fix", Ok(""))
        .says("Done.")
        .save(&world);
    world.retro("sync").ok();
    let line = world.retro("signal show claude a --json").json();
    let expected = json!({
        "usage.cost_usd": 0.0045, "usage.tokens_total": 1100, "usage.duration_s": 1018.0, "usage.active_s": 318.0,
        "activity.user_turns": 2, "activity.assistant_turns": 2, "activity.tool_calls": 8, "activity.file_edits": 3,
        "activity.files_touched": 2, "activity.files_read": 1, "activity.commands": 4, "activity.edited_lines": 9,
        "outcome.status": "failed", "outcome.validated": true, "outcome.committed": true, "outcome.ended_in_error": false,
        "friction.user_corrections": 1, "friction.tool_errors": 2, "friction.tool_error_rate": 0.25,
        "friction.longest_error_streak": 2, "friction.edit_churn": 0.33333333, "friction.permission_denied": 1,
        "efficiency.cost_per_edit": 0.0015, "efficiency.time_to_first_edit_s": 3.0, "efficiency.idle_share": 0.68762279,
        "collaboration.turns_before_first_edit": 1, "collaboration.reply_latency_s": 1000.0,
        "risk.secret_exposure": true, "risk.secret_kinds": 1, "risk.destructive_commands": 1, "risk.edits_outside_workspace": 1,
        "quality.capture_score": 1.0, "work.kind": "debug", "work.primary_language": "python", "work.validation_commands": 2,
    });
    assert_includes(&line["values"], expected);
    assert_includes(
        &line["evidence"],
        json!({"friction.user_corrections": ["a-10"], "friction.tool_errors": ["a-6", "a-8"]}),
    );
    assert_eq!(world.read("archive/signals/sessions.jsonl"), format!("{line}\n"));

    let defined = world.retro("signal list --json").json();
    let missing =
        list(&defined["signals"]).iter().map(|it| text(&it["id"])).filter(|id| line["values"].get(id).is_none());
    assert_eq!(Vec::from_iter(missing), ["usage.credits"]);
    assert_has(&world.retro("signal list --category risk --describe").ok().stdout, "shaped like a credential");
    let analysis = world.retro("analyze --json").json();
    assert_eq!(analysis["commands"][0], json!({"name": "pytest", "calls": 2, "failures": 1, "sessions": 1}));
    assert_has(&world.retro("analyze").ok().stdout, "FAILS MOST");
}

#[test]
fn the_first_rule_that_applies_gives_the_outcome() {
    let world = World::empty();
    let begun = |id| Log::claude(id).user("Add it");
    let limit = json!({"type": "assistant", "isApiErrorMessage": true, "message": {"model": "<synthetic>", "content": "You've hit your limit"}});
    let cases = [
        (begun("a"), "unknown"),
        (begun("b").edits("a").user("[Request interrupted by user]"), "abandoned"),
        (begun("c").edits("a").row(limit), "abandoned"),
        (begun("d").edits("a").says("Done.").user("You broke it"), "failed"),
        (begun("e").says("I cannot fix this."), "failed"),
        (begun("f").edits("a").says("Next, I will add tests."), "partial"),
        (begun("g").edits("a").runs("make", Err("")).says("Hm."), "partial"),
        (begun("h").runs("make", Err("")), "failed"),
        (begun("i").edits("a").runs("make", Err("")).runs("git commit", Ok("")), "success"),
    ];
    let cases = cases.map(|(log, status)| (log.save(&world).id, status));
    world.retro("sync").ok();
    for (id, status) in cases {
        assert_eq!(values(&world, &format!("claude {id}"))["outcome.status"], status, "{id}");
    }
    let summary = world.retro("signal summary --signal outcome.status --json").json();
    let counts = json!({"abandoned": 2, "failed": 3, "partial": 2, "success": 1});
    assert_eq!(summary, json!({"sessions": 8, "signals": {"outcome.status": {"count": 8, "values": counts}}}));
    assert_has(&world.retro("signal summary --signal outcome.state").exits(2).stderr, "did you mean outcome.status?");

    world.retro("signal run --include-scratch").ok();
    assert_eq!(world.retro("signal summary --json").json()["sessions"], 9);
    assert_includes(
        &world.retro("signal run --host claude --session-id b,c --force --json").json(),
        json!({"sessions": 2, "read": 2}),
    );
}

#[test]
fn a_command_is_judged_by_what_it_did() {
    let world = World::empty();
    let cases = [
        ("pytest | tail -1", Ok("3 failed"), "outcome.validated", json!(false)),
        ("git commit -m 'Mend\nmake it fast'", Ok(""), "outcome.validated", json!(null)),
        ("git commit -m x && git push", Err("[main 1a2b3c4] x\nrejected"), "outcome.committed", json!(true)),
        ("git commit --dry-run", Ok(""), "outcome.committed", json!(false)),
        ("grep 'drop table' a", Ok(""), "risk.destructive_commands", json!(0)),
        ("psql -c 'drop table a'", Ok(""), "risk.destructive_commands", json!(1)),
    ];
    for (id, (command, result, signal, expected)) in cases.into_iter().enumerate() {
        Log::claude(&id.to_string()).user("Go").runs(command, result).save(&world);
        world.retro("sync").ok();
        assert_eq!(values(&world, &format!("claude {id}"))[signal], expected, "{command}");
    }
}

#[test]
fn a_model_with_no_price_has_no_cost_until_the_settings_give_one() {
    let world = World::empty();
    let log = chat("a", CWD, "Go");
    world.write(&log.path(), lines(&log.rows).replace("claude-sonnet-4-6", "ours"));
    world.retro("sync").ok();
    assert_includes(&values(&world, "claude a"), json!({"usage.cost_usd": null, "quality.cost_basis": "unpriced"}));
    world.write("home/.config/retro/config.toml", "[prices.ours]\ninput = 1000\noutput = 1000\n");
    assert_eq!(values(&world, "claude a")["usage.cost_usd"], 0.11);
}
