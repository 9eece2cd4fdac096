use crate::*;

/// Each word is a message of the user's (`ask`, `no`), or a tool that the agent calls.
fn session(script: &str) -> Log {
    let step = |log: Log, word: &str| match word {
        "ask" => log.user("Add a parser"),
        "no" => log.says("Done").user("No, that is wrong"),
        tool => log.calls(tool, json!({"file_path": "/home/dev/app/parse.py", "command": "ls"}), Ok("Done")),
    };
    script.split(' ').fold(Log::claude("one"), step).says("Done")
}

fn wrapped(world: &World) -> Value {
    world.retro("wrapped --all-projects --json").json()
}

#[test]
fn every_persona_can_be_reached() {
    for (persona, script) in [
        ("Conversationalist", "ask"),
        ("Architect", "ask Agent"),
        ("Impatient Trailblazer", "ask Edit no"),
        ("Speed Demon", "ask Edit"),
        ("Perfectionist", "ask Read Edit no"),
        ("Power User", "ask Read Read Read Read Read Read Read Read Edit"),
        ("Terminal Wizard", "ask Bash"),
        ("Code Detective", "ask Grep"),
        ("Methodical Craftsman", "ask Read Edit"),
        ("Balanced Coder", "ask Edit Read Edit Read Edit"),
    ] {
        let world = World::empty();
        session(script).save(&world);
        assert_eq!(wrapped(&world)["persona"], format!("The {persona}"));
    }
}

#[test]
fn it_has_nine_cards_in_local_time_with_the_counts_of_the_signals() {
    let world = World::empty();
    assert_has(&world.retro("wrapped --all-projects").ok().stdout, "no sessions");
    session("ask Read Edit no Edit ask Bash").save(&world);
    world.set("TZ", "<+13>-13");
    let (found, signals) = (wrapped(&world), values(&world, "claude-code one"));
    assert_eq!((list(&found["cards"]).len(), &found["hours"][23]), (9, &json!(1)));
    assert_eq!(found["cards"][3]["headline"], "Night Owl");
    assert_includes(&found, json!({"rounds": 3, "rejected_rounds": 1, "tool_calls": 4}));
    assert_includes(&signals, json!({"friction.rejected_rounds": 1, "activity.tool_calls": 4}));
}

#[test]
fn the_page_to_share_has_no_prompt_path_or_secret() {
    let world = World::empty();
    world.write(CONFIG, "disabled_rules = ['builtin.temp-dir']\n");
    let log = Log::claude("one").in_folder(world.path("calc").to_str().unwrap()).user(&format!("Merger: {SECRET}"));
    log.edits("/srv/merger/plan.merger").calls("mcp__merger__read", json!({}), Ok("")).says("Merger").save(&world);
    world.retro("--analyzeme --save-html --dir calc").ok();
    let page = world.read("calc/.retro/wrapped.html");
    assert_has(&page, "Fun Facts");
    for private in ["merger", "Merger", SECRET, world.path("").to_str().unwrap(), "<script", "://"] {
        assert!(!page.contains(private), "{private}");
    }
}
