//! Puts the guest on top of an image, once for each image and engine.

use anyhow::Result;
use retro_store::{Digest, Kind};

use crate::{Engine, Image, LayerFile, LayerName};

pub const GUEST_PATH: &str = "/.retro/guest";

/// Empty unless this binary was built for Linux.
static GUEST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../guest/src/", $name)))),*] };
}
static SOURCES: &[(&str, &[u8])] = sources!(
    "cache.rs",
    "capture.rs",
    "confine.rs",
    "files.rs",
    "main.rs",
    "process.rs",
    "protocol.rs",
    "relay.rs",
    "replay.rs",
    "seal.rs",
    "stream.rs",
    "sys.rs"
);

impl Engine {
    /// The id of `base` with the guest in it.
    pub(crate) async fn with_guest(&self, base: &Image) -> Result<String> {
        let mut layers = self.0.layers.lock().await;
        if let Some(id) = layers.get(&base.id) {
            return Ok(id.clone());
        }
        let name = guest_layer(base);
        let image = match self.pin(&name.tag()).await? {
            Some(image) => image,
            None if GUEST.is_empty() || base.platform != our_platform() => self.compile_guest_onto(base, &name).await?,
            None => {
                self.add_files(base, &name, vec![LayerFile::new(&GUEST_PATH[1..], Kind::Executable, GUEST)]).await?
            }
        };
        layers.insert(base.id.clone(), image.id.clone());
        Ok(image.id)
    }

    async fn compile_guest_onto(&self, base: &Image, name: &LayerName) -> Result<Image> {
        let dockerfile = |base: &str| {
            format!(
                "FROM rust:{}-slim AS guest\nCOPY *.rs /src/\nRUN rustc {} /src/main.rs -o /guest\n\
                 FROM {base}\nCOPY --from=guest /guest {GUEST_PATH}\n",
                env!("CARGO_PKG_RUST_VERSION"),
                env!("GUEST_FLAGS"),
            )
        };
        let context = SOURCES.iter().map(|(path, text)| LayerFile::new(*path, Kind::File, *text)).collect();
        self.build_onto(base, name, dockerfile, context).await
    }
}

pub(crate) fn guest_layer(base: &Image) -> LayerName {
    let sources: Vec<_> = SOURCES.iter().map(|(_, text)| Digest::of(text)).collect();
    LayerName::new(base, Digest::of_json(&sources))
}

fn our_platform() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!("linux/{architecture}")
}
