use anyhow::{Result, anyhow, ensure};
use bollard::errors::Error as DockerError;
use bollard::query_parameters::{CreateImageOptions, InspectImageOptions};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::engine::cause_of;

/// An image that cannot change under us.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// `sha256:<hex>`, as the engine knows it.
    pub id: String,
    /// Such as `linux/amd64`.
    pub platform: String,
}

impl Engine {
    /// The image that `name` stands for now. `None` if the engine does not have it.
    pub async fn pin(&self, name: &str) -> Result<Option<Image>> {
        let plausible = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        ensure!(
            !name.is_empty() && name.chars().all(plausible),
            "{name:?} is not the name of an image\nhint: write it as `docker images` does, such as python:3.12-slim"
        );
        match self.client().await?.inspect_image(name, None::<InspectImageOptions>).await {
            Ok(found) => Ok(found.id.map(|id| Image {
                id,
                platform: format!("{}/{}", found.os.unwrap_or_default(), found.architecture.unwrap_or_default()),
            })),
            Err(DockerError::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            Err(error) => Err(self.cannot(format!("look up the image {name}"))(error)),
        }
    }

    /// Pulls `name` without credentials, and pins it.
    pub async fn pull(&self, name: &str) -> Result<Image> {
        // With neither a tag nor a digest, the engine would pull every tag.
        let tag = name.rsplit('/').next().filter(|last| !last.contains(':')).map(|_| "latest".to_owned());
        let options = CreateImageOptions { from_image: Some(name.to_owned()), tag, ..Default::default() };
        let missing = |cause: String| {
            anyhow!(
                "Docker does not have the image {name} and cannot pull it: {cause}\n\
                 hint: check the name against `docker images`, or build or `docker pull` it first"
            )
        };
        let progress = self.client().await?.create_image(Some(options), None, None);
        progress.try_for_each(async |_| Ok(())).await.map_err(|error| missing(cause_of(error)))?;
        self.pin(name).await?.ok_or_else(|| missing("it is still absent".into()))
    }
}
