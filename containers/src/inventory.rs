//! The images that an archive has made or restored in the engine.

use anyhow::Result;
use bollard::query_parameters::{InspectImageOptions, ListImagesOptions, RemoveImageOptions};

use crate::Engine;
use crate::engine::ARCHIVE_LABEL;
use crate::layer::{DEPENDENCIES, REPOSITORY};

#[derive(Clone)]
pub struct OwnImage {
    pub id: String,
    /// In seconds since 1970.
    pub created: i64,
    /// Beyond the image that it was built on.
    pub bytes: u64,
    pub layers: Vec<String>,
    tags: Vec<String>,
}

impl Engine {
    /// With the guest's and agents' layers on top of them. Those on top of a base image serve all archives.
    pub async fn own_images(&self) -> Result<Vec<OwnImage>> {
        let (client, mut all) = (self.client().await?, Vec::new());
        for listed in client.list_images(None::<ListImagesOptions>).await.map_err(self.cannot("list images"))? {
            let Ok(found) = client.inspect_image(&listed.id, None::<InspectImageOptions>).await else { continue };
            let (layers, bytes) =
                (found.root_fs.and_then(|it| it.layers).unwrap_or_default(), listed.size.unsigned_abs());
            let image = OwnImage {
                id: listed.id,
                created: listed.created,
                bytes,
                layers,
                tags: found.repo_tags.unwrap_or_default(),
            };
            all.push((listed.labels.get(ARCHIVE_LABEL).cloned(), image));
        }
        let restored = format!("{DEPENDENCIES}:{}-", self.archive_id());
        let is_root = |(label, image): &(Option<String>, OwnImage)| {
            label.as_deref() == Some(self.archive_id()) || image.tags.iter().any(|tag| tag.contains(&restored))
        };
        // An image that a user has named, or built on one of ours, is theirs.
        let is_our_name =
            |tag: &String| [DEPENDENCIES, REPOSITORY].iter().any(|name| tag.contains(&format!("{name}:")));
        let mut own = Vec::new();
        for listed @ (label, image) in &all {
            let mut below =
                all.iter().filter(|(_, other)| other.id != image.id && image.layers.starts_with(&other.layers));
            let base_bytes = below.clone().map(|(_, other)| other.bytes).max().unwrap_or(0);
            let is_on_ours = label.as_deref() == Some("shared") && below.any(is_root);
            if (is_root(listed) || is_on_ours) && image.tags.iter().all(is_our_name) {
                own.push(OwnImage { bytes: image.bytes.saturating_sub(base_bytes), ..image.clone() });
            }
        }
        Ok(own)
    }

    /// Without force, so that the engine keeps one that a container uses.
    pub async fn remove_image(&self, image: &OwnImage) -> Result<()> {
        let client = self.client().await?;
        for name in if image.tags.is_empty() { std::slice::from_ref(&image.id) } else { &image.tags } {
            let removed = client.remove_image(name, None::<RemoveImageOptions>, None).await;
            removed.map_err(self.cannot(format!("remove the image {name}")))?;
        }
        Ok(())
    }
}
