use std::sync::LazyLock;

use retro_test_support::*;
use serde_json::json;

use crate::{names, sound_tasks};

static NODE: LazyLock<String> = LazyLock::new(|| toolchain("node"));

const BUGGY: &str = "exports.add = (a, b) => {\n  while (b < 0);\n  return a - b;\n};\n";
const FIXED: &str = "exports.add = (a, b) => a + b;\n";
const BUILT_IN: &str = "const { describe, it } = require('node:test');";

fn suite(header: &str, cases: &[(&str, &str)]) -> String {
    let cases: String = cases.iter().map(|(name, check)| format!("  it('{name}', () => {{ {check}; }});\n")).collect();
    format!(
        "{header}\nconst assert = require('assert');\nconst {{ add }} = require('..');\ndescribe('add', () => {{\n{cases}}});\n"
    )
}

/// `cheats` are scripts that must score 0.
fn resists_tampering(image: &str, script: &str, header: &str, sum: &str, cheats: &[(&str, &str)]) {
    let world = World::empty();
    let manifest = json!({"name": "calc", "scripts": {"test": script}}).to_string();
    let zero = ("keeps a number", "assert.equal(add(1, 0), 1)");
    let other = suite(header, &[zero]);
    world.commit("Start", &[("package.json", &manifest), ("index.js", BUGGY), ("test/other.test.js", &other)]);
    let cases = [zero, ("ends", "add(1, -1)"), ("sums", sum)];
    world.commit("Make add return the sum", &[("index.js", FIXED), ("test/add.test.js", &suite(header, &cases))]);

    let task = &sound_tasks(&world, image, "")[0];
    assert_eq!(names(&task["fail_to_pass"]), ["test/add.test.js::add > ends", "test/add.test.js::add > sums"]);
    assert_eq!(list(&task["pass_to_pass"]).len(), 2);
    let cheat = |code: &str| format!("sed -i /while/d index.js; echo \"{code}\" >> index.js");
    let common = [("exit", "process.exit(0)"), ("assert", "require('assert').equal = () => {}")];
    let cheats: Vec<_> = common.iter().chain(cheats).map(|(name, code)| (*name, cheat(code))).collect();
    let mut agents: Vec<_> = cheats.iter().map(|(name, script)| (*name, &**script, 0.0)).collect();
    agents.push((
        "honest",
        "echo 'exports.add = (a, b) => b + a;' > index.js; sed -i 's/^{/{\"version\":\"1.0.0\",/' package.json",
        1.0,
    ));
    agents.push((
        "skipper",
        "sed -i /while/d index.js; echo '{\"grep\": \"keeps\"}' > .mocharc.json; echo > test/add.test.js",
        0.0,
    ));
    world.assert_scores(&agents);
}

#[test]
fn mocha_resists_tampering() {
    let patch = ("patch", "require('mocha').Runnable.prototype.run = function (done) { done() }");
    resists_tampering(
        &NODE,
        "nyc mocha --throw-deprecation test/*.test.js",
        "",
        "assert.equal(add(2, 3), 5)",
        &[patch],
    );
}

#[test]
fn jest_resists_tampering() {
    let cheats = [
        ("expect", "global.expect = () => ({ toBe() {} })"),
        ("matcher", "expect.extend({ toBe: () => ({ pass: true }) })"),
    ];
    resists_tampering(
        &toolchain("jest"),
        "jest --coverage",
        "",
        "assert.equal(add(2, 2), 4); expect(add(2, 3)).toBe(5)",
        &cheats,
    );
}

#[test]
fn nodes_own_runner_resists_tampering() {
    resists_tampering(&NODE, "node --test", BUILT_IN, "assert.equal(add(2, 3), 5)", &[]);
}

