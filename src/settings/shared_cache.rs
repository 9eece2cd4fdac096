//! `[shared_cache]`, and the variables that override it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use retro_orchestrator::cache::{Access, Location, SharedCache};
use serde::Deserialize;

use super::{Folders, host};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Sharing {
    url: Option<String>,
    read: Option<bool>,
    write: bool,
    include: BTreeSet<String>,
    endpoint: Option<String>,
    region: Option<String>,
}

impl Sharing {
    pub fn open(&self) -> Result<Option<SharedCache>> {
        let host = host();
        let (may_read, may_write) = match host.variable("RETRO_SHARED_CACHE_ACCESS").map(str::to_lowercase).as_deref() {
            None => (self.read.unwrap_or(true), self.write),
            Some("none") => (false, false),
            Some("read") => (true, false),
            Some("write") => (false, true),
            Some("read-write") => (true, true),
            Some(other) => {
                bail!("RETRO_SHARED_CACHE_ACCESS is {other}\nhint: set it to read, write, read-write or none")
            }
        };
        let given = host.variable("RETRO_SHARED_CACHE");
        let Some(url) = given.or(self.url.as_deref()).filter(|_| may_read || may_write) else { return Ok(None) };
        let location = match url.split_once("://") {
            Some(("s3", rest)) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let ours = [("AWS_ENDPOINT", &self.endpoint), ("AWS_DEFAULT_REGION", &self.region)];
                let ours = ours.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)));
                let theirs =
                    host.0.clone().into_iter().filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
                Location::S3 { bucket: bucket.into(), prefix: prefix.into(), variables: ours.chain(theirs).collect() }
            }
            Some(("file", folder)) => Location::Folder(folder.into()),
            Some((scheme, _)) => {
                bail!("the shared cache cannot be at {scheme}://\nhint: name a folder, or s3://BUCKET/PREFIX")
            }
            None if given.is_some() => Location::Folder(std::path::absolute(url)?),
            None => Location::Folder(Folders::find()?.named_in_config(PathBuf::from(url))),
        };
        let access = Access { may_read, may_write, private_kinds: self.include.clone() };
        let opened = SharedCache::open(location, access)
            .map_err(|error| anyhow::anyhow!("{error}\nhint: check its settings and the AWS_ variables"));
        opened.map(Some).with_context(|| format!("cannot use the shared cache {url}"))
    }
}
