use std::process::Stdio;
use std::time::Duration;

use base64::Engine;

use crate::*;

/// GitHub's API, over the bare repositories `upstream.git` and `fork.git`.
fn forge(world: &World, files: &[(&str, &str)]) -> Model {
    world.commit("Start", files);
    ["../upstream.git", "../fork.git"].iter().for_each(|path| drop(world.git(&["clone", "-q", "--bare", ".", path])));
    let (top, files) =
        (world.path(""), Vec::from_iter(files.iter().map(|(path, text)| (path.to_string(), text.to_string()))));
    let server = Model::start(move |request| {
        let reply = match request.path.trim_start_matches("/repos/acme/shared") {
            "/user" => json!({"login": "dev"}),
            "" => json!({"clone_url": format!("file://{}upstream.git", top.display()), "default_branch": "main"}),
            "/forks" => json!({"clone_url": top.join("fork.git")}),
            "/pulls" => json!({"html_url": "pull/1"}),
            "/contents/hypotheses" => {
                files.iter().map(|(path, _)| json!({"name": path.rsplit('/').next(), "sha": path})).collect()
            }
            path => {
                json!({"content": base64::prelude::BASE64_STANDARD.encode(&files.iter().find(|it| path.ends_with(&it.0)).unwrap().1) + "\n"})
            }
        };
        Reply::Chunks(vec![reply.to_string()], Duration::ZERO)
    });
    append(world, CONFIG, &format!("[community]\nrepository = 'acme/shared'\napi_url = '{}'", server.url));
    server
}

/// The files that the last pull request adds, and the request.
fn sent(world: &World, server: &Model) -> (Vec<(String, String)>, Value) {
    let request = server.requests().pop().unwrap().body;
    let branch = text(&request["head"]).trim_start_matches("dev:");
    let git = |arguments: &[&str]| world.git(&[&["-C", "../fork.git"], arguments].concat());
    let file = |path: &str| (path.to_owned(), git(&["show", &format!("{branch}:{path}")]));
    (git(&["diff", "--name-only", "main", branch]).lines().map(file).collect(), request.clone())
}

#[test]
fn a_submission_is_shown_whole_and_sent_only_when_the_user_agrees() {
    let world = hypotheses::with_effect();
    let server = forge(&world, &[("hypotheses/read_then_edit_same_file.md", "")]);
    world.retro("--hypogen --no-llm --dir calc").ok();
    world.retro("--submit --dir calc").fails("needs a GitHub account", "GH_TOKEN");
    world.set("GH_TOKEN", "token-of-the-test");
    for answers in ["", "q\n", "a\n", "a\nn\n"] {
        assert_has(&world.answering("--submit --dir calc", answers).ok().stdout, "Nothing was sent");
    }
    assert!(!server.requests().iter().any(|it| it.path.ends_with("/forks")));

    let ran = world.answering("--submit --dir calc", "1\ny\n").ok();
    let (files, request) = sent(&world, &server);
    assert_includes(&request, json!({"title": "Add hypothesis: edit_without_read", "base": "main"}));
    assert_eq!(
        [&files[0].0, &files[1].0, &ran.stdout],
        ["hypotheses/edit_without_read.md", "hypotheses/edit_without_read.py", "pull/1\n"]
    );
    files.iter().for_each(|(path, content)| assert_has(&ran.stderr, &format!("{path}\n{content}")));
    assert_has(
        &files[0].1,
        "n_rounds_signal: 45\nn_rejected_signal: 45\nn_rounds_no_signal: 90\nn_rejected_no_signal: 0\n",
    );

    let calls = |names: Value| json!([{"role": "assistant", "tool_names": names, "tool_args": [{"file_path": "a"}, {"file_path": "a"}]}]);
    world.write(
        "rounds.json",
        json!([{"msgs": calls(json!(["Edit"])), "reward": 0}, {"msgs": calls(json!(["Read", "Edit"])), "reward": 1}])
            .to_string(),
    );
    let mut python = world.command("docker");
    python.args(["run", "--rm", "-i", "--network=none", &IMAGE, "python3", "-c", &files[1].1]);
    let counts = succeed(python.stdin(Stdio::from(std::fs::File::open(world.path("rounds.json")).unwrap())));
    assert_has(
        &counts,
        r#""n_rounds_signal": 1, "n_rejected_signal": 1, "n_rounds_no_signal": 1, "n_rejected_no_signal": 0"#,
    );
}

#[test]
fn a_pull_runs_no_code_and_minds_the_direction() {
    let world = hypotheses::with_effect();
    let page = |more: &str, rejected: u32| {
        let counts = format!(
            "n_rounds_signal: 50\nn_rejected_signal: {rejected}\nn_rounds_no_signal: 50\nn_rejected_no_signal: 10"
        );
        format!("---\n{more}\n{counts}\nodds_ratio: 0.1\n---\n## Feature function\n```python\nopen('ran', 'w')\n```")
    };
    let server = forge(
        &world,
        &[
            ("hypotheses/edit_without_read.md", &page("toxic: true", 40)),
            ("hypotheses/only_code.md", &page("description: Says: nothing", 40)),
            ("hypotheses/theirs.md", &page("predicate: count(edit ~\"gen\")", 1)),
        ],
    );
    let shown = world.retro("--pull --dir calc").ok().stdout;
    let verdicts = Vec::from_iter(shown.lines().skip(1).map(|line| line.rsplit("  ").next().unwrap()));
    assert_eq!(verdicts, ["replicates", "not checkable: it exists only as code", "the opposite"]);
    world.retro("--pull --dir calc").ok();
    assert_eq!((server.requests().len(), world.path("ran").exists()), (5, false));

    world.set("GH_TOKEN", "token-of-the-test");
    world.answering("--contribute --dir calc", "a\nyes\n").ok();
    let (files, request) = sent(&world, &server);
    let anonym = text(&request["head"]).trim_start_matches("dev:verify-");
    assert_eq!((&files[1].0, files.len()), (&format!("verifications/theirs/{anonym}.json"), 2));
    let expected =
        json!({"hypothesis_id": "theirs", "n_rejected_signal": 45, "significant": true, "total_rounds": 135});
    assert_includes(&serde_json::from_str(&files[1].1).unwrap(), expected);
}
