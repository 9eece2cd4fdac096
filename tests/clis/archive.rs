//! The CLIs write sessions and fire the installed hooks, and the archive is held against what the model counted.

use std::process::Command;

use retro_test_support::*;
use serde_json::{Value, json};

const COMMIT: &str = "git -c user.name=Dev -c user.email=dev@example.com commit -qam Mend";

/// Runs `line` in the repository, with a model that has the agent make a commit. Returns what the model counted.
pub fn converse(world: &World, model: &Model, line: &str, prompt: &str) -> u64 {
    let total = |it: Tokens| it.input + it.output + it.cache_read + it.cache_write;
    let (before, mut words) = (total(model.served()), line.split_whitespace());
    let mut cli: Command = world.command(words.next().unwrap());
    Ran::of(cli.current_dir(world.path("calc")).args(words).arg(prompt).spawn().unwrap()).ok();
    total(model.served()) - before
}

pub fn without_hooks() -> (World, Model) {
    let (world, model) = (World::with_bug(), Model::running(&format!("{SOLVE}; {COMMIT}")));
    world.connect(&model);
    world.install_clis();
    for name in ["IS_SANDBOX", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] {
        world.set(name, "1");
    }
    world.set("COPILOT_PROVIDER_BASE_URL", format!("{}/v1", model.url));
    for (name, value) in
        [("PROVIDER_API_KEY", KEY), ("MODEL", "gpt-4.1"), ("OFFLINE", "true"), ("AUTO_UPDATE", "false")]
    {
        world.set(&format!("COPILOT_{name}"), value);
    }
    let codex = format!(
        "model = 'gpt-5.5'\nmodel_provider = 'p'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\
         features = {{ plugins = false, apps = false }}\n\
         [model_providers.p]\nname = 'p'\nbase_url = '{}/v1'\nenv_key = 'OPENAI_API_KEY'\nwire_api = 'responses'\n",
        model.url
    );
    world.write("home/.codex/config.toml", codex);
    world.write("home/.config/retro/config.toml", "disabled_rules = ['builtin.temp-dir']");
    (world, model)
}

fn prepared() -> (World, Model) {
    let (world, model) = without_hooks();
    world.retro("capture hooks install").ok();
    (world, model)
}

/// After a sync.
pub fn newest(world: &World) -> String {
    world.retro("sync").ok();
    text(&world.retro("sessions list --json").json()[0]["key"]).to_owned()
}

fn assert_counts(world: &World, key: &str, tokens: u64, turns: u64) {
    let values = world.retro(&format!("signal show {} --json", key.replace('/', " "))).json()["values"].take();
    let counts = ["usage.tokens_total", "activity.user_turns", "quality.unknown_events"].map(|id| &values[id]);
    assert_eq!(counts, [&json!(tokens), &json!(turns), &json!(0)], "{key}");
}

/// Starts, resumes and maybe forks a session. `ID` in a command stands for its id.
fn check_cli(world: &World, model: &Model, [start, resume, fork]: [&str; 3]) {
    let base = world.git(&["rev-parse", "HEAD"]);
    let first = converse(world, model, start, "Mend add");
    let key = newest(world);
    assert_counts(world, &key, first, 1);
    let naming = |line: &str| line.replace("ID", key.split_once('/').unwrap().1);
    let second = converse(world, model, &naming(resume), "Anything else?");
    assert_eq!(newest(world), key);
    if !fork.is_empty() {
        let third = converse(world, model, &naming(fork), "Another way?");
        assert_counts(world, &newest(world), third, 1);
    }
    assert_counts(world, &key, first + second, 2);

    let state =
        |name: &str| -> Value { serde_json::from_str(&world.read(format!("archive/raw/{key}/{name}"))).unwrap() };
    assert_eq!(
        (&state("repo_start.json")["head_sha"], &state("repo_start.json")["clean"]),
        (&json!(base), &json!(true))
    );
    assert_eq!(state("repo_end.json")["head_sha"], world.git(&["rev-parse", "HEAD"]));
    assert_ne!(state("repo_end.json")["head_sha"], base);
    assert!(!world.path("home/.local/state/retro/capture-hooks.log").exists());
}

