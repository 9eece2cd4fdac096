//! A CLI's Linux build: found on the host, and laid on an image.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use retro_containers::{Blueprint, Command, Engine, Exit, Files, LayerFile, Sandbox};
use retro_store::{At, Digest, Kind, Store};
use serde::{Deserialize, Serialize};

use super::{Cli, Download};
use crate::Host;

const FOLDER: &str = "/.retro/cli";
/// Slim images lack these, and some CLIs need them.
const SPARE_LIBRARIES: [&str; 2] = ["libstdc++.so.6", "libgcc_s.so.1"];

pub enum Found {
    Here(Package),
    AtItsMaker(Download),
}

/// The files of a CLI, as they stand on the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Package {
    name: &'static str,
    /// By their paths in the layer.
    files: BTreeMap<String, Stamp>,
    #[serde(skip)]
    architecture: &'static str,
}

/// Changes whenever the file does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Stamp {
    path: PathBuf,
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

/// A CLI that has been seen to start in an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed {
    pub version: String,
    /// What it takes to start.
    pub env: BTreeMap<String, String>,
}

impl Cli {
    pub(crate) fn program_in_layer(&self) -> String {
        format!("{FOLDER}/bin/{}", self.name)
    }

    /// The host's own `program` if it can run on `platform`, and otherwise the maker's build of the same version.
    pub async fn find(&'static self, program: &Path, platform: &str, host: &Host, store: &Store) -> Result<Found> {
        let architecture = match platform {
            "linux/amd64" => "x64",
            "linux/arm64" => "arm64",
            other => bail!("{} has no build for {other}\nhint: use an amd64 or arm64 image", self.name),
        };
        let unusable = |error| anyhow!("cannot use {}: {error}\nhint: {}", program.display(), self.how_to_name());
        let mut program = program.canonicalize().map_err(unusable)?;
        if !runs_on(&program, architecture) {
            let version = self.version_on_host(&program, host, store).await?;
            let folder = store.root().join(format!("tools/{}-{version}-{architecture}", self.name));
            if !folder.exists() {
                return Download::new(self, &version, architecture, host, folder).map(Found::AtItsMaker);
            }
            let mut places = [folder.join(self.name), folder.join("bin").join(self.name)].into_iter();
            program = places.find(|it| runs_on(it, architecture)).with_context(|| {
                format!(
                    "{} holds no Linux build of {}\nhint: remove it, or {}",
                    folder.display(),
                    self.name,
                    self.how_to_name()
                )
            })?;
        }
        let in_layer = |name: &str| name.strip_prefix("../").map_or(format!("bin/{name}"), str::to_owned);
        let companions = self.companions.iter().map(|name| (in_layer(name), program.with_file_name(name)));
        let files = companions.chain([(in_layer(self.name), program.clone())]);
        let files = files.filter_map(|(name, path)| Some((name, Stamp::of(path)?))).collect();
        Ok(Found::Here(Package { name: self.name, files, architecture }))
    }

    pub(crate) fn how_to_name(&self) -> String {
        format!("name a Linux build of {} in RETRO_{}_BIN", self.name, self.name.to_uppercase())
    }

    /// Starts `program --version` in the image: as it is, and then with the spare libraries.
    pub async fn check(
        &self,
        program: &str,
        engine: &Engine,
        store: &Store,
        blueprint: &Blueprint,
    ) -> Result<Installed> {
        let mut sandbox = Sandbox::open(engine, blueprint).await?;
        sandbox.lay(store, &Files::default()).await?;
        let mut complaint = String::new();
        for env in [BTreeMap::new(), BTreeMap::from([("LD_LIBRARY_PATH".to_owned(), format!("{FOLDER}/lib"))])] {
            let command =
                Command { env: env.clone(), ..Command::new([program, "--version"], Duration::from_secs(120)) };
            let finished = sandbox.run(command).await?;
            if let Some(version) = version_in(&finished.stdout).filter(|_| finished.exit == Exit::Code { code: 0 }) {
                return Ok(Installed { version, env });
            }
            complaint = finished.last_words();
        }
        bail!(
            "{} does not start in the image: {complaint}\nhint: use an image with glibc, or {}",
            self.name,
            self.how_to_name()
        )
    }

    async fn version_on_host(&self, program: &Path, host: &Host, store: &Store) -> Result<String> {
        let home = store.scratch()?;
        let mut command = tokio::process::Command::new(program);
        command
            .arg("--version")
            .env_clear()
            .env("HOME", home.path())
            .envs(host.variable("PATH").map(|path| ("PATH", path)));
        let output = tokio::time::timeout(Duration::from_secs(60), command.kill_on_drop(true).output()).await;
        output.ok().and_then(|output| version_in(&output.ok()?.stdout)).with_context(|| {
            format!(
                "{} cannot run in the image, and does not say its version\nhint: {}",
                program.display(),
                self.how_to_name()
            )
        })
    }
}

impl Package {
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Of the contents alone, so the same build has the same digest on every machine.
    pub fn digest(&self) -> Result<Digest> {
        let digest = |stamp: &Stamp| File::open(&stamp.path).and_then(Digest::of_reader).at(&stamp.path);
        let files: BTreeMap<_, _> =
            self.files.iter().map(|(name, stamp)| Ok((name, digest(stamp)?))).collect::<Result<_>>()?;
        self.ensure_unchanged()?;
        Ok(Digest::of_json(&files))
    }

    pub fn layer(&self) -> Result<Vec<LayerFile>> {
        let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];
        let spare = SPARE_LIBRARIES.iter().filter_map(|name| {
            let path =
                folders.iter().map(|folder| Path::new(folder).join(name)).find(|it| runs_on(it, self.architecture))?;
            Some((format!("lib/{name}"), Stamp::of(path)?))
        });
        let open = |(name, Stamp { path, size, .. })| {
            let content = Box::new(File::open(&path).at(&path)?);
            Ok(LayerFile { path: format!("{}/{name}", &FOLDER[1..]), kind: Kind::Executable, size, content })
        };
        let files = self.files.clone().into_iter().chain(spare).map(open).collect::<Result<_>>()?;
        self.ensure_unchanged().map(|()| files)
    }

    fn ensure_unchanged(&self) -> Result<()> {
        let is_same = |stamp: &Stamp| Stamp::of(stamp.path.clone()).as_ref() == Some(stamp);
        ensure!(self.files.values().all(is_same), "{} was updated just now\nhint: run the command again", self.name);
        Ok(())
    }
}

impl Stamp {
    fn of(path: PathBuf) -> Option<Self> {
        let found = fs::metadata(&path).ok()?;
        Some(Self { path, size: found.len(), inode: found.ino(), changed: (found.ctime(), found.ctime_nsec()) })
    }
}

/// Whether it is an ELF file for that processor.
fn runs_on(path: &Path, architecture: &str) -> bool {
    const X86_64: u8 = 62;
    const AARCH64: u8 = 183;
    let mut header = [0; 20];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.starts_with(b"\x7fELF")
        && header[18] == if architecture == "x64" { X86_64 } else { AARCH64 }
}

fn version_in(output: &[u8]) -> Option<String> {
    let version = Regex::new(r"[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?").expect("it is valid");
    version.find(&String::from_utf8_lossy(output)).map(|found| found.as_str().to_owned())
}
