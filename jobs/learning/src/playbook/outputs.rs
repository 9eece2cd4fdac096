//! The block between the markers, in the files that agents read. No other byte of those is changed.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use retro_agents::sessions::host_named;
use retro_store::{Changes, Entry, Store, Tree};

use super::text::{HEADING, Playbook};
use crate::Project;

const START: &str = "<!-- retro:start -->";
const END: &str = "<!-- retro:end -->";
const CLAUDE: &str = "CLAUDE.md";
const CODEX: &str = "AGENTS.md";
const CURSOR: &str = ".cursor/rules/retro.mdc";
/// Without it, Cursor does not read a rule file by itself.
const CURSOR_HEADING: &str = "---\ndescription: Rules learned from this project's sessions\nalwaysApply: true\n---\n";

pub(crate) fn rule_file(host: &str) -> Result<&'static str> {
    match &*host_named(host) {
        "claude-code" => Ok(CLAUDE),
        "codex" => Ok(CODEX),
        "cursor" => Ok(CURSOR),
        _ => bail!("sources.outputs has {host}, and takes claude-code, codex and cursor"),
    }
}

/// Each rule file of `tree` that has rules, without them.
pub fn without_blocks(store: &Store, tree: &Tree) -> Result<Changes> {
    let mut changes = Changes::default();
    for (path, entry) in
        tree.iter().filter(|(path, _)| [CLAUDE, CODEX, CURSOR].iter().any(|it| Path::new(path).ends_with(it)))
    {
        let file = store.get(entry.digest)?;
        if let Ok(Some(block)) = block_in(&file, path.as_ref()) {
            let digest = store.put(&[&file[..block.start], b"\n", &file[block.end..]].concat())?;
            changes.0.insert(path.into(), Some(Entry { digest, ..entry }));
        }
    }
    Ok(changes)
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

/// What is in the block of each rule file that has one.
pub(super) fn synced_texts(project: &Project) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for path in paths(project)? {
        let file = project.read_bytes(&path)?.unwrap_or_default();
        let inside = |block: Range<usize>| {
            String::from_utf8_lossy(&file[block]).trim().trim_start_matches(HEADING).trim().into()
        };
        texts.extend(block_in(&file, &path)?.map(inside));
    }
    Ok(texts)
}

/// `None` if there is no block, and nothing to put in one.
fn with_block(project: &Project, path: &Path, playbook: &str) -> Result<Option<Vec<u8>>> {
    let usual = || if path.ends_with(CURSOR) { CURSOR_HEADING } else { "" }.into();
    let file = project.read_bytes(path)?.unwrap_or_else(usual);
    let newline = if file.array_windows().any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let playbook = playbook.strip_prefix(&format!("{HEADING}\n")).unwrap_or(playbook);
    let inside = format!("\n{HEADING}\n{playbook}\n").replace('\n', newline);
    let gap = newline.repeat(if file.is_empty() { 0 } else { 1 + usize::from(!file.ends_with(b"\n")) });
    Ok(match block_in(&file, path)? {
        Some(block) => Some([&file[..block.start], inside.as_bytes(), &file[block.end..]].concat()),
        None if playbook.is_empty() => None,
        None => Some([file, [&gap, START, &inside, END, newline].concat().into()].concat()),
    })
}

/// The place between the markers, each of which has a line to itself. Those in a fenced example do not count.
fn block_in(file: &[u8], path: &Path) -> Result<Option<Range<usize>>> {
    ensure!(!file.contains(&0), "{} is UTF-16, or no text at all\nhint: save it as UTF-8", path.display());
    let (mut markers, mut offset, mut before_fence) = (Vec::new(), 0, None);
    for (line, number) in file.split_inclusive(|byte| *byte == b'\n').zip(1..) {
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if text.starts_with(b"<!-- retro:") || text.starts_with(b"<!--retro:") {
            markers.push((text, offset + line.trim_ascii_end().len(), number));
        } else if text.starts_with(b"```") || text.starts_with(b"~~~") {
            match before_fence.take() {
                Some(real) => markers.truncate(real),
                None => before_fence = Some(markers.len()).filter(|count| count % 2 == 0),
            }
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
