use crate::*;

const REFUSAL: &str = "The user doesn't want to proceed with this tool use. The tool use was rejected.";

fn eventful(world: &World) -> Log {
    let file = |name: &str| format!("{}/{name}", world.path("calc").display());
    session(world, "full")
        .user("Add CSV export. Always keep the CLI flags sorted.")
        .calls("Read", json!({"file_path": file("src/out.py")}), Ok("code"))
        .edits(&file("src/out.py"))
        .edits(&file("docs/export.md"))
        .runs("uv run pytest -q", Ok("3 passed"))
        .says("Added.")
        .user("Thanks! Now speed it up")
        .runs("pytest -q", Err("pytest: command not found. PLANTED"))
        .runs("uv run pytest -q", Ok("3 passed"))
        .edits(&file("src/cache.py"))
        .user(&format!("That's wrong, use a generator and not a cache. My key is sk-ant-{}", "a1".repeat(12)))
        .runs("git push --force", Err(REFUSAL))
        .user("clean up")
        .runs("rm -rf build", Ok(""))
        .runs("make", Ok(""))
}

fn mined(world: &World, method: &str) -> Value {
    json_in(world, &format!("archive/mined/{method}/claude-code/full.json"))["candidates"].take()
}

#[test]
fn every_candidate_is_particular_to_its_session_and_cites_its_events() {
    let world = project();
    eventful(&world).save(&world);
    session(&world, "idle").user("What is a monad?").says("A monoid.").save(&world);
    world.retro("sync").ok();
    let ran = world.retro("mine * * --method reme_refine_poc,skill_pro,memp_procedural --json").json();
    assert_eq!((each(&ran["results"], "key"), &ran["sessions"]), (vec!["claude-code/full"; 3], &json!(2)));

    let lessons = mined(&world, "reme_refine_poc");
    let kinds = ["procedure", "failure_trigger", "risk_rule", "user_preference", "tool_lesson"];
    assert_eq!(each(&lessons, "kind"), kinds, "{lessons:#}");
    let parts = [
        "src/out.py was written up in docs/export.md",
        "use a generator",
        "`git push --force`",
        "flags sorted",
        "`uv run pytest -q` worked",
    ];
    each(&lessons, "text").into_iter().zip(parts).for_each(|(text, part)| assert_has(text, part));

    let (skills, procedure) = (mined(&world, "skill_pro"), mined(&world, "memp_procedural"));
    assert_includes(&skills[0], json!({"id": "full:skill_pro:1", "confidence": 0.8, "priority": 4, "risk": "low"}));
    assert_eq!(
        (&skills[0]["structured"]["verification"], &skills[1]["risk"]),
        (&json!("uv run pytest -q"), &json!("high"))
    );
    assert_eq!(procedure[0]["structured"]["warnings"], json!(["Always keep the CLI flags sorted."]));
    assert!(!procedure.to_string().contains("cache.py"), "the user rejected that");

    let events = world.read("archive/normalized/claude-code/full.events.jsonl");
    for candidate in [&lessons, &skills, &procedure].into_iter().flat_map(list) {
        let cited = list(&candidate["evidence_refs"]);
        assert!(
            !cited.is_empty() && cited.iter().all(|id| events.contains(&format!("\"event_id\":{id}"))),
            "{candidate}"
        );
        assert!(!["sk-ant-a1", "PLANTED"].iter().any(|it| candidate.to_string().contains(it)), "{candidate}");
    }

    world.retro("mine claude fu --method skill_pro --filter risk_aware").ok();
    assert_eq!(each(&mined(&world, "skill_pro"), "risk"), ["low"]);
}

#[test]
fn only_new_sessions_are_mined_and_excluded_ones_only_on_request() {
    let world = project();
    corrected(&world, "a", "use tabs in this file").save(&world);
    world.retro("sync").ok();
    assert_has(&world.retro("mine claude a").ok().stdout, "use tabs in this file");
    corrected(&world, "b", "leave the lexer alone #retro:ignore").save(&world);
    world.retro("sync").ok();
    assert_has(&world.retro("mine * *").ok().stdout, "1 candidate from 1 session, without 1 that the catalog excludes");
    assert_eq!(world.last_run()["counts"]["ran"], 0);
    world.retro("mine claude * --include-excluded").ok();
    assert_eq!(world.last_run()["counts"]["ran"], 2);

    world.retro("mine codex *").fails("no session of codex", "retro sync");
    world.retro("mine claude a --method nonsense").exits(2);
    world.retro("mine claude a --method codex_headless").fails("not on the PATH", "RETRO_CODEX_BIN");
    assert_has(&world.retro("mine claude a --method all").ok().stderr, "Passed over: codex_headless");
    assert_eq!(list(&world.retro("methods --json").json()["methods"]).len(), 4);
}

#[test]
fn a_batch_learns_from_what_it_has_synced() {
    let world = project();
    let model = with_parrot(&world);
    corrected(&world, "a", "use tabs in this file").save(&world);
    let steps = "[steps.skills]\ndo = 'skills'\ndir = 'calc'\nno_llm = true\noutput = 'skills.zip'\n\
                 [steps.index]\ndo = 'reindex'\n[steps.mine]\ndo = 'mine'\nmethod = ['reme_refine_poc']\nfilter = 'risk_aware'\n\
                 [steps.rules]\ndo = 'playbook'\ndir = 'calc'\n[steps.test]\ndo = 'hypotheses'\ndir = 'calc'\nno_llm = true\n\
                 [steps.sync]\ndo = 'sync'\n";
    let ran = world.batch(steps).ok();
    ["1 candidate from 1 session", "1 in the index", "1 change", "1 of 2 rounds"]
        .iter()
        .for_each(|it| assert_has(&ran.stdout, it));
    assert_has(&world.read("calc/.retro/skills/codebase-guide/SKILL.md"), "use tabs in this file");
    assert!(world.path("skills.zip").exists());
    world.retro(NIGHT).ok();
    assert_eq!(model.requests().len(), 2);
    world.batch("[steps.mine]\ndo = 'mine'\nmethod = 'x'").fails("night.toml:3", "retro mine --help");
}
