//! One step of an install. It runs as root in a sandbox whose one way out is the proxy, and sees of the project
//! only its manifests.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use regex::Regex;
use retro_containers::{
    AllowedHost, Blueprint, Engine, Exit, Files, Finished, HOST_LOOPBACK, Image, Limits, Network, Obstacles, Proxy,
    RELAY_PORT, Sandbox, last_lines,
};
use retro_store::{Changes, Digest, Object, Store, Tree};
use serde::{Deserialize, Serialize};

use super::{Mirrors, script};
use crate::gist;
use crate::languages::Language;

const DEADLINE: Duration = Duration::from_secs(3600);
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];

/// What an installer says when the cause is not in the project. The proxy cannot see inside TLS.
static OUTAGE: LazyLock<Regex> = LazyLock::new(|| {
    let statuses = r"(got|error|status|code|response)\W{1,4}(401|403|429|50[0234])\b|\bE(401|403|429|50[0234])\b|\b(401|403|429|50[0234]) [A-Z][a-z]+";
    let causes = "timed out|connection reset|ECONNRESET|invalid peer certificate|certificate verify failed|unknown authority|no space left";
    Regex::new(&format!("{statuses}|(?i:{causes})")).expect("it is valid")
});

/// All that the user allows installs. None of it decides what a successful one makes.
#[derive(Clone, Default)]
pub struct Access {
    pub network: Network,
    pub mirrors: Mirrors,
    /// An engine network that the user filters, for Dockerfiles.
    pub network_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// A configuration's own commands.
    Custom(Vec<Vec<String>>),
    WarmUp,
    /// Fetches a better installer.
    Tools,
    /// Picks versions, and changes only the files.
    Resolve {
        as_of: Option<Timestamp>,
    },
    Install,
}

/// An image, and what the next step sees of the project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    pub image: Image,
    pub files: Changes,
}

/// A failure that will repeat for as long as the access is the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub cause: String,
    pub log: Digest,
    /// The hosts that it asked for in vain.
    pub refused: BTreeSet<AllowedHost>,
    pub access: Digest,
}

#[derive(Clone, Serialize)]
pub struct Install {
    language: &'static str,
    script: Digest,
    pub action: Action,
    onto: Layer,
}

impl Access {
    pub fn digest(&self) -> Digest {
        Digest::of_json(&(&self.network.allowed, self.mirrors.digest(), &self.network_name))
    }

    /// A Dockerfile's build has no proxy, so it gets a network only with both an allowlist and a name.
    pub fn build_network(&self) -> Option<String> {
        self.network_name.clone().filter(|_| !self.network.allowed.is_empty())
    }

    pub fn setback(&self, store: &Store, cause: String, log: &str, refused: BTreeSet<AllowedHost>) -> Result<Setback> {
        Ok(Setback { cause, log: store.put(log.as_bytes())?, refused, access: self.digest() })
    }
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Custom(_) => "custom",
            Self::WarmUp => "warm_up",
            Self::Tools => "tools",
            Self::Resolve { .. } => "resolve",
            Self::Install => "install",
        }
    }
}

impl Layer {
    pub fn bare(image: Image) -> Self {
        Self { image, files: Changes::default() }
    }

    pub fn objects(made: &Result<Self, Setback>) -> Vec<Object> {
        made.as_ref().map_or_else(|it| vec![Object::Blob(it.log)], |it| it.files.objects().collect())
    }
}

impl Install {
    /// `None` if the language has no such step.
    pub fn new(language: &str, action: Action, onto: Layer) -> Option<Self> {
        let language = Language::named(language);
        let applies = match &action {
            Action::Custom(commands) => !commands.is_empty(),
            Action::WarmUp => language.warms_up,
            Action::Tools => language.needs_tools,
            Action::Resolve { .. } | Action::Install => true,
        };
        let script = Digest::of_json(&(language.script, language.helpers));
        applies.then_some(Self { language: language.name, script, action, onto })
    }

    /// An `Err` is an outage.
    pub async fn run(
        &self,
        engine: &Engine,
        store: &Store,
        access: &Access,
        limits: Limits,
    ) -> Result<Result<Layer, Setback>> {
        let (language, tree) = (Language::named(self.language), Tree::default().with(&self.onto.files));
        let mut files = Files::workspace(&tree, |_| false);
        let mut command = script(language, &mut files, [self.action.name()], DEADLINE);
        match &self.action {
            Action::Custom(commands) => {
                command
                    .argv
                    .extend(commands.iter().filter_map(|it| shlex::try_join(it.iter().map(String::as_str)).ok()));
            }
            Action::Resolve { as_of: Some(date) } => drop(command.env.insert("AS_OF".into(), date.to_string())),
            _ => {}
        }
        access.mirrors.hand_to(language, &mut files, &mut command);
        command.env.extend(PROXY_VARIABLES.map(|name| (name.into(), format!("http://127.0.0.1:{RELAY_PORT}"))));
        let variables = [
            ("no_proxy", ""),
            ("NO_PROXY", ""),
            ("HOST_LOOPBACK", HOST_LOOPBACK),
            ("DEBIAN_FRONTEND", "noninteractive"),
        ];
        command.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        let (proxy, relay) = Proxy::open(&access.network);
        (command.relay, command.as_root) = (Some(relay), true);

        let mut sandbox = Sandbox::open(engine, &Blueprint::plain(self.onto.image.clone(), limits)).await?;
        sandbox.lay(store, &files).await?;
        let finished = sandbox.run(command).await?;
        if !finished.succeeded() {
            return self.explain(store, access, &finished, proxy.close()).map(Err);
        }
        Ok(Ok(match self.action {
            Action::Resolve { .. } => {
                let files = Tree::default()
                    .changes_to(&tree.with(&sandbox.collect(store, retro_containers::WORKSPACE, &[]).await?));
                Layer { image: self.onto.image.clone(), files }
            }
            _ => Layer::bare(sandbox.into_image().await?),
        }))
    }

    fn explain(&self, store: &Store, access: &Access, finished: &Finished, obstacles: Obstacles) -> Result<Setback> {
        let Obstacles { mut refused, unreachable } = obstacles;
        let log = access.mirrors.redacted(&String::from_utf8_lossy(&[&*finished.stdout, &*finished.stderr].concat()));
        let (end, step) = (last_lines([log.as_bytes()]).unwrap_or(finished.last_words()), self.action.name());
        if !refused.is_empty() {
            // Each line of the report is the start of a host's name, and what takes its place in the next host's.
            for (first, next) in String::from_utf8_lossy(&finished.report).lines().filter_map(|it| it.split_once(' ')) {
                let follower =
                    |host: &AllowedHost| format!("{next}{}", host.to_string().strip_prefix(first)?).parse().ok();
                refused.extend(refused.iter().find_map(follower));
            }
            let hosts = Vec::from_iter(refused.iter().map(ToString::to_string)).join(", ");
            return access.setback(
                store,
                format!("the install needs {hosts}, which the allowlist lacks"),
                &log,
                refused,
            );
        }
        let has_stalled = matches!(finished.exit, Exit::TimedOut | Exit::Signal { .. }).then(|| finished.last_words());
        let said = end.lines().find(|line| OUTAGE.is_match(line)).map(|line| line.trim().to_owned());
        if let Some(cause) = unreachable.or(has_stalled).or(said) {
            bail!(
                "the {step} step could not finish: {cause}\nhint: check the network, your mirror and its credentials, and run the command again"
            );
        }
        access.setback(store, format!("the {step} step failed: {}", gist(&end)), &log, refused)
    }
}
