//! The CLIs write sessions with no hooks installed, and each must get its true base or none.

use std::collections::VecDeque;
use std::sync::Mutex;

use retro_test_support::*;
use serde_json::{Value, json};

use crate::archive::{converse, newest, without_hooks};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Loud,
    Quiet,
    /// It edits in one run, and commits when it is resumed.
    Resumed,
    TwoCommits,
    /// Someone else commits just before it starts, and just after.
    Crowded,
    SubagentEdits,
    SubagentCommits,
    DirtyStart,
    OutsideEdit,
}

struct Desk {
    world: World,
    model: Model,
    host: &'static str,
}

impl Desk {
    fn edit(&self, path: &str, old: &str, new: &str) -> Vec<Reply> {
        let whole = self.world.path("calc").join(path);
        match self.host {
            "claude" => vec![
                Reply::Calls("Read", json!({"file_path": whole})),
                Reply::Calls("Edit", json!({"file_path": whole, "old_string": old, "new_string": new})),
            ],
            "copilot" => vec![Reply::Calls("edit", json!({"path": whole, "old_str": old, "new_str": new}))],
            _ => vec![Reply::Patches(format!(
                "*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
            ))],
        }
    }

    fn create(&self, path: &str, line: &str) -> Reply {
        let (whole, content) = (self.world.path("calc").join(path), format!("{line}\n"));
        match self.host {
            "claude" => Reply::Calls("Write", json!({"file_path": whole, "content": content})),
            "copilot" => Reply::Calls("create", json!({"path": whole, "file_text": content})),
            _ => Reply::Patches(format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch")),
        }
    }

    fn delegate(&self) -> Vec<Reply> {
        let (prompt, description) = ("Do the work", "Work");
        match self.host {
            "claude" => {
                vec![Reply::Calls(
                    "Agent",
                    json!({"prompt": prompt, "description": description, "run_in_background": false}),
                )]
            }
            "copilot" => vec![Reply::Calls(
                "task",
                json!({"prompt": prompt, "description": description, "name": "work", "agent_type": "general-purpose"}),
            )],
            _ => vec![
                Reply::Calls("spawn_agent", json!({"task_name": "work", "message": prompt})),
                Reply::Calls("wait_agent", json!({"timeout_ms": 60_000})),
            ],
        }
    }

    /// Runs the CLI once. Only Codex's subagent works while its parent does.
    fn talk(&self, resumed: Option<&str>, prompt: &str, delegated: &[Reply], own: &[Reply]) {
        let handover = if delegated.is_empty() { Vec::new() } else { self.delegate() };
        let delegated =
            Vec::from_iter(delegated.iter().cloned().chain(handover.first().map(|_| Reply::Says("Did it.".into()))));
        let queues = match self.host {
            "codex" => [[&handover, own].concat(), delegated],
            _ => [[&handover, &delegated, own].concat(), Vec::new()],
        };
        let queues = Mutex::new(queues.map(VecDeque::from));
        self.model.rescript(move |request| {
            let queue = &mut queues.lock().unwrap()[usize::from(request.headers.contains_key("x-openai-subagent"))];
            request
                .mentions(r#""tools":[{"#)
                .then(|| queue.pop_front())
                .flatten()
                .unwrap_or(Reply::Says("Done.".into()))
        });
        let (start, resume, end) = match self.host {
            "claude" => ("claude --model claude-sonnet-4-6 --dangerously-skip-permissions", "--resume ", "-p"),
            "copilot" => ("copilot --allow-all", "--resume=", "-p"),
            _ => ("codex exec -m gpt-6.2-sol --dangerously-bypass-approvals-and-sandbox", "resume ", ""),
        };
        let resume = resumed.map(|id| format!("{resume}{id}")).unwrap_or_default();
        converse(&self.world, &self.model, &format!("{start} {resume} {end}"), prompt);
    }

    /// Returns its base and outcome.
    fn session(&self, way: Way) -> [String; 2] {
        let (world, path) = (&self.world, format!("src/calc/{way:?}.py"));
        let base = world.commit("Prepare", &[(&path, &format!("ours = 1\n{}theirs = 1\n", "\n".repeat(20)))]);
        let commit = |flags: &str| {
            Reply::Runs(format!(
                "git add -A && git -c user.name=Dev -c user.email=dev@example.com commit {flags} -m Work"
            ))
        };
        let meddle = format!("sed -i 's/theirs = 1/theirs = 2/' {path}");
        let by_hand = || succeed(world.command("sh").current_dir(world.path("calc")).args(["-c", &meddle]));
        let edits =
            [self.edit(&path, "ours = 1", "ours = 2"), vec![self.create(&format!("tests/test_{way:?}.py"), "x = 1")]]
                .concat();
        let (then, prompt) = (|more: Reply| [&edits[..], &[more]].concat(), format!("Raise ours in {way:?}"));
        let resume = |prompt, steps: &[Reply]| self.talk(newest(world).split('/').nth(1), prompt, &[], steps);
        if way == Way::DirtyStart {
            by_hand();
        }
        match way {
            Way::Loud | Way::DirtyStart => self.talk(None, &prompt, &[], &then(commit(""))),
            Way::Quiet | Way::Crowded => self.talk(None, &prompt, &[], &then(commit("-q"))),
            Way::SubagentEdits => self.talk(None, &prompt, &edits, &[commit("-q")]),
            Way::SubagentCommits => self.talk(None, &prompt, &then(commit("")), &[]),
            Way::Resumed | Way::OutsideEdit => {
                self.talk(None, &prompt, &[], &edits);
                (way == Way::OutsideEdit).then(by_hand);
                resume("Commit that", &[commit("-q")]);
            }
            Way::TwoCommits => {
                self.talk(None, &prompt, &[], &then(commit("-q")));
                resume("Raise it again", &[self.edit(&path, "ours = 2", "ours = 3"), vec![commit("")]].concat());
            }
        }
        let outcome = world.git(&["rev-parse", "HEAD"]);
        assert_ne!(outcome, base, "{way:?} made no commit: {:#}", self.model.requests().last().unwrap().body);
        if way == Way::Crowded {
            by_hand();
            succeed(
                world
                    .command("git")
                    .current_dir(world.path("calc"))
                    .args("-c user.name=Dev -c user.email=dev@example.com commit -qam Work".split(' ')),
            );
        }
        [base, outcome]
    }
}

fn check(host: &'static str) {
    use Way::*;
    let (world, model) = without_hooks();
    let desk = Desk { world, model, host };
    let clean =
        [Loud, Quiet, Resumed, TwoCommits, Crowded, SubagentEdits, SubagentCommits].map(|way| (way, desk.session(way)));
    let mixed = [DirtyStart, OutsideEdit].map(|way| desk.session(way));
    desk.world.retro("sync").ok();
    let select =
        |sources| desk.world.retro(&format!("benchmark taskset select --name calc --sources {sources} --json")).json();
    let ending_on = |selection: &Value, sha: &str| {
        list(&selection["selected"]).iter().find(|it| it["outcome"]["sha"] == sha).cloned()
    };

    let (sessions, both) = (select("sessions"), select("both"));
    for (way, [base, outcome]) in &clean {
        let source = ending_on(&sessions, outcome).unwrap_or_else(|| panic!("{way:?}: {:#}", sessions["rejections"]));
        assert_eq!(source["base"]["sha"], *base, "{way:?}");
        let prompt = text(&source["provenance"]["prompt_provenance"]["prompt"]);
        assert!(prompt.starts_with(&format!("Raise ours in {way:?}")) && !prompt.contains("Do the work"), "{prompt}");
    }
    assert_eq!(list(&sessions["selected"]).len(), clean.len());
    for [_, outcome] in mixed {
        assert_eq!(ending_on(&both, &outcome), None);
    }
}

#[test]
fn claude_codes_sessions_get_their_true_bases() {
    check("claude");
}

#[test]
fn codexs_sessions_get_their_true_bases() {
    check("codex");
}

#[test]
fn copilots_sessions_get_their_true_bases() {
    check("copilot");
}
