//! Commands for a sandbox that another program makes, and that runs one command and ends.
//!
//! That command is the guest, which replays a [`Script`]. So deadlines, reports and the killing of strays are the same
//! as in a sandbox of our own.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::BoxFuture;
use retro_store::{Digest, Store};

use crate::blueprint::{MOVED_ROOT, moved, moved_back};
use crate::files::Sent;
use crate::protocol::{BEGUN, FileKind, Process, Reply, Request, Wire};
use crate::{
    Blueprint, Command, Engine, Files, Finished, GUEST_PATH, HOME, Image, LayerName, Sandbox, WORKSPACE, Wrecked,
};

/// Where an image of [`Engine::sealed_image`] has the guest.
pub const PORTABLE_GUEST: &str = "/opt/retro/guest";

/// All of an image that a confined command may read.
const READABLE: &str =
    "/.cargo /.retro /app /bin /dev /etc /go /home /lib /lib64 /opt /proc /root /sbin /sys /usr /var";

/// A launcher that takes Ghostlab's arguments. What follows them can write only to `writable`.
pub fn confinement<'a>(readable: &[&'a str], writable: &[&'a str]) -> Vec<&'a str> {
    let reads = READABLE.split(' ').chain(readable.iter().copied()).flat_map(|path| ["--read-only", path]);
    reads.chain(["/dev/null"].iter().chain(writable).flat_map(|path| ["--read-write", path])).chain(["--"]).collect()
}

#[derive(Default)]
pub struct Script {
    requests: Vec<Request>,
    sent: Sent,
}

/// Has scripts replayed where only `/tmp` can be written to.
pub trait Player: Send + Sync {
    /// Returns what the guest printed.
    fn play<'a>(&'a self, blueprint: &'a Blueprint, script: Vec<u8>, time: Duration) -> BoxFuture<'a, Result<String>>;
}

impl Script {
    /// Only `folders` are emptied.
    pub fn lay(&mut self, store: &Store, files: &Files, folders: &[&str]) -> Result<()> {
        self.sent.lay(store, files, folders).try_for_each(|request| request.map(|it| self.requests.push(it)))
    }

    pub fn run(&mut self, blueprint: &Blueprint, command: &Command) {
        self.requests.push(Request::Run { process: command.process(blueprint) });
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.requests.put(&mut bytes);
        bytes
    }

    /// The most that it can take, up to a day.
    pub fn time(&self) -> Duration {
        const DAY_MILLIS: u64 = 86_400_000;
        let millis = self.processes().map(|process| process.deadline_millis.min(DAY_MILLIS));
        Duration::from_millis(millis.sum::<u64>() + 60_000)
    }

    /// Of each command that began. `None` for one that took the guest down.
    pub fn outcomes(printed: &str) -> Vec<Option<Finished>> {
        let outcome = |line: &str| Finished::of(Reply::take(&mut &*hex::decode(line.trim()).ok()?)?);
        printed.split(BEGUN).skip(1).map(outcome).collect()
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.requests.iter().filter_map(|it| if let Request::Run { process } = it { Some(process) } else { None })
    }
}

/// A sandbox that is made anew for each command, by doing again all that later commands need.
pub(crate) struct Rehearsal {
    player: Arc<dyn Player>,
    moved: Blueprint,
    script: Script,
}

impl Rehearsal {
    pub fn new(player: Arc<dyn Player>, blueprint: &Blueprint) -> Self {
        Self { player, moved: blueprint.moved(), script: Script::default() }
    }

    /// Paths are moved in links and in our own files, but not in the project's.
    pub fn lay(&mut self, store: &Store, files: &Files) -> Result<()> {
        self.script.lay(store, files, &[WORKSPACE, HOME])?;
        let mut ours = HashSet::new();
        if let Some(Request::Lay { folders, files, .. }) = self.script.requests.last_mut() {
            let is_ours = |path: &str, kind| kind == FileKind::Symlink || !path.starts_with(&format!("{WORKSPACE}/"));
            ours.extend(files.iter().filter(|file| is_ours(&file.path, file.kind)).map(|file| file.blob));
            folders
                .iter_mut()
                .chain(files.iter_mut().map(|file| &mut file.path))
                .for_each(|path| *path = path.replacen(crate::ROOT, MOVED_ROOT, 1));
        }
        let blobs = self
            .script
            .requests
            .iter_mut()
            .filter_map(|it| if let Request::Blob { content } = it { Some(content) } else { None });
        (0..)
            .zip(blobs)
            .filter(|(number, _)| ours.contains(number))
            .for_each(|(_, blob)| blob.0 = moved_bytes(&blob.0));
        Ok(())
    }

    pub async fn run(&mut self, blueprint: &Blueprint, command: &Command) -> Result<Finished> {
        let mut process = Process { resident: false, ..command.process(blueprint) };
        let values = process.env.iter_mut().map(|(_, value)| value);
        process.argv.iter_mut().chain(values).chain([&mut process.folder]).for_each(|text| *text = moved(text));
        process.stdin.0 = moved_bytes(&process.stdin.0);
        let launcher = [PORTABLE_GUEST, "confine"].into_iter().chain(confinement(&[], &["/tmp"]));
        process.argv.splice(..0, launcher.map(Into::into));
        self.script.requests.push(Request::Run { process });

        let (script, time, commands) = (self.script.bytes(), self.script.time(), self.script.processes().count());
        self.script.requests.pop_if(|_| !command.prepares);
        let mut outcomes = Script::outcomes(&self.player.play(&self.moved, script, time).await?);
        let is_whole = outcomes.len() == commands;
        let last = outcomes.pop().ok_or_else(|| anyhow!("the guest did not start"))?;
        let finished = last.filter(|_| is_whole).ok_or(Wrecked("a command ended the guest".into()))?;
        let [stdout, stderr, report] = [finished.stdout, finished.stderr, finished.report].map(moved_back);
        Ok(Finished { stdout, stderr, report, ..finished })
    }
}

fn moved_bytes(bytes: &[u8]) -> Vec<u8> {
    str::from_utf8(bytes).map_or(bytes.into(), |text| moved(text).into())
}

impl Engine {
    /// An image that is as a sandbox of `blueprint` begins, for a program that starts its own containers.
    pub async fn sealed_image(&self, store: &Store, blueprint: &Blueprint) -> Result<Image> {
        let guest = crate::guest_layer::guest_layer(&blueprint.image).tag();
        let name = LayerName::new(&blueprint.image, Digest::of_json(&(guest, &blueprint.mask, &blueprint.links)));
        let _alone = self.0.sealing.lock().await;
        if let Some(image) = self.pin(&name.tag()).await? {
            return Ok(image);
        }
        // Ghostlab lets a scorer read /opt, and none of these.
        let script = format!(
            "mkdir -p /opt/retro/moved && cp {GUEST_PATH} {PORTABLE_GUEST} && for path in /.cargo /go /root; do \
             [ ! -d $path ] || {{ mv $path /opt/retro/moved && ln -s /opt/retro/moved$path $path; }}; done"
        );
        let mut sandbox = Sandbox::open(self, blueprint).await?;
        sandbox.lay(store, &Files::default()).await?;
        let finished =
            sandbox.run(Command { as_root: true, ..Command::setting_up(["/bin/sh", "-ec", &script]) }).await?;
        ensure!(finished.succeeded(), "cannot prepare the image: {}\nhint: it needs /bin/sh", finished.last_words());
        self.save_layer(&sandbox.stream()?.container, &name).await
    }
}
