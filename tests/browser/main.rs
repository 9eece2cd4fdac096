//! The pages, in Chromium: `cargo test --test browser`. With `SCREENSHOTS=FOLDER` it saves a picture of each.

mod chromium;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Child;
use std::time::UNIX_EPOCH;

use chromium::Browser;
use retro_test_support::*;
use serde_json::{Value, json};

const PUPIL: &str = "tee /tmp/prompt | grep -q Playbook && touch $(grep -o 'src/calc/answer..py' /tmp/prompt)";
const MARKUP: &str = "</script></template><img src=x onerror=alert(1)>";

fn built(world: &World) -> impl Fn(&str) -> String + use<> {
    world.retro("dashboard build --out site").ok();
    let site = world.path("site");
    move |page| format!("file://{}/{page}", site.display())
}

/// Generated sessions, a playbook, memories, hypotheses, and two evaluations.
fn full_archive() -> World {
    let world = World::with_tasks(6);
    let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/benchmarks/corpus.py");
    succeed(world.command("python3").args(["-B", corpus, "home", "--sessions", "300", "--mean-kb", "100"]));
    world.write(CONFIG, "disabled_rules = ['builtin.temp-dir']\n");
    Log::claude("own")
        .in_folder(world.path("calc").to_str().unwrap())
        .on("2026-09-01")
        .user("Add a parser")
        .save(&world);
    world
        .write("calc/.retro/playbook.txt", "## CODING_PATTERNS\n[coding-00001] Create the file that the task names.\n");
    File::open(world.path("calc/.retro/playbook.txt")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let model = Model::start(|_| Reply::Says("Done".into()));
    world.connect(&model);
    let agent = |id: &str, model: &str, solved: &str| {
        let solve = format!(
            "[open(it, 'w').write('ANSWER = 42\\n') for it in re.findall('src/calc/answer[{solved}].py', sys.stdin.read())]"
        );
        world.caller(id, &[model], &format!("import re\nask()\n{solve}"))
    };
    let small = agent("small", "claude-haiku-4-5", "01");
    world.run(&format!("{small} {}", agent("medium", "claude-sonnet-4-6", "012"))).ok();
    world
        .run(&format!(
            "{small} {} {}",
            agent("medium", "claude-sonnet-4-6", "0124"),
            agent("large", "claude-opus-4-6", "0-4")
        ))
        .ok();
    world.retro(&format!("playbook evaluate --name calc {}", world.agent("pupil", PUPIL))).ok();
    for line in ["sync", "mine * *", "hypotheses generate --no-llm --all-projects --dir calc"] {
        world.retro(line).ok();
    }
    world
}

/// Opens each kind of page that can be reached from `start`, and checks that every link leads to a file.
fn crawl(browser: &mut Browser, start: String, mut visit: impl FnMut(&mut Browser, &str)) -> BTreeSet<String> {
    let (mut kinds, top) = (BTreeSet::new(), start.rfind('/').unwrap() + 1);
    let mut links = vec![start];
    while let Some(link) = links.pop() {
        let file = link.split('#').next().unwrap();
        assert!(Path::new(&file["file://".len()..]).is_file(), "{link}");
        let parts = file[top..].trim_end_matches(".html").split('/');
        let kind = Vec::from_iter(parts.map(|it| {
            if it.contains(char::is_numeric) && !it.starts_with("eval") || it.len() == 12 { "one" } else { it }
        }))
        .join("-");
        if kinds.insert(kind.clone()) {
            browser.open(&link);
            visit(browser, &kind);
            let found = browser.eval(
                "[...document.querySelectorAll('a[href]')].map(it => new URL(it.getAttribute('href'), location).href)",
            );
            links.extend(list(&found).iter().rev().map(|it| text(it).to_owned()));
        }
    }
    kinds
}

fn check_looks(browser: &mut Browser, name: &str) {
    let paper = [(380, "dark"), (1280, "dark"), (1280, "light")].map(|(width, scheme)| {
        browser.look(width, scheme);
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            browser.photograph(&Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")));
        }
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), width, "{name} is wider than the screen");
        browser.eval("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(paper[1], paper[2], "{name}");
}

#[test]
fn every_page_of_a_full_archive_works_and_has_the_figures_of_the_command_line() {
    let world = full_archive();
    let (url, mut browser) = (built(&world), Browser::start(&world));
    let kinds = crawl(&mut browser, url("index.html"), check_looks);
    for kind in
        ["projects-one", "session", "signals", "quality", "lessons", "runs-one", "benchmarks-calc-eval-0002-one"]
    {
        assert!(kinds.contains(kind), "{kind} is not in {kinds:?}");
    }
    world.retro("wrapped --all-projects --save-html --dir calc").ok();
    world.retro(&format!("blast-radius --dir calc {CALC} --html blast.html")).ok();
    for (name, page) in [("wrapped", "../calc/.retro/wrapped.html"), ("blast", "../blast.html")] {
        browser.open(&url(page));
        check_looks(&mut browser, name);
    }

    let view = world.retro("dashboard view --days 0 --json").json();
    let summary = |it: &Value| format!("{} sessions, ${:.2}", it["sessions"], it["cost_usd"].as_f64().unwrap());
    browser.open(&url("all-time.html"));
    assert_eq!(
        format!("{} sessions, {}", browser.text(".tile b"), browser.text(".tile + .tile b")),
        summary(&view["figures"])
    );
    browser.follow("a[href$='agent=codex']");
    assert_has(&browser.text("#count"), &summary(&view["agents"][1]));
    browser.fill("agent", "claude-code");
    assert_has(&browser.text("#count"), &summary(&view["agents"][0]));
    let project = text(&view["projects"][0]["id"]);
    browser.fill("project", project);
    let (address, found) =
        (browser.eval("location.href"), ids(&world, &format!("--agent claude-code --project {project} --limit 0")));
    browser.open(&url("index.html"));
    browser.open(text(&address));
    assert_eq!(browser.text("#count b"), found.len().to_string());
    browser.fill("search", &found[0].to_uppercase());
    assert_eq!(browser.text("#count b"), "1");

    browser.follow("td a");
    browser.follow("td a[href*='event=']");
    assert!(!browser.text(".cited").is_empty());

    let measured = &world.retro("signal summary --signal activity.tool_calls --json").json();
    browser.open(&url("signals.html#signal=activity.tool_calls"));
    assert_has(&measured.to_string(), &format!(r#""sum":{}"#, browser.text(".tile:nth-child(2) b")));

    browser.open(&url("lessons.html"));
    assert_has(&browser.text("section + section tr + tr"), "+1.00");
    assert_has(&browser.text("main"), "Hypotheses of calc");

    let report = world.retro("benchmark taskset report --name calc --eval eval-0002 --json").json();
    browser.open(&url("benchmarks/calc/eval-0002.html"));
    for agent in list(&report["agents"]) {
        let row = format!(
            "[...document.querySelectorAll('tr')].find(it => it.cells[0].textContent == {}).textContent",
            agent["agent_id"]
        );
        assert_has(text(&browser.eval(&row)), &format!("{:.2}", agent["benchmark_score"].as_f64().unwrap()));
    }
    browser.open(&url(&format!("benchmarks/calc/eval-0002/{}.html", text(&report["tasks"][1]["task_id"]))));
    for (agent, outcome) in [("large", "success"), ("small", "failed")] {
        let id = browser.eval(&format!("document.querySelector('template[data-name^={agent}]').dataset.id"));
        browser.fill("right", text(&id));
        assert_eq!(browser.text("#view section + section .pill"), outcome);
        assert_has(&browser.text("#view section + section .radius"), "Reference");
    }
}

#[test]
fn markup_in_a_prompt_a_path_or_the_name_of_a_test_shows_as_text() {
    let (world, name) = (World::with_bug(), "<img src=x onerror=alert(1)>");
    let test = format!(
        "import calc, pytest\n\n@pytest.mark.parametrize('it', [{name:?}])\ndef test_add(it):\n    assert calc.add(2, 3) == 5\n"
    );
    world.commit(&format!("Make add return the sum {MARKUP}"), &[(CALC, FIXED), ("tests/test_add.py", &test)]);
    world.build().ok();
    world.run(&world.agent("idle", &format!("echo '{MARKUP}' | tee '{name}.py'"))).ok();
    let log = Log::claude("one").in_folder(&format!("/home/dev/{name}")).user(MARKUP).says(MARKUP);
    log.user(&format!("No, use {MARKUP}")).edits(name).runs(MARKUP, Err(MARKUP)).says("Done").save(&world);
    world.write(&format!("calc/{name}.py"), "import calc");
    for line in ["sync", "mine * *", "blast-radius --dir calc --html blast.html"] {
        world.retro(line).ok();
    }
    let (url, mut browser, mut showing) = (built(&world), Browser::start(&world), BTreeSet::new());
    let mut visit = |browser: &mut Browser, kind: &str| {
        assert_eq!(browser.eval("document.images.length"), 0, "{kind}");
        showing.extend(browser.text("main").contains(name).then(|| kind.to_owned()));
    };
    crawl(&mut browser, url("index.html"), &mut visit);
    browser.open(&url("../blast.html"));
    visit(&mut browser, "blast");
    for kind in ["all-time", "projects", "sessions", "session", "lessons", "benchmarks-calc-eval-0001-one", "blast"] {
        assert!(showing.contains(kind), "{kind} is not in {showing:?}");
    }
    browser.open(&url(&format!("benchmarks/calc/eval-0001/{}.html", text(&world.report()["tasks"][0]["task_id"]))));
    assert_has(&browser.text("#view summary code"), &format!("test_add[{name}]"));
}

#[test]
fn an_empty_page_names_the_command_that_fills_it() {
    let world = World::empty();
    let url = built(&world);
    let kinds = crawl(&mut Browser::start(&world), url("index.html"), |browser, kind| {
        assert!(browser.text(".empty code").starts_with("retro "), "{kind}");
    });
    assert!(kinds.len() >= 8, "{kinds:?}");
}

struct Server(Child);

impl Server {
    fn start(world: &World, line: &str) -> (Self, String) {
        let (mut child, mut said) = (world.start(line), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
        (Self(child), said.trim().replace("Serving ", ""))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn served_pages_follow_a_run_and_the_work_tree() {
    let world = World::with_bug();
    chat("one", CWD, "Add a parser").save(&world);
    world.retro("sync").ok();
    let (mut browser, batch) = (Browser::start(&world), world.start_waiting(""));
    let (_server, url) = Server::start(&world, "serve --port 0");
    browser.open(&format!("{url}/sessions.html"));
    browser.follow("td a");
    assert_has(&browser.text(".turn"), "Add a parser");
    browser.open(&format!("{url}/runs.html"));
    browser.follow("td a");
    assert_eq!(browser.text("h1 .pill"), "running");
    world.write("go", "");
    Ran::of(batch).ok();
    browser.wait_until(&format!(
        "document.querySelector('h1 .pill')?.textContent == {}",
        json!(world.last_run()["state"])
    ));

    let (_monitor, url) = Server::start(&world, "--monitor --port 0 --dir calc");
    browser.open(&url);
    assert!(!browser.text("main").contains(CALC));
    world.write(&format!("calc/{CALC}"), FIXED);
    browser.wait_until("document.body?.textContent.includes('tests/test_double.py')");
}