#[test]
fn claude_code_is_archived_exactly() {
    let (world, model) = prepared();
    let start = "claude --model claude-sonnet-4-6 --dangerously-skip-permissions";
    let lines = ["-p", "--resume ID -p", "--resume ID --fork-session -p"].map(|rest| format!("{start} {rest}"));
    check_cli(&world, &model, lines.each_ref().map(String::as_str));
}

#[test]
fn copilot_cli_is_archived_exactly() {
    let (world, model) = prepared();
    check_cli(&world, &model, ["copilot --allow-all -p", "copilot --allow-all --resume=ID -p", ""]);
}

/// Fault 37.
#[test]
fn codex_fires_the_hooks_once_they_are_trusted_and_is_archived_exactly() {
    let (world, model) = prepared();
    let start = "codex exec --dangerously-bypass-approvals-and-sandbox";
    let state = || world.retro("capture hooks status --host codex --json").json()[0].take();
    model.rescript(|_| Reply::Says("Hello.".into()));
    converse(&world, &model, start, "Hello");
    assert_eq!((&state()["trusted"], &state()["last_fired_at"]), (&json!(false), &Value::Null));

    // What /hooks saves when the user approves.
    let hooks: Value = serde_json::from_str(&world.read("home/.codex/hooks.json")).unwrap();
    let mut config = world.read("home/.codex/config.toml");
    for (event, name) in [("SessionStart", "session_start"), ("SessionEnd", "session_end")] {
        let mut handler = hooks["hooks"][event][0]["hooks"][0].clone();
        handler["async"] = false.into();
        let hash = retro_store::Digest::of_json(&json!({"event_name": name, "hooks": [handler]}));
        let file = world.path("home/.codex/hooks.json");
        config += &format!("\n[hooks.state.'{}:{name}:0:0']\ntrusted_hash = 'sha256:{hash}'\n", file.display());
    }
    world.write("home/.codex/config.toml", config);
    world.retro("capture hooks install").ok();
    model.rescript(|request| request.run_once(&format!("{SOLVE}; {COMMIT}")));
    check_cli(&world, &model, [start, &format!("{start} resume ID"), &format!("{start} fork ID")]);
    assert!(state()["trusted"] == true && state()["last_fired_at"].is_string());
}

#[test]
fn upstreams_archive_opens_whole() {
    let (world, model) = prepared();
    let lines = [
        "claude --dangerously-skip-permissions -p",
        "codex exec --dangerously-bypass-approvals-and-sandbox",
        "copilot --allow-all -p",
    ];
    let tokens = lines.map(|line| converse(&world, &model, line, "Mend add"));
    std::fs::remove_dir_all(world.path("archive")).unwrap();
    world.set("PYTHONPATH", format!("{}/../packages", *CLIS));
    for command in ["import all", "signal run", "mine * * --method skill_pro"] {
        succeed(world.command("python3").args(["-m", "retro.cli"]).args(command.split(' ')));
    }
    let theirs =
        Vec::from_iter(files_in(&world.path("archive")).into_iter().map(|path| (std::fs::read(&path).unwrap(), path)));
    for host in ["claude", "codex", "copilot"] {
        std::fs::remove_dir_all(world.path(&format!("home/.{host}"))).unwrap();
    }

    world.retro("sync").ok();
    for (host, tokens) in ["claude", "codex", "copilot"].into_iter().zip(tokens) {
        let sessions = world.retro(&format!("sessions list --host {host} --json")).json();
        assert_counts(&world, text(&sessions[0]["key"]), tokens, 1);
    }
    for (content, path) in theirs {
        let aside = world.path("archive/upstream").join(path.strip_prefix(world.path("archive")).unwrap());
        assert!([&path, &aside].iter().any(|it| std::fs::read(it).is_ok_and(|it| it == content)), "{}", path.display());
    }
}
