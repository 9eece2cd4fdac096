use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Image, ROOT};

/// Stands for [`ROOT`] where only `/tmp` can be written to. It is as long, so that outputs keep their shape.
pub const MOVED_ROOT: &str = "/tmp/sbx";

/// All that decides what a sandbox is like.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blueprint {
    pub image: Image,
    pub limits: Limits,
    pub mask: Mask,
    /// For every command, over the image's own variables.
    pub env: BTreeMap<String, String>,
    /// Symbolic links with their targets, by absolute path.
    pub links: BTreeMap<String, String>,
    /// Commands that make a fresh tree ready.
    pub setup: Vec<Vec<String>>,
}

impl Blueprint {
    pub fn plain(image: Image, limits: Limits) -> Self {
        let (mask, env, links, setup) = Default::default();
        Self { image, limits, mask, env, links, setup }
    }

    /// Those that are made with each tree, rather than once.
    pub fn fresh_links(&self) -> impl Iterator<Item = (&String, &String)> {
        self.links.iter().filter(|(path, _)| Path::new(path).starts_with(ROOT))
    }

    pub(crate) fn without_fresh_links(&self) -> Self {
        let mut blueprint = self.clone();
        blueprint.links.retain(|path, _| !Path::new(path).starts_with(ROOT));
        blueprint
    }

    /// The image's side of it, for a tree below [`MOVED_ROOT`]. Whoever lays that out adds the variables and setup.
    pub fn moved(&self) -> Self {
        let Self { image, limits, mut mask, mut links, .. } = self.without_fresh_links();
        mask.rewrite.values_mut().chain(links.values_mut()).for_each(|text| *text = moved(text));
        Self { mask, links, ..Self::plain(image, limits) }
    }
}

pub fn moved(text: &str) -> String {
    text.replace(&format!("{ROOT}/"), &format!("{MOVED_ROOT}/"))
}

pub(crate) fn moved_back(mut bytes: Vec<u8>) -> Vec<u8> {
    for start in Vec::from_iter(memchr::memmem::find_iter(&bytes, MOVED_ROOT)) {
        bytes[start..start + ROOT.len()].copy_from_slice(ROOT.as_bytes());
    }
    bytes
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub cpus: u32,
    /// Files count against it too: half of it is for the workspace and a quarter for `/tmp`.
    pub memory_mb: u32,
    pub processes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { cpus: 2, memory_mb: 4096, processes: 1024 }
    }
}

/// The parts of an image that commands must not see.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mask {
    pub hide: BTreeSet<String>,
    /// New contents, by path.
    pub rewrite: BTreeMap<String, String>,
}
