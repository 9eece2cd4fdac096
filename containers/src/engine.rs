//! The connection to Docker, and the labels that say whose containers are whose.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bollard::Docker;
use bollard::errors::Error as DockerError;
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use tokio_util::task::TaskTracker;

use crate::Copies;

pub(crate) const ARCHIVE_LABEL: &str = "retro.archive";
pub(crate) const OWNER_LABEL: &str = "retro.owner";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The endpoint that the `docker` program would use: `DOCKER_HOST`, the active context, or the default.
pub fn configured_endpoint() -> Result<String> {
    bollard::context::resolve_host("unix:///var/run/docker.sock")
        .map_err(|error| anyhow!("cannot find Docker: {error}\nhint: check `docker context ls`, or set DOCKER_HOST"))
}

/// Whose containers an engine makes.
#[derive(Default)]
pub struct Ownership {
    pub archive: String,
    pub owner: String,
}

pub struct EngineInfo {
    pub version: String,
    pub platform: String,
    pub cpus: i64,
    pub memory_bytes: i64,
}

/// A Docker engine. It connects on first use, so work that is all cached needs none. Clones share it.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    endpoint: String,
    ownership: Ownership,
    client: OnceCell<Docker>,
    /// The image with the guest in it, by the id of its base.
    pub layers: Mutex<HashMap<String, String>>,
    /// Creations and removals, which must run to their end even if nobody waits for them.
    pub chores: TaskTracker,
    pub copies: OnceLock<Arc<dyn Copies>>,
    pub restoring: Mutex<()>,
    pub sealing: Mutex<()>,
    outage: std::sync::Mutex<Option<String>>,
}

impl Engine {
    pub fn new(endpoint: String, ownership: Ownership) -> Self {
        let (client, layers, chores, copies, restoring, sealing, outage) = Default::default();
        Self(Arc::new(Shared { endpoint, ownership, client, layers, chores, copies, restoring, sealing, outage }))
    }

    pub fn endpoint(&self) -> &str {
        &self.0.endpoint
    }

    pub async fn info(&self) -> Result<EngineInfo> {
        let info = loosely(self.client().await?.info().await).map_err(self.cannot("describe itself"))?;
        Ok(EngineInfo {
            version: info["ServerVersion"].as_str().unwrap_or_default().into(),
            platform: self.platform().await?,
            cpus: info["NCPU"].as_i64().unwrap_or_default(),
            memory_bytes: info["MemTotal"].as_i64().unwrap_or_default(),
        })
    }

    /// What it runs natively, in the form of [`crate::Image::platform`].
    pub async fn platform(&self) -> Result<String> {
        let version = self.client().await?.version().await.map_err(self.cannot("describe itself"))?;
        Ok(format!("{}/{}", version.os.unwrap_or_default(), version.arch.unwrap_or_default()))
    }

    /// Removes this archive's containers whose owner is not alive, and returns how many there were.
    pub async fn reap(&self, is_alive: impl Fn(&str) -> bool) -> Result<usize> {
        let label = format!("{ARCHIVE_LABEL}={}", self.0.ownership.archive);
        let filters = Some(HashMap::from([("label".to_owned(), vec![label])]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let containers = self.client().await?.list_containers(Some(options)).await;
        let containers = loosely(containers).map_err(self.cannot("list containers"))?;
        let abandoned = containers.as_array().into_iter().flatten().filter_map(|container| {
            container["Labels"][OWNER_LABEL].as_str().filter(|owner| !is_alive(owner))?;
            container["Id"].as_str().map(str::to_owned)
        });
        Ok(join_all(abandoned.map(|id| self.remove(id))).await.len())
    }

    /// Why an engine that had answered stopped working, if it has since this was last asked.
    pub fn take_outage(&self) -> Option<String> {
        self.0.outage.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Waits until the containers of dropped sandboxes are gone.
    pub async fn settle(&self) {
        self.0.chores.close();
        self.0.chores.wait().await;
    }

    pub(crate) async fn client(&self) -> Result<&Docker> {
        let connect = async || -> Result<Docker> {
            let client = Docker::connect_with_host(self.endpoint())?;
            let negotiated = tokio::time::timeout(CONNECT_TIMEOUT, client.negotiate_version()).await;
            Ok(negotiated.map_err(|_| anyhow!("no answer in {} s", CONNECT_TIMEOUT.as_secs()))??)
        };
        self.0.client.get_or_try_init(connect).await.map_err(|error| {
            anyhow!(
                "cannot reach Docker at {}: {}\n\
                 hint: start Docker and check that your user may use it, or set DOCKER_HOST",
                self.endpoint(),
                error.root_cause()
            )
        })
    }

    pub(crate) fn archive_id(&self) -> &str {
        &self.0.ownership.archive
    }

    pub(crate) fn labels(&self) -> HashMap<String, String> {
        let Ownership { archive, owner } = &self.0.ownership;
        HashMap::from([(ARCHIVE_LABEL.into(), archive.clone()), (OWNER_LABEL.into(), owner.clone())])
    }

    /// What this misses, the next run reaps.
    pub(crate) async fn remove(&self, container: String) {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        let Ok(client) = self.client().await else { return };
        // Podman fails to remove a container that ends by itself just then.
        for _ in 0..3 {
            match client.remove_container(&container, Some(options.clone())).await {
                Err(DockerError::DockerResponseServerError { status_code: 500, .. }) => {}
                _ => break,
            }
        }
    }

    pub(crate) fn cannot(&self, action: impl Into<String>) -> impl FnOnce(DockerError) -> anyhow::Error {
        move |error| {
            let (is_gone, cause) = (!is_answer(&error), cause_of(error));
            let is_full = cause.contains("no space left");
            let hint = if is_full {
                "the engine's disk is full; free some space (`docker system df`) and run the same command again"
            } else {
                "run `retro doctor`, then the same command again; finished work is kept"
            };
            let error = anyhow!("Docker at {} cannot {}: {cause}\nhint: {hint}", self.endpoint(), action.into());
            if is_gone || is_full {
                *self.0.outage.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.to_string());
            }
            error
        }
    }
}

/// An answer as plain JSON. Engines report states that the client's types do not have.
pub(crate) fn loosely(answer: Result<impl Serialize, DockerError>) -> Result<Value, DockerError> {
    match answer {
        Err(DockerError::JsonDataError { contents, .. }) => Ok(serde_json::from_str(&contents)?),
        answer => Ok(serde_json::to_value(answer?)?),
    }
}

/// Whether the engine was reached, and said this itself.
pub(crate) fn is_answer(error: &DockerError) -> bool {
    use DockerError::{DockerResponseServerError, DockerStreamError, JsonDataError};
    matches!(error, DockerResponseServerError { .. } | DockerStreamError { .. } | JsonDataError { .. })
}

pub(crate) fn cause_of(error: DockerError) -> String {
    match error {
        DockerError::DockerResponseServerError { message, .. } | DockerError::DockerStreamError { error: message } => {
            message
        }
        other => anyhow::Error::new(other).root_cause().to_string(),
    }
}