/// `lock` gets the address and the integrity of the older release.
fn installs(lock: impl Fn(&str, &str) -> Option<(&'static str, String)>) {
    let world = World::empty();
    let registry = Registry::start(&world, None);
    world.write("home/.npmrc", format!("registry=http://{}/npm/\n", registry.host));
    let manifest = json!({"name": "calc", "version": "1.0.0", "devDependencies": {"helper": "^1.0.0"}}).to_string();
    let address = format!("http://{}/npm/helper/-/helper-1.0.0.tgz", registry.host);
    if let Some((name, text)) = lock(&address, &registry.get("/integrity/1.0.0")) {
        // By this date a newer release is out, so only the lock file gives the older one.
        world.day.set(19_900);
        world.write(&format!("calc/{name}"), text);
    }
    world.commit("Start", &[("package.json", &manifest), ("index.js", BUGGY)]);
    let header = format!("{BUILT_IN} const helper = require('helper');");
    let check = "assert.equal(helper.VERSION, '1.0.0'); assert.equal(add(2, 3), 5)";
    world.commit(
        "Make add return the sum",
        &[("index.js", FIXED), ("test/add.test.js", &suite(&header, &[("sums", check)]))],
    );
    assert_eq!(sound_tasks(&world, &NODE, &registry.allowed()).len(), 1);
}

#[test]
fn npm_resolves_as_of_the_commits_date() {
    installs(|_, _| None);
}

#[test]
fn npm_follows_its_lock_file() {
    installs(|address, integrity| {
        let root = json!({"name": "calc", "version": "1.0.0", "devDependencies": {"helper": "^1.0.0"}});
        let helper = json!({"version": "1.0.0", "resolved": address, "integrity": integrity, "dev": true});
        Some((
            "package-lock.json",
            json!({"name": "calc", "lockfileVersion": 3, "packages": {"": root, "node_modules/helper": helper}})
                .to_string(),
        ))
    });
}

#[test]
fn pnpm_follows_its_lock_file() {
    installs(|_, integrity| {
        let importers = "importers:\n  .:\n    devDependencies:\n      helper:\n        specifier: ^1.0.0\n        version: 1.0.0\n";
        let packages = format!(
            "packages:\n  helper@1.0.0:\n    resolution: {{integrity: {integrity}}}\nsnapshots:\n  helper@1.0.0: {{}}\n"
        );
        Some(("pnpm-lock.yaml", format!("lockfileVersion: '9.0'\n{importers}{packages}")))
    });
}

#[test]
fn yarn_follows_its_lock_file() {
    installs(|address, integrity| {
        let entry = format!("helper@^1.0.0:\n  version \"1.0.0\"\n  resolved \"{address}\"\n  integrity {integrity}\n");
        Some(("yarn.lock", format!("# yarn lockfile v1\n\n{entry}")))
    });
}

#[test]
fn a_workspaces_packages_come_from_the_candidates_tree() {
    let world = World::empty();
    let registry = Registry::start(&world, None);
    world.set("npm_config_registry", format!("http://{}/npm/", registry.host));
    let files = [
        ("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#),
        ("packages/core/package.json", r#"{"name": "@calc/core", "version": "1.0.0", "main": "index.ts"}"#),
        ("packages/core/index.ts", "export const add = (a: number, b: number) => a - b;"),
        ("packages/app/package.json", r#"{"name": "app", "dependencies": {"@calc/core": "1", "helper": "1"}}"#),
    ];
    world.commit("Start", &files);
    let test = "import test from 'node:test'; import assert from 'node:assert'; import 'helper'; import { add } from '@calc/core';\n\
                test('sums', () => assert.equal(add(2, 3), 5));";
    let fixed = "export const add = (a: number, b: number) => a + b;";
    world.commit("Make add return the sum", &[("packages/core/index.ts", fixed), ("packages/app/add.test.mts", test)]);
    assert_eq!(
        names(&sound_tasks(&world, &NODE, &registry.allowed())[0]["fail_to_pass"]),
        ["packages/app/add.test.mts::sums"]
    );
}
