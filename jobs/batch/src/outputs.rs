//! What a command made, and putting that back.
//!
//! Nothing of the user's is removed or taken over. So what a command found among its outputs and left alone is
//! noted but never stored, and a result stands only for outputs that have gained nothing since.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use retro_store::{At, Digest, Object, Store};
use retro_tasksets::{count, some_of};
use serde::{Deserialize, Serialize};

use crate::files::{self, Form, Listing, Stamp, ancestors};

/// The files and folders that a step declares.
#[derive(Clone, Default, Serialize)]
pub struct Outputs(pub Vec<String>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Made {
    written: BTreeMap<String, Item>,
    untouched: BTreeMap<String, Item>,
    /// Of a command with no outputs, so that what needs it runs whenever it does.
    ran_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Item {
    form: Form,
    permissions: u32,
    digest: Digest,
}

impl Outputs {
    pub fn hold(&self, path: &str) -> bool {
        ancestors(path).any(|path| self.0.iter().any(|output| output == path))
    }

    /// What is there now.
    pub fn present(&self) -> Listing {
        self.0.iter().filter_map(|output| files::walk(output, false).ok()).flatten().collect()
    }

    /// `before` is what was there when the command started.
    pub(crate) fn collect(&self, store: &Store, before: &Listing) -> Result<Made> {
        let mut made = Made {
            written: BTreeMap::new(),
            untouched: BTreeMap::new(),
            ran_at: self.0.is_empty().then(Timestamp::now),
        };
        for output in &self.0 {
            let listing = files::walk(output, false).map_err(|error| {
                anyhow!("the command did not make its output {output}: {error}\nhint: correct the command, or the step's outputs")
            })?;
            ensure!(
                listing[output].form != Form::Link,
                "the output {output} is a link\nhint: name what it leads to, or the folder that it is in"
            );
            for (path, stamp @ Stamp { form, permissions, .. }) in listing {
                if form != Form::Folder && before.get(&path) == Some(&stamp) {
                    made.untouched.insert(path.clone(), Item { form, permissions, digest: files::hash(&path, form)? });
                } else {
                    made.written.insert(path.clone(), Item { form, permissions, digest: keep(store, &path, stamp)? });
                }
            }
        }
        Ok(made)
    }

    /// Whether `made` can be put back. It may have come from the shared cache, and must write nowhere else.
    pub(crate) fn can_take(&self, made: &Made) -> bool {
        let is_in_its_folder = |path: &str| {
            let (parent, name) = path.rsplit_once('/').unwrap_or_default();
            !["", ".", ".."].contains(&name) && made.written.get(parent).is_some_and(|it| it.form == Form::Folder)
        };
        let form_of = |path| made.written.get(path).or(made.untouched.get(path)).map(|item| item.form);
        made.written
            .iter()
            .all(|(path, item)| self.0.contains(path) && item.form != Form::Link || is_in_its_folder(path))
            && self.present().iter().all(|(path, stamp)| form_of(path) == Some(stamp.form))
            && made.untouched.iter().all(|(path, item)| item.is_at(path))
    }
}

fn keep(store: &Store, path: &str, Stamp { form, size, .. }: Stamp) -> Result<Digest> {
    const SMALL: u64 = 1 << 20;
    let mut content = files::content(path, form)
        .map_err(|error| anyhow!("cannot read the output {path}: {error}\nhint: check its permissions"))?;
    if size < SMALL {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes).at(path)?;
        return Ok(store.put(&bytes)?);
    }
    let mut object = store.incoming()?;
    io::copy(&mut content, &mut object).at(store.root())?;
    Ok(object.finish()?)
}

impl Item {
    fn is_at(&self, path: &str) -> bool {
        let stamp = fs::symlink_metadata(path).ok().as_ref().and_then(Stamp::of);
        let is_alike = |stamp: Stamp| stamp.form == self.form && stamp.permissions & 0o100 == self.permissions & 0o100;
        stamp.is_some_and(is_alike) && files::hash(path, self.form).is_ok_and(|digest| digest == self.digest)
    }
}

impl Made {
    /// Puts back what is missing or has changed. A folder comes before what is in it.
    pub fn restore(&self, store: &Store) -> Result<()> {
        let mut stale = self.written.iter().filter(|(path, item)| !item.is_at(path));
        stale.try_for_each(|(path, item)| files::put(path, item.form, item.permissions, store.outgoing(item.digest)?))
    }

    pub fn is_in_place(&self) -> bool {
        self.written.iter().all(|(path, item)| item.is_at(path))
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.written.iter().filter(|(_, item)| item.form != Form::Folder).map(|(path, _)| path)
    }

    pub fn objects(&self) -> Vec<Object> {
        self.written.values().map(|item| Object::Blob(item.digest)).collect()
    }

    /// The outputs that were there before, and that the command did not write.
    pub fn untouched(&self) -> Option<String> {
        (!self.untouched.is_empty()).then(|| some_of(self.untouched.keys()))
    }

    pub fn summary(&self) -> String {
        match self.files().count() {
            0 => "ran".into(),
            files => format!("ran, and made {}", count(files, "file")),
        }
    }
}
