//! The real Claude Code, Codex and Copilot CLI, in sandboxes, against a scripted model.
//!
//! It needs Python with pip, to install them: `cargo test --test clis`.

mod archive;
mod learning;
mod sources;

use std::net::TcpListener;

use retro_test_support::*;
use serde_json::json;

const DEFAULTS: [&str; 3] = ["claude", "codex", "copilot"];

fn world_with(model: &Model) -> World {
    let world = World::with_task();
    world.connect(model);
    world.install_clis();
    world
}

#[test]
fn each_solves_a_task_with_its_own_tools_and_is_metered_exactly() {
    let world = World::with_task();
    world.install_clis();
    for agent in ["claude", "codex", "codex:gpt-5.5", "copilot", "copilot:gpt-4.1", "copilot:claude-sonnet-4-6"] {
        let model = Model::running(&format!("{SOLVE}; env; cat /proc/*/environ /proc/*/cmdline; echo all seen"));
        world.connect(&model);
        world.run(&format!("--agent {agent} --max-cost 10")).ok();
        let attempt = world.attempt(agent);
        assert_eq!((&attempt["score"], &attempt["warnings"]), (&json!(1.0), &json!([])), "{attempt:#}");
        assert_eq!(Tokens::of(&attempt["tokens"]), model.served(), "{agent}");
        assert!(attempt["cost_usd"].as_f64().unwrap() > 0.0);

        let requests = model.requests();
        assert!(requests[0].mentions("Make add return the sum") && requests.last().unwrap().mentions("all seen"));
        assert!(requests.iter().all(|it| it.headers.values().any(|value| value.ends_with(KEY)) && !it.mentions(KEY)));
        let task = text(&attempt["task_id"]);
        let shown = world.retro(&format!("benchmark taskset attempt --name calc --task {task} --agent {agent}")).ok();
        for part in ["solved", "calls ", "says     Done.", "+    return b + a"] {
            assert_has(&shown.stdout, part);
        }
    }
    world.assert_no_file_has(KEY);
    assert_eq!(world.retro("sync --json").json()["sessions"], 0, "an attempt is no session of the user's");
}

#[test]
fn instructions_skills_and_mcp_servers_reach_each() {
    let server = r#"
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "lore", "version": "1"}},
        "tools/list": {"tools": [{"name": "recall", "description": "Recalls", "inputSchema": {"type": "object", "properties": {}}}]},
        "tools/call": {"content": [{"type": "text", "text": "recalled-" + "by-the-server"}]},
    }.get(request.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"#;
    let world = World::with_task();
    world.install_clis();
    world.write("server.py", server);
    world.write("skills/sums/SKILL.md", "---\nname: sums\ndescription: Mends the lore of sums\n---\nAdd.\n");
    for (backend, name) in [("claude", "sonnet"), ("codex", "gpt-5.3-codex"), ("copilot", "gpt-5.4")] {
        let model = Model::start(move |request| match (backend, request.turn()) {
            // Claude Code offers a server's tools only once the model has searched for them.
            ("claude", 0) => Reply::Calls("ToolSearch", json!({"query": "select:mcp__lore__recall"})),
            ("claude", 1) | (_, 0) => Reply::Calls("recall", json!({})),
            _ => Reply::Says("Done.".into()),
        });
        world.connect(&model);
        let definition = format!(
            "instructions: Never subtract on a Tuesday.\nruntime: {{backend: {backend}, model: {name}}}\n\
             inputs:\n  skills: [skills]\n  mcps: [{{id: lore, connection: {{command: python3, args: [server.py]}}}}]\n"
        );
        world.write(&format!("my-{backend}.yaml"), definition);
        world.run(&format!("--agent my-{backend}.yaml")).ok();
        let last = model.requests().pop().unwrap();
        for part in ["Never subtract on a Tuesday.", "Mends the lore of sums", "recalled-by-the-server"] {
            assert!(
                last.mentions(part),
                "{backend} did not send {part:?}: {}",
                world.attempt_file(&format!("my-{backend}"), "stdout.txt")
            );
        }
        assert_eq!(world.attempt_file(&format!("my-{backend}"), "diff.patch"), "");
    }
}

