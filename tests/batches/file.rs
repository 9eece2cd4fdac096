//! A batch file is checked whole, before anything starts.

use retro_test_support::*;

const FIRST: &str = "[steps.first]\ncommand = 'touch started'\n";

#[test]
fn a_mistake_gets_its_line_and_the_next_step_and_nothing_starts() {
    let world = World::with_bug();
    for (text, cause, hint) in [
        ("[steps.a]\ncommand = 'x'\nouputs = []", "night.toml:5: ouputs: unknown key", "outputs?"),
        ("[steps.a]\ncomand = 'x'", "night.toml:4: comand: unknown key", "command?"),
        ("[step.a]\ncommand = 'x'", "night.toml:3: step: unknown key", "steps?"),
        ("[steps.a]\ndo = 'biuld'", "night.toml:4", "build?"),
        (
            "[steps.a]\ndo = 'run'\ntaskset = 't'\nagents = 'noop'\nseed = 1",
            "night.toml:7: seed: unknown key",
            "seeds?",
        ),
        (
            "[steps.a]\ndo = 'run'\ntaskset = 't'\nagents = 'noop'\nseeds = ['x']",
            "night.toml:7: invalid value 'x'",
            "--help",
        ),
        ("[steps.a]\ndo = 'run'\ntaskset = 't'\nagents = 'absent.json'", "night.toml:3: a: ", ""),
        ("[steps.a]\ndo = 'run'\ntaskset = 't'\nagents = 'noop'", "the taskset t has no build", "taskset build"),
        ("[steps.a]\ndo = 'select'\ntaskset = 't'\nrepos = 'nowhere'", "nowhere", ""),
        ("[steps.a]\ndo = 'build'", "names no taskset", "add taskset"),
        ("[steps.a]\ncommand = 'x'\nneeds = 'frist'", "night.toml:5: there is no step frist", "first?"),
        ("[steps.a]\ncommand = 'x'\ninputs = 'absent.txt'", "cannot read the input absent.txt", "inputs"),
        ("[steps.a]\ncommand = 'x'\ninputs = 'calc/**/*.rs'", "matches no file", "inputs"),
        ("[steps.a]\ncommand = 'x'\ntimeout = 'soon'", "night.toml:5: timeout", "correct"),
        ("[steps.'../a']\ncommand = 'x'", "cannot have this name", "letters"),
        (
            "[steps.a]\ncommand = 'x'\noutputs = 'o'\n[steps.b]\ncommand = 'x'\noutputs = './o/p'",
            "made by the step a too",
            "own",
        ),
        ("[steps.a\n", "line 3", "correct that file"),
    ] {
        world.batch(&format!("{FIRST}{text}")).fails(cause, hint);
    }
    let after_another = "[steps.a]\ncommand = 'touch started'\noutputs = 'started'\n[steps.b]\nneeds = 'a'\n";
    world.batch(&format!("{after_another}command = 'x'\ninputs = 'absent'")).fails("the input absent", "inputs");
    world.batch(&format!("{after_another}do = 'run'\ntaskset = 't'\nagents = 'cluade'")).fails("cluade", "");
    world.batch("").fails("has no steps", "[steps.hello]");
    world.batch(&format!("deadline = '2020-01-01T07:00'\n{FIRST}")).fails("has passed", "--deadline");
    assert!(!world.path("started").exists());
}

#[test]
fn a_cycle_is_shown_as_its_path() {
    let steps = "[steps.a]\ncommand = 'x'\nneeds = ['first', 'c']\noutputs = 'a.txt'\n\
                 [steps.b]\ncommand = 'x'\ninputs = '*.txt'\n\
                 [steps.c]\ncommand = 'x'\nneeds = 'b'";
    let world = World::empty();
    world.batch(&format!("{FIRST}{steps}")).fails("night.toml:3: these steps form a cycle: a -> c -> b -> a", "remove");
    world.batch("[steps.a]\ncommand = 'x'\nneeds = 'a'").fails("a -> a", "remove");
}

#[test]
fn a_file_as_people_save_it_reads_the_same_and_its_paths_start_at_its_folder() {
    let world = World::empty();
    let text = "max_cost = '$5'\ndeadline = '7 AM'\n\n[steps.a]\ncommand = '''\necho one > a\necho two >> a\n'''\noutputs = ['./a']\n";
    world.write("sub/night.toml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    world.retro("jobs run sub/night.toml").ok();
    assert_eq!(world.read("sub/a"), "one\ntwo\n");
}

#[test]
fn the_example_in_the_docs_is_a_batch() {
    let (world, page) = (World::empty(), include_str!("../../docs/batches.md"));
    world.write("night.toml", page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    let graph = world.retro("jobs graph night.toml --format mermaid").ok().stdout;
    assert_eq!(graph.matches("-->").count(), 4, "{graph}");
    world.retro("jobs run night.toml --only sessions").ok();
}
