//! Keeps a copy of each image that a build made, in the archive and in the shared cache.
//!
//! An image's id is in the key of every attempt on it, so building it again would pay for them all again.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use futures_util::future::BoxFuture;
use retro_containers::{Copies, Engine, ImageCopy};
use retro_orchestrator::cache::SharedCache;
use retro_orchestrator::{Cost, Event, Job, Plan, Spec, blocking};
use retro_store::{Digest, Object, Store};
use serde::{Deserialize, Serialize};

use crate::IN_CONTAINER;

const FORMAT: u32 = 1;
const FOLDER: &str = "images";

#[derive(Clone)]
pub struct Vault {
    pub store: Store,
    pub shared: Option<SharedCache>,
}

/// `store/images/ID.json`.
#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    #[serde(flatten)]
    copy: ImageCopy,
}

impl Vault {
    pub(crate) fn of(plan: &Plan) -> Self {
        Self { store: plan.store().clone(), shared: plan.shared_cache().cloned() }
    }

    /// Nothing large is fetched until a job needs the image. While the shared cache is down it is taken to have the
    /// copy: to build the image again would repeat every attempt that came from there.
    pub(crate) async fn can_restore(&self, image_id: &str) -> bool {
        let is_shared = async || self.remote(image_id).await.is_some() || self.is_shared_cache_down();
        self.local(image_id).is_some() || !self.bad_copy_mark(image_id).exists() && is_shared().await
    }

    /// Each record's file, with its copy.
    pub fn records(store: &Store) -> Vec<(PathBuf, ImageCopy)> {
        let files = fs::read_dir(store.root().join("store").join(FOLDER)).into_iter().flatten().flatten();
        files.filter_map(|file| Some((file.path(), parse(&fs::read(file.path()).ok()?)?))).collect()
    }

    fn is_shared_cache_down(&self) -> bool {
        self.shared.as_ref().is_some_and(SharedCache::is_resting)
    }

    /// Says that the shared cache's copy is not whole, so that the next build makes the image again.
    fn bad_copy_mark(&self, image_id: &str) -> PathBuf {
        self.path(image_id).with_extension("bad")
    }

    fn local(&self, image_id: &str) -> Option<ImageCopy> {
        let copy = parse(&fs::read(self.path(image_id)).ok()?)?;
        copy.objects().into_iter().all(|object| self.store.has(object)).then_some(copy)
    }

    async fn remote(&self, image_id: &str) -> Option<ImageCopy> {
        let (shared, name) = (self.shared.as_ref()?, name(image_id));
        let copy = parse(&shared.get(&name).await?).filter(|copy| copy.image_ids.contains(image_id));
        if copy.is_none() {
            shared.distrust(&name);
        }
        copy
    }

    /// Returns false if an object is damaged.
    async fn put(&self, copy: &ImageCopy) -> Result<bool> {
        let (vault, copy) = (self.clone(), copy.clone());
        blocking(move || {
            let objects = Vec::from_iter(copy.objects().into_iter().map(Object::Blob));
            if vault.store.verify(&objects).is_err() {
                return Ok(false);
            }
            vault.store.persist(&objects)?;
            copy.image_ids.iter().try_for_each(|id| vault.store.write_durably(&vault.path(id), &bytes(&copy)))?;
            Ok(true)
        })
        .await
    }

    fn path(&self, image_id: &str) -> PathBuf {
        self.store.root().join("store").join(name(image_id))
    }
}

impl Copies for Vault {
    fn find<'a>(&'a self, image_id: &'a str) -> BoxFuture<'a, Result<Option<(Store, ImageCopy)>>> {
        Box::pin(async move {
            if let Some(copy) = self.local(image_id)
                && self.put(&copy).await?
            {
                return Ok(Some((self.store.clone(), copy)));
            }
            let Some((shared, copy)) = self.shared.as_ref().zip(self.remote(image_id).await) else { return Ok(None) };
            let is_whole = shared.download(&self.store, &copy.objects()).await? && self.put(&copy).await?;
            if !is_whole && !self.is_shared_cache_down() {
                self.store.write(&self.bad_copy_mark(image_id), b"")?;
            }
            Ok(is_whole.then(|| (self.store.clone(), copy)))
        })
    }
}

/// A copy that fails is no reason to stop the build.
pub(crate) async fn keep(plan: &Plan, engine: &Engine, image_ids: &BTreeSet<String>) -> Result<()> {
    let (vault, mut uncopied) = (Vault::of(plan), BTreeSet::new());
    for id in image_ids.iter().filter(|id| vault.local(id).is_none()) {
        uncopied.extend(engine.pin(id).await?.map(|image| image.id));
    }
    if !uncopied.is_empty() {
        let job = CopyImages { engine: engine.clone(), vault: vault.clone(), image_ids: uncopied };
        if let Some(cause) = &*plan.run(job).await? {
            plan.report(Event::Warning { text: format!("the images were not copied, so do not remove them: {cause}") });
        }
    }
    if let Some(shared) = &vault.shared {
        let copies = image_ids.iter().filter_map(|id| Some((name(id), vault.local(id)?)));
        copies.for_each(|(name, copy)| shared.publish(&vault.store, name, bytes(&copy), copy.objects(), false));
    }
    Ok(())
}

fn name(image_id: &str) -> String {
    format!("{FOLDER}/{}.json", Digest::all_in(image_id.as_bytes()).next().unwrap_or(Digest::of(image_id)))
}

fn parse(bytes: &[u8]) -> Option<ImageCopy> {
    serde_json::from_slice(bytes).ok().filter(|record: &Record| record.format == FORMAT).map(|record| record.copy)
}

fn bytes(copy: &ImageCopy) -> Vec<u8> {
    serde_json::to_vec(&Record { format: FORMAT, copy: copy.clone() }).expect("it has string keys")
}

struct CopyImages {
    engine: Engine,
    vault: Vault,
    image_ids: BTreeSet<String>,
}

impl Job for CopyImages {
    /// Why there is no copy.
    type Output = Option<String>;
    const KIND: &str = "copy";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        format!("images/{}", Digest::of_json(&self.image_ids).prefix(10))
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("images", &self.image_ids);
    }

    async fn run(&self, store: &Store) -> Result<Option<String>> {
        let copy = async { self.vault.put(&self.engine.copy_out(store, self.image_ids.clone()).await?).await };
        Ok(copy.await.err().map(|error| format!("{error:#}")))
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    fn still_holds(&self, _: &Option<String>) -> bool {
        self.image_ids.iter().all(|id| self.vault.local(id).is_some())
    }
}
