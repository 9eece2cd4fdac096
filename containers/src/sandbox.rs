//! The host's side of a sandbox. Whatever comes out of one is untrusted.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use retro_store::{Changes, Digest, Entry, Kind, Store, Tree};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};

use crate::container::{Container, Reader, Writer};
use crate::protocol::{Bytes, File, FileKind, MAX_FILE, MAX_FRAME, Process, Reply, Request, Wire};
use crate::{Blueprint, Command, Engine, Finished, Image, ROOT, Relay};

/// Where a repository is laid out, and where commands start.
pub const WORKSPACE: &str = "/sandbox/repo";
pub const HOME: &str = "/sandbox/home";

/// How long the guest may take over a reply, beyond a command's own time.
const PATIENCE: Duration = Duration::from_secs(300);
const SETUP_DEADLINE: Duration = Duration::from_secs(900);
const MAX_CHANGED_FILES: usize = 20_000;
const MAX_PATH_DEPTH: usize = 100;

/// What ran in the sandbox overran its limits, or left files that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the sandbox became unusable: {0}")]
pub struct Wrecked(pub String);

/// Files for a sandbox, by absolute path below [`crate::ROOT`].
#[derive(Clone, Default)]
pub struct Files {
    /// Each with whether it is locked against commands.
    entries: BTreeMap<String, (Entry, bool)>,
    /// Contents that are not in the store.
    unstored: HashMap<Digest, Vec<u8>>,
}

impl Files {
    /// `tree` as the workspace. Commands cannot change the paths that are `locked`.
    pub fn workspace(tree: &Tree, locked: impl Fn(&str) -> bool) -> Self {
        let entries = tree.iter().map(|(path, entry)| (format!("{WORKSPACE}/{path}"), (entry, locked(path))));
        Self { entries: entries.collect(), unstored: HashMap::new() }
    }

    pub fn add(&mut self, path: String, entry: Entry) {
        self.entries.insert(path, (entry, false));
    }

    pub fn add_bytes(&mut self, path: String, content: Vec<u8>) {
        let digest = self.hold(content);
        self.add(path, Entry::file(digest));
    }

    /// Adds to the end of the plain file at `path`, if there is one.
    pub fn append(&mut self, store: &Store, path: &str, more: &str) -> Result<()> {
        let Some(&(entry, locked)) = self.entries.get(path).filter(|(it, _)| it.kind != Kind::Symlink) else {
            return Ok(());
        };
        let digest = self.hold([&*self.content(store, entry.digest)?, more.as_bytes()].concat());
        self.entries.insert(path.into(), (Entry { digest, ..entry }, locked));
        Ok(())
    }

    /// Equal files share a build cache.
    pub fn digest(&self) -> Digest {
        let listing =
            self.entries.iter().flat_map(|(path, (entry, _))| [path.as_bytes(), b"\0", entry.digest.as_bytes()]);
        Digest::of(Vec::from_iter(listing).concat())
    }

    /// Adds a link, unless a file is in its way.
    fn offer_link(&mut self, path: &str, target: &str) {
        let mut above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        // '0' is the character after '/'.
        let is_taken = self.entries.range(format!("{path}/")..format!("{path}0")).next().is_some();
        if !is_taken && !above.any(|it| self.entries.contains_key(it)) {
            let digest = self.hold(target.into());
            self.add(path.into(), Entry { kind: Kind::Symlink, digest });
        }
    }

    fn hold(&mut self, content: Vec<u8>) -> Digest {
        let digest = Digest::of(&content);
        self.unstored.insert(digest, content);
        digest
    }

    fn content(&self, store: &Store, digest: Digest) -> Result<Vec<u8>> {
        Ok(self.unstored.get(&digest).cloned().map_or_else(|| store.get(digest), Ok)?)
    }
}

/// One running container. Dropping it removes the container.
pub struct Sandbox {
    blueprint: Blueprint,
    container: Container,
    reader: Reader,
    writer: BufWriter<Writer>,
    /// The guest's number for each content that it has been sent.
    sent: HashMap<Digest, u64>,
}

impl Sandbox {
    pub async fn open(engine: &Engine, blueprint: &Blueprint) -> Result<Self> {
        let image = engine.with_guest(&blueprint.image).await?;
        let (container, reader, writer) = Container::start_guest(engine, image, blueprint.limits).await?;
        let writer = BufWriter::with_capacity(256 << 10, writer);
        let mut sandbox = Self { blueprint: blueprint.clone(), container, reader, writer, sent: HashMap::new() };
        let Blueprint { mask, links, .. } = blueprint.clone();
        let links = links.into_iter().filter(|(path, _)| !is_laid_anew(path)).collect();
        let seal = Request::Seal { hide: Vec::from_iter(mask.hide), rewrite: Vec::from_iter(mask.rewrite), links };
        // Nothing has run yet, so this is nobody's wreck.
        sandbox.perform(&seal).await.map_err(|error| anyhow!("cannot set up a sandbox: {error:#}"))?;
        Ok(sandbox)
    }

