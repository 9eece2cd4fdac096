//! Brings shared skills into `.claude/skills`. No file there is ever removed.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use similar::TextDiff;

use super::merge::merge;
use super::{File, Files, MAIN_FILE, Skills, bundle, read_folder};
use crate::Project;

const FOLDER: &str = ".claude/skills";

/// For a skill that is here already, and differs.
#[derive(Clone, Copy)]
pub enum Strategy {
    KeepLocal,
    TakeShared,
    Merge,
}

pub struct Import {
    pub project: Project,
    pub bundle: Option<PathBuf>,
    pub sources: Vec<PathBuf>,
    pub is_dry_run: bool,
}

#[derive(Serialize)]
pub struct Imported {
    pub name: String,
    pub outcome: Outcome,
    /// Those that are written, below `.claude/skills`.
    pub files: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Added,
    Unchanged,
    KeptLocal,
    Replaced,
    Merged,
}

impl Import {
    /// `choose` is given a skill's name, and the diff from the local one to the shared one.
    pub fn run(&self, mut choose: impl FnMut(&str, &str) -> Result<Strategy>) -> Result<Vec<Imported>> {
        let (project, mut writes, mut imported) = (&self.project, Vec::new(), Vec::new());
        for (name, shared) in self.shared()? {
            let folder = project.folder.join(FOLDER).join(&name);
            let read =
                |path: &String| Ok(project.read_bytes(&folder.join(path))?.map(|it| (path.clone(), File::plain(it))));
            let local: Files = shared.keys().filter_map(|path| read(path).transpose()).collect::<Result<_>>()?;
            let mut differing = shared;
            differing.retain(|path, theirs| local.get(path).is_none_or(|ours| !ours.reads_like(theirs)));
            let (outcome, files) = match () {
                () if differing.is_empty() => (Outcome::Unchanged, differing),
                () if local.is_empty() => (Outcome::Added, differing),
                () => match choose(&name, &diff(&local, &differing))? {
                    Strategy::KeepLocal => (Outcome::KeptLocal, Files::new()),
                    Strategy::TakeShared => (Outcome::Replaced, differing),
                    Strategy::Merge => (Outcome::Merged, self.merged(&folder, &local, differing)?),
                },
            };
            let outcome = if outcome == Outcome::Merged && files.is_empty() { Outcome::Unchanged } else { outcome };
            imported.push(Imported {
                files: files.keys().map(|path| format!("{name}/{path}")).collect(),
                name,
                outcome,
            });
            writes.extend(files.into_iter().map(|(path, file)| (folder.join(path), file)));
        }
        writes.iter().filter(|_| !self.is_dry_run).try_for_each(|(path, file)| file.save(project, path))?;
        Ok(imported)
    }

    /// Of two with one name, a bundle's wins over a source's, and that over the project's own.
    fn shared(&self) -> Result<Skills> {
        let own = self.project.own("skills");
        self.project.require_inside(&own)?;
        let mut skills = if own.is_dir() { read_folder(&own)? } else { Skills::new() };
        for source in self.sources.iter().rev() {
            let found = read_folder(source)?;
            ensure!(
                !found.is_empty(),
                "{} has no folder with a {MAIN_FILE}\nhint: name a folder of skills",
                source.display()
            );
            skills.extend(found);
        }
        skills.extend(self.bundle.as_deref().map(bundle::read).transpose()?.unwrap_or_default());
        ensure!(
            !skills.is_empty(),
            "{} has no skills\nhint: name a bundle with -i, or a folder with --source",
            own.display()
        );
        Ok(skills)
    }

    /// A file that cannot be merged is put beside the local one.
    fn merged(&self, folder: &Path, local: &Files, differing: Files) -> Result<Files> {
        let mut files = Files::new();
        for (path, theirs) in differing {
            let texts = local.get(&path).filter(|_| path == MAIN_FILE).and_then(File::text).zip(theirs.text());
            let (path, file) = match texts.and_then(|(ours, theirs)| merge(ours, theirs)) {
                Some(text) => (path, File::plain(text.into())),
                None if local.contains_key(&path) => (format!("{path}.shared"), theirs),
                None => (path, theirs),
            };
            if self.project.read_bytes(&folder.join(&path))?.as_ref() != Some(&file.content) {
                files.insert(path, file);
            }
        }
        Ok(files)
    }
}

impl File {
    fn plain(content: Vec<u8>) -> Self {
        Self { content, is_executable: false }
    }

    /// Whatever its line ends.
    fn reads_like(&self, other: &Self) -> bool {
        self.text().zip(other.text()).map_or(self.content == other.content, |(a, b)| a.lines().eq(b.lines()))
    }
}

fn diff(local: &Files, shared: &Files) -> String {
    let text = |file: Option<&File>| file.map_or("", |it| it.text().unwrap_or("(not text)\n")).replace("\r\n", "\n");
    let of = |(path, theirs)| {
        let (ours, theirs) = (text(local.get(path)), text(Some(theirs)));
        TextDiff::from_lines(&ours, &theirs)
            .unified_diff()
            .header(&format!("local/{path}"), &format!("shared/{path}"))
            .to_string()
    };
    shared.iter().map(of).collect()
}
