//! The commands of the session archive.

mod capture;
mod catalog;
mod extract;
mod import;
mod policy;
mod setup;
mod signals;

use anyhow::{Result, anyhow, ensure};
use retro_agents::Host;
use retro_agents::sessions::{SOURCES, host_named};
use retro_archive::catalog::{Record, find};
use retro_archive::import::Extension;
use retro_archive::{Key, Layout, Refresh, Survey, archived};
use retro_orchestrator::Plan;
use retro_store::Store;
use rustix::fs::Mode;

pub use self::capture::{hook, hook_states};
pub use self::import::name_problems;
use crate::Exit;
use crate::cli::Global;
use crate::cli::archive::Archive;
use crate::cli::catalog::Catalog;
use crate::session::Runner;
use crate::settings::{self, Settings};

const NO_SUCH_SESSION: &str = "`retro sessions list` has those in the archive, and `retro sync` brings new ones";

struct Context<'a> {
    global: &'a Global,
    settings: Settings,
    machine: Host,
}

pub async fn fill(global: &Global, command: Archive) -> Result<Exit> {
    let context = Context::open(global)?;
    match command {
        Archive::Setup(flags) => context.setup(flags),
        Archive::Sync => context.sync().await,
        Archive::List { host, limit } => context.list(host.as_deref(), limit).await,
        Archive::Import(flags) => context.import(flags).await,
        Archive::Render(named) => context.render(&named).await,
        Archive::Show(named) => context.show(&named).await,
        Archive::Extract(flags) => context.extract(flags).await,
        Archive::Capture(command) => context.capture(command),
        Archive::Extensions(command) => context.extensions(command).await,
    }
}

pub async fn consult(global: &Global, command: Catalog) -> Result<Exit> {
    let context = Context::open(global)?;
    match command {
        Catalog::Sessions(command) => context.sessions(command).await,
        Catalog::Rules(command) => context.rules(command).await,
        Catalog::Projects(command) => context.projects(command).await,
        Catalog::Signal(command) => context.signal(command).await,
        Catalog::Analyze { filter, limit } => context.analyze(filter, limit).await,
    }
}

/// All that these commands write may hold secrets.
pub fn keep_files_private() {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
}

impl<'a> Context<'a> {
    fn open(global: &'a Global) -> Result<Self> {
        keep_files_private();
        Ok(Self { global, settings: Settings::of_user(global)?, machine: settings::host() })
    }

    fn layout(&self) -> Layout<'_> {
        Layout(&self.settings.root)
    }

    async fn run<T>(&self, planner: impl AsyncFn(&Plan) -> Result<T>) -> Result<T> {
        Runner::open(&Store::open(&self.settings.root)?, &self.settings)?.run(planner).await.0
    }

    async fn refresh(&self, refresh: Refresh) -> Result<Survey> {
        let preferences = self.settings.preferences()?;
        self.run(async |plan| refresh.run(plan, &preferences).await).await
    }

    /// The catalog as it is now.
    async fn records(&self) -> Result<Vec<Record>> {
        self.refresh(Refresh::default()).await?;
        retro_archive::catalog::read(self.layout())
    }

    /// One whose extension is gone still has its sessions.
    fn require_host(&self, name: Option<&String>) -> Result<()> {
        let Some(host) = name.map(|name| host_named(name)) else { return Ok(()) };
        let is_known = SOURCES.iter().any(|source| source.host == host)
            || self.settings.root.join("normalized").join(&host).exists()
            || Extension::find(&self.machine).iter().any(|extension| extension.host == host);
        ensure!(is_known, "there is no host {host:?}\nhint: `retro extensions list` has them");
        Ok(())
    }

    /// `wanted` is `HOST/ID` or `ID`, and may be cut short.
    fn key(&self, wanted: &str) -> Result<Key> {
        Ok(find(archived(self.layout()), |session| &session.key, wanted, NO_SUCH_SESSION)?.key)
    }

    fn key_of(&self, host: Option<&str>, id: &str) -> Result<Key> {
        self.key(&host.map_or(id.into(), |host| format!("{host}/{id}")))
    }
}

/// Fails with the reason why a session could not be read.
fn require_read(survey: &Survey, key: &Key) -> Result<()> {
    let problem = survey.problems.iter().find(|problem| problem.subject == key.to_string());
    problem.map_or(Ok(()), |problem| Err(anyhow!("{}", problem.error)))
}
