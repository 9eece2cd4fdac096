//! Sessions as sources: bases, prompts, links and rejections. None of it needs an engine.

use retro_test_support::*;
use serde_json::{Value, json};

/// In seconds, when every log begins.
const TEN_O_CLOCK: u64 = 1_799_056_800;

/// A Claude session that works in the repository as its log grows.
struct Work<'a> {
    world: &'a World,
    log: Log,
}

impl<'a> Work<'a> {
    fn begin(world: &'a World, id: &str, prompt: &str) -> Self {
        world.write("home/.config/retro/config.toml", "disabled_rules = ['builtin.temp-dir']");
        let commits = world.git(&["rev-list", "--count", "HEAD"]).parse::<u64>().unwrap();
        let log = Log::claude(id).in_folder(world.path("calc").to_str().unwrap()).after(commits * 600);
        Self { world, log }.user(prompt)
    }

    fn user(self, text: &str) -> Self {
        Self { log: self.log.user(text), ..self }
    }

    fn edit(self, path: &str, old: &str, new: &str) -> Self {
        let (file, before) = (format!("calc/{path}"), self.world.read(format!("calc/{path}")));
        self.world.write(&file, before.replace(old, new));
        let input = json!({"file_path": self.world.path(&file), "old_string": old, "new_string": new});
        let mut log = self.log.calls("Edit", input, Ok("Done"));
        log.rows.last_mut().unwrap()["toolUseResult"] = json!({"originalFile": before});
        Self { log, ..self }
    }

    fn create(self, path: &str, content: &str) -> Self {
        self.world.write(&format!("calc/{path}"), content);
        Self { log: self.log.calls("Write", json!({"file_path": path, "content": content}), Ok("Done")), ..self }
    }

    fn mend(self) -> Self {
        self.edit(CALC, "a - b", "a + b").create("tests/test_add.py", TEST_ADD)
    }

    fn commit(self, flags: &str, subject: &str) -> Self {
        let line = format!("git add -A && git commit {flags} -m '{subject}'");
        let output = shell_at(self.world, self.log.seconds + 1, &line);
        Self { log: self.log.runs(&line, Ok(&output)), ..self }
    }

    /// Returns the commit that it ends on.
    fn end(self) -> String {
        self.log.says("Done.").save(self.world);
        self.world.git(&["rev-parse", "HEAD"])
    }
}

fn shell_at(world: &World, seconds: u64, line: &str) -> String {
    let (mut shell, date) = (world.command("sh"), format!("{} +0000", TEN_O_CLOCK + seconds));
    for role in ["AUTHOR", "COMMITTER"] {
        let values = [("DATE", &*date), ("NAME", "Dev"), ("EMAIL", "dev@example.com")];
        shell.envs(values.map(|(name, value)| (format!("GIT_{role}_{name}"), value)));
    }
    succeed(shell.current_dir(world.path("calc")).args(["-c", line]))
}

fn select(world: &World, flags: &str) -> Value {
    world.retro("sync").ok();
    world.retro(&format!("benchmark taskset select --name calc --json {flags}")).json()
}

fn selected<'a>(selection: &'a Value, id: &str) -> &'a Value {
    let found = list(&selection["selected"]).iter().find(|it| it["session_id"] == id);
    found.unwrap_or_else(|| panic!("{id} is not selected in {selection:#}"))
}

fn prompt(source: &Value) -> &str {
    text(&source["provenance"]["prompt_provenance"]["prompt"])
}

#[test]
fn a_session_becomes_a_task_with_its_turns_up_to_the_outcome_and_no_secret() {
    let (world, secret) = (World::with_bug(), format!("ghp_{}", "aB3dE6gH9".repeat(4)));
    let base = world.git(&["rev-parse", "HEAD"]);
    let work = Work::begin(&world, "s1", &format!("Why is add wrong? My token is {secret}"));
    let outcome = work.user("Make it return the sum").mend().commit("-q", "Mend").user("Now tell me a joke").end();

    let selection = select(&world, "--host claude");
    let source = selected(&selection, "s1");
    assert_includes(&source["base"], json!({"sha": base, "resolution": "first_commit_parent"}));
    assert_includes(&source["outcome"], json!({"sha": outcome, "resolution": "rollout_commit"}));
    assert_eq!(selection["counts"]["by_kind"], json!({"session": 1}));

    world.retro("benchmark taskset bundle --name calc --selected-only").ok();
    for file in ["events.jsonl", "transcript.md"] {
        let rollout = world.read(format!("archive/benchmarks/calc/task-scorer/sources/claude-code__s1/rollout/{file}"));
        assert!(rollout.contains("return the sum") && !rollout.contains("joke"), "{rollout}");
    }
    world.retro(&format!("benchmark taskset build --name calc --base-image {}", *IMAGE)).ok();
    let asked = world.show()["tasks"][0]["prompt"].take();
    assert!(text(&asked).starts_with("Why is add wrong?") && text(&asked).ends_with("\n\nMake it return the sum"));
    for file in files_in(&world.path("archive/benchmarks")) {
        assert!(!world.read(&file).contains(&secret), "{}", file.display());
    }
    world.assert_scores(&[("solver", SOLVE, 1.0), ("idler", "true", 0.0)]);
}

