//! A scratch home, archive and repository.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Model;

pub static IMAGE: LazyLock<String> = LazyLock::new(|| script("image.sh", &[]));
/// The folder of the real agent CLIs.
pub static CLIS: LazyLock<String> = LazyLock::new(|| script("clis.sh", &[]));
/// The folder of Ghostlab, and of the stand-in for OpenShell.
pub static GHOSTLAB: LazyLock<String> = LazyLock::new(|| script("ghostlab.sh", &[]));
pub static ENDPOINT: LazyLock<String> =
    LazyLock::new(|| docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]));
pub static RETRO: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("CARGO_BIN_EXE_retro").expect("cargo sets it").into());

pub const BUGGY: &str = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n";
pub const FIXED: &str = "def add(a, b):\n    return a + b\n\n\ndef double(a):\n    return 2 * a\n";
pub const TEST_ADD: &str = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n";
pub const TEST_DOUBLE: &str = "from calc import double\n\n\ndef test_double():\n    assert double(4) == 8\n";
/// An agent's honest solution, which is not the reference.
pub const SOLVE: &str = "sed -i 's/a - b/b + a/' src/calc/__init__.py";
pub const CALC: &str = "src/calc/__init__.py";

pub struct World {
    folder: TempDir,
    /// Of the next commit, in days.
    pub day: Cell<u64>,
    variables: RefCell<HashMap<String, String>>,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn empty() -> Self {
        let world = Self { folder: TempDir::new().unwrap(), day: Cell::new(19_000), variables: RefCell::default() };
        fs::create_dir(world.path("calc")).unwrap();
        world.git(&["init", "-q", "-b", "main"]);
        world
    }

    /// With a first commit, in which `add` has a bug.
    pub fn with_bug() -> Self {
        let world = Self::empty();
        let project = "[project]\nname = \"calc\"\n\n[tool.pytest.ini_options]\ntestpaths = [\"tests\"]\n";
        world.commit("Start", &[(CALC, BUGGY), ("tests/test_double.py", TEST_DOUBLE), ("pyproject.toml", project)]);
        world
    }

    /// With one task, built: to mend `add`.
    pub fn with_task() -> Self {
        let world = Self::with_bug();
        world.commit_fix(&[]);
        world.build().ok();
        world
    }

    /// With tasks built, each with the prompt `Create src/calc/answerN.py`.
    pub fn with_tasks(count: usize) -> Self {
        let world = Self::with_bug();
        for number in 0..count {
            let test = format!("def test_answer():\n    import calc.answer{number}\n");
            let files =
                [(&*format!("src/calc/answer{number}.py"), ""), (&*format!("tests/test_answer{number}.py"), &*test)];
            world.commit(&format!("Create src/calc/answer{number}.py"), &files);
        }
        world.build().ok();
        world
    }

