//! Fetches a CLI's Linux build from its maker, for a host whose own cannot run in a sandbox.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use flate2::read::GzDecoder;
use reqwest::Url;
use reqwest::redirect::Policy;
use retro_store::{At, Store};
use tokio::io::AsyncWriteExt;

use super::Cli;
use crate::{Host, http};

pub struct Download {
    cli: &'static Cli,
    /// Such as `codex-1.2.3-arm64`.
    pub name: String,
    url: Url,
    folder: PathBuf,
}

impl Download {
    pub(super) fn new(
        cli: &'static Cli,
        version: &str,
        architecture: &str,
        host: &Host,
        folder: PathBuf,
    ) -> Result<Self> {
        let mut url = (cli.download)(version, architecture);
        if let Some(mirror) = host.variable("RETRO_DOWNLOAD_MIRROR") {
            url = url.replacen("https:/", mirror.trim_end_matches('/'), 1);
        }
        let url = Url::parse(&url).context("RETRO_DOWNLOAD_MIRROR is not a URL\nhint: correct or unset it")?;
        Ok(Self { cli, name: folder.file_name().unwrap_or_default().display().to_string(), url, folder })
    }

    pub async fn fetch(&self, store: &Store) -> Result<()> {
        let Self { cli, name, url, folder } = self;
        if folder.exists() {
            return Ok(());
        }
        let failed = |error| {
            let server = url.host_str().unwrap_or_default();
            anyhow!("cannot fetch {name} from {server}: {}\nhint: {}", http::cause(error), cli.how_to_name())
        };
        let request = http::client(url, Policy::default())?.get(url.clone()).timeout(Duration::from_secs(3600));
        let mut response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(failed)?;
        let mut staged = store.scratch()?;
        let path = staged.path().join(cli.name);
        let mut file = tokio::fs::File::create(&path).await.at(&path)?;
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            file.write_all(&chunk).await.at(&path)?;
        }
        file.flush().await.at(&path)?;

        if url.path().ends_with(".tar.gz") {
            let mut archive = tar::Archive::new(GzDecoder::new(File::open(&path).at(&path)?));
            staged = store.scratch()?;
            let target = staged.path().to_owned();
            let unpacked = tokio::task::spawn_blocking(move || archive.unpack(target)).await?;
            unpacked.map_err(|error| anyhow!("cannot unpack {name}: {error}\nhint: {}", cli.how_to_name()))?;
        }
        fs::create_dir_all(folder.with_file_name("")).at(folder)?;
        Ok(fs::rename(staged.path(), folder).at(folder)?)
    }
}
