//! Images that are a pinned image and a little more. Each is made once, and found again by its tag.

use std::collections::{BTreeMap, HashMap};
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
use crate::engine::{ARCHIVE_LABEL, OWNER_LABEL, cause_of, is_answer};
use crate::guest_layer::guest_layer;
use crate::{Engine, Image};

pub(crate) const REPOSITORY: &str = "retro-sandbox";
/// For the images of one archive, which knows them by id.
pub(crate) const DEPENDENCIES: &str = "retro-dependencies";

type Labels = HashMap<String, String>;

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

pub struct ImageBuild {
    pub dockerfile: String,
    pub context: Vec<LayerFile>,
    pub args: BTreeMap<String, String>,
    /// One of the engine's networks. `None` gives the build no network.
    pub network: Option<String>,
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
        self.save_layer(&container, name).await
    }

    pub(crate) async fn save_layer(&self, container: &Container, name: &LayerName) -> Result<Image> {
        self.commit(container, REPOSITORY, &name.0, shared_labels()).await
    }

    pub(crate) async fn save_install(&self, container: &Container) -> Result<Image> {
        let image = self.commit(container, DEPENDENCIES, &unique_tag(), self.image_labels()).await?;
        // It has the guest in it already.
        self.tag(&image.id, REPOSITORY, &guest_layer(&image).0).await.map(|()| image)
    }

    async fn commit(&self, container: &Container, repo: &str, tag: &str, labels: Labels) -> Result<Image> {
        let name = format!("{repo}:{tag}");
        let [container, repo, tag] = [&*container.name, repo, tag].map(|it| Some(it.to_owned()));
        let options = CommitContainerOptions { container, repo, tag, ..Default::default() };
        let config = ContainerConfig { labels: Some(labels), entrypoint: Some(Vec::new()), ..Default::default() };
        self.client().await?.commit_container(options, config).await.map_err(self.cannot("save a layer"))?;
        self.made(&name).await
    }

    pub(crate) async fn tag(&self, image_id: &str, repo: &str, tag: &str) -> Result<()> {
        let tag = TagImageOptions { repo: Some(repo.into()), tag: Some(tag.into()) };
        self.client().await?.tag_image(image_id, Some(tag)).await.map_err(self.cannot("tag an image"))
    }

    /// Builds a project's own Dockerfile. The inner error is the end of the log of a build that failed.
    pub async fn build(&self, build: ImageBuild) -> Result<Result<Image, String>> {
        let options = BuildImageOptions {
            t: Some(format!("{DEPENDENCIES}:{}", unique_tag())),
            buildargs: Some(build.args.into_iter().collect()),
            networkmode: Some(build.network.unwrap_or("none".into())),
            labels: Some(self.image_labels()),
            ..Default::default()
        };
        self.run_builder(options, build.dockerfile, build.context).await
    }

    /// Builds with no network. `dockerfile` is given the name to put after `FROM`: builders differ on
    /// whether that can be an image's id, so it is a tag, and the result is checked against the id.
    pub async fn build_onto(
        &self,
        base: &Image,
        name: &LayerName,
        dockerfile: impl FnOnce(&str) -> String,
        context: Vec<LayerFile>,
    ) -> Result<Image> {
        let (base_layers, alias) = (self.layers_of(base).await?, LayerName::new(base, Digest::of("")));
        self.tag(&base.id, REPOSITORY, &alias.0).await?;
        let options = BuildImageOptions {
            t: Some(name.tag()),
            platform: base.platform.clone(),
            networkmode: Some("none".into()),
            labels: Some(shared_labels()),
            ..Default::default()
        };
        let image = self.run_builder(options, dockerfile(&alias.tag()), context).await?;
        let image = image.map_err(|log| {
            anyhow!("the image's build failed: {log}\nhint: it has no network, so COPY what it needs")
        })?;
        ensure!(self.layers_of(&image).await?.starts_with(&base_layers), "{} was not built on {}", name.tag(), base.id);
        Ok(image)
    }

    async fn run_builder(
        &self,
        options: BuildImageOptions,
        dockerfile: String,
        mut context: Vec<LayerFile>,
    ) -> Result<Result<Image, String>> {
        const DOCKERFILE: &str = ".retro.Dockerfile";
        context.push(LayerFile::new(DOCKERFILE, Kind::File, dockerfile));
        let (tag, mut log) = (options.t.clone().unwrap_or_default(), String::new());
        let options = BuildImageOptions { dockerfile: DOCKERFILE.into(), forcerm: true, ..options };
        let mut steps = self.client().await?.build_image(options, None, Some(body_try_stream(tar(context))));
        loop {
            match steps.try_next().await {
                Ok(Some(step)) => log.extend(step.stream),
                Ok(None) => return self.made(&tag).await.map(Ok),
                // Such a failure is not the Dockerfile's.
                Err(error) if !is_answer(&error) || format!("{error:?}").contains("no space left") => {
                    return Err(self.cannot("build an image")(error));
                }
                Err(error) => {
                    let last_lines = &log[log.ceil_char_boundary(log.len().saturating_sub(600))..];
                    return Ok(Err(format!("{}\n{}", cause_of(error), last_lines.trim_end())));
                }
            }
        }
    }

    async fn made(&self, tag: &str) -> Result<Image> {
        self.pin(tag).await?.with_context(|| format!("the image {tag} vanished as it was made"))
    }

    fn image_labels(&self) -> Labels {
        self.labels().into_iter().chain([(OWNER_LABEL.into(), String::new())]).collect()
    }

    async fn layers_of(&self, image: &Image) -> Result<Vec<String>> {
        self.restore(&image.id).await?;
        let found =
            self.client().await?.inspect_image(&image.id, None::<InspectImageOptions>).await.map_err(|error| {
                if !is_answer(&error) {
                    return self.cannot("look up an image")(error);
                }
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
fn shared_labels() -> Labels {
    HashMap::from([(ARCHIVE_LABEL.into(), "shared".into()), (OWNER_LABEL.into(), String::new())])
}

/// An image with no tag would go with the next `docker image prune`.
pub(crate) fn unique_tag() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub(crate) fn tar(files: Vec<LayerFile>) -> impl Stream<Item = io::Result<Bytes>> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uploaded_files_belong_to_root_whoever_we_are() {
        let mut bytes = Vec::new();
        let kinds = [Kind::File, Kind::Executable, Kind::Symlink];
        write_tar(kinds.map(|kind| LayerFile::new("a", kind, "b")).into(), &mut bytes).unwrap();
        let owner =
            |entry: io::Result<tar::Entry<_>>| entry.and_then(|it| Ok((it.header().uid()?, it.header().gid()?)));
        let owners: io::Result<Vec<_>> = tar::Archive::new(&*bytes).entries().unwrap().map(owner).collect();
        assert_eq!(owners.unwrap(), [(0, 0); 3]);
    }
}
