//! Puts the guest on top of an image, once for each image and engine.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use bollard::body_full;
use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::{BuildImageOptions, CommitContainerOptions, UploadToContainerOptions};
use futures_util::TryStreamExt;
use retro_store::Digest;

use crate::container::Container;
use crate::engine::{ARCHIVE_LABEL, OWNER_LABEL};
use crate::{Engine, Image};

pub(crate) const GUEST_PATH: &str = "/.retro/guest";
const REPOSITORY: &str = "retro-sandbox";

/// Empty unless this binary was built for Linux.
static GUEST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("../guest/src/", $name)) as &[u8])),*] };
}
static SOURCES: [(&str, &[u8]); 8] =
    sources!("capture.rs", "files.rs", "main.rs", "process.rs", "protocol.rs", "seal.rs", "stream.rs", "sys.rs");

impl Engine {
    /// The id of `base` with the guest in it.
    pub(crate) async fn with_guest(&self, base: &Image) -> Result<String> {
        let mut layers = self.0.layers.lock().await;
        if let Some(id) = layers.get(&base.id) {
            return Ok(id.clone());
        }
        let sources = SOURCES.map(|(_, text)| Digest::of(text));
        let tag = Digest::of_json(&(&base.id, sources)).prefix(24);
        let name = format!("{REPOSITORY}:{tag}");
        if self.pin(&name).await?.is_none() {
            self.pin(&base.id).await?.with_context(|| {
                format!(
                    "Docker does not have the image {} any more\n\
                     hint: load or pull it again, or build the taskset on another with --base-image",
                    base.id
                )
            })?;
            if GUEST.is_empty() || base.platform != our_platform() {
                self.compile_guest_onto(base, &name).await?;
            } else {
                self.copy_guest_onto(base, tag).await?;
            }
        }
        let image = self.pin(&name).await?.ok_or_else(|| anyhow!("the image {name} vanished as it was made"))?;
        layers.insert(base.id.clone(), image.id.clone());
        Ok(image.id)
    }

    /// Commits a container, because builders differ on whether `FROM` can name an image by its id.
    async fn copy_guest_onto(&self, base: &Image, tag: String) -> Result<()> {
        let client = self.client().await?;
        let (image, entrypoint) = (Some(base.id.clone()), Some(vec![GUEST_PATH.into()]));
        let container =
            Container::create(self, ContainerCreateBody { image, entrypoint, ..Default::default() }).await?;

        let to_root = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let archive = body_full(tar(&[(&GUEST_PATH[1..], GUEST)])?.into());
        let copied = client.upload_to_container(&container.name, Some(to_root), archive).await;
        copied.map_err(self.cannot("copy the guest into a container"))?;

        let (container, repo, tag) = (Some(container.name.clone()), Some(REPOSITORY.into()), Some(tag));
        let options = CommitContainerOptions { container, repo, tag, ..Default::default() };
        let config = ContainerConfig { labels: Some(shared_labels()), ..Default::default() };
        client.commit_container(options, config).await.map(drop).map_err(self.cannot("save the guest's layer"))
    }

    async fn compile_guest_onto(&self, base: &Image, name: &str) -> Result<()> {
        let dockerfile = format!(
            "FROM rust:{}-slim AS guest\nCOPY *.rs /src/\nRUN rustc {} /src/main.rs -o /guest\n\
             FROM {}\nCOPY --from=guest /guest {GUEST_PATH}\n",
            env!("CARGO_PKG_RUST_VERSION"),
            env!("GUEST_FLAGS"),
            base.id
        );
        let context = tar(&[&SOURCES[..], &[("Dockerfile", dockerfile.as_bytes())]].concat())?;
        let options = BuildImageOptions {
            t: Some(name.into()),
            platform: base.platform.clone(),
            networkmode: Some("none".into()),
            labels: Some(shared_labels()),
            forcerm: true,
            ..Default::default()
        };
        let build = self.client().await?.build_image(options, None, Some(body_full(context.into())));
        build
            .try_for_each(async |_| Ok(()))
            .await
            .map_err(self.cannot(format!("build the guest for {}", base.platform)))
    }
}

/// The layer holds nothing of any archive, so all of them use the same one.
fn shared_labels() -> HashMap<String, String> {
    HashMap::from([(ARCHIVE_LABEL.into(), "shared".into()), (OWNER_LABEL.into(), String::new())])
}

fn our_platform() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("linux/{architecture}")
}

/// Owned by root whoever we are, since a rootless engine cannot map other ids.
fn tar(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_uid(0);
        header.set_gid(0);
        header.set_mode(0o700);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, *content)?;
    }
    Ok(archive.into_inner()?)
}
