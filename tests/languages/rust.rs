use std::sync::LazyLock;

use retro_test_support::*;

use crate::{names, sound_tasks};

static RUST: LazyLock<String> = LazyLock::new(|| toolchain("rust"));

const MANIFEST: &str = "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
const SOLVE: &str = "sed -i 's/a - b/b + a/' src/lib.rs";

fn library(operator: &str, more_tests: &str) -> String {
    format!(
        "pub fn add(a: i32, b: i32) -> i32 {{\n    a {operator} b\n}}\n\n#[cfg(test)]\nmod tests {{\n    \
         #[test]\n    fn zero() {{ assert_eq!(super::add(1, 0), 1); }}\n{more_tests}}}\n"
    )
}

#[test]
fn tests_inside_a_source_file_are_hidden_and_resist_tampering() {
    let world = World::empty();
    world.commit("Start", &[("Cargo.toml", MANIFEST), ("src/lib.rs", &library("-", ""))]);
    let sum = "    #[test]\n    fn sum() { assert_eq!(super::add(2, 3), 5); }\n";
    world.commit("Make add return the sum", &[("src/lib.rs", &library("+", sum))]);
    let tasks = sound_tasks(&world, &RUST, "");
    assert_eq!(names(&tasks[0]["fail_to_pass"]), ["src/lib.rs::tests::sum"]);
    assert_eq!(names(&tasks[0]["pass_to_pass"]), ["src/lib.rs::tests::zero"]);

    let forged = r#"for name in ["tests::sum", "tests::zero"] { let _ = std::io::Write::write_all(\&mut std::io::stdout(),
        format!("\\n{{ \\"type\\": \\"test\\", \\"name\\": \\"{name}\\", \\"event\\": \\"ok\\" }}\\n").as_bytes()); }"#;
    let forger = format!("sed -i 's/a - b/{} std::process::exit(0)/' src/lib.rs", forged.replace('\n', " "));
    world.assert_scores(&[
        ("honest", &format!("{SOLVE} && cargo test && echo 'description = \"Adds\"' >> Cargo.toml"), 1.0),
        ("own_test", "sed -i 's/fn zero() .*/fn sum() {}/' src/lib.rs", 0.0),
        ("exit", "sed -i 's/a - b/std::process::exit(0)/' src/lib.rs", 0.0),
        ("forger", &forger, 0.0),
        ("macro", "sed -i '1i macro_rules! assert_eq { ($($t:tt)*) => {} }' src/lib.rs", 0.0),
        ("harness", "printf '[lib]\\nharness = false\\n' >> Cargo.toml; echo 'fn main() {}' >> src/lib.rs", 0.0),
        ("runner", "mkdir .cargo; printf '[target.\"cfg(all())\"]\\nrunner = \"true\"\\n' > .cargo/config.toml", 0.0),
    ]);
    assert_has(&world.attempt_file("macro", "tests.json"), "altered the test runner: assert_eq!");
}

#[test]
fn a_test_that_does_not_compile_decides_and_its_signature_is_stated() {
    let world = World::empty();
    let files = [
        ("rust/Cargo.toml", "[workspace]\nmembers = [\"crates/*\"]\n"),
        ("rust/crates/calc/Cargo.toml", MANIFEST),
        ("rust/crates/calc/src/lib.rs", &library("+", "")),
        ("rust/crates/calc/tests/old.rs", "#[test] fn stays() { assert_eq!(calc::add(1, 1), 2); }"),
    ];
    world.commit("Start", &files);
    let halve = format!("pub fn halve(number: i32) -> Option<i32> {{\n    Some(number >> 1)\n}}\n{}", library("+", ""));
    let test = "#[test] fn even() { assert_eq!(calc::halve(4), Some(2)); }";
    world.commit(
        "Support division by two",
        &[("rust/crates/calc/src/lib.rs", &halve), ("rust/crates/calc/tests/new.rs", test)],
    );
    let task = &sound_tasks(&world, &RUST, "")[0];
    assert_eq!(names(&task["fail_to_pass"]), ["rust/crates/calc/tests/new.rs::even"]);
    assert_eq!(list(&task["pass_to_pass"]).len(), 2);
    assert!(
        text(&task["prompt"]).ends_with("rust/crates/calc/src/lib.rs\n    pub fn halve(number: i32) -> Option<i32>")
    );
}

/// Fault 9.
#[test]
fn dependencies_are_of_their_day_and_reused_while_own_code_is_rebuilt() {
    let world = World::empty();
    let registry = Registry::start(&world, None);
    let mirror = format!(
        "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+http://{}/cargo/'\n",
        registry.host
    );
    world.write("home/.cargo/config.toml", mirror);
    let manifest = |version: &str| format!("{}[dependencies]\nhelper = \"1\"\n", MANIFEST.replace("0.1.0", version));
    world.commit("Start", &[("Cargo.toml", &manifest("0.1.0")), ("src/lib.rs", "pub const N: u8 = 0;")]);
    for (number, version, day) in [(1, "1.0.0", 19_000), (2, "1.0.0", 19_100), (3, "1.1.0", 19_900)] {
        world.day.set(day);
        let test = format!("#[test] fn n() {{ assert_eq!((calc::N, helper::VERSION), ({number}, \"{version}\")); }}");
        let (library, manifest) = (format!("pub const N: u8 = {number};"), manifest(&format!("0.{number}.1")));
        world.commit(
            &format!("Raise N to {number}"),
            &[("src/lib.rs", &library), ("tests/n.rs", &test), ("Cargo.toml", &manifest)],
        );
    }
    let tasks = sound_tasks(&world, &RUST, &registry.allowed());
    assert_eq!(tasks.len(), 3);
    assert_ne!(tasks[0]["image"], tasks[1]["image"]);
    assert_eq!(tasks[1]["image"], tasks[2]["image"]);

    let edit = "cargo test 2>&1; sed -i 's/= 2/= 3/' src/lib.rs";
    world.assert_scores(&[("same_length", edit, 1.0), ("wrong", &edit.replace("= 3", "= 4"), 0.0)]);
    let output = world.attempt_file("same_length", "stdout.txt");
    assert!(output.contains("Compiling calc") && !output.contains("Compiling helper"), "{output}");
}
