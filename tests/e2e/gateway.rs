//! What a sandbox can and cannot get through its gateway, and whose fault an error is.

use std::net::TcpListener;
use std::time::Duration;

use retro_test_support::*;
use serde_json::{Value, json};

const CLAUDE: &str = "claude-haiku-4-5";
const GPT: &str = "gpt-5.4";

fn world_with(model: &Model) -> World {
    let world = World::with_task();
    world.connect(model);
    world
}

fn says_hello() -> Model {
    Model::start(|_| Reply::Says("Hello.".into()))
}

fn printed(world: &World, agent: &str) -> Vec<String> {
    world.attempt_file(agent, "stdout.txt").lines().map(str::to_owned).collect()
}

#[test]
fn every_wire_is_metered_streamed_or_not_and_the_key_stays_outside() {
    let world = World::with_task();
    for (id, name, path, prices) in [
        ("messages", CLAUDE, "/v1/messages", [1.0, 5.0, 0.1, 1.25]),
        ("responses", GPT, "/v1/responses", [2.5, 15.0, 0.25, 0.0]),
        ("chat", GPT, "/v1/chat/completions", [2.5, 15.0, 0.25, 0.0]),
    ] {
        let model = says_hello();
        world.connect(&model);
        let program = format!("ask({path:?}); ask({path:?}, stream=True); os.system('cat /proc/*/environ'); solve()");
        world.run(&world.caller(id, &[name], &program)).ok();
        let (attempt, served) = (world.attempt(id), model.served());
        assert_eq!((Tokens::of(&attempt["tokens"]), &attempt["score"]), (served, &json!(1.0)));
        let counts = [served.input, served.output, served.cache_read, served.cache_write];
        let cost: f64 = counts.iter().zip(prices).map(|(count, price)| *count as f64 * price / 1e6).sum();
        assert!((attempt["cost_usd"].as_f64().unwrap() - cost).abs() < 1e-12, "{attempt:#}");
        assert!(model.requests().iter().all(|it| it.headers.values().any(|value| value.ends_with(KEY))));
    }
    world.assert_no_file_has(KEY);
}

/// Fault 3.
#[test]
fn only_inference_for_declared_models_gets_out() {
    let (model, elsewhere) = (says_hello(), TcpListener::bind("127.0.0.1:0").unwrap());
    let world = world_with(&model);
    let program = format!(
        r#"
print(ask(model="claude-opus-5-6")[0])
print(ask("/v1/files")[0], ask("/v1/messages/../files")[0], ask("/v1/messages/batches")[0], ask("/v1/responses")[0])
print(ask(tools=[{{"type": "web_search_20250305", "name": "web_search"}}])[0], ask(mcp_servers=[{{}}])[0])
print(ask(model="helper")[0], ask("http://{elsewhere}/v1/messages")[0])
print(socket.socket().connect_ex(("127.0.0.1", {port})) != 0, socket.socket().connect_ex(("127.0.0.1", {direct})) != 0)
"#,
        elsewhere = elsewhere.local_addr().unwrap(),
        port = elsewhere.local_addr().unwrap().port(),
        direct = model.url.rsplit(':').next().unwrap(),
    );
    let ran = world.run(&world.caller("nosy", &[CLAUDE, "helper"], &program)).ok();
    assert_eq!(printed(&world, "nosy"), ["400", "404 404 404 404", "400 400", "200 200", "True True"]);
    assert_eq!(Vec::from_iter(model.requests().iter().map(|it| it.body["model"].clone())), ["helper", CLAUDE]);
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());

    let attempt = world.attempt("nosy");
    assert_eq!((&attempt["score"], &attempt["cost_usd"]), (&json!(0.0), &Value::Null));
    for part in ["web_search_20250305 would have the provider fetch", "helper has no known price", "unknown"] {
        assert_has(&ran.stdout, part);
    }
}

/// Fault 3.
#[test]
fn a_search_that_the_provider_ran_anyway_marks_the_attempt() {
    let world = world_with(&Model::start(|_| Reply::Searches));
    world
        .run(&world.caller("helped", &[CLAUDE], "ask(stream=True); solve()"))
        .fails("its own web_search", "--resample");
    let attempt = world.attempt("helped");
    assert_eq!((&attempt["status"], &attempt["score"]), (&json!("contaminated"), &Value::Null));
}

