use crate::*;

fn radius(world: &World, flags: &str) -> Value {
    world.retro(&format!("blast-radius --dir calc --json {flags}")).json()
}

/// In each project `save` is in the first file, `handle` in the second calls it, the third is the program, and the
/// fourth has a test of `handle`. `count` is called by nothing, and the other files use nothing that changes.
fn check(files: &[(&str, &str)]) {
    let (world, [store, api, program, test]) = (World::empty(), [0, 1, 2, 3].map(|place| files[place].0));
    world.commit("Start", files);
    let found = radius(&world, store);
    let mut dependents = Vec::from_iter(list(&found["dependents"]).iter().map(|it| text(&it["path"])));
    dependents.retain(|path| !path.ends_with("lib.rs"));
    assert_eq!((dependents[0], dependents.len()), (api, 3), "{found:#}");
    assert_includes(&found, json!({"entry_points": [program], "tests": [test], "risk": "high"}));

    let functions_after = |old: &str| {
        world.write(&format!("calc/{store}"), files[0].1.replace(old, "3"));
        each(&radius(&world, "--diff HEAD")["functions"], "name").to_string().to_lowercase()
    };
    assert_has(&functions_after("1"), r#"["save","handle""#);
    assert_eq!(functions_after("2"), r#"["count"]"#);
}

#[test]
fn python() {
    check(&[
        ("src/app/store.py", "def save():\n    return 1\n\n\ndef count():\n    return 2\n"),
        ("src/app/api.py", "from .store import save as keep\n\n\ndef handle():\n    return keep()\n"),
        ("src/app/__main__.py", "from app import api\n\nif __name__ == '__main__':\n    api.handle()\n"),
        ("tests/test_api.py", "import app.api\n\n\ndef test_it():\n    assert app.api.handle()\n"),
        ("src/app/__init__.py", ""),
        ("src/app/other.py", "import json  # not: import app.store\n"),
    ]);
}

#[test]
fn rust() {
    check(&[
        ("src/store.rs", "pub fn save() -> u8 {\n    1\n}\n\npub fn count() -> u8 {\n    2\n}\n"),
        ("src/api.rs", "use crate::store::{self};\n\npub fn handle() -> u8 {\n    store::save()\n}\n"),
        ("src/main.rs", "fn main() {\n    my_app::api::handle();\n}\n"),
        ("tests/api.rs", "use my_app::api::handle;\n\n#[test]\nfn it() {\n    handle();\n}\n"),
        ("src/lib.rs", "pub mod api;\nmod other;\nmod store;\n"),
        ("src/other.rs", "fn save() {}\n"),
        ("Cargo.toml", "[package]\nname = \"my-app\"\n"),
    ]);
}

#[test]
fn go() {
    check(&[
        ("store/store.go", "package store\n\nfunc Save() int {\n\treturn 1\n}\n\nfunc Count() int {\n\treturn 2\n}\n"),
        (
            "api/api.go",
            "package api\n\nimport db \"example.com/app/store\"\n\nfunc Handle() int { return db.Save() }\n",
        ),
        ("cmd/app/main.go", "package main\n\nimport \"example.com/app/api\"\n\nfunc main() { api.Handle() }\n"),
        ("api/api_test.go", "package api\n\nimport \"testing\"\n\nfunc TestIt(t *testing.T) { Handle() }\n"),
        ("other/other.go", "package other\n\nimport \"example.org/store\"\n\nfunc Run() { store.Save() }\n"),
        ("go.mod", "module example.com/app\n"),
    ]);
}

#[test]
fn javascript_and_typescript() {
    check(&[
        (
            "src/store/index.ts",
            "export function save(): number {\n  return 1;\n}\n\nexport const count = () => {\n  return 2;\n};\n",
        ),
        ("src/api.ts", "import { save } from './store';\n\nexport function handle() {\n  return save();\n}\n"),
        (
            "bin/app.js",
            "#!/usr/bin/env node\nconst api = require('../src/api.js');\n\nfunction run() {\n  api.handle();\n}\n",
        ),
        ("src/api.test.tsx", "import * as api from './api';\n\ntest('it', () => api.handle());\n"),
        ("src/other.js", "import store from 'store';\n"),
    ]);
}

#[test]
fn sessions_have_a_risk_and_another_language_is_never_safe() {
    let world = World::empty();
    world.write(CONFIG, "disabled_rules = ['builtin.temp-dir']\n");
    world.commit("Start", &[("core.py", ""), ("a.py", "import core"), ("b.py", "import a"), ("Main.java", "")]);
    for (id, file) in [("wide", "core.py"), ("narrow", "b.py"), ("foreign", "Main.java")] {
        let folder = world.path("calc");
        let log = Log::claude(id).in_folder(folder.to_str().unwrap()).user("Change it");
        log.edits(folder.join(file).to_str().unwrap()).says("Done").save(&world);
    }
    let risks = ["wide", "narrow", "foreign"].map(|id| radius(&world, &format!("--session {id}"))["risk"].take());
    assert_eq!(risks, ["high", "low", "not_analysed"]);
    let found = radius(&world, "Main.java b.py");
    assert_includes(&found, json!({"risk": "not_analysed", "not_analysed": ["Main.java"]}));
    assert_eq!(each(&found["review_queue"], "path"), json!(["core.py"]));
    assert_includes(&found["review_queue"][0], json!({"tier": 1, "radius": 2, "edits": 1}));

    // The cache goes by content.
    world.write("calc/b.py", "import z");
    assert_eq!(radius(&world, "core.py")["changed"][0]["radius"], 1);
    // What used a file that is gone is still at risk.
    std::fs::remove_file(world.path("calc/core.py")).unwrap();
    assert_eq!(each(&radius(&world, "")["dependents"], "path"), json!(["a.py"]));
    world.retro("blast-radius --dir calc nothing.py").fails("nothing.py is not in", "--dir");
}

#[test]
fn rust_macros_renamed_crates_and_traits_of_a_prelude() {
    let world = World::empty();
    let files = [
        ("Cargo.toml", "[package]\nname = 'app'"),
        (
            "src/lib.rs",
            "#[macro_use]\nmod macros;\nmod shout;\nmod plain;\npub extern crate base as core2;\npub mod prelude { pub use crate::shout::Shout; }",
        ),
        ("src/macros.rs", "macro_rules! twice { () => {} }"),
        ("src/shout.rs", "pub trait Shout { fn shout(&self) { assert!(twice!()) } }"),
        ("src/plain.rs", "fn run() { String::twice() }"),
        ("tests/it.rs", "use app::prelude::*;\nfn run() { 1.shout(); app::core2::help() }"),
        ("base/Cargo.toml", "[package]\nname = 'base'"),
        ("base/src/lib.rs", "pub fn help() {}"),
    ];
    world.commit("Start", &files);
    let edges = [
        ["src/lib.rs", "src/shout.rs"],
        ["src/shout.rs", "src/macros.rs"],
        ["tests/it.rs", "base/src/lib.rs"],
        ["tests/it.rs", "src/shout.rs"],
    ];
    assert_eq!(radius(&world, "--edges")["edges"], json!(edges));
}
