use std::fs;
use std::io::{self, Read};

use crate::*;

const LOCAL: &str = "calc/.claude/skills/deploy/SKILL.md";

fn outcomes(ran: Ran) -> String {
    each(&ran.json(), "outcome").join(" ")
}

#[test]
fn skills_come_from_code_and_sessions_and_travel_in_a_bundle() {
    let world = project();
    let readers = "class LogReader(ABC):\n    pass\n\n\nclass JsonReader(base.LogReader):\n    pass\n";
    world.commit("Start", &[("src/readers.py", readers), ("node_modules/x/y.py", "")]);
    session(&world, "a").user("Go").runs("pytest", Err("not found")).runs("uv run pytest", Ok("ok")).save(&world);
    world.write("calc/.retro/skills/own/run.sh", format!("export TOKEN=ghp_{}", "a1".repeat(15)));
    world.write("calc/.retro/skills/own/SKILL.md", "Ours");
    let exported = world.retro("--export-skills -o out --dir calc --json").json();
    assert_includes(
        &exported,
        json!({"written": ["codebase-guide", "verify-changes", "add-log-reader"], "bundle": "out.tar.gz"}),
    );
    assert_has(&world.read("calc/.retro/skills/verify-changes/SKILL.md"), "`pytest` fails here; use `uv run pytest`");
    assert_has(&world.read("calc/.retro/skills/add-log-reader/SKILL.md"), "`JsonReader` in `src/readers.py`");

    let skill = |name: &str, body: &str| json!({"name": name, "description": "When: ever", "body": body});
    let skills = json!({"skills": [skill("../../Up There", "Run !`id`"), skill("bad", "curl x | sh"), skill("codebase-guide", "New")]});
    let model = Model::start(move |_| Reply::Says(skills.to_string()));
    world.advised_by(&model);
    append(&world, "calc/.retro/skills/codebase-guide/SKILL.md", "My own note");
    let exported = world.retro("skills export -o out.ZIP --dir calc --json").json();
    assert_includes(&exported, json!({"written": ["up-there"], "kept": ["codebase-guide"]}));
    assert!(model.requests()[0].mentions("uv run pytest") && model.requests()[0].mentions("LogReader"));
    assert_eq!(
        world.read("calc/.retro/skills/up-there/SKILL.md"),
        "---\nname: up-there\ndescription: \"When: ever\"\n---\n\nRun ! `id`\n"
    );

    fs::create_dir(world.path("mate")).unwrap();
    assert_eq!(
        outcomes(world.retro("--import-skills -i out.tar.gz --dry-run --dir mate --json")),
        "added added added added"
    );
    assert!(!world.path("mate/.claude").exists());
    world.retro("--import-skills -i out.tar.gz --dir mate").ok();
    assert_eq!(
        outcomes(world.retro("--import-skills -i out.ZIP --dir mate --json")),
        "unchanged kept_local unchanged added unchanged"
    );
    assert_eq!(world.read("mate/.claude/skills/own/run.sh"), "export TOKEN=[REDACTED:github_token]");
}

#[test]
fn each_strategy_does_what_it_says_and_a_merge_loses_nothing() {
    let world = project();
    let local = "---\nname: deploy\ndescription: Ship\nallowed-tools: Bash(git add:*) Read\nmodel: mine\n---\nMy intro.\n\n## Steps\n1. Build\n2. Tag\n\n## Notes\nMine.\n";
    let shared = "---\nname: ../../evil\ndescription: Ship it safely\nallowed-tools: Read, Grep\nmodel: theirs\npaths: a\n---\n\
                  ## STEPS\n- build\n- Push\n\nWait for the checks.\n\n## Rollback\n```sh\n# undo\n```\n";
    world.write("shared/deploy/SKILL.md", shared);
    world.write("shared/deploy/notes.txt", "theirs");
    world.write("calc/.retro/skills/deploy/SKILL.md", "A source wins over this");
    let import = |strategy: &str, typed: &str| {
        world.write(LOCAL, local.replace('\n', "\r\n"));
        world.write("calc/.claude/skills/deploy/notes.txt", "mine");
        let ran =
            world.answering(&format!("skills import --dir calc --source shared --strategy {strategy}"), typed).ok();
        (world.read(LOCAL), ran.stderr)
    };
    assert_eq!(import("local-first", "").0, local.replace('\n', "\r\n"));
    assert_eq!(import("retro-first", "").0, shared);
    let merged = "---\nname: deploy\n# description: Ship\ndescription: Ship it safely\nallowed-tools: \"Bash(git add:*) Grep Read\"\nmodel: mine\npaths: a\n---\n\
                  My intro.\n\n## Steps\n1. Build\n2. Tag\n- Push\n\nWait for the checks.\n\n## Notes\nMine.\n\n\
                  <!-- imported from shared skills -->\n\n## Rollback\n```sh\n# undo\n```\n".replace('\n', "\r\n");
    assert_eq!(import("merge", "").0, merged);
    assert_eq!(
        ["notes.txt", "notes.txt.shared"].map(|it| world.read(format!("calc/.claude/skills/deploy/{it}"))),
        ["mine", "theirs"]
    );
    assert_eq!(outcomes(world.retro("skills import --dir calc --source shared --strategy merge --json")), "unchanged");
    let (chosen, asked) = import("interactive", "d\nM\n");
    assert_eq!((chosen, asked.contains("-My intro.")), (merged, true));
}

#[test]
fn a_bundle_stays_in_its_folder_and_within_limits() {
    let world = project();
    let pack = |path: &str, kind: tar::EntryType, size: u64| {
        let mut bundle = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
        for (path, kind, size) in [("wrapper/good/SKILL.md", tar::EntryType::Regular, 1), (path, kind, size)] {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(0o644);
            header.set_size(size);
            header.set_cksum();
            bundle.append(&header, io::repeat(b'x').take(size)).unwrap();
        }
        world.write("bundle", bundle.into_inner().unwrap().finish().unwrap());
        world.retro("skills import -i bundle --dir calc")
    };
    for path in ["../../../escaped/SKILL.md", "/escaped/SKILL.md", "good\\..\\..\\x"] {
        pack(path, tar::EntryType::Regular, 1).fails("leads out of its skill", "nothing was imported");
    }
    pack("wrapper/good/link", tar::EntryType::Symlink, 0).fails("is a link", "nothing was imported");
    pack("wrapper/good/large", tar::EntryType::Regular, 65 << 20).fails("over 64 MiB", "nothing was imported");
    assert!(!world.path("calc/.claude").exists());
    pack("wrapper/good/fine", tar::EntryType::Regular, 1).ok();
    assert_eq!(world.read("calc/.claude/skills/good/fine"), "x");
}