#[test]
fn each_commit_of_a_session_gets_the_turns_that_asked_for_it_and_makes_one_source() {
    let world = World::with_bug();
    let work = Work::begin(&world, "two", "Mend add").mend().commit("", "One");
    let first = world.git(&["rev-parse", "HEAD"]);
    let second = work.user("Now speed double up").edit(CALC, "2 * a", "a << 1").commit("-q", "Two").end();
    let alone =
        Work::begin(&world, "one", "Offer triple").create("src/calc/triple.py", "x = 3\n").commit("", "3").end();

    let both = select(&world, "--sources both");
    assert_eq!(prompt(selected(&both, &first)), "Mend add");
    let later = prompt(selected(&both, &second));
    assert!(later.starts_with("Now speed double up\n\nFor context") && later.ends_with("> Mend add"), "{later}");
    assert_eq!(prompt(selected(&both, "one")), "Offer triple");
    assert_eq!([&rejection(&both, "two")["code"], &rejection(&both, &alone)["code"]], ["DUPLICATE_WORK"; 2]);
    assert_eq!(prompt(selected(&select(&world, ""), "two")), "Mend add\n\nNow speed double up");
}

#[test]
fn a_link_by_time_and_files_keeps_the_message() {
    let world = World::with_bug();
    Work::begin(&world, "near", "Try something").edit(CALC, "a - b", "a * b").end();
    world.write(&format!("calc/{CALC}"), FIXED);
    shell_at(&world, 2 * 3600, "git commit -qam 'Make add return the sum'");
    let commit = world.git(&["rev-parse", "HEAD"]);

    let link = |flags| selected(&select(&world, flags), &commit)["provenance"]["prompt_provenance"].clone();
    let expected =
        json!({"mode": "commit_message", "prompt": "Make add return the sum", "session_key": "claude-code/near"});
    assert_includes(&link("--sources commits"), expected);
    assert_eq!(link("--sources commits --commit-link-window-hours 1")["session_key"], Value::Null);
}

#[test]
fn work_that_is_not_the_sessions_own_makes_no_source() {
    let world = World::with_bug();
    let meddle = |old: &str, new: &str| {
        world.write(&format!("calc/{CALC}"), world.read(format!("calc/{CALC}")).replace(old, new));
    };
    meddle("2 * a", "a * 2");
    let dirty = Work::begin(&world, "dirty", "Mend add").mend().commit("-q", "Dirty").end();
    let work = Work::begin(&world, "meddled", "Swap the terms").edit(CALC, "a + b", "b + a");
    meddle("a * 2", "a + a");
    let meddled = work.commit("", "Meddled").end();
    world.write("calc/src/calc/stray.py", "x = 1\n");
    let stray = Work::begin(&world, "stray", "Swap them back").edit(CALC, "b + a", "a + b").commit("", "Stray").end();

    let both = select(&world, "--sources both");
    assert_eq!(both["selected"], json!([]));
    for (ids, code) in [
        (["dirty", &dirty], "RECONSTRUCTION_PRE_MISMATCH"),
        (["meddled", &meddled], "RECONSTRUCTION_POST_MISMATCH"),
        (["stray", &stray], "RECONSTRUCTION_UNVERIFIABLE_EDIT"),
    ] {
        assert_eq!(ids.map(|id| &rejection(&both, id)["code"]), [code; 2]);
    }
    assert_eq!(prompt(selected(&select(&world, "--sources commits"), &dirty)), "Dirty");
}

