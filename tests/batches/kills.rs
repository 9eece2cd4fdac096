//! `kill -9` at random moments. `RETRO_TEST_KILLS` sets how many.

use std::collections::HashSet;
use std::fs;
use std::process::Child;
use std::time::Duration;

use fastrand::Rng;
use retro_test_support::*;
use serde_json::{Value, json};

const COMMANDS: &str = "
[steps.sessions]
do = 'sync'
[steps.slow]
command = 'sleep 1; echo slow > slow'
outputs = 'slow'
[steps.sum]
command = 'cat slow > sum; grep benchmark_score report.json >> sum'
inputs = ['slow', 'report.json']
outputs = 'sum'
";

fn results(world: &World) -> Value {
    let scores = Vec::from_iter(
        list(&world.report()["agents"]).iter().map(|it| json!([it["tasks"][0]["scores"], it["tasks"][1]["scores"]])),
    );
    json!([scores, world.show()["tasks"], world.read("sum"), world.read("archive/signals/sessions.jsonl")])
}

/// Returns whether it was still alive.
fn kill(mut child: Child, finished: &mut HashSet<String>) -> bool {
    child.kill().unwrap();
    let ran = Ran::of(child);
    let is_costly = |job: &&str| {
        ["agent/", "score/", "validate/", "probe/", "command/night/slow"].iter().any(|it| job.starts_with(it))
    };
    let are_new = ran.finished_jobs().into_iter().filter(is_costly).all(|job| finished.insert(job.to_owned()));
    assert!(are_new && ran.code.is_none_or(|code| code == 0), "{}", ran.stderr);
    ran.code.is_none()
}

#[test]
fn kills_of_two_processes_and_of_gc_change_no_result_and_repeat_no_costly_job() {
    let wanted = std::env::var("RETRO_TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let world = World::with_tasks(2);
    world.agent("mine", "read -r _ file; [ $RETRO_SEED = 1 ] || touch $file");
    world.write("night.toml", calc_steps("agents = ['mine.json', 'oracle']\nseeds = [0, 1]") + COMMANDS);
    let prompt = json!({"type": "user", "uuid": "u", "timestamp": "2027-01-04T10:00:00Z", "message": {"role": "user", "content": "Hello"}});
    (0..20).for_each(|n| {
        world.write(
            &format!("home/.claude/projects/p/s{n}.jsonl"),
            format!("{prompt}\n").replace("\"u\"", &format!("\"u{n}\"")),
        )
    });
    world.retro(NIGHT).ok();
    let (undisturbed, mut random, mut kills, mut in_gc) = (results(&world), Rng::with_seed(6), 0, 0);

    while kills < wanted {
        fs::remove_dir_all(world.path("archive")).unwrap();
        ["slow", "sum", "report.json"].iter().for_each(|file| fs::remove_file(world.path(file)).unwrap());
        let (mut finished, mut longest) = (HashSet::new(), 1500);
        while kills < wanted && !world.path("sum").exists() {
            let runs = [world.start(NIGHT), world.start(NIGHT)];
            let rival = world.start("cache gc");
            for child in runs {
                std::thread::sleep(Duration::from_millis(random.u64(..longest)));
                kills += u32::from(kill(child, &mut finished));
            }
            Ran::of(rival).ok();
            let gc = world.start("cache gc");
            std::thread::sleep(Duration::from_millis(random.u64(..150)));
            let was_in_gc = u32::from(kill(gc, &mut finished));
            (kills, in_gc, longest) = (kills + was_in_gc, in_gc + was_in_gc, longest + 200);
        }
        let mut last = world.start(NIGHT);
        wait_for(|| last.try_wait().unwrap());
        kill(last, &mut finished);
        assert_eq!(results(&world), undisturbed);
        world.retro("cache verify").ok();
        assert_eq!(world.containers(), "");
    }
    println!("{kills} kills, {in_gc} of them of gc");
}
