//! `retro-environment-config-v1`: an image, and the commands that go with it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::package::join;

const SCHEMA: &str = "retro-environment-config-v1";
/// A workspace takes the place of its `workdir`, which must therefore be none of these.
const SYSTEM_FOLDERS: &str = " bin dev etc lib lib64 opt proc root sandbox sbin sys usr usr/local var";

pub(super) static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)TOKEN|SECRET|PASSWORD|PASSWD|API_KEY|PRIVATE_KEY|CREDENTIAL").expect("it is valid")
});

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub schema_version: Option<String>,
    /// Where the image expects the project.
    pub workdir: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<DockerBuild>,
    /// Run once, as root and through the proxy, with nothing of the project. The result is a layer.
    pub install: Vec<Vec<String>>,
    /// Whether what the manifests name is installed, if the tests do not run without it.
    pub detect_dependencies: bool,
    /// Run in each fresh tree, with no network.
    pub setup: Vec<Vec<String>>,
    pub smoke: Vec<Vec<String>>,
    pub test: Vec<Vec<String>>,
    /// Where `test` writes JUnit XML. It may have a `*`.
    pub junit: Option<String>,
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    pub workspace_excludes: Vec<String>,
}

/// Both paths are in the base's tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DockerBuild {
    pub dockerfile: String,
    #[serde(default)]
    pub context: String,
    #[serde(default)]
    pub args: BTreeMap<String, String>,
}

/// The part of a configuration that decides which runner is used, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commands {
    pub test: Vec<Vec<String>>,
    pub junit: Option<String>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let check = |config: Self| {
            ensure!(
                config.schema_version.as_deref().is_none_or(|it| it == SCHEMA),
                "its schema_version is not {SCHEMA}"
            );
            ensure!(config.workdir.is_some(), "it has no `workdir`");
            ensure!(!config.smoke.is_empty(), "it has no `smoke` command");
            config.image.as_deref().map_or(Ok(()), ensure_pinned)?;
            config.checked()
        };
        read_json(path).and_then(check).map_err(|error| {
            anyhow!(
                "cannot use the environment config {}: {error:#}\nhint: `retro benchmark taskset env --write FILE` writes one to start from",
                path.display()
            )
        })
    }

    /// For a user to edit. As it stands, it gives what detection on `image` gives.
    pub fn template(image: &str) -> Self {
        Self {
            schema_version: Some(SCHEMA.into()),
            workdir: Some(retro_containers::WORKSPACE.into()),
            image: Some(image.into()),
            detect_dependencies: true,
            smoke: vec![vec!["true".into()]],
            ..Self::default()
        }
    }

    pub(super) fn checked(self) -> Result<Self> {
        ensure!(self.image.is_some() != self.build.is_some(), "it must have either `image` or `build`");
        if let Some(workdir) = &self.workdir {
            let inside = join("", workdir);
            let is_taken = SYSTEM_FOLDERS.split(' ').any(|it| it == inside) || inside.split('/').next() == Some("tmp");
            ensure!(
                workdir.starts_with('/') && !is_taken,
                "its `workdir` must be an absolute path of its own, such as /workspace/repo"
            );
        }
        let commands = [&self.install, &self.setup, &self.smoke, &self.test];
        ensure!(commands.iter().all(|list| list.iter().all(|argv| !argv.is_empty())), "it has an empty command");
        let variables = self.env.iter().chain(self.build.iter().flat_map(|build| &build.args));
        for (name, _) in variables.filter(|(_, value)| !value.is_empty()) {
            if SECRET_NAME.is_match(name) || self.secrets.contains(name) {
                bail!("{name} is a secret, so it must be empty");
            }
        }
        Ok(Self { workdir: self.workdir.as_deref().map(|it| format!("/{}", join("", it))), ..self })
    }

    pub fn commands(&self) -> Commands {
        Commands {
            test: if self.test.is_empty() { &self.smoke } else { &self.test }.clone(),
            junit: self.junit.clone(),
        }
    }
}

pub(super) fn ensure_pinned(image: &str) -> Result<()> {
    let digest = image.rsplit('@').next().and_then(|it| it.strip_prefix("sha256:"));
    ensure!(
        digest.is_some_and(|hex| hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit())),
        "its image {image} is not pinned; write what `docker inspect --format '{{{{.Id}}}}' {image}` prints"
    );
    Ok(())
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
}
