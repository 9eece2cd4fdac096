//! Formats beyond the everyday ones.

use retro_test_support::*;
use rusqlite::Connection;
use serde_json::json;

#[test]
fn codex_commands_are_read_from_every_generation() {
    let world = World::empty();
    let call = |id: &str, name: &str, arguments: serde_json::Value| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()});
    let output = |id: &str, output: &str| json!({"type": "function_call_output", "call_id": id, "output": output});
    let oldest = [
        json!({"id": "oldest", "timestamp": "2025-06-01T10:00:00Z"}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "<environment_context>"}]}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Test it"}]}),
        call("c", "shell", json!({"command": ["bash", "-lc", "pytest"]})),
        output("c", &json!({"output": "1 failed", "metadata": {"exit_code": 1}}).to_string()),
    ];
    world.write("home/.codex/sessions/rollout-2025-06-01T10-00-00-oldest.jsonl", lines(&oldest));
    let slow = [
        call("c", "exec_command", json!({"cmd": "pytest"})),
        output("c", "Wall time: 10 seconds\nProcess running with session ID 7\nOutput:\n"),
        call("p", "write_stdin", json!({"session_id": 7})),
        output("p", "Wall time: 1 seconds\nProcess exited with code 1\nOutput:\n1 failed"),
    ];
    slow.into_iter()
        .fold(Log::codex("slow", json!({})).user("Test it"), |log, it| log.payload("response_item", it))
        .save(&world);
    let item = json!({"type": "CommandExecution", "id": "e", "command": ["sh", "-c", "pytest"], "exit_code": 1});
    Log::codex("script", json!({}))
        .user("Test it")
        .payload(
            "response_item",
            json!({"type": "custom_tool_call", "call_id": "s", "name": "exec", "input": "await x"}),
        )
        .payload("event_msg", json!({"type": "item_completed", "item": item}))
        .payload(
            "response_item",
            json!({"type": "custom_tool_call_output", "call_id": "s", "output": "Script completed"}),
        )
        .save(&world);
    world.retro("sync").ok();
    for id in ["oldest", "slow", "script"] {
        let expected = json!({"activity.user_turns": 1, "activity.commands": 1, "friction.tool_errors": 1, "outcome.validated": false, "quality.unknown_events": 0});
        assert_includes(&values(&world, &format!("codex {id}")), expected);
    }
}

#[test]
fn copilot_totals_are_summed_over_its_processes() {
    let world = World::empty();
    let row = |kind: &str, data| json!({"type": kind, "data": data});
    let usage = json!({"inputTokens": 100, "cacheReadTokens": 70, "outputTokens": 5});
    let process = [
        row("session.start", json!({"context": {"cwd": CWD}})),
        row("user.message", json!({"content": "Go"})),
        row("assistant.message", json!({"content": "So.", "model": "gpt-4.1", "outputTokens": 5})),
        row("tool.execution_start", json!({"toolCallId": "c", "toolName": "bash", "arguments": {"command": "make"}})),
        row(
            "tool.execution_complete",
            json!({"toolCallId": "c", "success": true, "result": {"content": "<exited with exit code 2>"}}),
        ),
        row("session.shutdown", json!({"totalPremiumRequests": 1, "modelMetrics": {"gpt-4.1": {"usage": usage}}})),
    ];
    world.write("home/.copilot/session-state/a/events.jsonl", lines(&[&process[..], &process, &process[..3]].concat()));
    world.write("home/.copilot/session-state/a/workspace.yaml", "name: Mend it\nclient_name: vscode\n");
    world.retro("import copilot --latest").ok();
    let expected =
        json!({"usage.tokens_input": 60, "usage.tokens_output": 15, "usage.credits": 2.0, "friction.tool_errors": 2});
    assert_includes(&values(&world, "copilot a"), expected);
    assert_includes(&record(&world, "copilot/a"), json!({"title": "Mend it", "client": "copilot-vscode-agent"}));
}

