//! The host's end of the stream to a guest. Whatever comes out of it is untrusted.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use retro_store::{Changes, Entry, Kind, Store};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};

use crate::container::{Container, Reader, Writer};
use crate::protocol::{FileKind, MAX_FILE, MAX_FRAME, Process, Reply, Request, Wire};
use crate::{Blueprint, Engine, Finished, Grants, Relay, Wrecked};

/// How long the guest may take over a reply, beyond a command's own time.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_CHANGED_FILES: usize = 20_000;
const MAX_PATH_DEPTH: usize = 100;

pub(crate) struct Stream {
    pub container: Container,
    reader: Reader,
    writer: BufWriter<Writer>,
}

impl Stream {
    pub async fn open(engine: &Engine, blueprint: &Blueprint, grants: &Grants) -> Result<Self> {
        let image = engine.with_guest(&blueprint.image).await?;
        let (container, reader, writer) = Container::start_guest(engine, image, blueprint.limits, grants).await?;
        let mut stream = Self { container, reader, writer: BufWriter::with_capacity(256 << 10, writer) };
        let Blueprint { mask, links, .. } = blueprint.without_fresh_links();
        let [rewrite, links] = [mask.rewrite, links].map(Vec::from_iter);
        let seal = Request::Seal { hide: Vec::from_iter(mask.hide), rewrite, links };
        // Nothing has run yet, so this is nobody's wreck.
        stream.perform(&seal).await.map_err(|error| anyhow!("cannot set up a sandbox: {error:#}"))?;
        Ok(stream)
    }

    pub async fn run(&mut self, process: Process, relay: Option<&Relay>) -> Result<Finished> {
        let deadline = Duration::from_millis(process.deadline_millis);
        self.send(&Request::Run { process }).await?;
        Finished::of(self.receive(deadline.saturating_mul(2), relay).await?).ok_or_else(|| anyhow!(OUT_OF_TURN))
    }

    pub async fn collect(&mut self, store: &Store, folder: &str, ignore: &[String]) -> Result<Changes> {
        self.send(&Request::Collect { folder: folder.into(), ignore: ignore.to_vec() }).await?;
        let (mut changes, mut files, mut bytes) = (Changes::default(), 0, 0);
        loop {
            let (path, kind, content) = match self.receive(Duration::ZERO, None).await? {
                Reply::Done => return Ok(changes),
                Reply::Changed { path, kind, content } => (path, kind, content.0),
                Reply::Deleted { path } => {
                    changes.0.insert(checked(path)?, None);
                    continue;
                }
                _ => bail!(OUT_OF_TURN),
            };
            (files, bytes) = (files + 1, bytes + content.len());
            if files > MAX_CHANGED_FILES || bytes > MAX_FILE {
                let limit = format!("more than {MAX_CHANGED_FILES} files or {} MiB were changed", MAX_FILE >> 20);
                return Err(Wrecked(limit).into());
            }
            let kind = match kind {
                FileKind::Plain => Kind::File,
                FileKind::Executable => Kind::Executable,
                FileKind::Symlink => Kind::Symlink,
            };
            changes.0.insert(checked(path)?, Some(Entry { kind, digest: store.put(&content)? }));
        }
    }

    pub async fn perform(&mut self, request: &Request) -> Result<()> {
        self.send(request).await?;
        match self.receive(Duration::ZERO, None).await? {
            Reply::Done => Ok(()),
            _ => bail!(OUT_OF_TURN),
        }
    }

    pub async fn send(&mut self, request: &Request) -> Result<()> {
        match self.writer.write_all(&request.frame()).await {
            Ok(()) => Ok(()),
            Err(error) => Err(explain_break(&self.container, error).await),
        }
    }

    async fn receive(&mut self, expected: Duration, relay: Option<&Relay>) -> Result<Reply> {
        let exchange = async {
            self.writer.flush().await?;
            match relay {
                Some(relay) => relay.serve(&mut self.reader, &mut self.writer).await,
                None => read_reply(&mut self.reader).await,
            }
        };
        let reply = tokio::time::timeout(expected.saturating_add(PATIENCE), exchange).await;
        match reply.unwrap_or_else(|late| Err(late.into())) {
            Ok(Some(Reply::Failed { cause })) => Err(Wrecked(cause).into()),
            Ok(reply) => reply.ok_or_else(|| anyhow!(OUT_OF_TURN)),
            Err(error) => Err(explain_break(&self.container, error).await),
        }
    }
}

pub(crate) async fn read_reply(reader: &mut Reader) -> std::io::Result<Option<Reply>> {
    let mut frame = vec![0; (reader.read_u32().await? as usize).min(MAX_FRAME)];
    reader.read_exact(&mut frame).await?;
    Ok(Reply::take(&mut frame.as_slice()))
}

const OUT_OF_TURN: &str =
    "the sandbox's guest sent something unexpected\nhint: this is a bug in retro; please report it";

async fn explain_break(container: &Container, error: std::io::Error) -> anyhow::Error {
    match container.inner_cause_of_death().await {
        Some(cause) => Wrecked(cause.into()).into(),
        None => anyhow!(
            "lost the container {}, which was stopped from outside or cut off: {error}\n\
             hint: run `retro doctor`, then the same command again; finished work is kept",
            container.name
        ),
    }
}

fn checked(path: String) -> Result<String, Wrecked> {
    let parts = || path.split('/');
    if parts().count() > MAX_PATH_DEPTH || parts().any(|part| matches!(part, "" | "." | "..") || part.contains('\0')) {
        return Err(Wrecked(format!("a path is malformed, or more than {MAX_PATH_DEPTH} folders deep")));
    }
    Ok(path)
}
