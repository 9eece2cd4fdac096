//! A user's own command, as a job.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use retro_agents::Host;
use retro_containers::last_lines;
use retro_orchestrator::{Audience, Cost, Job, Plan, RunId, Spec, Trace, blocking};
use retro_reports::figures::duration;
use retro_reports::runs::command_log;
use retro_store::{At, Digest, Entry, Kind, Object, Store, Tree};
use serde::{Deserialize, Serialize};

use crate::Batch;
use crate::files::{self, Listing, Pattern, Stamp, ancestors};
use crate::process::Group;

/// Every command gets these. They say where things are, and are not in its key.
const PLAIN_VARIABLES: [&str; 19] = [
    "DOCKER_CONTEXT",
    "DOCKER_HOST",
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "NO_PROXY",
    "PATH",
    "SSH_AUTH_SOCK",
    "SSL_CERT_FILE",
    "TMPDIR",
    "TZ",
    "USER",
    "XDG_CONFIG_HOME",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
/// A larger input is read again only when its stamp changes.
const LARGE: u64 = 256 << 10;
/// A file that changed as lately as this could change again and keep its stamp.
const SETTLING_SECONDS: i64 = 2;

#[derive(Clone, Default)]
pub struct Command {
    pub(crate) line: String,
    pub(crate) inputs: Vec<Pattern>,
    pub(crate) outputs: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_always_run: bool,
    pub(crate) is_shared: bool,
}

/// What the commands of one pass share.
pub(crate) struct Shell {
    batch: String,
    folder: PathBuf,
    host: Host,
    group: Group,
}

#[derive(Clone)]
pub(crate) struct Execute {
    shell: Arc<Shell>,
    step: String,
    command: Arc<Command>,
    stamps: Arc<Listing>,
    inputs: Arc<BTreeMap<String, Digest>>,
    /// What the steps in its `needs` gave.
    needs: BTreeMap<String, Digest>,
    run: RunId,
    /// In the key of a command that is always run.
    occasion: Option<RunId>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Made {
    files: BTreeMap<String, Entry>,
    /// Of a command with no outputs, so that what needs it runs whenever it does.
    ran_at: Option<Timestamp>,
}

impl Shell {
    pub fn new(batch: &Batch, host: &Host) -> Result<Arc<Self>> {
        let group = Group::new().context("cannot start /bin/sh")?;
        Ok(Arc::new(Self { batch: batch.name(), folder: batch.folder().into(), host: host.clone(), group }))
    }
}

impl Command {
    /// Its own outputs are none.
    pub(crate) fn list_inputs(&self) -> Result<Listing> {
        let mut listing = Listing::new();
        self.inputs.iter().try_for_each(|pattern| pattern.list(&mut listing))?;
        listing.retain(|path, _| !self.makes(path));
        Ok(listing)
    }

    fn makes(&self, path: &str) -> bool {
        ancestors(path).any(|path| self.outputs.iter().any(|output| output == path))
    }

    /// With nothing declared, nothing says when it is up to date.
    fn is_cached(&self) -> bool {
        !self.is_always_run && self.inputs.len() + self.outputs.len() > 0
    }
}

impl Execute {
    /// Reads the inputs as they are now.
    pub async fn new(
        plan: &Plan,
        shell: &Arc<Shell>,
        (step, command): (&str, &Command),
        needs: BTreeMap<String, Digest>,
        continues: Option<RunId>,
    ) -> Result<Self> {
        let (stamps, mut inputs, mut large) = (command.list_inputs()?, BTreeMap::new(), Vec::new());
        for (path, stamp) in &stamps {
            if stamp.size < LARGE {
                inputs.insert(path.clone(), files::hash(path, stamp.kind)?);
            } else {
                let is_settled = stamp.changed.0 + SETTLING_SECONDS < Timestamp::now().as_second();
                large.push((path, plan.add(Hash { path: shell.folder.join(path), stamp: *stamp, is_settled })));
            }
        }
        for (path, digest) in large {
            inputs.insert(path.clone(), *digest.output().await?);
        }
        let (shell, step, occasion) =
            (shell.clone(), step.into(), (!command.is_cached()).then_some(continues.unwrap_or(plan.run_id())));
        let (command, stamps, inputs) = (command.clone().into(), stamps.into(), inputs.into());
        Ok(Self { shell, step, command, stamps, inputs, needs, run: plan.run_id(), occasion })
    }

    fn declared_env(&self) -> impl Iterator<Item = (&String, &String)> {
        self.command.pass_env.iter().filter_map(|name| self.shell.host.0.get_key_value(name)).chain(&self.command.env)
    }

    async fn execute(&self, store: &Store) -> Result<()> {
        let plain = PLAIN_VARIABLES.iter().filter_map(|name| self.shell.host.0.get_key_value(*name));
        let mut env: BTreeMap<_, _> =
            plain.chain(self.declared_env()).map(|(name, value)| (name.clone(), value.clone())).collect();
        env.insert("RETRO_ROOT".into(), store.root().to_string_lossy().into());
        env.insert("RETRO_RUN".into(), self.run.to_string());
        for folder in self.command.outputs.iter().filter_map(|output| ancestors(output).nth(1)) {
            fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {folder}"))?;
        }
        let path = command_log(store.root(), self.run, &self.step);
        let create = || File::options().append(true).create(true).open(&path);
        let log =
            create().or_else(|_| fs::create_dir_all(path.with_file_name("")).and_then(|()| create())).at(&path)?;

        let own_group = self.command.timeout.map(|_| Group::new()).transpose()?;
        let running = own_group.as_ref().unwrap_or(&self.shell.group).run(&self.command.line, &env, log);
        let timeout = self.command.timeout.unwrap_or(Duration::MAX);
        let ending = match tokio::time::timeout(timeout, running).await.ok().transpose().context("cannot start it")? {
            Some(status) if status.success() => None,
            Some(status) => {
                Some(status.code().map_or(format!("ended by {status}"), |code| format!("exited with {code}")))
            }
            None => Some(format!("ran out of its {}", duration(timeout.as_secs_f64() * 1000.0))),
        };
        if path.metadata().is_ok_and(|it| it.len() == 0) {
            let _ = fs::remove_file(&path);
        }
        let Some(ending) = ending else { return Ok(()) };
        let last_words = last_words(&path);
        if store.free_bytes()? < LARGE {
            return Err(retro_store::Error::DiskFull(path).into());
        }
        let hint = format!("`retro jobs logs {} {}` has all that it printed", self.run, self.step);
        Err(match last_words {
            Some(words) => {
                anyhow!("the command {ending}: {}\nhint: {hint}", words.lines().last().unwrap_or_default().trim())
            }
            None => anyhow!(
                "the command {ending}, and printed nothing\nhint: run it by hand in {}",
                self.shell.folder.display()
            ),
        })
    }

    fn collect(&self, store: &Store) -> Result<Made> {
        let now = self.command.list_inputs()?;
        if let Some(path) = now.keys().chain(self.stamps.keys()).find(|path| now.get(*path) != self.stamps.get(*path)) {
            bail!(
                "the input {path} changed while the command ran\nhint: run it again, or if the command writes there, list that among its outputs"
            );
        }
        let mut listing = Listing::new();
        for output in &self.command.outputs {
            files::walk(output, false, |path, stamp| listing.extend([(path, stamp)]))
                .map_err(|error| anyhow!("the command did not make its output {output}: {error}\nhint: correct the command, or the step's outputs"))?;
        }
        let stored = |(path, stamp): (String, _)| files::store(store, &path, stamp).map(|entry| (path, entry));
        let files = listing.into_iter().map(stored).collect::<Result<_>>()?;
        Ok(Made { files, ran_at: self.command.outputs.is_empty().then(Timestamp::now) })
    }
}

fn last_words(log: &Path) -> Option<String> {
    let (mut log, mut end) = (File::open(log).ok()?, Vec::new());
    log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(4096))).ok()?;
    log.read_to_end(&mut end).ok().and_then(|_| last_lines([&*end]))
}

