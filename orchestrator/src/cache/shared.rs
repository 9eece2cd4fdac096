//! A team's cache, in a folder or on S3. It only ever saves work: when it fails, that is a warning and a miss.
//!
//! It holds `v1/objects/DIGEST`, and records that list the objects which they need. A record is written last.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, Error, ObjectStore, ObjectStoreExt, RetryConfig};
use retro_store::{At, Digest, Store};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

const FORMAT_FOLDER: &str = "v1";
const AT_ONCE: usize = 8;
const LARGEST_RECORD: u64 = 256 << 20;
/// How long a cache that failed is left alone.
const REST: Duration = Duration::from_mins(5);
/// With none of these, requests are unsigned: the machine's metadata service is not asked unbidden.
const CREDENTIAL_SOURCES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

pub enum Location {
    Folder(PathBuf),
    /// With the `AWS_` variables.
    S3 {
        bucket: String,
        prefix: String,
        variables: BTreeMap<String, String>,
    },
}

pub struct Access {
    pub may_read: bool,
    pub may_write: bool,
    /// The kinds of private jobs that the user has chosen to share.
    pub private_kinds: BTreeSet<String>,
}

/// Clones share it.
#[derive(Clone)]
pub struct SharedCache(Arc<Inner>);

struct Inner {
    name: String,
    remote: Arc<dyn ObjectStore>,
    prefix: Path,
    access: Access,
    health: Mutex<Health>,
    uploads: TaskTracker,
    upload_slots: Semaphore,
}

#[derive(Default)]
struct Health {
    failed_at: Option<Instant>,
    refuses_writes: bool,
    /// These are written again, although they are there.
    damaged: BTreeSet<String>,
    sent: BTreeMap<Digest, Arc<tokio::sync::Mutex<bool>>>,
    warnings: Vec<String>,
}

impl SharedCache {
    pub fn open(location: Location, access: Access) -> Result<Self> {
        let mut health = Health::default();
        let (name, remote, prefix): (_, Arc<dyn ObjectStore>, _) = match location {
            Location::Folder(folder) => {
                let name = folder.display().to_string();
                if !access.may_write && !folder.is_dir() {
                    health
                        .warnings
                        .push(format!("the shared cache {name} is not there, so the run goes on without it"));
                }
                let folder = folder.canonicalize().unwrap_or(folder);
                (name, Arc::new(LocalFileSystem::new()), Path::from_absolute_path(folder)?)
            }
            Location::S3 { bucket, prefix, variables } => {
                (format!("s3://{bucket}/{prefix}"), Arc::new(s3(&bucket, &variables).build()?), Path::from(prefix))
            }
        };
        let (health, uploads, upload_slots) = (Mutex::new(health), TaskTracker::new(), Semaphore::new(AT_ONCE));
        Ok(Self(Arc::new(Inner { name, remote, prefix, access, health, uploads, upload_slots })))
    }

    pub fn access(&self) -> &Access {
        &self.0.access
    }

    /// A record.
    pub async fn get(&self, name: &str) -> Option<Vec<u8>> {
        if !self.access().may_read || self.is_resting() {
            return None;
        }
        let get = async {
            let found = self.0.remote.get(&self.path(name)).await?;
            if found.meta.size > LARGEST_RECORD { Ok(Vec::new()) } else { found.bytes().await.map(Vec::from) }
        };
        get.await.inspect_err(|error| self.suffer(error)).ok()
    }

    /// Returns whether `store` has all of `objects` now.
    pub async fn download(&self, store: &Store, objects: &[Digest]) -> Result<bool> {
        let missing = Vec::from_iter(objects.iter().copied().filter(|digest| !store.has(*digest)));
        let downloads = stream::iter(missing).map(|digest| self.download_one(store, digest));
        downloads.buffer_unordered(AT_ONCE).try_all(async |arrived| arrived).await
    }

    /// Uploads a record and its objects in the background. One that is there is replaced only by a `new` one.
    pub fn publish(&self, store: &Store, name: String, record: Vec<u8>, objects: Vec<Digest>, new: bool) {
        let (cache, store) = (self.clone(), store.clone());
        self.0.uploads.spawn(async move {
            let _slot = cache.0.upload_slots.acquire().await;
            if !cache.access().may_write || cache.is_resting() || cache.health().refuses_writes {
                return;
            }
            let Err(error) = cache.upload(&store, &name, record, &objects, new).await else { return };
            match error.downcast_ref() {
                Some(Error::PermissionDenied { .. } | Error::Unauthenticated { .. }) => {
                    let (mut health, name) = (cache.health(), &cache.0.name);
                    if !std::mem::replace(&mut health.refuses_writes, true) {
                        health.warnings.push(format!("the shared cache {name} refuses writes, so nothing is uploaded"));
                    }
                }
                Some(error) => cache.suffer(error),
                None => cache.health().warnings.push(format!("cannot upload {name}: {error}")),
            }
        });
    }

