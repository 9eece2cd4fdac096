//! An agent's workspace. Its `.git` folder is made from the base's files, not cut down from a
//! clone, so there is nothing newer in it to find.

use std::fs;

use anyhow::Result;
use git2::{Index, IndexEntry, IndexTime, ObjectFormat, ObjectType, Oid};
use retro_containers::{Files, WORKSPACE};
use retro_store::{At, Changes, Store};

use super::Snapshot;
use super::objects::{Leaf, format_of, write_blobs, write_trees};

const IDENTITY: (&str, &str) = ("agent", "agent@sandbox.invalid");

/// A workspace that is a clean, shallow repository whose one commit is `base`.
pub fn checkout(store: &Store, base: &Snapshot) -> Result<Files> {
    checkout_with(store, base, &Changes::default())
}

/// As if `base` had been committed with `changes`.
pub fn checkout_with(store: &Store, base: &Snapshot, changes: &Changes) -> Result<Files> {
    let tree = base.tree.load(store)?.with(changes);
    let mut files = Files::workspace(&tree, |_| false);
    let format = format_of(&base.sha);
    let mut add = |name: &str, content: Vec<u8>| files.add_bytes(format!("{WORKSPACE}/.git/{name}"), content);
    let write = &mut |kind: ObjectType, content: &[u8]| {
        let id = Oid::hash_object_ext(kind, content, format)?;
        let (hex, object) = (id.to_string(), [format!("{kind} {}\0", content.len()).as_bytes(), content].concat());
        add(&format!("objects/{}/{}", &hex[..2], &hex[2..]), miniz_oxide::deflate::compress_to_vec_zlib(&object, 0));
        Ok(id)
    };

    let leaves = write_blobs(store, tree.iter(), write)?;
    let git_tree = write_trees(&leaves, write)?.to_string();
    let (name, email) = IDENTITY;
    let commit = if git_tree == base.git_tree {
        store.get(base.commit)?
    } else {
        // The snapshot has filled in a submodule or an LFS file, or left out a name, so the real commit does not fit.
        format!("tree {git_tree}\nauthor {name} <{email}> 0 +0000\ncommitter {name} <{email}> 0 +0000\n\nBase\n").into()
    };
    let head = format!("{}\n", write(ObjectType::Commit, &commit)?);

    let extension = match format {
        ObjectFormat::Sha1 => "repositoryformatversion = 0",
        _ => "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256",
    };
    add("config", format!("[core]\n{extension}\n[user]\nname = {name}\nemail = {email}\n").into());
    add("HEAD", "ref: refs/heads/main\n".into());
    add("refs/heads/main", head.clone().into());
    add("shallow", head.into());
    add("index", index(store, &leaves, format)?);
    Ok(files)
}

fn index(store: &Store, leaves: &[Leaf], format: ObjectFormat) -> Result<Vec<u8>> {
    let scratch = store.scratch()?;
    let path = scratch.path().join("index");
    let mut index = Index::open_ext(&path, format)?;
    for leaf in leaves {
        // libgit2 refuses a few names that git takes. Such a file shows as untracked.
        let _ = index.add(&IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: leaf.mode,
            uid: 0,
            gid: 0,
            file_size: leaf.size as u32,
            id: leaf.id,
            flags: 0,
            flags_extended: 0,
            path: leaf.path.into(),
        });
    }
    index.write()?;
    Ok(fs::read(&path).at(&path)?)
}
