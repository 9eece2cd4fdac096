//! The block between the markers, in the files that agents read. No other byte of those is changed.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use retro_agents::sessions::host_named;

use super::text::{HEADING, Playbook};
use crate::Project;

const START: &str = "<!-- retro:start -->";
const END: &str = "<!-- retro:end -->";
const CLAUDE: &str = "CLAUDE.md";
const CURSOR: &str = ".cursor/rules/retro.mdc";
/// Without it, Cursor does not read a rule file by itself.
const CURSOR_HEADING: &str = "---\ndescription: Rules learned from this project's sessions\nalwaysApply: true\n---\n";

pub(crate) fn rule_file(host: &str) -> Result<&'static str> {
    match &*host_named(host) {
        "claude-code" => Ok(CLAUDE),
        "codex" => Ok("AGENTS.md"),
        "cursor" => Ok(CURSOR),
        _ => bail!("sources.outputs has {host}, and takes claude-code, codex and cursor"),
    }
}

/// Returns the files that changed.
pub fn sync(project: &Project) -> Result<Vec<PathBuf>> {
    let (_lock, playbook) = (project.lock()?, Playbook::load(project)?);
    check(project, &playbook).and_then(|()| write(project, &playbook))
}

pub(super) fn check(project: &Project, playbook: &Playbook) -> Result<()> {
    let text = playbook.text();
    let path = Playbook::path(project);
    ensure!(!text.contains(START) && !text.contains(END), "{} holds a marker\nhint: remove that line", path.display());
    paths(project)?.iter().try_for_each(|path| with_block(project, path, &text).map(drop))
}

pub(super) fn write(project: &Project, playbook: &Playbook) -> Result<Vec<PathBuf>> {
    let mut changed = Vec::new();
    for path in paths(project)? {
        if let Some(content) = with_block(project, &path, &playbook.text())?
            && project.write(&path, content)?
        {
            changed.push(path);
        }
    }
    Ok(changed)
}

fn paths(project: &Project) -> Result<Vec<PathBuf>> {
    let path = |name| project.claude_md.clone().filter(|_| name == CLAUDE).unwrap_or(project.folder.join(name));
    project.settings.sources.outputs.iter().map(|host| rule_file(host).map(path)).collect()
}

/// What the first rule file with a block has in it.
pub(super) fn synced_text(project: &Project) -> Result<Option<String>> {
    for path in paths(project)? {
        let file = project.read_bytes(&path)?.unwrap_or_default();
        if let Some(block) = block_in(&file, &path)? {
            return Ok(Some(String::from_utf8_lossy(&file[block]).trim().trim_start_matches(HEADING).trim().into()));
        }
    }
    Ok(None)
}

/// `None` if there is no block, and nothing to put in one.
fn with_block(project: &Project, path: &Path, playbook: &str) -> Result<Option<Vec<u8>>> {
    let usual = || if path.ends_with(CURSOR) { CURSOR_HEADING } else { "" }.into();
    let file = project.read_bytes(path)?.unwrap_or_else(usual);
    let newline = if file.array_windows().any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let inside = format!("\n{HEADING}\n{playbook}\n").replace('\n', newline);
    let gap = newline.repeat(if file.is_empty() { 0 } else { 1 + usize::from(!file.ends_with(b"\n")) });
    Ok(match block_in(&file, path)? {
        Some(block) => Some([&file[..block.start], inside.as_bytes(), &file[block.end..]].concat()),
        None if playbook.is_empty() => None,
        None => Some([file, [&gap, START, &inside, END, newline].concat().into()].concat()),
    })
}

/// The place between the markers, each of which has a line to itself.
fn block_in(file: &[u8], path: &Path) -> Result<Option<Range<usize>>> {
    ensure!(!file.contains(&0), "{} is UTF-16, or no text at all\nhint: save it as UTF-8", path.display());
    let (mut markers, mut offset) = (Vec::new(), 0);
    for (line, number) in file.split_inclusive(|byte| *byte == b'\n').zip(1..) {
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if text.starts_with(b"<!-- retro:") || text.starts_with(b"<!--retro:") {
            markers.push((text, offset + line.trim_ascii_end().len(), number));
        }
        offset += line.len();
    }
    match markers[..] {
        [] => Ok(None),
        [(start, from, _), (end, to, _)] if (start, end) == (START.as_bytes(), END.as_bytes()) => {
            Ok(Some(from..to - END.len()))
        }
        [.., (_, _, line)] => bail!(
            "{}:{line}: the markers are damaged\nhint: leave one line {START} above one line {END}, or remove them all",
            path.display()
        ),
    }
}
