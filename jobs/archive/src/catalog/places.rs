//! What the file system says of a working folder. It is remembered, as folders go away.

use std::fs;
use std::path::{Path, PathBuf};

use retro_tasksets::git::without_credentials;
use serde::{Deserialize, Serialize};

use super::rules::is_tag;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub resolved: Option<String>,
    /// Of the main work tree.
    pub root: Option<String>,
    /// A linked one.
    pub worktree: Option<String>,
    pub remote_url: Option<String>,
    /// The nearest `.retroignore`, with its tags.
    pub dotfile: Option<(String, Vec<String>)>,
}

impl Place {
    /// No git is run: this is asked of every working folder at every command.
    pub fn of(cwd: &str, remembered: Option<&Self>) -> Self {
        let cwd = Path::new(cwd);
        let resolved = Some(cwd).filter(|cwd| cwd.is_absolute()).and_then(|cwd| cwd.canonicalize().ok());
        if let (None, Some(remembered @ Self { resolved: Some(_), .. })) = (&resolved, remembered) {
            return remembered.clone();
        }
        let mut folders = resolved.as_deref().unwrap_or(cwd).ancestors().filter(|folder| folder.is_absolute());
        let dotfile = folders.clone().find_map(|folder| dotfile(&folder.join(".retroignore")));
        Self {
            resolved: resolved.as_deref().map(text),
            dotfile,
            ..folders.find_map(Self::work_tree).unwrap_or_default()
        }
    }

    fn work_tree(folder: &Path) -> Option<Self> {
        let mut git = folder.join(".git");
        if git.metadata().ok()?.is_file() {
            git = folder.join(fs::read_to_string(&git).ok()?.strip_prefix("gitdir:")?.trim());
        }
        let common =
            fs::read_to_string(git.join("commondir")).ok().and_then(|it| git.join(it.trim()).canonicalize().ok());
        let main = |common: &PathBuf| text(common.parent().filter(|_| common.ends_with(".git")).unwrap_or(common));
        let config = fs::read(common.as_ref().unwrap_or(&git).join("config")).ok()?;
        Some(Self {
            root: Some(common.as_ref().map_or(text(folder), main)),
            worktree: common.map(|_| text(folder)),
            remote_url: remote_url(&String::from_utf8_lossy(&config)).map(without_credentials),
            ..Self::default()
        })
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// That of `origin`, or else the first.
fn remote_url(config: &str) -> Option<&str> {
    let (mut section, mut urls) = ("", Vec::new());
    for line in config.lines().map(str::trim) {
        match line.split_once('=') {
            _ if line.starts_with('[') => section = line,
            Some((key, url)) if section.starts_with("[remote ") && key.trim().eq_ignore_ascii_case("url") => {
                urls.push((section != "[remote \"origin\"]", url.trim().trim_matches('"')));
            }
            _ => {}
        }
    }
    urls.into_iter().min_by_key(|(is_other, _)| *is_other).map(|(_, url)| url)
}

/// `host/owner/repo`, whatever the transport.
pub(super) fn remote_id(url: &str) -> String {
    let url = without_credentials(url.trim()).to_lowercase();
    match url.split_once("://").map(|(_, rest)| rest.split_once('/').unwrap_or((rest, ""))) {
        Some((host, path)) => format!("{}/{path}", host.split(':').next().unwrap_or(host)),
        None => url.replacen(":/", ":", 1).replacen(':', "/", 1),
    }
}

/// One that cannot be read still means `ignore`.
fn dotfile(path: &Path) -> Option<(String, Vec<String>)> {
    let content = path.is_file().then(|| fs::read(path).unwrap_or_default())?;
    let content = String::from_utf8_lossy(&content);
    let words = content.trim_start_matches('\u{feff}').split(['\n', '\r']).filter_map(|line| line.split('#').next());
    let tags = Vec::from_iter(words.map(str::trim).filter(|tag| is_tag(tag)).map(str::to_lowercase));
    Some((text(path), if tags.is_empty() { vec!["ignore".into()] } else { tags }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_remote_is_one() {
        for url in ["git@Example.com:Acme/W.git", "ssh://git@example.com:22/acme/w", "https://a:b@example.com/acme/w/"]
        {
            assert_eq!(super::remote_id(url), "example.com/acme/w");
        }
    }
}
