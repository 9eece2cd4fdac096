//! `retro skills`: what a repository has taught, as folders that agents read and teams share.

mod bundle;
mod compose;
mod import;
mod merge;
mod notes;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use retro_agents::secrets::Redactor;
use retro_archive::answer::Adviser;
use retro_orchestrator::Plan;
use retro_store::Digest;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

pub use self::import::{Import, Imported, Outcome, Strategy};
use self::notes::Notes;
use crate::project::cannot;
use crate::{Project, Study};

const MAIN_FILE: &str = "SKILL.md";
const MANIFEST: &str = ".generated.json";
/// Of the skills of one bundle or folder.
const MOST_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 10_000;

/// By their paths, with `/` between plain names.
type Files = BTreeMap<String, File>;
/// By their folders' names. What a skill's front matter calls it never becomes a path.
type Skills = BTreeMap<String, Files>;

#[derive(Clone, PartialEq)]
struct File {
    content: Vec<u8>,
    is_executable: bool,
}

pub struct Export {
    pub study: Study,
    /// With none, the skills are made by rule.
    pub adviser: Option<Adviser>,
    pub bundle: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Exported {
    pub folder: PathBuf,
    pub written: Vec<String>,
    /// A person has changed these, so they stay as they are.
    pub kept: Vec<String>,
    pub bundle: Option<PathBuf>,
}

/// The digest of each skill as it was last written.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    schema_version: u32,
    skills: BTreeMap<String, Digest>,
}

impl Export {
    pub async fn run(&self, plan: &Plan) -> Result<Exported> {
        let (project, redactor) = (&self.study.project, Redactor::of(&self.study.machine));
        let notes = Notes::gather(plan, &self.study).await?;
        let drafts = match &self.adviser {
            Some(adviser) => compose::by_model(plan, adviser, &notes).await?,
            None => compose::by_rule(&notes),
        };

        let (_lock, folder) = (project.lock()?, project.own("skills"));
        let mut manifest: Manifest = project.read_json(&folder.join(MANIFEST))?.unwrap_or_default();
        let mut exported = Exported { folder: folder.clone(), written: Vec::new(), kept: Vec::new(), bundle: None };
        for draft in drafts {
            let (path, text) = (folder.join(&draft.name).join(MAIN_FILE), redactor.text(&draft.render()));
            let is_ours = |digest| digest == Digest::of(&text) || Some(&digest) == manifest.skills.get(&draft.name);
            if project.read_bytes(&path)?.map(Digest::of).is_none_or(is_ours) {
                project.write(&path, &text)?;
                manifest.skills.insert(draft.name.clone(), Digest::of(text));
                exported.written.push(draft.name);
            } else {
                exported.kept.push(draft.name);
            }
        }
        project.write_json(&folder.join(MANIFEST), &Manifest { schema_version: 1, ..manifest })?;
        exported.bundle =
            self.bundle.as_ref().map(|path| bundle::write(path, &read_folder(&folder)?, &redactor)).transpose()?;
        Ok(exported)
    }
}

/// Links are passed over, since one in a stranger's repository may lead to any file.
fn read_folder(folder: &Path) -> Result<Skills> {
    anyhow::ensure!(folder.is_dir(), "{} is not a folder\nhint: name a folder of skills", folder.display());
    let mut gathered = Gathered::default();
    for entry in WalkDir::new(folder).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.map_err(|error| cannot("read", folder, error.into()))?;
        if entry.file_type().is_file() {
            let read = |gathered: &mut Gathered| {
                let file = fs::File::open(entry.path())?;
                gathered.add(
                    entry.path().strip_prefix(folder)?.to_str().context("a name is not UTF-8")?,
                    file.metadata()?.permissions().mode(),
                    file,
                )
            };
            read(&mut gathered).map_err(|error| {
                anyhow::anyhow!("cannot use {}: {error:#}\nhint: name a folder of skills", entry.path().display())
            })?;
        }
    }
    Ok(gathered.skills(&folder.canonicalize()?.file_name().unwrap_or_default().to_string_lossy()))
}

#[derive(Default)]
struct Gathered {
    files: Files,
    bytes: u64,
    entries: usize,
}

impl Gathered {
    fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        ensure!(self.entries <= MOST_FILES, "it has over {MOST_FILES} files");
        Ok(())
    }

    fn add(&mut self, path: &str, mode: u32, reader: impl std::io::Read) -> Result<()> {
        use std::io::Read;
        let parts = Vec::from_iter(path.split(['/', '\\']).filter(|part| *part != "."));
        let is_plain =
            |part: &&str| !matches!(&*part.to_lowercase(), "" | ".." | ".git") && !part.contains(char::is_control);
        ensure!(parts.iter().all(is_plain), "the path {path:?} leads out of its skill");
        let mut content = Vec::new();
        self.bytes += reader.take(MOST_BYTES - self.bytes + 1).read_to_end(&mut content)? as u64;
        ensure!(self.bytes <= MOST_BYTES, "it unpacks to over {} MiB", MOST_BYTES >> 20);
        // What macOS adds to an archive.
        if !parts.iter().any(|part| ["__MACOSX", ".DS_Store"].contains(part) || part.starts_with("._")) {
            self.files.insert(parts.join("/"), File { content, is_executable: mode & 0o100 != 0 });
        }
        self.count_entry()
    }

    /// The folders with a `SKILL.md` that are nearest the top. If the top has one itself, it is the skill `own_name`.
    fn skills(self, own_name: &str) -> Skills {
        let is_main = |name: &str| name.eq_ignore_ascii_case(MAIN_FILE);
        let homes = self.files.keys().filter_map(|path| {
            let name = path.rsplit('/').next().filter(|name| is_main(name))?;
            Some(&path[..path.len() - name.len()]).filter(|home| home.matches('/').count() <= 2)
        });
        let depth = homes.clone().map(|home| home.matches('/').count()).min();
        let skill = |home: &str| {
            let inside =
                self.files.range(home.to_owned()..).map_while(|(path, file)| Some((path.strip_prefix(home)?, file)));
            let files = inside.map(|(path, file)| (if is_main(path) { MAIN_FILE } else { path }.into(), file.clone()));
            (home.rsplit('/').nth(1).unwrap_or(own_name).to_owned(), files.collect())
        };
        let nearest = homes.filter(|home| Some(home.matches('/').count()) == depth);
        nearest.map(skill).filter(|(name, _)| !name.is_empty() && !name.starts_with('.')).collect()
    }
}

impl File {
    fn text(&self) -> Option<&str> {
        str::from_utf8(&self.content).ok()
    }

    fn save(&self, project: &Project, path: &Path) -> Result<()> {
        project.write(path, &self.content)?;
        let mark = || fs::set_permissions(path, Permissions::from_mode(0o755));
        self.is_executable.then(mark).transpose().map(drop).map_err(|error| cannot("write", path, error))
    }
}
