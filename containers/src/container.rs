//! The life of one container.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;

use anyhow::Result;
use bollard::container::LogOutput;
use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::StreamReader;

use crate::engine::loosely;
use crate::guest_layer::GUEST_PATH;
use crate::{Engine, Grants, Limits, ROOT};

/// What the guest needs to own files, and to start and kill commands as another user.
const GUEST_CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];

pub(crate) type Reader = Pin<Box<dyn AsyncRead + Send>>;
pub(crate) type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// Dropping it removes the container, with its volumes, in the background.
pub(crate) struct Container {
    pub engine: Engine,
    pub name: String,
}

impl Container {
    pub async fn create(engine: &Engine, body: ContainerCreateBody) -> Result<Self> {
        // Named beforehand, so that it can be removed whatever becomes of the request.
        let container = Self { engine: engine.clone(), name: format!("retro-{:016x}", fastrand::u64(..)) };
        let body = ContainerCreateBody { labels: Some(engine.labels()), ..body };
        let create = async move {
            let options = CreateContainerOptions { name: Some(container.name.clone()), ..Default::default() };
            let created = container.engine.client().await?.create_container(Some(options), body).await;
            created.map_err(container.engine.cannot("create a container"))?;
            Ok(container)
        };
        engine.0.chores.spawn(create).await?
    }

    /// Starts the guest of `image`, and returns its stream.
    pub async fn start_guest(
        engine: &Engine,
        image: String,
        limits: Limits,
        grants: &Grants,
    ) -> Result<(Self, Reader, Writer)> {
        let container = Self::create(engine, sealed(image, limits, grants)).await?;
        let client = engine.client().await?;
        let options = AttachContainerOptions { stream: true, stdin: true, stdout: true, ..Default::default() };
        let attached = client.attach_container(&container.name, Some(options)).await;
        let stream = attached.map_err(engine.cannot("attach to a container"))?;
        client.start_container(&container.name, None).await.map_err(engine.cannot("start a container"))?;
        let reader = StreamReader::new(stream.output.map_ok(LogOutput::into_bytes).map_err(io::Error::other));
        Ok((container, Box::pin(reader), stream.input))
    }

    /// After the stream broke: how the guest died, if the engine saw it die from within.
    pub async fn inner_cause_of_death(&self) -> Option<&'static str> {
        const SIGABRT: i64 = 128 + 6;
        const SIGSEGV: i64 = 128 + 11;
        let client = self.engine.client().await.ok()?;
        let mut exit = client.wait_container(&self.name, None);
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), exit.next()).await;
        let state = loosely(client.inspect_container(&self.name, None).await).ok()?["State"].take();
        match (state["ExitCode"].as_i64()?, state["OOMKilled"].as_bool()) {
            (1.., Some(true)) => Some("it ran out of memory"),
            (SIGABRT | SIGSEGV, _) => Some("it ran out of resources"),
            _ => None,
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let (engine, name) = (self.engine.clone(), std::mem::take(&mut self.name));
        self.engine.0.chores.spawn(async move { engine.remove(name).await });
    }
}

fn sealed(image: String, limits: Limits, grants: &Grants) -> ContainerCreateBody {
    const CPU_PERIOD: i64 = 100_000;
    let memory = i64::from(limits.memory_mb) << 20;
    let in_memory =
        |path: &str, mode, share: i64| (path.to_owned(), format!("exec,mode={mode},size={}", memory / share));
    let host = HostConfig {
        network_mode: Some(grants.network.clone().unwrap_or("none".into())),
        binds: Some(grants.mounts.clone()).filter(|mounts| !mounts.is_empty()),
        cap_drop: Some(vec!["ALL".into()]),
        cap_add: Some(GUEST_CAPABILITIES.map(Into::into).into()),
        security_opt: Some(vec!["no-new-privileges".into()]),
        // A quota, because an engine with fewer CPUs refuses a count.
        cpu_period: Some(CPU_PERIOD),
        cpu_quota: Some(CPU_PERIOD * i64::from(limits.cpus)),
        memory: Some(memory),
        memory_swap: Some(memory),
        pids_limit: Some(limits.processes.into()),
        // So that a command which fills its disk hits its own limit, not the engine's.
        tmpfs: Some(HashMap::from([
            in_memory(ROOT, "755", 2),
            in_memory("/tmp", "1777", 4),
            in_memory("/var/tmp", "1777", 32),
            in_memory("/run/lock", "1777", 1024),
        ])),
        // The stream carries hidden tests, which belong in no log.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        // An engine's default init would take the guest's place as PID 1.
        init: Some(false),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(image),
        entrypoint: Some(vec![GUEST_PATH.into()]),
        user: Some("0:0".into()),
        working_dir: Some("/".into()),
        hostname: Some("sandbox".into()),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        // The guest's stdin closes when this process dies, and the container then ends by itself.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        network_disabled: Some(grants.network.is_none()),
        host_config: Some(host),
        ..Default::default()
    }
}