#[test]
fn each_other_rejection_has_its_code() {
    let world = World::with_bug();
    Work::begin(&world, "talk", "What does add do?").end();
    let hidden = Work::begin(&world, "hidden", "A private wish").mend().commit("", "Make add return the sum").end();
    Work::begin(&world, "dropped", "Shift instead").edit(CALC, "2 * a", "a << 1").commit("", "Shift").end();
    world.git(&["reset", "-q", "--hard", "HEAD~"]);
    world.write("calc/notes.txt", "Mine");
    world.retro("capture start --host claude --session-id unclean --cwd calc").ok();
    let mut unclean = Work::begin(&world, "unclean", "Swap the terms").edit(CALC, "a + b", "b + a");
    unclean.log.rows.iter_mut().for_each(|row| row["timestamp"] = "2099-01-01T00:00:00Z".into());
    unclean.end();
    world.git(&["checkout", "-q", "."]);
    Work::begin(&world, "loose", "Subtract again").edit(CALC, "a + b", "a - b").end();
    world.write("plain/notes.txt", "");
    chat("outside", world.path("plain").to_str().unwrap(), "Hello there").save(&world);
    chat("gone", "/home/dev/gone", "Hello there").save(&world);
    world.retro("sync").ok();
    world.retro("sessions tag claude/hidden ignore").ok();

    let ids = "\u{feff}# Mine\r\nclaude/talk\r\nhidden # not this\r\n\r\ndropped\nunclean\nloose\noutside\ngone\nclaude/absent\n";
    world.write("sessions.txt", ids);
    let selection = select(&world, "--session-file sessions.txt");
    for (id, code) in [
        ("talk", "NO_OUTCOME_SHA"),
        ("hidden", "EXCLUDED_BY_CATALOG"),
        ("dropped", "OUTCOME_NOT_DURABLE"),
        ("unclean", "DIRTY_START_STATE"),
        ("loose", "NO_EXACT_BASE_SHA"),
        ("outside", "NOT_GIT_REPOSITORY"),
        ("gone", "NO_REPO_CWD"),
        ("absent", "NO_NORMALIZED_ROLLOUT"),
    ] {
        assert_eq!(rejection(&selection, id)["code"], code, "{id}");
    }
    let commits = select(&world, "--sources commits");
    assert_eq!(prompt(selected(&commits, &hidden)), "Make add return the sum");
    assert!(!commits.to_string().contains("private wish"));
    world.retro("benchmark taskset select --name calc --host codx").fails("no session of codx", "claude-code");
    world.write("sessions.txt", "# None\n");
    world
        .retro("benchmark taskset select --name calc --session-file sessions.txt")
        .fails("names no session", "sessions list");
}

#[test]
fn a_commit_that_took_two_tries_or_was_made_by_hand_gets_just_its_turns() {
    let world = World::with_bug();
    let mut work = Work::begin(&world, "retried", "Mend add").mend();
    work.log = work.log.runs("git commit -qam 'Mend'", Err("The hook refused"));
    let retried = work.edit(CALC, "a + b", "b + a").commit("-q", "Mend").end();

    let mut work = Work::begin(&world, "by-hand", "Shift instead").edit(CALC, "2 * a", "a << 1");
    let context = json!({"gitStatus": format!("Status:\n(clean)\n\nRecent commits:\n{retried} Mend")});
    work.log =
        work.log.row(json!({"type": "attachment", "attachment": {"type": "session_context", "context": context}}));
    let by_hand = world.commit("Shift", &[]);
    work.user("Now add a module").create("src/calc/more.py", "x = 1\n").end();

    let selection = select(&world, "");
    assert_eq!(selected(&selection, "retried")["outcome"]["sha"], retried);
    assert_includes(
        &selected(&selection, "by-hand")["outcome"],
        json!({"sha": by_hand, "resolution": "replayed_commit"}),
    );
    assert_eq!(prompt(selected(&selection, "by-hand")), "Shift instead");

    world.retro("sessions tag claude/retried ignore").ok();
    assert_eq!(list(&world.retro("benchmark taskset bundle --name calc --json").json()["bundles"]).len(), 1);
}

#[test]
fn after_a_captured_clean_start_a_command_may_change_files_but_a_look_explains_nothing() {
    let world = World::with_bug();
    for (id, command, path) in
        [("made", "make generate", "src/calc/made.py"), ("looked", &*format!("cat {CALC}"), CALC)]
    {
        world.retro(&format!("capture start --host claude --session-id {id} --cwd calc")).ok();
        let mut work = Work::begin(&world, id, "Explain add").edit(CALC, "def add", "# Sums.\ndef add");
        world.write(&format!("calc/{path}"), "x = 1\n");
        work.log = work.log.runs(command, Ok(""));
        work = work.commit("", id);
        work.log.rows.iter_mut().for_each(|row| row["timestamp"] = "2099-01-01T00:00:00Z".into());
        work.end();
    }
    let selection = select(&world, "");
    assert_eq!(selected(&selection, "made")["base"]["resolution"], "captured_start");
    assert_eq!(rejection(&selection, "looked")["code"], "RECONSTRUCTION_POST_MISMATCH");
}

#[test]
fn corrected_work_is_sampled_first() {
    let world = World::with_bug();
    for number in 0..3 {
        let path = format!("src/calc/plain{number}.py");
        Work::begin(&world, &format!("plain{number}"), "Add a module")
            .create(&path, "x = 1\n")
            .commit("", "Add it")
            .end();
    }
    let work = Work::begin(&world, "corrected", "Add a module").create("src/calc/other.py", "x = 1\n");
    work.user("No, that's wrong, use 2").edit("src/calc/other.py", "1", "2").commit("", "Add it").end();

    let selection = select(&world, "--limit 1");
    assert_eq!(selected(&selection, "corrected")["outcome_labels"]["label"], "failed_then_fixed");
    assert_eq!(selection["counts"]["by_code"], json!({"SAMPLED_OUT": 3}));
}
