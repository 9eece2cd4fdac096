use crate::*;

/// 2027-01-01, in days.
const NEW_YEAR: u64 = 20_819;
/// It makes the file that it is asked for, if it has been told to mind the gap.
const PUPIL: &str = "tee /tmp/prompt; git show HEAD:AGENTS.md | cat - AGENTS.md /tmp/prompt | grep -q 'mind the gap' && touch $(grep -o 'src/calc/answer..py' /tmp/prompt | tail -1)";

/// Six tasks, whose work begins at midnight on January 2 to 7. The first session ends on January 2, and the second,
/// which holds the solution of the fourth task, during that task's work.
#[test]
fn the_playbook_and_memories_are_measured_and_know_no_answer() {
    let world = project();
    world.day.set(NEW_YEAR);
    world.commit(
        "Start",
        &[
            (CALC, ""),
            ("AGENTS.md", "<!-- retro:start -->\nmind the gap\n<!-- retro:end -->\n"),
            ("tests/test_calc.py", "def test_calc():\n    import calc\n"),
            ("pyproject.toml", "[project]\nname = 'calc'"),
        ],
    );
    for number in 0..6 {
        let test = format!("def test_answer():\n    import calc.answer{number}\n");
        let files =
            [(&*format!("src/calc/answer{number}.py"), ""), (&*format!("tests/test_answer{number}.py"), &*test)];
        world.commit(&format!("Create src/calc/answer{number}.py"), &files);
    }
    world.build().ok();
    let (_model, pupil) = (with_parrot(&world), world.agent("pupil", PUPIL));
    let evaluate = |flags: &str| world.retro(&format!("playbook evaluate --name calc {pupil} {flags}"));
    evaluate("").fails("there is no playbook", "playbook update");

    let talk = |id: &str, date, wishes: &[&str]| {
        let log = session(&world, id).on(date).user("Create a module").says("Done");
        wishes.iter().fold(log, |log, wish| log.user(&format!("No, {wish}")).says("Done")).save(&world);
    };
    talk("after", "2027-01-09", &["OTHERS/too late for all"]);
    world.retro("--offline --dir calc").ok();
    assert_has(&evaluate("").ok().stdout, "There is no verdict");

    talk("early", "2027-01-02", &["mind the gap", "COMMUNICATION/be ever so brief"]);
    talk("solving", "2027-01-05", &["SPOILER solves it"]);
    world.retro("--offline --dir calc").ok();
    let effects = evaluate("--ablate --json").json();
    assert_includes(&effects, json!({"tasks": 6, "left_out": 1}));
    let verdicts =
        list(&effects["effects"]).iter().map(|it| json!([it["section"], it["difference"], it["is_beyond_noise"]]));
    assert_eq!(
        Value::from_iter(verdicts),
        json!([[null, 1.0, true], ["CODING_PATTERNS", 1.0, true], ["COMMUNICATION", 0.0, false]])
    );

    world.retro("mine * *").ok();
    let report = world.run(&format!("{pupil} --with-memory --json")).json();
    let variant = list(&report["agents"]).last().unwrap();
    assert_includes(
        variant,
        json!({"agent_id": "pupil+memory", "benchmark_score": 1.0, "valid_coverage": 1.0, "left_out_tasks": 1}),
    );
    for agent in ["pupil+playbook", "pupil+memory"] {
        let prompt = |task: &Value| {
            format!(
                "archive/benchmarks/calc/task-scorer/evals/eval-0001/attempts/{}/{agent}/seed-0/stdout.txt",
                text(&task["task_id"])
            )
        };
        let prompts = list(&report["tasks"])[..5].iter().map(|task| world.read(prompt(task)));
        assert_eq!(
            Vec::from_iter(prompts.map(|it| (
                it.contains("mind the gap"),
                it.contains("SPOILER"),
                it.contains("too late")
            ))),
            [true, true, false, false, false].map(|it| (true, it, false))
        );
    }
    assert_eq!(world.run(&format!("{pupil} --with-memory")).ok().finished_jobs(), [""; 0]);
    let uses =
        |word: &str| world.retro(&format!("memory retrieve --json --query {word}")).json()[0]["successes"].take();
    assert_eq!([uses("gap"), uses("SPOILER"), uses("late")], [5, 2, 0]);

    world.write("notes.md", "Please mind the gap.");
    let forecast = world.run(&format!("{pupil} --with-file notes.md --baseline pupil.json --dry-run --json")).json();
    assert_eq!(
        Vec::from_iter(list(&forecast["agents"]).iter().map(|it| (text(&it["agent_id"]), list(&it["to_run"]).len()))),
        [("pupil+notes.md", 6), ("pupil", 6)]
    );
}
