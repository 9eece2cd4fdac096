use std::sync::LazyLock;

use retro_test_support::*;

use crate::sound_tasks;

static PIP: LazyLock<String> = LazyLock::new(|| toolchain("pip"));
static UV: LazyLock<String> = LazyLock::new(|| toolchain("uv"));

const PROJECT: &str = "[project]\nname = \"calc\"\n";
const PASSWORD: &str = "password-that-must-stay-out";

/// A project that needs `helper` by the word of `files`, and one fix whose test wants this version of it.
fn project(files: &[(&str, &str)], version: &str, password: Option<&str>) -> (World, Registry) {
    let world = World::empty();
    let registry = Registry::start(&world, password);
    let user = password.map(|it| format!("me:{it}@")).unwrap_or_default();
    world.write("home/.config/pip/pip.conf", format!("[global]\nindex-url = http://{user}{}/simple\n", registry.host));
    world.commit("Start", &[files, &[(CALC, BUGGY)]].concat());
    let test = format!(
        "import unittest, helper\nfrom calc import add\n\nclass T(unittest.TestCase):\n    def test_add(self):\n        \
         self.assertEqual((add(2, 3), helper.VERSION), (5, '{version}'))\n"
    );
    world.commit("Make add return the sum", &[(CALC, FIXED), ("tests/test_add.py", &test)]);
    (world, registry)
}

#[test]
fn every_way_to_declare_a_dependency_gives_that_of_the_commits_day() {
    let extra = format!(
        "{PROJECT}[project.optional-dependencies]\ntests = [\"calc[base]\"]\nbase = [\"helper\"]\ndocs = [\"absent\"]"
    );
    let groups = format!(
        "{PROJECT}[dependency-groups]\ntest = [{{include-group = \"aids\"}}]\naids = [\"helper\"]\ndev = [\"absent\"]"
    );
    let poetry = "[tool.poetry]\nname = \"calc\"\n[tool.poetry.group.test.dependencies]\nhelper = \"^1.0\"";
    let script = "EXTRAS = {'tests': ['helper']}\nsetup(name='calc', extras_require=EXTRAS)";
    for files in [
        &[("pyproject.toml", &*extra)][..],
        &[("pyproject.toml", &groups)],
        &[("pyproject.toml", poetry)],
        &[("setup.py", script)],
        &[("setup.cfg", "[metadata]\r\nname = calc\r\n[options]\r\ninstall_requires =\r\n    helper\r\n")],
        &[
            ("pyproject.toml", PROJECT),
            ("requirements/tests.txt", "-r base.in\n-e ."),
            ("requirements/base.in", "Helper  # aid"),
        ],
    ] {
        let (world, registry) = project(files, "1.0.0", None);
        assert_eq!(sound_tasks(&world, &UV, &registry.allowed()).len(), 1, "{files:?}");
    }
}

#[test]
fn pip_follows_a_lock_file_and_leaves_no_secret_or_release_of_the_project() {
    let lock = "[[package]]\nname = \"helper\"\nversion = \"1.0.0\"\n";
    let files = [("pyproject.toml", &*format!("{PROJECT}dependencies = [\"helper\"]")), ("uv.lock", lock)];
    let (world, registry) = project(&files, "1.0.0", Some(PASSWORD));
    let image = sound_tasks(&world, &PIP, &registry.allowed())[0]["image"].clone();
    let search = format!("grep -rls -e {PASSWORD} -e 'PUBLISHED = True' /etc /home /opt /root /usr/local /var; true");
    let found = docker(&["run", "--rm", "--network", "none", "--entrypoint", "sh", text(&image), "-c", &search]);
    assert!(!found.is_empty() && found.lines().all(|path| path.contains("/helper/")), "{found}");
    assert!(!docker(&["inspect", text(&image)]).contains(PASSWORD));
    world.assert_no_file_has(PASSWORD);
}

#[test]
fn the_newest_versions_are_tried_when_the_old_ones_do_not_work() {
    let (world, registry) = project(&[("pyproject.toml", PROJECT), ("requirements.txt", "helper")], "1.1.0", None);
    sound_tasks(&world, &UV, &registry.allowed());
    let shown = world.retro("benchmark taskset env --name calc").ok().stdout;
    assert_has(&shown, "failed  the base image with the dependencies of the commit's day");
    assert_has(&shown, "works   the base image with the newest dependencies");
    assert_has(&shown, "requirements from requirements.txt");
}

#[test]
fn with_no_allowlist_nothing_is_reached_and_the_flag_is_printed() {
    let (world, registry) = project(&[("pyproject.toml", PROJECT), ("requirements.txt", "helper")], "1.0.0", None);
    world.write(CONFIG, "keep_images = true");
    let build = format!("benchmark repo calc --base-image {}", *UV);
    world.retro(&build).fails("which the allowlist lacks", &registry.allowed());
    world.retro(&format!("{build} --build-network-allowlist 127.0.0.1:1")).fails("allowlist lacks", &registry.host);
    assert_eq!(registry.requests(), [""; 0]);

    let image = sound_tasks(&world, &UV, &registry.allowed())[0]["image"].clone();
    assert_eq!(world.retro(&build).ok().finished_jobs(), [""; 0]);
    // A layer that the engine has lost is made again only if its copy is gone too.
    world.remove_task_image();
    assert_eq!(world.retro(&build).ok().finished_jobs(), [""; 0]);
    std::fs::remove_dir_all(world.path("archive/store/images")).unwrap();
    assert_ne!(sound_tasks(&world, &UV, &registry.allowed())[0]["image"], image);
}

#[test]
fn a_terminal_is_asked_and_its_answer_remembered() {
    let (world, registry) = project(&[("pyproject.toml", PROJECT), ("requirements.txt", "helper")], "1.0.0", None);
    world.write("home/.config/retro/config.toml", "# Mine.\n[sandbox]\ncpus = 1\n");
    let typist = "import os, pty, sys\n\
                  def read(fd):\n    said = os.read(fd, 4096)\n    b'Allow them?' in said and os.write(fd, b'a\\n')\n    return said\n\
                  sys.exit(pty.spawn(sys.argv[1:], read) != 0)";
    let mut python = world.command("python3");
    python.args(["-c", typist]).arg(&*RETRO).args(["benchmark", "repo", "calc", "--base-image", &UV]);
    assert_has(&succeed(&mut python), &format!("the build asked for:\r\n  {}", registry.host));
    let settings = world.read("home/.config/retro/config.toml");
    assert_has(&settings, &format!("build_network_allowlist = [\"{}\"]", registry.host));
    assert_has(&settings, "# Mine.\n[sandbox]\ncpus = 1\n");
}

#[test]
fn a_failed_install_shows_its_output_and_a_config_mends_it() {
    let (world, registry) = project(&[("pyproject.toml", PROJECT), ("requirements.txt", "absent")], "1.1.0", None);
    world
        .retro(&format!("benchmark repo calc --base-image {} {}", *PIP, registry.allowed()))
        .fails("absent", "taskset env");
    let shown = world.retro("benchmark taskset env --name calc --write env.json").ok().stdout;
    assert_has(&shown, "| ERROR: No matching distribution found for absent");
    let install = r#""install": [["pip", "install", "--break-system-packages", "--no-deps", "helper"]]"#;
    world.write("env.json", world.read("env.json").replace(r#""install": []"#, install));
    world.retro("benchmark taskset build --name calc --environment-config env.json").ok();
}
