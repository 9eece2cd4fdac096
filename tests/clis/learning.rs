use retro_test_support::*;
use serde_json::json;

use crate::{DEFAULTS, world_with};

#[test]
fn codex_mines_a_redacted_session_once() {
    let (world, secret) = (World::empty(), format!("sk-ant-{}", "a1".repeat(12)));
    let lesson = |text: &str, event: &str| json!({"kind": "repo_convention", "text": text, "evidence_refs": [event], "confidence": 0.9});
    let answer =
        json!({"task_summary": "A parser", "candidates": [lesson("Use tabs", "a-3"), lesson("Made up", "none")]});
    let model = Model::start(move |_| Reply::Says(answer.to_string()));
    world.connect(&model);
    world.install_clis();
    let provider =
        format!("name = 'own'\nbase_url = '{}/v1'\nenv_key = 'OPENAI_API_KEY'\nwire_api = 'responses'", model.url);
    let offline = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false";
    world.write(
        "home/.codex/config.toml",
        format!("model_provider = 'own'\n{offline}\n[model_providers.own]\n{provider}"),
    );
    Log::claude("a")
        .user("Add a parser")
        .runs("cat NOTES", Ok("PLANTED"))
        .user(&format!("No, use tabs {secret}"))
        .save(&world);
    chat("idle", CWD, "Hello").save(&world);
    world.retro("sync").ok();

    for _ in 0..2 {
        assert_has(&world.retro("mine * * --method codex_headless").ok().stdout, "1 candidate from 2 sessions");
    }
    let [request] = &model.requests()[..] else { panic!("{} requests", model.requests().len()) };
    assert!(request.mentions("[a-3] user: No, use tabs") && request.mentions("evidence_refs"));
    assert!(![&*secret, "PLANTED", "\"exec_command\""].iter().any(|text| request.mentions(text)), "{}", request.body);
    assert_has(&world.read("archive/mined/codex_headless/claude-code/a.prompt.md"), "[repo_convention/repo] Use tabs");
    assert_has(&world.read("archive/headless/claude-code/a.jsonl"), "turn.completed");
    assert_eq!(world.retro("sync --json").json()["sessions"], 2, "mining is no session of the user's");
}

#[test]
fn a_lesson_reaches_each_as_its_instructions() {
    let model = Model::start(|_| Reply::Says("Done.".into()));
    let world = world_with(&model);
    world.write("notes.md", "Mind the gap.");
    world.run(&(DEFAULTS.map(|cli| format!("--agent {cli} ")).concat() + "--with-file notes.md")).ok();
    assert!(
        model.requests().len() >= 3
            && model.requests().iter().all(|it| it.mentions("Mind the gap.") && !it.mentions("# Task\\nMake"))
    );
    assert_eq!(world.attempt_file("codex+notes.md", "lesson.md"), "Mind the gap.");
}