#[test]
fn a_vscode_chat_is_the_same_as_a_snapshot_or_as_changes() {
    let world = World::empty();
    let terminal = json!({"commandLine": {"original": "npm test"}, "terminalCommandState": {"exitCode": 0}});
    let response = json!([{"value": "On it."}, {"kind": "toolInvocationSerialized", "toolId": "run_in_terminal", "toolCallId": "c", "toolSpecificData": terminal}]);
    let result = json!({"metadata": {"promptTokens": 1000, "outputTokens": 100}});
    let asked = json!({"message": {"text": "Test it"}, "timestamp": 1_799_000_000_000_u64, "modelId": "copilot/claude-sonnet-4.5"});
    let whole = json!({"customTitle": "Tests", "requests": [merged(asked.clone(), json!({"response": response, "result": result}))]});
    let changes = [
        json!({"kind": 0, "v": {"requests": [], "draft": 1}}),
        json!({"kind": 2, "k": ["requests"], "v": [asked]}),
        json!({"kind": 2, "k": ["requests", 0, "response"], "v": [{"value": "Half"}]}),
        json!({"kind": 2, "k": ["requests", 0, "response"], "v": response, "i": 0}),
        json!({"kind": 1, "k": ["requests", 0, "result"], "v": result}),
        json!({"kind": 1, "k": ["customTitle"], "v": "Tests"}),
        json!({"kind": 3, "k": ["draft"]}),
    ];
    let folder = "home/.config/Code/User/workspaceStorage/w";
    world.write(&format!("{folder}/workspace.json"), r#"{"folder": "file:///home/dev/my%20app"}"#);
    world.write(&format!("{folder}/chatSessions/a.json"), format!("{whole:#}"));
    world.write(&format!("{folder}/chatSessions/b.jsonl"), lines(&changes));
    world.retro("import copilot --all").ok();
    let expected = json!({"usage.cost_usd": 0.0045, "quality.cost_basis": "family", "outcome.validated": true, "activity.assistant_turns": 1});
    assert_includes(&values(&world, "copilot a"), expected);
    assert_eq!(values(&world, "copilot a"), values(&world, "copilot b"));
    assert_includes(&record(&world, "copilot/b"), json!({"title": "Tests", "cwd": "/home/dev/my app"}));
}

#[test]
fn cursor_has_no_usage_and_its_folder_is_found_from_the_slug() {
    let world = World::empty();
    world.write("my_app.v2/a.py", "");
    let cwd = world.path("my_app.v2").display().to_string();
    let slug = cwd[1..].replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let prompt = "<timestamp>Monday, Jan 4, 2027, 6:26 PM (UTC+5:30)</timestamp>\n<user_query>\nMend it\n</user_query>";
    let patch = json!({"type": "tool_use", "name": "ApplyPatch", "input": "*** Update File: a.py\n-a\n+b"});
    let rows = [
        json!({"role": "user", "message": {"content": [{"type": "text", "text": prompt}]}}),
        json!({"role": "assistant", "message": {"content": [patch]}}),
        json!({"type": "turn_ended", "status": "success"}),
    ];
    world.write(&format!("home/.cursor/projects/{slug}/agent-transcripts/a/a.jsonl"), lines(&rows));
    world.retro("import cursor a").ok();
    let expected = json!({"title": "Mend it", "started_at": "2027-01-04T12:56:00Z", "cwd": cwd});
    assert_includes(&record(&world, "cursor/a"), expected);
    let expected = json!({"activity.edited_lines": 2, "usage.tokens_total": null, "friction.tool_errors": null});
    assert_includes(&values(&world, "cursor a"), expected);
}

#[test]
fn opencode_is_read_from_each_of_its_stores() {
    let world = World::empty();
    let root = "home/.local/share/opencode";
    let user = |at: u64| json!({"role": "user", "time": {"created": at}});
    let tokens = json!({"input": 100, "output": 10, "reasoning": 5, "cache": {"read": 50, "write": 0}});
    let reply = |at: u64| json!({"role": "assistant", "time": {"created": at}, "modelID": "local", "cost": 0.25, "tokens": tokens});
    let typed = json!({"type": "text", "text": "Test it"});
    let state = json!({"status": "completed", "input": {"command": "go test"}, "output": "", "metadata": {"exit": 1}});
    let tool = json!({"type": "tool", "tool": "bash", "callID": "c", "state": state});
    for (name, content) in [
        ("session/p/files", json!({"directory": CWD})),
        ("session/p/one", json!({"directory": "/stale"})),
        ("message/files/m1", user(1)),
        ("message/files/m2", reply(2)),
        ("part/m1/p1", typed.clone()),
        ("part/m2/p2", tool.clone()),
    ] {
        world.write(&format!("{root}/storage/{name}.json"), format!("{content:#}"));
    }
    let db = Connection::open(world.path(&format!("{root}/opencode.db"))).unwrap();
    let (user2, reply2) = (merged(user(21), json!({"text": "Test it"})), merged(reply(22), json!({"content": [tool]})));
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE session (id, parent_id, directory, title, time_created, time_updated);
         CREATE TABLE session_v2 AS SELECT * FROM session;
         CREATE TABLE message (id, session_id, time_created, time_updated, data);
         CREATE TABLE part (id, message_id, session_id, time_updated, data);
         CREATE TABLE session_message (id, session_id, type, seq, time_updated, data);
         INSERT INTO session VALUES ('one', NULL, '{CWD}', 'T', 10, 10), ('two', NULL, '/stale', 'T', 20, 20);
         INSERT INTO message VALUES ('m1', 'one', 11, 11, '{}'), ('m2', 'one', 12, 12, '{}');
         INSERT INTO part VALUES ('p1', 'm1', 'one', 11, '{typed}'), ('p2', 'm2', 'one', 12, '{tool}');
         INSERT INTO session_v2 VALUES ('two', NULL, '{CWD}', 'T', 20, 20);
         INSERT INTO session_message VALUES ('m1', 'two', 'user', 1, 21, '{user2}'), ('m2', 'two', 'assistant', 2, 22, '{reply2}');",
        user(11),
        reply(12)
    ))
    .unwrap();
    world.retro("import opencode --all").ok();
    for id in ["files", "one", "two"] {
        let expected = json!({"usage.tokens_total": 165, "usage.cost_usd": 0.25, "quality.cost_basis": "embedded", "activity.user_turns": 1, "outcome.validated": false});
        assert_includes(&values(&world, &format!("opencode {id}")), expected);
        assert_eq!(record(&world, id)["cwd"], CWD);
    }

    db.execute_batch(&format!(
        "INSERT INTO session_v2 VALUES ('fork', NULL, '{CWD}', 'T', 30, 30);
         INSERT INTO session_message SELECT 'f' || id, 'fork', type, seq, time_updated, data FROM session_message;
         INSERT INTO session_message VALUES ('m3', 'two', 'assistant', 3, 23, '{}');",
        reply(23)
    ))
    .unwrap();
    assert_includes(
        &world.retro("sync --json").json(),
        json!({"updated": ["opencode/two"], "rewritten": [], "unchanged": 2}),
    );
    assert_eq!(values(&world, "opencode two")["usage.tokens_total"], 330);
    assert_eq!(values(&world, "opencode fork")["activity.user_turns"], 0);
}
