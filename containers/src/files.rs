//! What is laid out in a sandbox.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Result;
use retro_store::{Digest, Entry, Folder, Kind, Store, Tree};

use crate::protocol::{Bytes, File, FileKind, MAX_FILE, Request};
use crate::{Blueprint, WORKSPACE, Wrecked};

/// Files for a sandbox, by absolute path below [`crate::ROOT`].
#[derive(Clone, Default)]
pub struct Files {
    /// Each with whether it is locked against commands.
    entries: BTreeMap<String, (Entry, bool)>,
    /// Contents that are not in the store.
    unstored: HashMap<Digest, Vec<u8>>,
}

impl Files {
    /// `tree` as the workspace. Commands cannot change the paths that are `locked`.
    pub fn workspace(tree: &Tree, locked: impl Fn(&str) -> bool) -> Self {
        let entries = tree.iter().map(|(path, entry)| (format!("{WORKSPACE}/{path}"), (entry, locked(path))));
        Self { entries: entries.collect(), unstored: HashMap::new() }
    }

    pub fn add(&mut self, path: String, entry: Entry) {
        self.entries.insert(path, (entry, false));
    }

    pub fn add_tree(&mut self, folder: &str, tree: &Tree, locked: bool) {
        self.entries.extend(tree.iter().map(|(path, entry)| (format!("{folder}/{path}"), (entry, locked))));
    }

    pub fn add_bytes(&mut self, path: String, content: Vec<u8>) {
        let digest = self.hold(content);
        self.add(path, Entry::file(digest));
    }

    /// Adds to the end of the plain file at `path`, if there is one.
    pub fn append(&mut self, store: &Store, path: &str, more: &str) -> Result<()> {
        let Some(&(entry, locked)) = self.entries.get(path).filter(|(it, _)| it.kind != Kind::Symlink) else {
            return Ok(());
        };
        let digest = self.hold([&*self.content(store, entry.digest)?, more.as_bytes()].concat());
        self.entries.insert(path.into(), (Entry { digest, ..entry }, locked));
        Ok(())
    }

    /// Equal files share a build cache.
    pub fn digest(&self) -> Digest {
        let listing =
            self.entries.iter().flat_map(|(path, (entry, _))| [path.as_bytes(), b"\0", entry.digest.as_bytes()]);
        Digest::of(Vec::from_iter(listing).concat())
    }

    /// With those links of `blueprint` that every fresh tree gets.
    pub fn with_links(mut self, blueprint: &Blueprint) -> Self {
        blueprint.fresh_links().for_each(|(path, target)| self.offer_link(path, target));
        self
    }

    /// Takes the workspace's files out, and returns a workspace that has them in `folder`.
    pub fn take_workspace_into(&mut self, folder: &str) -> Self {
        let taken = self.entries.extract_if(.., |path, _| Path::new(path).starts_with(WORKSPACE));
        let moved = taken.map(|(path, it)| (format!("{WORKSPACE}/{folder}{}", &path[WORKSPACE.len()..]), it));
        Self { entries: moved.collect(), unstored: self.unstored.clone() }
    }

    pub fn extend(&mut self, more: Self) {
        self.entries.extend(more.entries);
        self.unstored.extend(more.unstored);
    }

    /// What lies in `folder`. Some of it may not be stored.
    pub fn tree_in(&self, folder: &str) -> Tree {
        let prefix = format!("{folder}/");
        self.entries.iter().filter_map(|(path, (entry, _))| Some((path.strip_prefix(&prefix)?, *entry))).collect()
    }

    /// Writes the workspace to a folder of the host.
    pub fn write_to(&self, store: &Store, path: &Path) -> Result<()> {
        let mut folder = Folder::default();
        for (name, entry) in self.tree_in(WORKSPACE).iter() {
            folder = match self.unstored.get(&entry.digest) {
                Some(content) if entry.kind == Kind::File => folder.text(name, content.clone()),
                Some(content) => folder.entry(name, Entry { digest: store.put(content)?, ..entry }),
                None => folder.entry(name, entry),
            };
        }
        Ok(folder.publish(store, path)?)
    }

    /// Adds a link, unless a file is in its way.
    fn offer_link(&mut self, path: &str, target: &str) {
        let mut above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        // '0' is the character after '/'.
        let is_taken = self.entries.range(format!("{path}/")..format!("{path}0")).next().is_some();
        if !is_taken && !above.any(|it| self.entries.contains_key(it)) {
            let digest = self.hold(target.into());
            self.add(path.into(), Entry { kind: Kind::Symlink, digest });
        }
    }

    fn hold(&mut self, content: Vec<u8>) -> Digest {
        let digest = Digest::of(&content);
        self.unstored.insert(digest, content);
        digest
    }

    fn content(&self, store: &Store, digest: Digest) -> Result<Vec<u8>> {
        Ok(self.unstored.get(&digest).cloned().map_or_else(|| store.get(digest), Ok)?)
    }
}

/// The guest's number for each content that it has been sent.
#[derive(Default)]
pub(crate) struct Sent(HashMap<Digest, u64>);

impl Sent {
    /// The requests that lay `files` out. A content is sent only once, and read only when it is its turn.
    pub fn lay<'a>(
        &'a mut self,
        store: &'a Store,
        files: &'a Files,
        folders: &[&str],
    ) -> impl Iterator<Item = Result<Request>> + use<'a> {
        let (mut unsent, mut list) = (Vec::new(), Vec::with_capacity(files.entries.len()));
        for (path, &(entry, locked)) in &files.entries {
            let next = self.0.len() as u64;
            let blob = *self.0.entry(entry.digest).or_insert(next);
            unsent.extend((blob == next).then_some((path, entry.digest)));
            let kind = match entry.kind {
                Kind::File => FileKind::Plain,
                Kind::Executable => FileKind::Executable,
                Kind::Symlink => FileKind::Symlink,
            };
            list.push(File { path: path.clone(), kind, blob, locked });
        }
        let blob = |(path, digest)| match files.content(store, digest)? {
            content if content.len() > MAX_FILE => {
                Err(Wrecked(format!("{path} is larger than {} MiB", MAX_FILE >> 20)).into())
            }
            content => Ok(Request::Blob { content: Bytes(content) }),
        };
        let (name, folders) = (files.digest().to_string(), folders.iter().map(|it| (*it).into()).collect());
        unsent.into_iter().map(blob).chain([Ok(Request::Lay { name, folders, files: list })])
    }
}
