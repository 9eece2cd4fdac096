//! The job that takes out of a log what bears on a repository: the user's turns, the edits and the commands.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use jiff::Timestamp;
use regex::Regex;
use retro_agents::secrets::redact;
use retro_agents::sessions::{Action, Body, Event, FileEdit, Outcome};
use retro_archive::{Archived, Layout};
use retro_orchestrator::{Job, Spec, blocking};
use retro_store::{Digest, Object, Store};
use serde::{Deserialize, Serialize};

/// Of what a git command printed.
const LONGEST_OUTPUT: usize = 2000;

/// `git commit`, whatever options come before the verb.
static COMMIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\bgit(\s+(-[cC]\s+([^\s'"]|'[^']*'|"[^"]*")+|--\S+))*\s+commit(\s|$|[;&|'")])"#).expect("it is valid")
});
/// What that prints, as in `[main 1a2b3c4] Subject`.
static COMMITTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\[[^\]\n]* ([0-9a-f]{7,64})\] ").expect("it is valid"));

#[derive(Default, Serialize, Deserialize)]
pub struct Trail {
    pub cwd: Option<String>,
    /// The commit that the log says it began on. It may be cut short.
    pub head: Option<String>,
    /// Whether the work tree was clean then, if the log says.
    pub was_clean: Option<bool>,
    /// In the order of time. Only what succeeded is here.
    pub deeds: Vec<Deed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Deed {
    pub event_id: String,
    /// When it began and ended.
    pub times: Option<(Timestamp, Timestamp)>,
    pub what: What,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// With secrets redacted.
    Turn(String),
    Edit {
        edit: FileEdit,
        /// Of the whole file, where the host logs it.
        before: Option<Digest>,
    },
    /// The output is kept only if it ran git.
    Command { line: String, output: String },
    /// With the start of its id, unless it was quiet.
    Commit { line: String, sha: Option<String> },
}

/// Tools differ on line ends, and on whether the last line has one.
pub fn fingerprint(text: &str) -> Digest {
    Digest::of(text.replace("\r\n", "\n").trim_end_matches('\n'))
}

impl Trail {
    /// Adds the work of a subagent that has a session of its own.
    pub fn absorb(&mut self, subagent: Self) {
        let mut theirs = subagent.deeds;
        // It may have copied its parent's history.
        theirs.retain(|deed| {
            !matches!(deed.what, What::Turn(_)) && self.deeds.iter().all(|ours| ours.event_id != deed.event_id)
        });
        self.deeds.extend(theirs);
        self.sort();
    }

    fn sort(&mut self) {
        if self.deeds.iter().all(|deed| deed.times.is_some()) {
            self.deeds.sort_by_key(|deed| deed.times.map(|(_, ended)| ended));
        }
    }
}

pub struct Follow(pub Archived);

impl Job for Follow {
    /// A stored [`Trail`].
    type Output = Digest;
    const KIND: &str = "trail";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.0.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("log", &self.0.state());
    }

    async fn run(&self, store: &Store) -> Result<Digest> {
        let (session, store) = (self.0.clone(), store.clone());
        blocking(move || {
            let mut follower = Follower::default();
            let about = session.events(Layout(store.root()), &mut |event| follower.take(event))?;
            let status = about.opening_status.as_deref();
            let listed_head = status.and_then(|it| it.split_once("Recent commits:")?.1.split_whitespace().next());
            let was_clean = status
                .and_then(|it| it.split_once("Status:"))
                .map(|(_, files)| files.trim_start().starts_with("(clean)"));
            let head = about.commit.or(listed_head.map(Into::into));
            let mut trail = Trail { cwd: about.cwd, head, was_clean, deeds: follower.deeds };
            trail.sort();
            Ok(store.put_json(&trail)?)
        })
        .await
    }

    fn objects(trail: &Digest) -> Vec<Object> {
        vec![Object::Blob(*trail)]
    }
}

#[derive(Default)]
struct Follower {
    deeds: Vec<Deed>,
    open_calls: HashMap<String, OpenCall>,
}

struct OpenCall {
    event_id: String,
    at: Option<Timestamp>,
    edits: Vec<FileEdit>,
    line: Option<String>,
}

impl Follower {
    fn take(&mut self, event: &Event) {
        match &event.body {
            Body::Prompt(text) if event.subagent.is_none() => {
                let (event_id, times) = (event.id.into(), event.at.map(|at| (at, at)));
                self.deeds.push(Deed { event_id, times, what: What::Turn(redact(text).into()) });
            }
            Body::Call(call) => {
                let line = if let Action::Command(line) = &call.action { Some(line.clone()) } else { None };
                let open = OpenCall { event_id: event.id.into(), at: event.at, edits: FileEdit::all_of(call), line };
                self.open_calls.insert(call.id.into(), open);
            }
            Body::Outcome(outcome) => {
                let Some(call) = self.open_calls.remove(outcome.call_id) else { return };
                let deed = |what| Deed { event_id: call.event_id.clone(), times: call.at.zip(event.at), what };
                self.deeds.extend(deeds_of(&call, outcome).into_iter().map(deed));
            }
            _ => {}
        }
    }
}

fn deeds_of(call: &OpenCall, Outcome { output, failed, file_before, .. }: &Outcome) -> Vec<What> {
    let mut deeds = Vec::new();
    if !failed {
        let before = |index| file_before.filter(|_| index == 0).map(fingerprint);
        deeds.extend(
            call.edits.iter().enumerate().map(|(index, edit)| What::Edit { edit: edit.clone(), before: before(index) }),
        );
    }
    let Some(line) = call.line.clone() else { return deeds };
    let shas = Vec::from_iter(COMMITTED.captures_iter(output).map(|found| found[1].to_owned()));
    if !failed {
        let output = if line.contains("git ") { output.chars().take(LONGEST_OUTPUT).collect() } else { String::new() };
        deeds.push(What::Command { line: line.clone(), output });
    }
    // What follows a commit in the same line may have failed, so a commit is looked for either way.
    let commits = COMMIT.find_iter(&line).count();
    deeds.extend((0..commits).map(|index| What::Commit {
        line: line.clone(),
        sha: shas.get(index).filter(|_| shas.len() == commits).cloned(),
    }));
    deeds
}