    /// Empties the sandbox and lays out `files`. A content crosses the stream only once.
    pub async fn lay(&mut self, store: &Store, files: &Files) -> Result<()> {
        let mut files = files.clone();
        let links = self.blueprint.links.iter().filter(|(path, _)| is_laid_anew(path));
        links.for_each(|(path, target)| files.offer_link(path, target));
        let mut list = Vec::with_capacity(files.entries.len());
        for (path, &(entry, locked)) in &files.entries {
            if !self.sent.contains_key(&entry.digest) {
                let content = files.content(store, entry.digest)?;
                if content.len() > MAX_FILE {
                    return Err(Wrecked(format!("{path} is larger than {} MiB", MAX_FILE >> 20)).into());
                }
                self.send(&Request::Blob { content: Bytes(content) }).await?;
                self.sent.insert(entry.digest, self.sent.len() as u64);
            }
            let kind = match entry.kind {
                Kind::File => FileKind::Plain,
                Kind::Executable => FileKind::Executable,
                Kind::Symlink => FileKind::Symlink,
            };
            list.push(File { path: path.clone(), kind, blob: self.sent[&entry.digest], locked });
        }
        let (name, folders) = (files.digest().to_string(), vec![WORKSPACE.into(), HOME.into()]);
        self.perform(&Request::Lay { name, folders, files: list }).await
    }

    /// Runs the blueprint's setup commands, up to the first that fails.
    pub async fn set_up(&mut self) -> Result<Result<(), Finished>> {
        self.run_each(&self.blueprint.setup.clone()).await
    }

    pub async fn run_each(&mut self, commands: &[Vec<String>]) -> Result<Result<(), Finished>> {
        for argv in commands {
            let finished = self.run(Command::new(argv, SETUP_DEADLINE)).await?;
            if !finished.succeeded() {
                return Ok(Err(finished));
            }
        }
        Ok(Ok(()))
    }

    /// Saves what was installed as an image. Nothing below [`ROOT`] or `/tmp` is in it.
    pub async fn into_image(self) -> Result<Image> {
        self.container.engine.save_install(&self.container).await
    }

    /// Runs `command` in the workspace. When this returns, none of its processes is running.
    pub async fn run(&mut self, command: Command) -> Result<Finished> {
        let identity = [("HOME", HOME), ("USER", "retro")].map(|(name, value)| (name.to_owned(), value.to_owned()));
        let millis = |duration: Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
        let process = Process {
            argv: command.argv,
            env: identity.into_iter().chain(self.blueprint.env.clone()).chain(command.env).collect(),
            folder: format!("{WORKSPACE}/{}", command.folder),
            stdin: Bytes(command.stdin),
            deadline_millis: millis(command.deadline),
            silence_millis: millis(command.silence),
            resident: command.resident,
            relayed: command.relay.is_some(),
            as_root: command.as_root,
            reports_on_stdout: command.reports_on_stdout,
        };
        self.send(&Request::Run { process }).await?;
        match self.receive(command.deadline.saturating_mul(2), command.relay.as_ref()).await? {
            Reply::Finished { exit, millis, longest_silence_millis, stdout, stderr, report } => Ok(Finished {
                exit,
                elapsed: Duration::from_millis(millis),
                longest_silence: Duration::from_millis(longest_silence_millis),
                stdout: stdout.0,
                stderr: stderr.0,
                report: report.0,
            }),
            _ => bail!(OUT_OF_TURN),
        }
    }

    /// Stores what changed in the workspace since it was laid, outside new folders named in `ignore`.
    pub async fn collect(&mut self, store: &Store, ignore: &[String]) -> Result<Changes> {
        self.send(&Request::Collect { folder: WORKSPACE.into(), ignore: ignore.to_vec() }).await?;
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

    async fn perform(&mut self, request: &Request) -> Result<()> {
        self.send(request).await?;
        match self.receive(Duration::ZERO, None).await? {
            Reply::Done => Ok(()),
            _ => bail!(OUT_OF_TURN),
        }
    }

    async fn send(&mut self, request: &Request) -> Result<()> {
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

fn is_laid_anew(path: &str) -> bool {
    std::path::Path::new(path).starts_with(ROOT)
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
