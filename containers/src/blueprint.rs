use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Image;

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
