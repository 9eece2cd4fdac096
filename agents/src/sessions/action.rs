//! What a tool call does, whatever its host calls the tool.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{Call, FileEdit, Json, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Read(Option<String>),
    Edit { paths: Vec<String>, lines: u64 },
    Command(String),
    Delegate { agent: String, task: String },
    Skill { name: String, arguments: String },
    Other,
}

pub(super) const PATH: &[&str] = &["file_path", "filePath", "path", "notebook_path", "target_file", "target_notebook"];
pub(super) const OLD: &[&str] = &["old_string", "old_str", "oldString"];
pub(super) const NEW: &[&str] =
    &["new_string", "new_str", "newString", "new_source", "content", "contents", "file_text", "code"];
const PATCH_HEADINGS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// The name that a tool goes by on every host, and each host's names for it, in lower case and without `_`.
const TOOLS: [(&str, &str); 7] = [
    ("Read", "read view readfile readfiletool notebookread viewimage"),
    ("Write", "write create writefile createfile"),
    (
        "Edit",
        "edit delete multiedit notebookedit editnotebook editfile editfiletool strreplace strreplaceeditor \
         replacestring insertedit replacestringinfile multireplacestring multireplacestringinfile inserteditintofile \
         applypatch patch applydiff",
    ),
    (
        "Bash",
        "bash shell shellcommand execcommand localshell container.exec powershell terminal runinterminal \
         runterminalcmd writestdin",
    ),
    ("Grep", "grep rg search searchfiles grepsearch codebasesearch semanticsearch"),
    ("Glob", "glob findfiles filesearch listdir listfiles ls list"),
    ("Agent", "agent task spawnagent subagent runsubagent"),
];

fn plain_name(tool: &str) -> String {
    tool.trim_start_matches("copilot_").to_ascii_lowercase().replace('_', "")
}

fn common_name(plain: &str) -> Option<&'static str> {
    static NAMES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        TOOLS.iter().flat_map(|(common, names)| names.split(' ').map(|name| (name, *common))).collect()
    });
    NAMES.get(plain).copied()
}

impl Call<'_> {
    /// The same on every host, as far as they have the same tools.
    pub fn tool(&self) -> &str {
        match (common_name(&plain_name(self.name)), &self.action) {
            (_, Action::Read(_)) => "Read",
            (Some("Write"), _) => "Write",
            (_, Action::Edit { .. }) => "Edit",
            (_, Action::Command(_)) => "Bash",
            (name, _) => name.unwrap_or(self.name),
        }
    }

    /// What a search looks for.
    pub fn pattern(&self) -> &str {
        self.input.any(&["pattern", "query", "glob_pattern"]).text()
    }

    /// Of an edit.
    pub fn chars_written(&self) -> usize {
        FileEdit::all_of(self).iter().map(|edit| edit.change.chars_written()).sum()
    }
}

impl Action {
    pub(super) fn of(tool: &str, input: Json) -> Self {
        let (name, text) = (plain_name(tool), |keys: &[&str]| input.any(keys).text().to_owned());
        match (&*name, common_name(&name)) {
            ("strreplaceeditor", _) if input.at("command").text() == "view" => Self::Read(input.any(PATH).owned()),
            ("applypatch" | "patch", _) if input.at("changes").exists() => changes(input.at("changes")),
            ("applypatch" | "patch", _) => patch(input.any(&["input", "patch", "patchText"]).or(input).text()),
            ("writestdin", _) => Self::Other,
            ("skill", _) => Self::Skill { name: text(&["skill", "name", "command", "id"]), arguments: text(&["args"]) },
            (_, Some("Read")) => Self::Read(input.any(PATH).owned()),
            (_, Some("Edit" | "Write")) => replacements(input),
            (_, Some("Bash")) => command(input.any(&["command", "cmd"])),
            (_, Some("Agent")) => Self::Delegate {
                agent: text(&["subagent_type", "agent_type", "agentName", "agent", "task_name"]),
                task: text(&["description", "message", "prompt"]),
            },
            _ => Self::Other,
        }
    }

    /// The files that it reads or edits.
    pub fn paths(&self) -> &[String] {
        match self {
            Self::Read(path) => path.as_slice(),
            Self::Edit { paths, .. } => paths,
            _ => &[],
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Read(_) => Kind::FileRead,
            Self::Edit { .. } => Kind::FileEdit,
            Self::Command(_) => Kind::Command,
            Self::Delegate { .. } => Kind::SubagentStart,
            Self::Skill { .. } | Self::Other => Kind::ToolCall,
        }
    }

    /// What it is about, in a few words.
    pub fn subject(&self) -> &str {
        match self {
            Self::Read(_) | Self::Edit { .. } => self.paths().first().map_or("", String::as_str),
            Self::Command(text) | Self::Delegate { task: text, .. } | Self::Skill { name: text, .. } => text,
            Self::Other => "",
        }
    }
}

fn command(command: Json) -> Action {
    match Vec::from_iter(command.items().map(Json::text))[..] {
        [] => Action::Command(command.text().into()),
        ["apply_patch", text] => patch(text),
        [_, "-c" | "-lc" | "-Command", script] => Action::Command(script.into()),
        ref words => Action::Command(words.join(" ")),
    }
}

fn replacements(input: Json) -> Action {
    let all = || input.any(&["edits", "replacements"]).items().chain([input]);
    let mut paths = Vec::from_iter(all().filter_map(|edit| edit.any(PATH).owned()));
    paths.dedup();
    Action::Edit { paths, lines: all().map(|edit| lines_replaced(edit.any(OLD).text(), edit.any(NEW).text())).sum() }
}

/// Without the lines of context that both begin and end with.
fn lines_replaced(old: &str, new: &str) -> u64 {
    let (old, new) = (Vec::from_iter(old.lines()), Vec::from_iter(new.lines()));
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    (old.len() + new.len() - 2 * (head + tail)) as u64
}

fn patch(text: &str) -> Action {
    let paths = text.lines().filter_map(|line| PATCH_HEADINGS.iter().find_map(|it| line.strip_prefix(it)));
    Action::Edit { paths: paths.map(|path| path.trim().to_owned()).collect(), lines: lines_changed(text) }
}

fn changes(by_path: Json) -> Action {
    let lines = |it: Json| lines_changed(it.at("unified_diff").text()) + lines_replaced("", it.at("content").text());
    Action::Edit {
        paths: by_path.fields().map(|(path, _)| path.to_owned()).collect(),
        lines: by_path.fields().map(|(_, change)| lines(change)).sum(),
    }
}

fn lines_changed(diff: &str) -> u64 {
    diff.lines().filter(|line| line.starts_with(['+', '-'])).count() as u64
}
