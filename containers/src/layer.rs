//! Images that are a pinned image and a little more. Each is made once, and found again by its tag.

use std::collections::HashMap;
use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, ensure};
use bollard::body_try_stream;
use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::{
    BuildImageOptions, CommitContainerOptions, InspectImageOptions, TagImageOptions, UploadToContainerOptions,
};
use futures_util::{Stream, TryStreamExt};
use retro_store::{Digest, Kind};
use tokio_util::bytes::Bytes;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::container::Container;
use crate::engine::{ARCHIVE_LABEL, OWNER_LABEL, cause_of};
use crate::{Engine, Image};

const REPOSITORY: &str = "retro-sandbox";

/// A file of a layer or of a build context.
pub struct LayerFile {
    /// Relative to the root.
    pub path: String,
    pub kind: Kind,
    pub size: u64,
    pub content: Box<dyn Read + Send>,
}

impl LayerFile {
    pub fn new(path: impl Into<String>, kind: Kind, content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        Self { path: path.into(), kind, size: content.len() as u64, content: Box::new(io::Cursor::new(content)) }
    }
}

/// Names what is added to which image.
pub struct LayerName(String);

impl LayerName {
    pub fn new(base: &Image, addition: Digest) -> Self {
        Self(Digest::of_json(&(&base.id, addition)).prefix(24))
    }

    pub fn tag(&self) -> String {
        format!("{REPOSITORY}:{}", self.0)
    }
}

impl Engine {
    /// Commits a container, which needs no builder and runs nothing.
    pub async fn add_files(&self, base: &Image, name: &LayerName, files: Vec<LayerFile>) -> Result<Image> {
        let client = self.client().await?;
        self.layers_of(base).await?;
        let (image, entrypoint) = (Some(base.id.clone()), Some(vec!["/never-started".into()]));
        let container =
            Container::create(self, ContainerCreateBody { image, entrypoint, ..Default::default() }).await?;

        let to_root = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let copied = client.upload_to_container(&container.name, Some(to_root), body_try_stream(tar(files))).await;
        copied.map_err(self.cannot("copy files into a container"))?;

        let (container, repo, tag) = (Some(container.name.clone()), Some(REPOSITORY.into()), Some(name.0.clone()));
        let options = CommitContainerOptions { container, repo, tag, ..Default::default() };
        let config = ContainerConfig { labels: Some(shared_labels()), ..Default::default() };
        client.commit_container(options, config).await.map_err(self.cannot("save a layer"))?;
        self.made(name).await
    }

    /// Builds with no network. `dockerfile` is given the name to put after `FROM`: builders differ on
    /// whether that can be an image's id, so it is a tag, and the result is checked against the id.
    pub async fn build_onto(
        &self,
        base: &Image,
        name: &LayerName,
        dockerfile: impl FnOnce(&str) -> String,
        mut context: Vec<LayerFile>,
    ) -> Result<Image> {
        const DOCKERFILE: &str = ".retro.Dockerfile";
        let (client, base_layers) = (self.client().await?, self.layers_of(base).await?);
        let alias = LayerName::new(base, Digest::of(""));
        let tag = TagImageOptions { repo: Some(REPOSITORY.into()), tag: Some(alias.0.clone()) };
        client.tag_image(&base.id, Some(tag)).await.map_err(self.cannot("tag an image"))?;

        context.push(LayerFile::new(DOCKERFILE, Kind::File, dockerfile(&alias.tag())));
        let options = BuildImageOptions {
            dockerfile: DOCKERFILE.into(),
            t: Some(name.tag()),
            platform: base.platform.clone(),
            networkmode: Some("none".into()),
            labels: Some(shared_labels()),
            forcerm: true,
            ..Default::default()
        };
        let (mut steps, mut log) =
            (client.build_image(options, None, Some(body_try_stream(tar(context)))), String::new());
        while let Some(step) = steps.try_next().await.map_err(|error| {
            let last_lines = &log[log.ceil_char_boundary(log.len().saturating_sub(600))..];
            anyhow!(
                "the image's build failed: {}\n{last_lines}hint: it has no network, so COPY what it needs",
                cause_of(error)
            )
        })? {
            log.extend(step.stream);
        }
        let image = self.made(name).await?;
        ensure!(self.layers_of(&image).await?.starts_with(&base_layers), "{} was not built on {}", name.tag(), base.id);
        Ok(image)
    }

    async fn made(&self, name: &LayerName) -> Result<Image> {
        self.pin(&name.tag()).await?.with_context(|| format!("the image {} vanished as it was made", name.tag()))
    }

    async fn layers_of(&self, image: &Image) -> Result<Vec<String>> {
        let found =
            self.client().await?.inspect_image(&image.id, None::<InspectImageOptions>).await.map_err(|error| {
                anyhow!(
                    "Docker does not have the image {} any more: {}\n\
                 hint: load or pull it again, or build the taskset on another with --base-image",
                    image.id,
                    cause_of(error)
                )
            })?;
        Ok(found.root_fs.and_then(|it| it.layers).unwrap_or_default())
    }
}

/// A layer holds nothing of any archive, so all of them use the same one.
fn shared_labels() -> HashMap<String, String> {
    HashMap::from([(ARCHIVE_LABEL.into(), "shared".into()), (OWNER_LABEL.into(), String::new())])
}

fn tar(files: Vec<LayerFile>) -> impl Stream<Item = io::Result<Bytes>> {
    let (reader, writer) = tokio::io::duplex(1 << 20);
    let writer = SyncIoBridge::new(writer);
    let written = tokio::task::spawn_blocking(move || write_tar(files, writer));
    let failure = futures_util::stream::once(async { written.await?.map(|()| Bytes::new()) });
    futures_util::StreamExt::chain(ReaderStream::with_capacity(reader, 1 << 20), failure)
}

/// Owned by root whoever we are, since a rootless engine cannot map other ids.
fn write_tar(files: Vec<LayerFile>, writer: impl io::Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(io::BufWriter::with_capacity(1 << 20, writer));
    for LayerFile { path, kind, size, content } in files {
        let mut header = tar::Header::new_gnu();
        header.set_uid(0);
        header.set_gid(0);
        header.set_mode(if kind == Kind::File { 0o644 } else { 0o755 });
        header.set_size(if kind == Kind::Symlink { 0 } else { size });
        if kind == Kind::Symlink {
            header.set_entry_type(tar::EntryType::Symlink);
            archive.append_link(&mut header, path, io::read_to_string(content)?)?;
        } else {
            archive.append_data(&mut header, path, content.take(size))?;
        }
    }
    io::Write::flush(&mut archive.into_inner()?)
}