    /// Takes note of a file that does not match its digest.
    pub fn distrust(&self, name: &str) {
        let mut health = self.health();
        if health.damaged.insert(name.into()) {
            health.warnings.push(format!("{name} in the shared cache {} is damaged, and is not used", self.0.name));
        }
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.health().warnings)
    }

    /// Waits for the uploads.
    pub(crate) async fn settle(&self) {
        self.0.uploads.close();
        self.0.uploads.wait().await;
    }

    async fn download_one(&self, store: &Store, digest: Digest) -> Result<bool> {
        let (name, mut incoming) = (format!("objects/{digest}"), store.incoming()?);
        let found = self.0.remote.get(&self.path(&name)).await;
        let mut chunks = stream::iter([found.map(|found| found.into_stream())]).try_flatten();
        while let Some(chunk) = chunks.next().await {
            let Ok(chunk) = chunk.inspect_err(|error| self.suffer(error)) else { return Ok(false) };
            incoming.write_all(&chunk).at(store.root())?;
        }
        if incoming.digest() != digest {
            self.distrust(&name);
            return Ok(false);
        }
        Ok(incoming.finish().map(|_| true)?)
    }

    async fn upload(&self, store: &Store, name: &str, record: Vec<u8>, objects: &[Digest], new: bool) -> Result<()> {
        if !new && self.has(name).await? {
            return Ok(());
        }
        for digest in objects {
            let name = format!("objects/{digest}");
            // Many records can need one large object.
            let turn = self.health().sent.entry(*digest).or_default().clone();
            let mut is_sent = turn.lock().await;
            if *is_sent || self.has(&name).await? {
                *is_sent = true;
                continue;
            }
            let (mut object, mut chunk) = (store.outgoing(*digest)?, vec![0; 1 << 20]);
            let mut writer = BufWriter::new(self.0.remote.clone(), self.path(&name));
            while let length @ 1.. = object.read(&mut chunk)? {
                writer.put(chunk[..length].to_vec().into()).await?;
            }
            writer
                .shutdown()
                .await
                .map_err(|error| error.downcast::<Error>().map_or_else(anyhow::Error::new, Into::into))?;
            *is_sent = true;
        }
        self.0.remote.put(&self.path(name), record.into()).await.map(drop).context("cannot write")
    }

    async fn has(&self, name: &str) -> Result<bool, Error> {
        match self.0.remote.head(&self.path(name)).await {
            // A key that may only write is not told what is there.
            Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) => Ok(false),
            found => found.map(|_| !self.health().damaged.contains(name)),
        }
    }

    fn suffer(&self, error: &Error) {
        if matches!(error, Error::NotFound { .. }) && !error.to_string().contains("NoSuchBucket") || self.is_resting() {
            return;
        }
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let (mut health, cause) = (self.health(), Vec::from_iter(cause.split_whitespace()).join(" "));
        health.failed_at = Some(Instant::now());
        health
            .warnings
            .push(format!("the shared cache {} failed, so the run goes on without it: {cause:.300}", self.0.name));
    }

    /// Whether it has failed lately, so that a miss says nothing of what it holds.
    pub fn is_resting(&self) -> bool {
        self.health().failed_at.is_some_and(|at| at.elapsed() < REST)
    }

    fn path(&self, name: &str) -> Path {
        self.0.prefix.parts().chain([FORMAT_FOLDER].into_iter().chain(name.split('/')).map(Into::into)).collect()
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.0.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn s3(bucket: &str, variables: &BTreeMap<String, String>) -> AmazonS3Builder {
    let client = ClientOptions::new()
        .with_connect_timeout(Duration::from_secs(5))
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(20))
        // Only an endpoint that the user wrote can have that scheme.
        .with_allow_http(true);
    let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
    let is_anonymous = !CREDENTIAL_SOURCES.iter().any(|name| variables.contains_key(*name));
    let configure = |builder: AmazonS3Builder, (name, value): (&String, &String)| {
        name.to_lowercase().parse::<AmazonS3ConfigKey>().into_iter().fold(builder, |it, key| it.with_config(key, value))
    };
    variables.iter().fold(builder.with_skip_signature(is_anonymous), configure).with_bucket_name(bucket)
}
