//! Copies of built images. One that is built again has a new id, but one that is loaded from its copy has the old.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bollard::query_parameters::{ExportImagesOptions, ImportImageOptions};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use retro_store::{At, Digest, Kind, Store};
use serde::{Deserialize, Serialize};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::layer::{DEPENDENCIES, tar, unique_tag};
use crate::{Engine, LayerFile};

/// A copy must not take the space that the attempts need.
const SPARED_SPACE: u64 = 500 << 20;

/// The engine's own export of some images, with each file compressed as an object, so that copies share layers.
#[derive(Clone, Serialize, Deserialize)]
pub struct ImageCopy {
    pub image_ids: BTreeSet<String>,
    files: Vec<CopiedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
struct CopiedFile {
    path: String,
    kind: Kind,
    size: u64,
    object: Digest,
}

/// Where an engine looks for an image that it needs and does not have.
pub trait Copies: Send + Sync {
    /// A copy whose objects are whole in that store.
    fn find<'a>(&'a self, image_id: &'a str) -> BoxFuture<'a, Result<Option<(Store, ImageCopy)>>>;
}

impl ImageCopy {
    pub fn objects(&self) -> Vec<Digest> {
        BTreeSet::from_iter(self.files.iter().map(|file| file.object)).into_iter().collect()
    }
}

impl Engine {
    pub fn restore_from(&self, copies: Arc<dyn Copies>) {
        self.0.copies.get_or_init(|| copies);
    }

    /// All at once, so that the layers which they share are exported once.
    pub async fn copy_out(&self, store: &Store, image_ids: BTreeSet<String>) -> Result<ImageCopy> {
        let names = Vec::from_iter(image_ids.iter().map(String::as_str));
        let export = self.client().await?.export_images(&names, None::<ExportImagesOptions>);
        let (engine, store) = (self.clone(), store.clone());
        let export = export.map_err(move |error| io::Error::other(engine.cannot("export images")(error)));
        let reader = SyncIoBridge::new(StreamReader::new(Box::pin(export)));
        let files = tokio::task::spawn_blocking(move || store_files(&store, reader)).await??;
        Ok(ImageCopy { image_ids, files })
    }

    /// Loads the image from its copy, if the engine lacks it and there is one.
    pub(crate) async fn restore(&self, image_id: &str) -> Result<()> {
        let Some(copies) = self.0.copies.get() else { return Ok(()) };
        let _one_at_a_time = self.0.restoring.lock().await;
        if self.pin(image_id).await?.is_some() {
            return Ok(());
        }
        let Some((store, copy)) = copies.find(image_id).await? else { return Ok(()) };
        let open = |CopiedFile { path, kind, size, object }| {
            Ok(LayerFile { path, kind, size, content: Box::new(zstd::Decoder::new(store.outgoing(object)?)?) })
        };
        let files = copy.files.into_iter().map(open).collect::<Result<_>>()?;
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        let loading = self.client().await?.import_image_stream(options, tar(files), None);
        loading.try_for_each(async |_| Ok(())).await.map_err(self.cannot("load an image"))?;
        for id in &copy.image_ids {
            if self.pin(id).await?.is_some() {
                self.tag(id, DEPENDENCIES, &format!("{}-{}", self.archive_id(), unique_tag())).await?;
            }
        }
        Ok(())
    }
}

fn store_files(store: &Store, export: impl Read) -> Result<Vec<CopiedFile>> {
    let (mut archive, mut files) = (tar::Archive::new(export), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, link) = (entry.path()?.to_string_lossy().into_owned(), entry.link_name_bytes().map(Vec::from));
        if entry.header().entry_type().is_dir() {
            continue;
        }
        let (kind, size) = (if link.is_some() { Kind::Symlink } else { Kind::File }, entry.size());
        ensure!(store.free_bytes()? > size + SPARED_SPACE, "the archive's disk has too little room");
        let mut object = store.incoming()?;
        let content = io::Cursor::new(link.unwrap_or_default()).chain(&mut entry);
        zstd::stream::copy_encode(content, &mut object, 1).at(store.root())?;
        files.push(CopiedFile { path, kind, size, object: object.finish()? });
    }
    Ok(files)
}
