//! The LLM client, as the narrator uses it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use retro_test_support::*;
use serde_json::json;

use crate::retros::{STEPS, narrated_by, narrative, submits};

const PROVIDERS: [(&str, &str, &str, &str); 5] = [
    ("commonstack", "COMMONSTACK_API_URL", "/v1/chat/completions", "max_tokens"),
    ("openai", "OPENAI_BASE_URL", "/v1", "max_completion_tokens"),
    ("anthropic", "ANTHROPIC_BASE_URL", "", "max_tokens"),
    ("gemini", "GEMINI_BASE_URL", "/v1/", "max_tokens"),
    ("openrouter", "OPENROUTER_BASE_URL", "/v1", "max_completion_tokens"),
];

fn key_of(provider: &str) -> (String, String) {
    (format!("{}_API_KEY", provider.to_uppercase()), format!("the-key-for-{provider}"))
}

#[test]
fn each_provider_gets_its_own_key_and_format_with_tools_and_with_a_schema() {
    let (world, model) = narrated_by(|request| match request.turn() {
        _ if request.mentions("json_schema") => Reply::Says(narrative(json!([])).to_string()),
        0 => Reply::Calls("list_files", json!({})),
        _ => Reply::Says("It went well.".into()),
    });
    for (name, variable, path, _) in PROVIDERS {
        world.set(&key_of(name).0, key_of(name).1);
        world.set(variable, format!("{}{path}", model.url));
    }
    for (round, (name, _, _, limit)) in PROVIDERS.into_iter().enumerate() {
        world.set("LLM_PROVIDER", name.to_uppercase());
        world.batch(STEPS).ok();
        let retro = world.retro("jobs retro --json").json();
        assert_eq!(retro["smoothness"], "bumpy", "{retro:#}");
        assert!(world.last_run()["spent_usd"].as_f64() > Some(0.0), "{name}");
        let requests = model.requests().split_off(3 * round);
        assert!(requests[1].mentions("events.jsonl\\n") && requests[2].body["tools"].is_null());
        for Request { path, headers, body } in requests {
            let keys = Vec::from_iter(headers.values().filter(|value| value.contains("the-key")));
            assert!(matches!(keys[..], [key] if key.ends_with(&key_of(name).1)) && body[limit].is_u64(), "{name}");
            assert_eq!(path, if name == "anthropic" { "/v1/messages" } else { "/v1/chat/completions" });
        }
    }
    PROVIDERS.iter().for_each(|(name, ..)| world.assert_no_file_has(&key_of(name).1));
}

#[test]
fn no_provider_is_contacted_unless_it_is_chosen_and_set_up() {
    let (world, model) = narrated_by(|_| submits(json!([])));
    world.set("LLM_BASE_URL", "");
    world.connect(&model);
    assert_has(&world.batch(STEPS).ok().stderr, "set COMMONSTACK_API_KEY, or choose another with LLM_PROVIDER=openai");
    world.set("LLM_PROVIDER", "openrouter");
    world.retro("jobs retro --narrate").fails("openrouter is not set up", "OPENROUTER_API_KEY");
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn secrets_are_redacted_before_they_are_sent_or_dumped() {
    let (world, model) = narrated_by(|request| match request.turn() {
        0 => Reply::Calls("grep", json!({"text": "leak"})),
        _ => submits(json!([])),
    });
    let shaped = format!("ghp_{}", "a1B2".repeat(9));
    world.set("DEPLOY_TOKEN", "of-no-known-shape");
    world
        .batch(&format!("[steps.a]\ncommand = 'echo leak {shaped} $DEPLOY_TOKEN; false'\npass_env = 'DEPLOY_TOKEN'"))
        .exits(1);
    world.set("DEPLOY_TOKEN", "");
    world.retro("jobs dump").ok();
    world.assert_no_file_has("of-no-known-shape");
    let sent = model.requests().iter().map(|request| request.body.to_string()).collect();
    for text in [sent, files_in(&world.path("run-1")).iter().map(|file| world.read(file)).collect::<String>()] {
        assert!(
            text.contains("leak [REDACTED") && !text.contains(&shaped) && !text.contains("of-no-known-shape"),
            "{text}"
        );
    }
}

#[test]
fn retry_after_is_honoured_and_a_bad_key_is_not_tried_again() {
    let tries = AtomicU32::new(0);
    let (world, model) = narrated_by(move |_| match tries.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::Busy("3"),
        1 => Reply::Busy("Wed, 21 Oct 2015 07:28:00 GMT"),
        2 => Reply::Chunks(vec![json!({"error": {"code": 502, "message": "Upstream"}}).to_string()], Duration::ZERO),
        _ => submits(json!([])),
    });
    let started = Instant::now();
    assert_has(&world.batch(STEPS).ok().stderr, "tells how it went");
    assert!(started.elapsed() >= Duration::from_secs(3) && model.requests().len() == 4);

    model.rescript(|_| Reply::Busy("3600"));
    world.retro("jobs retro --narrate").fails("answered 429", "a wait of 3600 s");
    model.rescript(|_| Reply::Error(401, "authentication_error", "Bad key".into()));
    world.retro("jobs retro --narrate").fails("answered 401: Bad key", "LLM_API_KEY");
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn a_batchs_cap_holds_for_its_narration() {
    let (world, model) = narrated_by(|_| Reply::Calls("list_files", json!({})));
    world.write(CONFIG, "[llm]\nmodel = 'own'\n[prices.own]\ninput = 0\noutput = 0\ncache_read = 1000\n");
    assert_has(&world.batch(&format!("max_cost = 2.5\n{STEPS}")).ok().stderr, "the spending cap is reached");
    assert_eq!((model.requests().len(), &world.last_run()["spent_usd"]), (2, &json!(2.0)));
}
