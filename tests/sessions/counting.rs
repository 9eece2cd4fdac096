//! Each token and each turn counts once.

use retro_test_support::*;
use serde_json::{Value, json};

fn tokens_and_turns(world: &World, session: &str) -> (Value, Value) {
    let mut values = values(world, session);
    (values["usage.tokens_total"].take(), values["activity.user_turns"].take())
}

fn total(world: &World) -> Value {
    world.retro("signal summary --json").json()["signals"]["usage.tokens_total"]["sum"].take()
}

/// Fault 34.
#[test]
fn a_streamed_response_counts_once_with_its_final_usage() {
    let world = World::empty();
    let text = || json!({"type": "text", "text": "So."});
    let log = Log::claude("a").user("Go").block("m1", text(), 2).block("m1", text(), 50);
    let mut log = log.block("m2", text(), 1).block("m3", text(), 7).block("m2", text(), 30);
    log.rows.extend(log.rows.clone());
    log.save(&world);
    world.retro("sync").ok();
    let expected = json!({"usage.tokens_output": 87, "usage.tokens_input": 300, "activity.user_turns": 1});
    assert_includes(&values(&world, "claude a"), expected);
}

#[test]
fn a_claude_fork_has_only_its_own_share_whichever_came_first() {
    let world = World::empty();
    let parent = chat("z-parent", CWD, "First").user("Second").says("Done.");
    parent.fork("a-fork").user("Another way?").says("Yes.").save(&world);
    world.retro("sync").ok();
    assert_eq!(tokens_and_turns(&world, "claude a-fork"), (json!(330), json!(3)));
    parent.save(&world);
    world.retro("sync").ok();
    assert_eq!(tokens_and_turns(&world, "claude z-parent"), (json!(220), json!(2)));
    assert_eq!(tokens_and_turns(&world, "claude a-fork"), (json!(110), json!(1)));
    assert_eq!((record(&world, "a-fork")["title"].take(), total(&world)), (json!("Another way?"), json!(330.0)));
}

#[test]
fn claude_subagents_and_compactions_count_in_their_session() {
    let world = World::empty();
    let compacted = chat("a", CWD, "Go").row(json!({"type": "system", "subtype": "compact_boundary"}));
    let summary = json!({"type": "user", "isCompactSummary": true, "message": {"content": "So far"}});
    let folder = compacted.row(summary).save(&world).path().replace(".jsonl", "/subagents");
    world.write(&format!("{folder}/agent-x.jsonl"), lines(&chat("x", CWD, "Look").rows));
    let call = |part: Value| json!({"type": "attachment", "attachment": merged(json!({"type": "model_call"}), part)});
    let side = [json!({"sent": {"model": "claude-haiku-4-5"}}), json!({"came": {"usage": {"output_tokens": 5}}})];
    world.write(&format!("{folder}/model-calls/calls.jsonl.record"), lines(&side.map(call)));
    let mut beside = chat("agent-old", CWD, "Look").fork("a");
    beside.id = "agent-old".into();
    beside.save(&world);
    world.retro("sync").ok();
    let expected = json!({"usage.tokens_total": 335, "activity.user_turns": 1, "friction.context_compactions": 1, "quality.cost_basis": "exact"});
    assert_includes(&values(&world, "claude a"), expected);
    assert_eq!(total(&world), 335.0);
}

/// Fault 35.
#[test]
fn codex_totals_that_repeat_or_are_replayed_add_nothing() {
    let world = World::empty();
    let parent = Log::codex("parent", json!({})).user("Go").says("So.").counts(100, 100).counts(100, 100);
    let parent = parent.user("Go").says("So.").counts(250, 150).save(&world);
    // The copies get new times, here earlier ones.
    let replay = |log: Log| {
        parent
            .rows
            .iter()
            .fold(log, |log, row| log.row(merged(row.clone(), json!({"timestamp": "2027-01-01T00:00:00Z"}))))
    };
    replay(Log::codex("fork", json!({"forked_from_id": "parent"}))).user("Go").says("So.").counts(290, 40).save(&world);
    let spawned = json!({"source": {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}});
    for child in ["child1", "child2"] {
        replay(Log::codex(child, spawned.clone())).user("Look").says("So.").counts(257, 7).save(&world);
    }
    Log::codex("stranger", json!({})).user("Go").says("So.").counts(100, 100).save(&world);
    world.retro("sync").ok();
    assert_eq!(tokens_and_turns(&world, "codex parent"), (json!(264), json!(2)));
    assert_eq!(tokens_and_turns(&world, "codex fork"), (json!(40), json!(1)));
    assert_eq!(tokens_and_turns(&world, "codex stranger"), (json!(100), json!(1)));
    assert_eq!(world.retro("signal show codex child1 --json").json()["usage_counted_in"], "codex/parent");
    assert_includes(
        &record(&world, "child1"),
        json!({"tags": ["automated", "subagent"], "parent_key": "codex/parent"}),
    );
    assert_eq!(total(&world), 404.0);
    world.retro("sessions tag parent ignore").ok();
    assert_eq!(ids(&world, "--included"), ["fork", "stranger"]);
}

#[test]
fn codex_records_beat_running_totals() {
    let world = World::empty();
    let usage = json!({"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 9});
    let record = |log: Log| log.payload("token_usage_record", json!({"response_id": "r1", "usage": usage}));
    let log = record(record(Log::codex("a", json!({})).user("Go").says("So."))).counts(5100, 100);
    world.write(&format!("{}.zst", log.path()), zstd::encode_all(lines(&log.rows).as_bytes(), 1).unwrap());
    world.retro("sync").ok();
    let expected = json!({"usage.tokens_input": 40, "usage.tokens_cache_read": 60, "usage.tokens_total": 109, "activity.assistant_turns": 1});
    assert_includes(&values(&world, "codex a"), expected);
    assert_eq!(world.read("archive/raw/codex/a/rollout.jsonl"), lines(&log.rows));
}

#[test]
fn what_the_host_writes_in_the_users_turn_is_no_turn() {
    let world = World::empty();
    let log = [
        "<command-name>/model</command-name>",
        "<local-command-stdout>x</local-command-stdout>",
        "[Request interrupted by user]",
    ]
    .into_iter()
    .fold(chat("a", CWD, "<system-reminder>x</system-reminder>\nGo"), Log::user);
    log.row(json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Also this"}}))
        .save(&world);
    world.retro("sync").ok();
    let expected =
        json!({"activity.user_turns": 2, "friction.interruptions": 1, "collaboration.first_prompt_chars": 2});
    assert_includes(&values(&world, "claude a"), expected);
}