#[test]
fn a_reply_is_passed_on_as_it_comes() {
    let chunks = ["data: {\"n\": \"é\"}\r\n\r\n", ": ping\n\n", "data: [DONE]\n\n"].map(String::from);
    let expected = chunks.concat();
    let world = world_with(&Model::start(move |_| Reply::Chunks(chunks.to_vec(), Duration::from_secs(1))));
    let program =
        "reply = send(stream=True); first = reply.read1(); sys.stdout.buffer.write(first + b'|' + reply.read())";
    world.run(&world.caller("reader", &[GPT], program)).ok();
    assert_eq!(world.attempt_file("reader", "stdout.txt"), expected.replace(": ping", "|: ping"));
    assert_eq!(world.attempt("reader")["tokens"], Value::Null);
}

/// Fault 14.
#[test]
fn an_outage_that_ends_a_run_is_invalid_even_after_real_steps() {
    let world = World::with_task();
    let credit = "Your credit balance is too low to access the API";
    for (id, failure, cause) in [
        (
            "key",
            Reply::Error(401, "authentication_error", format!("Wrong key: {KEY}")),
            "answered 401: Wrong key: [key]",
        ),
        ("credit", Reply::Error(400, "invalid_request_error", credit.into()), credit),
        ("limit", Reply::Error(429, "rate_limit_error", "Slow down".into()), "answered 429"),
        ("broken", Reply::Error(500, "api_error", "Broken".into()), "answered 500"),
        ("cut", Reply::CutOff, "cut a reply off halfway"),
    ] {
        world.connect(&Model::start(move |it| {
            if it.body["stream"] == true { failure.clone() } else { Reply::Says("Go".into()) }
        }));
        let ran = world.run(&world.caller(id, &[CLAUDE], "ask(); print(ask(stream=True))")).exits(1);
        assert_has(&ran.stderr, cause);
        let attempt = world.attempt(id);
        assert_eq!((&attempt["status"], &attempt["score"]), (&json!("model_unavailable"), &Value::Null), "{id}");
        assert!(attempt["cost_usd"].as_f64().unwrap() > 0.0 && !printed(&world, id).is_empty());
    }
    world.assert_no_file_has(KEY);
}

#[test]
fn so_is_one_that_goes_on_until_the_time_is_up() {
    let world = World::with_task();
    for (id, failure) in [("retries", Reply::Error(529, "overloaded_error", "Busy".into())), ("waits", Reply::Silence)]
    {
        world.connect(&Model::start(move |_| failure.clone()));
        world
            .run(&format!("{} --timeout 3", world.caller(id, &[CLAUDE], "while True: ask(); time.sleep(0.2)")))
            .exits(1);
        assert_eq!(world.attempt(id)["status"], "model_unavailable");
    }
}

#[test]
fn an_agent_cannot_turn_its_own_failure_into_an_outage() {
    let world = world_with(&Model::start(|request| match request.body["wish"].as_str() {
        Some("long") => Reply::Error(400, "invalid_request_error", "The prompt is too long".into()),
        Some("blip") => Reply::Error(500, "api_error", "Broken".into()),
        _ => Reply::Says("Hello.".into()),
    }));
    let agents = [
        ("too-long", "ask(wish='long'); sys.exit(1)"),
        ("recovered", "ask(wish='blip'); ask(); sys.exit(1)"),
        ("pretender", "print('API Error: 429 rate_limit_error'); sys.exit(1)"),
        ("hangs-up", "send(stream=True).close(); sys.exit(1)"),
        ("dawdles", "ask(); time.sleep(60)"),
    ];
    world
        .run(&format!("--timeout 4 {}", agents.map(|(id, program)| world.caller(id, &[CLAUDE], program)).join(" ")))
        .ok();
    agents.iter().for_each(|(id, _)| assert_eq!(world.attempt(id)["score"], 0.0, "{id}"));
}

/// Fault 14.
#[test]
fn repeated_outages_pause_the_evaluation_and_it_resumes() {
    let model = Model::start(|_| Reply::Error(429, "insufficient_quota", "No credit".into()));
    let world = world_with(&model);
    let flags = format!("{} --seeds 0,1,2,3,4,5 -j1", world.caller("mine", &[GPT], "ask()[0] == 200 and solve()"));
    assert_has(&world.run(&flags).fails("No credit", "OPENAI_API_KEY").stderr, "paused");
    assert_eq!((model.requests().len(), &world.report()["agents"][0]["benchmark_score"]), (3, &Value::Null));
    assert_has(&world.run(&format!("{flags} --baseline noop")).exits(3).stdout, "a coverage below 0.9");

    model.rescript(|_| Reply::Says("Hello.".into()));
    let results = world.run(&format!("{flags} --json")).json();
    assert_eq!(
        (&results["eval_id"], &results["agents"][0]["status_counts"]),
        (&json!("eval-0001"), &json!({"scored": 6}))
    );
    world.set("OPENAI_API_KEY", "");
    world.run(&flags).ok();
    world.run(&flags.replace(",5", ",6")).fails("there is no key", "OPENAI_API_KEY");
}
