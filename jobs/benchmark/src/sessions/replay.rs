//! Proves that a commit holds a session's edits and nothing else, by doing them again on its parent.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use retro_agents::sessions::{Change, FileEdit};
use retro_store::Digest;
use retro_tasksets::git::History;
use retro_tasksets::{Code, Rejection, Verdict};

use super::trail::fingerprint;

/// The edits and commands that no commit has taken in yet.
pub struct Pending {
    /// The session's folder, and each spelling of the repository's.
    cwd: PathBuf,
    roots: Vec<PathBuf>,
    edits: Vec<Edit>,
    commands: Vec<String>,
    /// Whether a hook saw a clean start, so that a command can stand for an edit.
    trusts_commands: bool,
}

struct Edit {
    path: String,
    change: Change,
    before: Option<Digest>,
    /// The number of the user's turn that it followed.
    turn: usize,
}

pub struct Proof {
    /// The files that the commit changed, and those whose edits came to nothing.
    pub settled: BTreeSet<String>,
    pub edits: usize,
    /// Of the turns whose edits it holds.
    pub first_turn: Option<usize>,
    pub last_turn: Option<usize>,
}

impl Pending {
    pub fn new(cwd: PathBuf, roots: Vec<PathBuf>, trusts_commands: bool) -> Self {
        Self { cwd, roots, edits: Vec::new(), commands: Vec::new(), trusts_commands }
    }

    /// One outside the repository is passed over. Returns its path in the repository.
    pub fn add_edit(
        &mut self,
        FileEdit { path, change }: &FileEdit,
        before: Option<Digest>,
        turn: usize,
    ) -> Option<&String> {
        let change = match change {
            Change::MoveFrom(from) => self.within(from).map_or(Change::Opaque, Change::MoveFrom),
            change => change.clone(),
        };
        let path = self.within(path)?;
        Some(&self.edits.push_mut(Edit { path, change, before, turn }).path)
    }

    pub fn add_command(&mut self, line: &str) {
        const ONLY_LOOK: &str = "cat cd echo find git grep head ls nl pwd rg tail true wc";
        let may_write = |part: &&str| match part.split(' ').next().unwrap_or_default() {
            _ if part.contains('>') || part.starts_with("git rm") || part.starts_with("git mv") => true,
            "sed" => part.contains(" -i"),
            program => !program.is_empty() && !ONLY_LOOK.split(' ').any(|it| it == program),
        };
        // What follows is a message.
        let line = line.split("git commit").next().unwrap_or_default();
        self.commands.extend(line.split(['\n', ';', '&', '|']).map(str::trim).filter(may_write).map(Into::into));
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub fn settle(&mut self, paths: &BTreeSet<String>) {
        self.edits.retain(|edit| !paths.contains(&edit.path));
        self.commands.clear();
    }

    pub fn prove(&self, history: &History, base: &str, outcome: &str) -> Result<Verdict<Proof>> {
        let (changed, replayed) = (history.changed_texts(base, outcome)?, self.replay(history, base)?);
        for (path, [_, committed]) in &changed {
            let is_named_by = |verbs: &[&str]| {
                self.commands.iter().any(|it| names(it, path) && verbs.iter().any(|verb| it.starts_with(verb)))
            };
            let failure = match replayed.get(path) {
                Some(Ok(ours)) if ours.as_deref().map(fingerprint) == committed.as_deref().map(fingerprint) => continue,
                _ if committed.is_none() && is_named_by(&["rm ", "git rm "]) => continue,
                Some(_) if self.trusts_commands && is_named_by(&[""]) => continue,
                None if self.trusts_commands && (self.edits.is_empty() || !self.commands.is_empty()) => continue,
                Some(Ok(_)) => {
                    Code::ReconstructionPostMismatch.because(format!("{path} is not as the session's edits left it"))
                }
                Some(Err(why)) => why.clone(),
                None => {
                    Code::ReconstructionUnverifiableEdit.because(format!("{path} changed, but through no edit tool"))
                }
            };
            return Ok(Err(Rejection { detail: format!("in {}, {}", &outcome[..12], failure.detail), ..failure }));
        }
        let held = || self.edits.iter().filter(|edit| changed.contains_key(&edit.path));
        let (edits, first_turn) = (held().count(), held().map(|edit| edit.turn).min());
        let mut settled: BTreeSet<_> = changed.keys().cloned().collect();
        for (path, text) in replayed {
            settled.extend((text == Ok(history.text(base, &path)?)).then_some(path));
        }
        Ok(Ok(Proof { settled, edits, first_turn, last_turn: held().map(|edit| edit.turn).max() }))
    }

    /// Each edited file as the edits leave it, or why they do not fit it.
    fn replay(&self, history: &History, base: &str) -> Result<BTreeMap<String, Verdict<Option<String>>>> {
        let mut files = BTreeMap::<String, Verdict<Option<String>>>::new();
        for edit in &self.edits {
            let source = if let Change::MoveFrom(from) = &edit.change { from } else { &edit.path };
            let before = files.get(source).cloned().map_or_else(|| history.text(base, source).map(Ok), Ok)?;
            let is_ours = files.contains_key(source);
            files.insert(edit.path.clone(), before.and_then(|before| edit.applied_to(before, is_ours)));
        }
        Ok(files)
    }

    fn within(&self, path: &str) -> Option<String> {
        let mut whole = PathBuf::new();
        for part in self.cwd.join(path).components() {
            if part == Component::ParentDir { _ = whole.pop() } else { whole.push(part) }
        }
        self.roots.iter().find_map(|root| whole.strip_prefix(root).ok()).and_then(Path::to_str).map(Into::into)
    }
}

impl Edit {
    /// `is_ours` if the session has written the file before.
    fn applied_to(&self, before: Option<String>, is_ours: bool) -> Verdict<Option<String>> {
        let path = &self.path;
        let unexpected =
            || Code::ReconstructionPreMismatch.because(format!("the session found {path} changed by someone else"));
        if self.before.is_some_and(|seen| before.as_deref().map(fingerprint) != Some(seen)) {
            return Err(unexpected());
        }
        match &self.change {
            // The new text could carry over someone else's changes that the session had read.
            Change::Write(_) if before.is_some() && self.before.is_none() && !is_ours => {
                Err(Code::ReconstructionUnverifiableEdit
                    .because(format!("{path} was written over, and the log lacks what it held")))
            }
            Change::Write(text) => Ok(Some(text.replace("\r\n", "\n"))),
            Change::Delete => Ok(None),
            Change::MoveFrom(_) => Ok(before),
            Change::Opaque => {
                Err(Code::ReconstructionUnverifiableEdit.because(format!("the log does not say how {path} was edited")))
            }
            change => before.and_then(|before| change.applied_to(&before)).map(Some).ok_or_else(unexpected),
        }
    }
}

fn names(command: &str, path: &str) -> bool {
    let mut words =
        command.split(|c: char| c.is_whitespace() || "'\"<>=".contains(c)).map(|word| word.trim_start_matches("./"));
    words.any(|word| !word.is_empty() && Path::new(path).ends_with(word) || Path::new(word).ends_with(path))
}