/// Fault 14: each does real work first. A CLI may retry until its time is up.
fn assert_invalid(failure: Reply, cause: &str) {
    let model = Model::start(
        move |request| if request.turn() == 0 { Reply::Runs("touch step".into()) } else { failure.clone() },
    );
    assert_paused(&world_with(&model), cause);
}

fn assert_paused(world: &World, cause: &str) {
    for agent in DEFAULTS {
        let ran = world.run(&format!("--agent {agent} --timeout 15")).exits(1);
        assert_has(&ran.stderr, cause);
        assert_has(&ran.stderr, "The evaluation is paused");
        let attempt = world.attempt(agent);
        assert_eq!((&attempt["status"], &attempt["score"]), (&json!("model_unavailable"), &json!(null)), "{attempt:#}");
    }
    world.assert_no_file_has(KEY);
}

#[test]
fn a_refused_key_is_invalid() {
    assert_invalid(
        Reply::Error(401, "authentication_error", format!("Wrong key: {KEY}")),
        "answered 401: Wrong key: [key]",
    );
}

#[test]
fn a_rate_limit_is_invalid() {
    assert_invalid(Reply::Error(429, "rate_limit_error", "Slow down".into()), "answered 429");
}

#[test]
fn a_server_error_is_invalid() {
    assert_invalid(Reply::Error(500, "api_error", "Broken".into()), "answered 500");
}

#[test]
fn a_stream_cut_halfway_is_invalid() {
    assert_invalid(Reply::CutOff, "cut a reply off halfway");
}

#[test]
fn a_refused_connection_is_invalid_until_the_provider_is_back() {
    let model = Model::running(SOLVE);
    let world = world_with(&model);
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    world.set("ANTHROPIC_BASE_URL", &closed);
    world.set("OPENAI_BASE_URL", &closed);
    assert_paused(&world, "cannot be reached");

    world.connect(&model);
    let results = world.run("--agent claude --agent codex --agent copilot --timeout 60 --json").json();
    assert!(list(&results["agents"]).iter().all(|agent| agent["benchmark_score"] == 1.0), "{results:#}");
}

#[test]
fn an_outage_that_a_cli_outlasts_is_no_loss() {
    let world = World::with_task();
    world.install_clis();
    for agent in DEFAULTS {
        let failures = std::sync::Mutex::new(vec![Reply::CutOff, Reply::Error(500, "api_error", "Broken".into())]);
        world.connect(&Model::start(move |request| failures.lock().unwrap().pop().unwrap_or(request.run_once(SOLVE))));
        let ran = world.run(&format!("--agent {agent}")).ok();
        assert!(!ran.stderr.contains("tried again"), "{}", ran.stderr);
        assert_eq!(world.attempt(agent)["score"], 1.0, "{agent}");
    }
}

#[test]
fn each_builds_a_task_behind_the_gateway_and_under_the_cap() {
    let (world, model) = (World::with_untested_fix(), Model::running(&format!("python3 - <<'END'\n{CREW}END")));
    world.connect(&model);
    world.install_clis();
    let roles =
        "--task-definer-agent agents/task-definer.json --scorer-builder-agent codex --scorer-auditor-agent copilot";
    let build = |cap: &str| world.retro(&format!("benchmark taskset build --name calc {roles} --max-cost {cap}"));
    build("0.0001").fails("the builders reached the cap", "--max-cost");
    build("10").ok();
    world.assert_scores(&[("solver", SOLVE, 1.0)]);

    let requests = model.requests();
    for brief in ["Define the tasks", "A fair task matters more", "Build the scorer", "Audit the scorer"] {
        assert!(requests.iter().any(|request| request.mentions(brief)), "{brief}");
    }
    assert_eq!(world.read("archive/benchmarks/calc/task-scorer/authoring/spend.jsonl").lines().count(), requests.len());
    world.assert_no_file_has(KEY);
    world.set("ANTHROPIC_API_KEY", "");
    build("10").ok();
    assert_eq!(model.requests().len(), requests.len());
}
