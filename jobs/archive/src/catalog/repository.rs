//! Which repository a folder belongs to, whatever clone or worktree it is in.

use std::path::{Path, PathBuf};

use super::Record;
use super::places::{Place, remote_id};

/// A clone of a clone is followed this far.
const MOST_HOPS: usize = 4;

#[derive(Clone, Debug)]
pub struct Repository {
    /// `host/owner/repo`, and the folders that it was cloned through. The most lasting comes first.
    pub names: Vec<String>,
    folder: PathBuf,
    /// Whether `folder` is the top of a work tree.
    is_top: bool,
}

impl Repository {
    /// A folder that is in none stands for itself.
    pub fn of(folder: &Path) -> Self {
        let mut place = Place::of(&folder.to_string_lossy(), None);
        let folder = place.resolved.as_ref().map_or(folder, Path::new).to_owned();
        let is_top = place.worktree.as_ref().or(place.root.as_ref()).is_some_and(|top| folder == Path::new(top));
        let mut names = vec![place.root.clone().unwrap_or_else(|| folder.to_string_lossy().into())];
        while let Some(url) = place.remote_url.filter(|_| names.len() <= MOST_HOPS) {
            let path = url.trim_start_matches("file://");
            if !path.starts_with(['/', '.']) {
                names.insert(0, remote_id(&url));
                break;
            }
            let path = Path::new(&names[0]).join(path).to_string_lossy().into_owned();
            // A bare repository has lost its `.git` with the URL's, and is in no work tree.
            place = Some(Place::of(&path, None)).filter(|it| it.root == it.resolved).unwrap_or_default();
            names.insert(0, place.root.clone().unwrap_or(path));
        }
        Self { names, folder, is_top }
    }

    /// From its URL, in any spelling.
    pub fn name_of_remote(url: &str) -> String {
        remote_id(url)
    }

    /// That which a session ran in.
    pub fn name_for(record: &Record) -> Option<String> {
        let folder = || record.git.root.as_ref().or(record.cwd_resolved.as_ref());
        record.git.remote.clone().or_else(|| Some(Self::of(folder()?.as_ref()).names.remove(0)))
    }

    /// Whether a session ran in this folder, or if that is the top, anywhere in the repository.
    pub fn has(&self, record: &Record) -> bool {
        let is_named = |name: &String| self.names.contains(name);
        match (self.is_top, &record.git.root) {
            (true, _) if is_named(&record.project.id) || record.git.remote.iter().any(is_named) => true,
            (true, Some(_)) => Self::name_for(record).iter().any(is_named),
            _ => record.cwds().any(|cwd| Path::new(cwd).starts_with(&self.folder)),
        }
    }
}