impl Job for Execute {
    type Output = Made;
    const KIND: &str = "command";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        format!("{}/{}", self.shell.batch, self.step)
    }

    fn describe(&self, spec: &mut Spec) {
        // Values may be secrets, and a key's text is stored.
        let env = BTreeMap::from_iter(self.declared_env().map(|(name, value)| (name, Digest::of(value))));
        spec.param("command", &self.command.line).param("inputs", &self.inputs).param("outputs", &self.command.outputs);
        spec.param("env", &env).param("needs", &self.needs).param("always_runs_in", &self.occasion);
        // It may read more of its folder than it declares, unless its author vouches for it.
        spec.param("place", &(!self.command.is_shared).then(|| (self.shell.folder.to_string_lossy(), &self.step)));
    }

    async fn run(&self, store: &Store) -> Result<Made> {
        self.execute(store).await?;
        let (job, store) = (self.clone(), store.clone());
        blocking(move || job.collect(&store)).await
    }

    fn cost(&self) -> Cost {
        Cost::Unknown { pool: "command" }
    }

    fn audience(&self) -> Audience {
        if self.command.is_shared && self.command.is_cached() { Audience::Team } else { Audience::Archive }
    }

    fn trace(made: &Made) -> Trace {
        Trace { files: made.files.keys().cloned().collect(), logs: Vec::new() }
    }

    fn objects(made: &Made) -> Vec<Object> {
        made.files.values().map(|entry| Object::Blob(entry.digest)).collect()
    }

    /// It must write nothing but the declared outputs, wherever it came from. And nothing of the user's is removed,
    /// so it cannot stand for a folder that has gained a file.
    fn still_holds(&self, made: &Made) -> bool {
        let is_declared = |path: &String| {
            self.command.makes(path)
                && (self.command.outputs.contains(path) || !path.split('/').skip(1).any(|part| part == ".."))
        };
        let mut has_strangers = false;
        for output in &self.command.outputs {
            let _ = files::walk(output, false, |path, _| has_strangers |= !made.files.contains_key(&path));
        }
        let is_a_tree =
            Tree::from_iter(made.files.iter().map(|(path, entry)| (path, *entry))).paths().count() == made.files.len();
        !has_strangers && is_a_tree && made.files.keys().all(is_declared)
    }
}

impl Made {
    /// Puts back the outputs that are missing or have changed.
    pub fn restore(&self, store: &Store) -> Result<()> {
        self.files.iter().try_for_each(|(path, entry)| files::restore(store, path, *entry))
    }

    pub fn is_in_place(&self) -> bool {
        self.files.iter().all(|(path, entry)| files::is_in_place(path, *entry))
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }
}

struct Hash {
    path: PathBuf,
    stamp: Stamp,
    is_settled: bool,
}

impl Job for Hash {
    type Output = Digest;
    const KIND: &str = "hash";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.path.to_string_lossy().into()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("path", &self.subject()).param("stamp", &self.stamp).param("is_settled", &self.is_settled);
    }

    async fn run(&self, _: &Store) -> Result<Digest> {
        let path = self.subject();
        blocking(move || files::hash(&path, Kind::File)).await
    }

    fn still_holds(&self, _: &Digest) -> bool {
        self.is_settled
    }
}