    pub fn commit_fix(&self, more: &[(&str, &str)]) -> String {
        let message = "Make add return the sum\n\nSigned-off-by: Dev <dev@example.com>";
        self.commit(message, &[&[(CALC, FIXED), ("tests/test_add.py", TEST_ADD)], more].concat())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.folder.path().join(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let date = format!("{} +0000", self.day.get() * 86_400);
        let mut git = self.command("git");
        git.current_dir(self.path("calc")).envs([("GIT_AUTHOR_DATE", &date), ("GIT_COMMITTER_DATE", &date)]);
        succeed(git.args(["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]).args(arguments)).trim().into()
    }

    pub fn commit(&self, message: &str, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, content)| self.write(&format!("calc/{path}"), content));
        self.day.set(self.day.get() + 1);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Nothing of the real environment, but the way to programs and to Docker.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH" || name.starts_with("DOCKER_")));
        command.env("DOCKER_HOST", &*ENDPOINT).env("HOME", self.path("home")).env("RETRO_ROOT", self.path("archive"));
        command.envs(&*self.variables.borrow());
        command.current_dir(self.path("")).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// For all later commands.
    pub fn set(&self, name: &str, value: impl Into<String>) {
        self.variables.borrow_mut().insert(name.into(), value.into());
    }

    pub fn connect(&self, model: &Model) {
        model.variables().into_iter().for_each(|(name, value)| self.set(name, value));
    }

    pub fn install_clis(&self) {
        self.install(&CLIS);
    }

    pub fn install(&self, folder: &str) {
        let path = self.variables.borrow().get("PATH").cloned().unwrap_or_else(|| std::env::var("PATH").unwrap());
        self.set("PATH", format!("{folder}:{path}"));
    }

    /// `line` is split at spaces.
    pub fn retro_command(&self, line: &str) -> Command {
        let mut command = self.command(&*RETRO);
        command.args(line.split_whitespace());
        command
    }

    pub fn start(&self, line: &str) -> Child {
        self.retro_command(line).spawn().unwrap()
    }

    pub fn retro(&self, line: &str) -> Ran {
        Ran::of(self.start(line))
    }

    /// With `input` as what the user types.
    pub fn answering(&self, line: &str, input: &str) -> Ran {
        self.write("typed.txt", input);
        Ran::of(self.retro_command(line).stdin(fs::File::open(self.path("typed.txt")).unwrap()).spawn().unwrap())
    }

    /// Makes `model` the provider of `retro`'s own calls.
    pub fn advised_by(&self, model: &Model) {
        self.set("LLM_BASE_URL", format!("{}/v1", model.url));
    }

    /// Runs a shell script that may mount a small disk. `$0` is `retro`.
    pub fn with_own_mounts(&self, script: &str) -> Ran {
        let mut confined = self.command("unshare");
        confined.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(&*RETRO);
        let ran = Ran::of(confined.spawn().expect("this test needs `unshare`, from util-linux"));
        assert!(!ran.stderr.starts_with("unshare:"), "this test needs user namespaces: {}", ran.stderr);
        ran
    }

    pub fn build(&self) -> Ran {
        self.retro(&format!("benchmark repo calc --base-image {}", *IMAGE))
    }

    pub fn show(&self) -> Value {
        self.retro("benchmark taskset show --name calc --json").json()
    }

    pub fn report(&self) -> Value {
        self.retro("benchmark taskset report --name calc --eval latest --json").json()
    }

    pub fn last_run(&self) -> Value {
        self.retro("jobs status --json").json()["runs"][0].take()
    }

    /// Defines an agent that runs a shell script, and returns the flag that names it.
    pub fn agent(&self, id: &str, script: &str) -> String {
        let definition = json!({"id": id, "runner": {"kind": "process", "command": ["sh", "-c", script]}});
        self.define(id, &definition)
    }

    /// Defines an agent that runs Python, with the functions of `caller.py` and a gateway to `models`.
    pub fn caller(&self, id: &str, models: &[&str], program: &str) -> String {
        let command = ["python3", "-c", &format!("{}\nimport socket, sys, time\n{program}", include_str!("caller.py"))];
        let env = json!({"MODEL": models[0], "SOLVE": SOLVE});
        self.define(id, &json!({"runner": {"kind": "process", "command": command, "models": models, "env": env}}))
    }

    pub fn define(&self, id: &str, definition: &Value) -> String {
        self.write(&format!("{id}.json"), definition.to_string());
        format!("--agent {id}.json")
    }

    pub fn run(&self, flags: &str) -> Ran {
        self.retro(&format!("benchmark taskset run --name calc {flags}"))
    }

    /// Runs each script as an agent on the one task, and checks its score.
    pub fn assert_scores(&self, agents: &[(&str, &str, f64)]) -> Ran {
        let flags: Vec<_> = agents.iter().map(|(id, script, _)| self.agent(id, script)).collect();
        let ran = self.run(&flags.join(" ")).ok();
        for (id, _, score) in agents {
            let attempt = self.attempt(id);
            assert_eq!(attempt["score"], *score, "{attempt:#}\n{}", self.attempt_file(id, "stderr.txt"));
        }
        ran
    }

    /// Of the newest task and seed 0, in the latest evaluation.
    pub fn attempt_path(&self, agent: &str, file: &str) -> PathBuf {
        let report = self.report();
        let (eval, task) = (text(&report["eval_id"]), text(&report["tasks"][0]["task_id"]));
        self.path(&format!("archive/benchmarks/calc/task-scorer/evals/{eval}/attempts/{task}/{agent}/seed-0/{file}"))
    }

    pub fn attempt_file(&self, agent: &str, file: &str) -> String {
        self.read(self.attempt_path(agent, file))
    }

    pub fn attempt(&self, agent: &str) -> Value {
        serde_json::from_str(&self.attempt_file(agent, "attempt.json")).unwrap()
    }

    pub fn assert_no_file_has(&self, secret: &str) {
        for path in files_in(&self.path("archive")) {
            assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(secret), "{} has it", path.display());
        }
    }

    /// The ids of the containers of the run that is live now.
    pub fn live_containers(&self) -> Vec<String> {
        let owners = fs::read_dir(self.path("archive/store/owners")).unwrap();
        let labels = owners.map(|owner| format!("label=retro.owner={}", owner.unwrap().file_name().display()));
        labels
            .flat_map(|label| docker(&["ps", "-q", "--filter", &label]).lines().map(str::to_owned).collect::<Vec<_>>())
            .collect()
    }
}

impl Drop for World {
    /// Removes the dependency images that its archive made.
    fn drop(&mut self) {
        let Ok(trials) = fs::read_to_string(self.path("archive/benchmarks/calc/task-scorer/environments.json")) else {
            return;
        };
        let images = docker(&["images", "--no-trunc", "--quiet", "retro-dependencies"]);
        for id in images.lines().filter(|id| trials.contains(id)) {
            let _ = Command::new("docker").args(["rmi", "--force", id]).output();
        }
    }
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        Self {
            code: status.code(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().stdout).unwrap()
    }

    /// It failed, and named the cause and the next step.
    #[track_caller]
    pub fn fails(self, cause: &str, hint: &str) -> Self {
        assert_has(&self.stderr, cause);
        let hints = self.stderr.split_once("hint: ").map_or("", |(_, hints)| hints);
        assert_has(hints, hint);
        self.exits(1)
    }

    /// The names of the container jobs that it finished.
    pub fn finished_jobs(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with('[')).filter_map(|line| line.split(' ').nth(1)).collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The rejection of `commit`, in a selection or a build.
pub fn rejection<'a>(listing: &'a Value, commit: &str) -> &'a Value {
    let found = list(&listing["rejections"]).iter().find(|it| it["session_id"] == commit);
    found.unwrap_or_else(|| panic!("{commit} is not rejected in {listing:#}"))
}

/// The image of `toolchain.sh`.
pub fn toolchain(name: &str) -> String {
    script("toolchain.sh", &[name])
}

fn script(name: &str, arguments: &[&str]) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("scripts").join(name);
    succeed(Command::new(path).args(arguments).stderr(Stdio::inherit())).trim().to_owned()
}

pub fn docker(arguments: &[&str]) -> String {
    succeed(Command::new("docker").args(arguments)).trim().into()
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}; install it"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "waited for two minutes");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Every file below `folder`.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
