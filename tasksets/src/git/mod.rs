//! All use of libgit2. A user's repository is only ever read.

mod branches;
mod changes;
mod checkout;
mod history;
mod objects;
mod patch;
mod snapshot;

use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Result, anyhow, bail};
use git2::{ErrorCode, Index};
use retro_store::Digest;
use serde::{Deserialize, Serialize};

pub use branches::Branches;
pub use changes::{Changed, changed_since, paths_in};
pub use checkout::{checkout, checkout_with};
pub use history::{Commit, History, earliest_date};
pub(crate) use patch::apply;
pub use patch::{patch, patch_of};
pub use snapshot::{Snapshot, Snapshots};

/// A repository as it stands now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repo {
    pub root: PathBuf,
    /// `owner_repo` from the origin's URL, or else the folder's name.
    pub name: String,
    /// The same for all clones of one origin.
    pub id: String,
    pub branch: Option<String>,
    pub head: String,
    /// Covers where a shallow clone is cut off, which can change while `head` does not.
    pub cut_off: Option<Digest>,
}

impl Repo {
    /// The repository that `path` is in.
    pub fn discover(path: &Path) -> Result<Self> {
        trust_object_ids();
        let repository = git2::Repository::discover(path).map_err(cannot_open(path))?;
        let root: PathBuf = repository.workdir().unwrap_or(repository.path()).components().collect();
        let Some(location) = root.to_str() else {
            bail!("the path {} is not UTF-8\nhint: clone the repository to a folder whose name is", root.display());
        };
        let head = match repository.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => {
                bail!("{location} has no commits\nhint: check out a branch that has some, or name another repository")
            }
            head => head.map_err(cannot_read(&root))?,
        };
        let origin = repository.find_remote("origin").ok().and_then(|it| it.url().ok().map(without_credentials));
        let remote = origin.as_deref().filter(|url| url.contains(':') && !url.starts_with("file:"));
        let name = match remote.map(|url| url.rsplit(['/', ':']).collect::<Vec<_>>()).as_deref() {
            Some([repo, owner, ..]) => format!("{owner}_{repo}"),
            _ => folder_name(&root),
        };
        Ok(Self {
            name: as_id(&name),
            id: format!("sha256:{}", Digest::of(origin.as_deref().unwrap_or(location))),
            branch: head.shorthand().ok().filter(|_| head.is_branch()).map(str::to_owned),
            head: head.peel_to_commit().map_err(cannot_read(&root))?.id().to_string(),
            cut_off: std::fs::read(repository.commondir().join("shallow")).ok().map(Digest::of),
            root,
        })
    }

    /// The folder's name, fit to name a taskset.
    pub fn folder_name(&self) -> String {
        as_id(&folder_name(&self.root))
    }
}

fn folder_name(root: &Path) -> String {
    root.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".git").to_owned()
}

fn as_id(name: &str) -> String {
    let id: String =
        name.chars().take(64).map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '-' }).collect();
    Some(id.trim_start_matches(['.', '-'])).filter(|id| !id.is_empty()).unwrap_or("repo").to_owned()
}

/// A remote's URL without its user, password and `.git`.
pub fn without_credentials(url: &str) -> String {
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let host = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}{}", &rest[host..])
}

/// Git does not hash what it reads either, and that would be much of a scan's time. Inflating checks a sum.
#[expect(unsafe_code)]
fn trust_object_ids() {
    static ONCE: Once = Once::new();
    // SAFETY: every use of a repository's objects starts with this call, so no other thread reads the option yet.
    ONCE.call_once(|| unsafe { git2::opts::strict_hash_verification(false) });
}

fn open(root: &Path) -> Result<git2::Repository> {
    trust_object_ids();
    let repository = git2::Repository::open(root).map_err(cannot_open(root))?;
    // Diffs consult the index for attributes, and libgit2 cannot read a sparse or split one.
    repository.set_index(&mut Index::new_ext(repository.object_format())?)?;
    Ok(repository)
}

fn cannot_open(path: &Path) -> impl FnOnce(git2::Error) -> anyhow::Error {
    move |error| {
        let shown = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let shown = shown.display();
        match error.code() {
            _ if !path.exists() => anyhow!("{shown} does not exist\nhint: name the folder of a git repository"),
            ErrorCode::NotFound => anyhow!("{shown} is not in a git repository\nhint: name the folder of one"),
            ErrorCode::Owner => anyhow!(
                "the repository {shown} belongs to another user\n\
                 hint: if you trust it, add it to git's safe.directory setting"
            ),
            _ => cannot_read(path)(error),
        }
    }
}

fn cannot_read(root: &Path) -> impl FnOnce(git2::Error) -> anyhow::Error {
    move |error| {
        anyhow!(
            "cannot read the repository {}: {}\nhint: check it with `git fsck`, or use a fresh, full clone",
            root.display(),
            error.message()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_loses_its_credentials() {
        assert_eq!(without_credentials("https://me:p@ss@example.com/a/b.git/"), "https://example.com/a/b");
        assert_eq!(without_credentials("git@example.com:a/b.git"), "example.com:a/b");
        assert_eq!(without_credentials("/srv/a@b/c"), "/srv/a@b/c");
    }
}
