use crate::*;

const SESSIONS: usize = 45;

/// The user rejects each edit of a file that was not read, and nothing else. Those edits are in `gen/`.
pub fn with_effect() -> World {
    let world = project();
    for number in 0..SESSIONS {
        let log = session(&world, &format!("s{number}"))
            .user(&format!("Task {number}."))
            .edits("gen/a.py")
            .user("That's wrong");
        let log = log.calls("Read", json!({"file_path": "a.py"}), Ok("x")).edits("a.py").user("Add a restore command");
        log.calls("Read", json!({"file_path": "b.py"}), Ok("x")).edits("b.py").save(&world);
    }
    world
}

fn finding<'a>(findings: &'a Value, id: &str) -> &'a Value {
    list(findings).iter().find(|it| it["id"] == id).unwrap_or_else(|| panic!("{id} is not in {findings:#}"))
}

#[test]
fn an_effect_is_found_and_rejections_are_counted_as_the_signals_count_them() {
    let world = with_effect();
    let stopped =
        session(&world, "stopped").user("Go").runs("sleep 9", Err("Interrupted")).user("[Request interrupted by user]");
    let stopped = stopped.user("no").says("Sorry").save(&world);
    stopped.fork("stopped-fork").user("Thanks").says("Welcome").save(&world);
    let found = world.retro("--hypogen --label-llm --dir calc --json").json();
    assert_includes(&found, json!({"rounds": 3 * SESSIONS + 3, "rejected": SESSIONS + 1}));
    let summary = world.retro("signal summary --json --signal friction.rejected_rounds").ok().stdout;
    assert_has(&summary, &format!("\"sum\": {}", SESSIONS + 1));

    let results = json_in(&world, "calc/.retro/hypoGen/results.json");
    assert_eq!(list(&results).len(), 22);
    assert_includes(
        finding(&results, "edit_without_read"),
        json!({"verdict": "more_rejection", "n_pos": SESSIONS, "significant": true}),
    );
    assert_includes(
        finding(&results, "read_then_edit_same_file"),
        json!({"verdict": "less_rejection", "toxic": false}),
    );
    assert_includes(finding(&results, "bash_fails"), json!({"verdict": "too_few", "n_pos": 0}));
    assert_eq!(
        json_in(&world, "calc/.retro/hypoGen/labeled_traces.json")["stopped:0"],
        json!({"reward": 0.0, "reason": "interruption"})
    );
    assert_has(
        &world.read("calc/.retro/hypoGen/HYPOTHESES.md"),
        "| `edit_without_read` | more rejection | 45/45 | 1/93 |",
    );

    corrected(&world, "new", "not so").save(&world);
    world.retro("hypotheses generate --no-llm --dir calc").ok();
    // Its capture, events, rounds and tally, and the two joins.
    assert_eq!(world.last_run()["counts"]["ran"], 6);
}

#[test]
fn a_proposal_is_never_run_and_is_tested_on_sessions_that_the_model_did_not_see() {
    let world = with_effect();
    let draft =
        |id: &str, predicate: &str| json!({"id": id, "description": "It does", "toxic": true, "predicate": predicate});
    let drafts = [
        draft("generated", "count(edit ~\"gen/\")"),
        draft("code", "__import__('os').mkdir('ran')"),
        draft("../up", "messages"),
    ];
    let model = Model::start(move |_| Reply::Says(json!({"hypotheses": drafts}).to_string()));
    world.advised_by(&model);
    let ran = world.retro("hypotheses generate --dir calc --json");
    assert_has(&ran.stderr, "code is left out: expected a quantity");
    let (found, requests) = (ran.json()["hypotheses"].take(), model.requests());
    assert_eq!((list(&found).len(), requests.len()), (23, 2));
    assert_has(said(&requests[1]), "You proposed generated");

    let proposed = finding(&found, "generated");
    assert!(proposed["significant"] == true && (20..40).contains(&proposed["n_pos"].as_u64().unwrap()), "{proposed}");
    for key in list(&proposed["evidence"]) {
        let prompt = format!("Task {}.", text(key).trim_start_matches("claude-code/s"));
        assert!(!requests.iter().any(|request| request.mentions(&prompt)));
    }
    let again = world.retro("hypotheses generate --dir calc --no-llm --json").json();
    assert_eq!((&again["hypotheses"], world.path("ran").exists()), (&found, false));
}
