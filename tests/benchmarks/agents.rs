//! Measures attempts with real CLIs, the gateway and reports, each beside its floor: `cargo bench --bench agents`.

use std::fs;
use std::process::Command;
use std::time::Duration;

use retro_test_support::*;
use serde_json::{Value, json};

const ROUNDS: usize = 5;

fn main() {
    attempts();
    streams(500, Duration::from_millis(10));
    streams(5000, Duration::from_millis(1));
    reports();
}

fn bare(world: &World, network: &str) -> Command {
    let mut command = world.command("docker");
    command.args(["run", "--rm", "--network", network, "-v", &format!("{}:/base:ro", world.path("calc").display())]);
    command
}

fn attempts() {
    let world = World::with_task();
    world.install_clis();
    let model = Model::running(&format!("{SOLVE}; date +%N > stamp"));
    world.connect(&model);
    let url = &model.url;
    let provider = format!("model_providers.m={{name=\"m\",base_url=\"{url}/v1\",env_key=\"OPENAI_API_KEY\"}}");
    let commands = [
        (
            "claude",
            "IS_SANDBOX=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p --dangerously-skip-permissions"
                .to_owned(),
        ),
        (
            "codex",
            format!(
                "codex exec -m gpt-6.2-sol --dangerously-bypass-approvals-and-sandbox -c model_provider=m -c '{provider}' \
                 -c analytics.enabled=false -c features.plugins=false -c features.apps=false -c check_for_update_on_startup=false"
            ),
        ),
        (
            "copilot",
            format!(
                "LD_LIBRARY_PATH=/spare SSL_CERT_DIR=/certs COPILOT_OFFLINE=true COPILOT_MODEL=gpt-5.4 \
                 COPILOT_PROVIDER_WIRE_API=responses COPILOT_PROVIDER_BASE_URL={url}/v1 copilot --allow-all"
            ),
        ),
    ];
    let clis = std::path::Path::new(&*CLIS).with_file_name("");
    let libraries = succeed(Command::new("cc").arg("-print-file-name=libstdc++.so.6"));
    let libraries = fs::canonicalize(libraries.trim()).unwrap();
    for (cli, command) in commands {
        side_by_side(&format!("an attempt by {cli}"), ROUNDS, |seed| {
            let ours = timed(|| assert_has(&world.run(&format!("--agent {cli} --seeds {seed}")).ok().stderr, "score/"));
            let script = format!(
                "cp -r /base /w && cd /w && git checkout -q HEAD^ && PATH=/clis/bin:$PATH && \
                 echo Make add return the sum | HOME=/tmp {command} && grep -q 'b + a' {CALC}"
            );
            let mut agent = bare(&world, "host");
            agent.args(["-v", &format!("{}:/clis:ro", clis.display()), "-v", "/etc/ssl/certs:/certs:ro"]);
            agent.args(["-v", &format!("{}:/spare/libstdc++.so.6:ro", libraries.display())]);
            agent.args(model.variables().iter().flat_map(|(name, _)| ["-e", name])).args([&IMAGE, "sh", "-c", &script]);
            let mut tests = bare(&world, "none");
            tests.args([&IMAGE, "sh", "-c", "cp -r /base /w && cd /w && PYTHONPATH=src python3 -m pytest -q"]);
            (ours, timed(|| drop([succeed(&mut agent), succeed(&mut tests)])))
        });
    }
    assert!(list(&world.report()["agents"]).iter().all(|agent| agent["benchmark_score"] == 1.0));
}

fn streams(events: usize, pause: Duration) {
    let program = "
import concurrent.futures, hashlib
started = time.perf_counter()
with concurrent.futures.ThreadPoolExecutor(32) as pool:
    replies = list(pool.map(lambda _: ask(stream=True), range(32)))
print(time.perf_counter() - started, {(status, hashlib.sha256(body).hexdigest()) for status, body in replies})";
    let event = |number| {
        format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": {"content": format!("wörd {number}")}}]}))
    };
    let chunks: Vec<_> = (0..events).map(event).chain(["data: [DONE]\n\n".into()]).collect();
    let (world, model) = (World::with_task(), Model::start(move |_| Reply::Chunks(chunks.clone(), pause)));
    world.connect(&model);
    let agent = world.caller("reader", &["gpt-5.4"], program);
    let definition: Value = serde_json::from_str(&world.read("reader.json")).unwrap();
    side_by_side(&format!("32 streams of {events} events, {pause:?} apart"), ROUNDS, |_| {
        world.run(&format!("{agent} --resample")).ok();
        let mut direct = bare(&world, "host");
        direct
            .args(["-e", "OPENAI_BASE_URL", "-e", "MODEL=gpt-5.4", &IMAGE])
            .args(list(&definition["runner"]["command"]).iter().map(text));
        let printed = [world.attempt_file("reader", "stdout.txt"), succeed(&mut direct)];
        let [(ours, our_bytes), (theirs, their_bytes)] = printed.each_ref().map(|it| it.split_once(' ').unwrap());
        assert_eq!(our_bytes, their_bytes);
        (ours.parse().unwrap(), theirs.parse().unwrap())
    });
}

/// Real attempts, copied to many seeds.
fn reports() {
    const SEEDS: u64 = 125;
    let (world, model) = (World::with_tasks(20), Model::start(|_| Reply::Says("Hello.".into())));
    world.connect(&model);
    let solver = |id: &str| {
        world.caller(id, &["gpt-5.4"], &format!("ask(); open(sys.stdin.read().split()[1], 'w').write('#{id}')"))
    };
    world.run(&format!("--agent oracle --agent noop {} {}", solver("a"), solver("b"))).ok();
    let folder = world.path("archive/benchmarks/calc/task-scorer/evals/eval-0001");
    let edit = |path, change: &dyn Fn(&mut Value)| {
        let mut record = serde_json::from_str(&world.read(&path)).unwrap();
        change(&mut record);
        fs::write(path, serde_json::to_vec_pretty(&record).unwrap()).unwrap();
    };
    edit(folder.join("eval.json"), &|it| (0..4).for_each(|agent| it["agents"][agent]["seeds"] = (0..SEEDS).collect()));
    for (file, seed) in
        files_in(&folder.join("attempts")).iter().flat_map(|file| (1..SEEDS).map(move |seed| (file, seed)))
    {
        let copy = file.parent().unwrap().with_file_name(format!("seed-{seed}")).join(file.file_name().unwrap());
        fs::create_dir_all(copy.with_file_name("")).and_then(|()| fs::copy(file, &copy)).unwrap();
        if copy.ends_with("attempt.json") {
            edit(copy, &|it| it["seed"] = json!(seed));
        }
    }
    let attempts: u64 =
        list(&world.report()["agents"]).iter().map(|agent| agent["scored_attempts"].as_u64().unwrap()).sum();
    for format in ["text", "json", "markdown", "junit", "html"] {
        let report =
            |_| timed(|| drop(world.retro(&format!("benchmark taskset report --name calc --format {format}")).ok()));
        println!("a report over {attempts} attempts, as {format}: {:.2} s", median((0..ROUNDS).map(report).collect()));
    }
}
