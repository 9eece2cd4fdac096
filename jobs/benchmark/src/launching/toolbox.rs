//! Puts an agent's own tools on a task's image, and checks them, before any attempt.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use retro_agents::{Agent, Cli, Dockerfile, Download, Found, Host, Installed, Package, Toolbox};
use retro_containers::{Blueprint, Engine, Image, LayerName};
use retro_orchestrator::{Cost, Job, Plan, Spec, blocking};
use retro_store::{Digest, Store};

use crate::IN_CONTAINER;
use crate::attempt::CliVersion;

/// A toolbox, pinned.
#[derive(Clone)]
pub struct Tools {
    pub digest: Digest,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Package(Package),
    Dockerfile(Dockerfile),
}

/// An image that is ready for an agent.
pub struct Equipped {
    pub image: Image,
    pub env: BTreeMap<String, String>,
    pub cli: Option<CliVersion>,
}

impl Tools {
    /// Needs no engine.
    pub async fn pin(plan: &Plan, agent: &Agent, images: &[&Image], host: &Host) -> Result<Option<Self>> {
        match (&agent.toolbox, agent.cli.zip(images.first())) {
            (Toolbox::Dockerfile(dockerfile), _) => {
                images.iter().try_for_each(|image| dockerfile.ensure_starts_from(image))?;
                Ok(Some(Self { digest: dockerfile.digest(), source: Source::Dockerfile(dockerfile.clone()) }))
            }
            (Toolbox::Program(program), Some((cli, image))) => {
                let find = || cli.find(program, &image.platform, host, plan.store());
                if let Found::AtItsMaker(download) = find().await? {
                    plan.run(Fetch(download)).await?;
                }
                let Found::Here(package) = find().await? else {
                    bail!("{} was updated just now\nhint: run the command again", cli.name)
                };
                let digest = *plan.run(Fingerprint(package.clone())).await?;
                Ok(Some(Self { digest, source: Source::Package(package) }))
            }
            _ => Ok(None),
        }
    }

    async fn lay_on(&self, plan: &Plan, engine: &Engine, base: &Image) -> Result<Image> {
        let job = AddLayer { engine: engine.clone(), base: base.clone(), tools: self.clone() };
        match engine.pin(&job.name().tag()).await? {
            Some(image) => Ok(image),
            None => Ok(Image::clone(&*plan.run(job).await?)),
        }
    }
}

pub async fn equip(
    plan: &Plan,
    engine: &Engine,
    agent: &Agent,
    tools: Option<&Tools>,
    blueprint: &Blueprint,
) -> Result<Equipped> {
    let image = match tools {
        Some(tools) => tools.lay_on(plan, engine, &blueprint.image).await?,
        None => blueprint.image.clone(),
    };
    let Some((cli, process)) = agent.cli.zip(agent.process()) else {
        return Ok(Equipped { image, env: BTreeMap::new(), cli: None });
    };
    let blueprint = Blueprint { image: image.clone(), ..blueprint.clone() };
    let check = Check { engine: engine.clone(), cli, program: process.command[0].clone(), blueprint };
    let Installed { version, env } = Installed::clone(&*plan.run(check).await?);
    Ok(Equipped { image, env, cli: Some(CliVersion { name: cli.name.into(), version }) })
}

struct Fetch(Download);

impl Job for Fetch {
    type Output = ();
    const KIND: &str = "fetch";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.0.name.clone()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("name", &self.0.name);
    }

    async fn run(&self, store: &Store) -> Result<()> {
        self.0.fetch(store).await
    }

    fn cost(&self) -> Cost {
        Cost::Costly { pool: "network" }
    }

    fn still_holds(&self, (): &()) -> bool {
        false
    }
}

/// A CLI has hundreds of megabytes, so it is read again only when its files' stamps change.
struct Fingerprint(Package);

impl Job for Fingerprint {
    type Output = Digest;
    const KIND: &str = "fingerprint";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        format!("{}/{}", self.0.name(), Digest::of_json(&self.0).prefix(8))
    }

    fn series(&self) -> Option<String> {
        Some(self.0.name().into())
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("package", &self.0);
    }

    async fn run(&self, _: &Store) -> Result<Digest> {
        let package = self.0.clone();
        blocking(move || package.digest()).await
    }
}

struct AddLayer {
    engine: Engine,
    base: Image,
    tools: Tools,
}

impl AddLayer {
    fn name(&self) -> LayerName {
        LayerName::new(&self.base, self.tools.digest)
    }
}

impl Job for AddLayer {
    type Output = Image;
    const KIND: &str = "layer";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.name().tag()
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("base", &self.base).param("tools", &self.tools.digest);
    }

    async fn run(&self, store: &Store) -> Result<Image> {
        let (Self { engine, base, tools }, name) = (self, self.name());
        match (engine.pin(&name.tag()).await?, &tools.source) {
            (Some(made_meanwhile), _) => Ok(made_meanwhile),
            (None, Source::Package(package)) => engine.add_files(base, &name, package.layer()?).await,
            (None, Source::Dockerfile(dockerfile)) => dockerfile.build(engine, store, base, &name).await,
        }
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }

    /// The engine's tag is the cache.
    fn still_holds(&self, _: &Image) -> bool {
        false
    }
}

struct Check {
    engine: Engine,
    cli: &'static Cli,
    program: String,
    blueprint: Blueprint,
}

impl Job for Check {
    type Output = Installed;
    const KIND: &str = "check";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        format!("{}/{}", self.cli.name, Digest::of_json(&self.blueprint).prefix(8))
    }

    fn describe(&self, spec: &mut Spec) {
        spec.param("program", &self.program).param("blueprint", &self.blueprint);
    }

    async fn run(&self, store: &Store) -> Result<Installed> {
        self.cli.check(&self.program, &self.engine, store, &self.blueprint).await
    }

    fn cost(&self) -> Cost {
        IN_CONTAINER
    }
}
