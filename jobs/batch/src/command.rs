//! A user's own command, as a job.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use retro_agents::Host;
use retro_agents::secrets::Redactor;
use retro_containers::last_lines;
use retro_orchestrator::{Audience, Cost, Job, Plan, RunId, Spec, Trace, blocking};
use retro_reports::figures::duration;
use retro_reports::runs::{command_log, end_of};
use retro_store::{At, Digest, Object, Store};

use crate::Batch;
use crate::files::{self, Form, Listing, Pattern, Stamp, ancestors};
use crate::outputs::{Made, Outputs};
use crate::process::Groups;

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
    pub(crate) outputs: Outputs,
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
    groups: Groups,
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

impl Shell {
    pub fn new(batch: &Batch, host: &Host) -> Arc<Self> {
        Arc::new(Self {
            batch: batch.name(),
            folder: batch.folder().into(),
            host: host.clone(),
            groups: Groups::default(),
        })
    }
}

impl Command {
    /// Its own outputs are none, and nor are the folders that they are in.
    fn list_inputs(&self) -> Result<Listing> {
        let mut listing = Listing::new();
        self.inputs.iter().try_for_each(|pattern| pattern.list(&mut listing))?;
        listing.retain(|path, _| {
            !self.outputs.hold(path) && !self.outputs.0.iter().flat_map(|it| ancestors(it)).any(|it| it == path)
        });
        Ok(listing)
    }

    /// With nothing declared, nothing says when it is up to date.
    fn is_cached(&self) -> bool {
        !self.is_always_run && self.inputs.len() + self.outputs.0.len() > 0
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
                inputs.insert(path.clone(), files::hash(path, stamp.form)?);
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
        for folder in self.command.outputs.0.iter().filter_map(|output| ancestors(output).nth(1)) {
            fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {folder}"))?;
        }
        let path = command_log(store.root(), self.run, &self.step);
        let create = || File::options().append(true).create(true).open(&path);
        let log =
            create().or_else(|_| fs::create_dir_all(path.with_file_name("")).and_then(|()| create())).at(&path)?;

        let Command { line, timeout, .. } = &*self.command;
        let status = self.shell.groups.run(line, &env, log, *timeout).await.context("cannot start the command")?;
        let ending = match status {
            Some(status) if status.success() => None,
            Some(status) => {
                Some(status.code().map_or(format!("ended by {status}"), |code| format!("exited with {code}")))
            }
            None => Some(format!("ran out of its {}", duration(timeout.unwrap_or_default().as_millis() as f64))),
        };
        if path.metadata().is_ok_and(|it| it.len() == 0) {
            let _ = fs::remove_file(&path);
        } else {
            self.hide_secrets(store, &path).await?;
        }
        let Some(ending) = ending else { return Ok(()) };
        let last_words = end_of(&path, 4096).ok().and_then(|end| last_lines([&*end]));
        if store.free_bytes()? < LARGE {
            return Err(retro_store::Error::DiskFull(path).into());
        }
        let hint = match (status, &last_words) {
            (None, _) => "raise the step's timeout".into(),
            (_, Some(_)) => format!("`retro jobs logs {} {}` has all that it printed", self.run, self.step),
            (_, None) => format!("it printed nothing; run it by hand in {}", self.shell.folder.display()),
        };
        let last_line =
            last_words.as_deref().and_then(|words| words.lines().last()).map(|line| format!(": {}", line.trim()));
        bail!("the command {ending}{}\nhint: {hint}", last_line.unwrap_or_default())
    }

    fn collect(&self, store: &Store, before: &Listing) -> Result<Made> {
        let now = self.command.list_inputs()?;
        if let Some(path) = now.keys().chain(self.stamps.keys()).find(|path| now.get(*path) != self.stamps.get(*path)) {
            let hint = "run it again; if the command itself writes there, leave that out of its inputs";
            bail!("the input {path} changed while the command ran\nhint: {hint}");
        }
        self.command.outputs.collect(store, before)
    }

    /// Only this process knows the secrets that the command was given, and others will read its log.
    async fn hide_secrets(&self, store: &Store, log: &Path) -> Result<()> {
        let redactor =
            Redactor::of(&Host(self.declared_env().map(|(name, value)| (name.clone(), value.clone())).collect()));
        if !redactor.knows_values() {
            return Ok(());
        }
        let (mut hidden, log) = (BufWriter::new(store.stage()?), log.to_owned());
        blocking(move || {
            for line in BufReader::new(File::open(&log).at(&log)?).split(b'\n') {
                writeln!(hidden, "{}", redactor.without_values(&String::from_utf8_lossy(&line.at(&log)?))).at(&log)?;
            }
            Ok(hidden.into_inner().map_err(|error| error.into_error()).at(&log)?.place(&log)?)
        })
        .await
    }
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
        let executable = self.stamps.iter().filter(|(_, stamp)| stamp.permissions & 0o100 != 0).map(|(path, _)| path);
        spec.param("executable", &Vec::from_iter(executable));
        spec.param("env", &env).param("needs", &self.needs).param("always_runs_in", &self.occasion);
        // It may read more of its folder than it declares, unless its author vouches for it.
        spec.param("place", &(!self.command.is_shared).then(|| (self.shell.folder.to_string_lossy(), &self.step)));
    }

    async fn run(&self, store: &Store) -> Result<Made> {
        let before = self.command.outputs.present();
        self.execute(store).await?;
        let (job, store) = (self.clone(), store.clone());
        blocking(move || job.collect(&store, &before)).await
    }

    fn cost(&self) -> Cost {
        Cost::Unknown { pool: "command" }
    }

    fn audience(&self) -> Audience {
        if self.command.is_shared && self.command.is_cached() { Audience::Team } else { Audience::Archive }
    }

    /// Elsewhere, the files that it left alone are not there.
    fn is_private(made: &Made) -> bool {
        made.untouched().is_some()
    }

    fn trace(made: &Made) -> Trace {
        Trace { files: made.files().cloned().collect(), logs: Vec::new() }
    }

    fn objects(made: &Made) -> Vec<Object> {
        made.objects()
    }

    fn still_holds(&self, made: &Made) -> bool {
        self.command.outputs.can_take(made)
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
        blocking(move || files::hash(&path, Form::File)).await
    }

    fn still_holds(&self, _: &Digest) -> bool {
        self.is_settled
    }
}
