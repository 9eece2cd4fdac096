//! Tries environments for one source, until its tests run in one.
//!
//! Only a trial that fails for the environment's sake leads to the next. Every step is a cached job, so commits
//! with the same needs share their images.

use std::sync::Arc;

use retro_containers::Image;
use retro_store::Digest;
use retro_tasksets::environment::{Action, Commands, Config, Environment, Install, Layer, Probe, ProjectImage};
use retro_tasksets::fairness::prompt_of;
use retro_tasksets::mining::{Source, is_test};
use retro_tasksets::{Assignment, Code, Needs, Pinning, Rejection, Split, Verdict};

use super::jobs::{CheckFitness, Declare, Detect, Divide, Search, Validate};
use super::layers::{Launch, Make, Work, made};
use super::trial::Dependencies::{AsItStands, Newest, OfTheirDay};
use super::trial::{Origin, Trial, verdict};
use super::{Builder, Stop};
use crate::bundle::Bundle;

/// An environment in which a source makes a task.
pub struct Proven {
    pub split: Arc<Split>,
    pub environment: Environment,
    /// `None` unless the ladder `needs_tests`.
    pub scorer: Option<Digest>,
    pub by_products: Vec<String>,
}

pub struct Ladder<'a> {
    pub builder: &'a Builder<'a>,
    pub source: &'a Source,
    pub bundle: &'a Bundle,
    /// Whether the work's own tests must decide the task.
    pub needs_tests: bool,
    pub trials: Vec<Trial>,
    /// Why the commit has no hidden tests or no solution.
    pub unsplit: Option<Rejection>,
}

/// One source of environments.
struct Rung {
    origin: Origin,
    /// The file that it was read from.
    file: Option<String>,
    /// With no image, it takes the project's toolchain.
    config: Verdict<Config>,
}

/// `None` if the next rung is to be tried.
type Climb = Result<Option<Proven>, Stop>;

impl Proven {
    pub fn assignment(&self, prompt: &str, bundle: &Bundle) -> Assignment {
        Assignment {
            prompt: prompt.into(),
            base: bundle.base.clone(),
            blueprint: self.environment.for_agent(),
            env: self.split.env.clone(),
            by_products: self.by_products.clone(),
        }
    }
}

impl Ladder<'_> {
    pub async fn climb(&mut self) -> Result<Proven, Stop> {
        match self.each_rung().await? {
            Some(proven) => Ok(proven),
            None => {
                let why = verdict(&self.trials).or(self.unsplit.take());
                Err(why.unwrap_or(Code::EnvironmentUnavailable.because("nothing describes one")).into())
            }
        }
    }

    async fn each_rung(&mut self) -> Climb {
        let (plan, options, base) = (self.builder.plan, &self.builder.options.environment, &self.bundle.base);
        let rung = |origin, file, config| Rung { origin, file, config };
        if let Some(contracts) = &options.contracts {
            let absent =
                || Code::EnvironmentUnavailable.because(format!("the environment file has no record for {}", base.sha));
            return self
                .first_of([rung(Origin::Explicit, None, contracts.for_base(&base.sha).cloned().ok_or_else(absent))])
                .await;
        }
        let on_base_image = Config { image: options.base_image.clone(), ..Config::default() };
        let declared = plan.run(Declare(base.tree)).await?;
        let mut rungs = Vec::from_iter(options.config.clone().map(|it| rung(Origin::Explicit, None, Ok(it))));
        rungs.extend(options.base_image.as_ref().map(|_| rung(Origin::BaseImage, None, Ok(on_base_image.clone()))));
        rungs.extend(declared.container.clone().map(|(file, it)| rung(Origin::ProjectContainer, Some(file), it)));
        if let Some(((file, steps), image)) = declared.workflow.clone().zip(options.ci_base_image.clone()) {
            let config = Config { image: Some(image), ..steps };
            let moved = config.with_installs_moved();
            rungs.extend([config, moved].map(|it| rung(Origin::CiDerived, Some(file.clone()), Ok(it))));
        }
        if let Some(proven) = self.first_of(rungs).await? {
            return Ok(Some(proven));
        }

        let mut rungs = Vec::new();
        if let Some(program) = options.repolaunch.clone().filter(|_| self.changes_tests()) {
            let config = plan.run(Launch { program, base: base.clone() }).await?;
            rungs.push(rung(Origin::Repolaunch, None, Verdict::clone(&config)));
        }
        // Someone who has named an image does not expect another to be pulled.
        let has_own_image = options.config.is_some() || options.ci_base_image.is_some() || options.repolaunch.is_some();
        if options.base_image.is_some() || !has_own_image {
            let origin = if options.base_image.is_some() { Origin::BaseImage } else { Origin::Detected };
            rungs.push(rung(origin, None, Ok(Config { detect_dependencies: true, ..on_base_image })));
        }
        self.first_of(rungs).await
    }

    async fn first_of(&mut self, rungs: impl IntoIterator<Item = Rung>) -> Climb {
        for rung in rungs {
            let config = match &rung.config {
                Ok(config) => config,
                Err(why) => {
                    self.trials.push(Trial { failure: Some(why.clone()), ..Trial::new(rung.origin, AsItStands) });
                    continue;
                }
            };
            let mut commands = config.commands();
            let mut proven = self.on_rung(&rung, config, &commands).await?;
            // The project looks as if it used a known runner, but its own command may know better.
            if proven.is_none()
                && self.needs_tests
                && commands.junit.is_none()
                && !config.test.is_empty()
                && rung.origin != Origin::CiDerived
            {
                commands.junit = Some("*.xml".into());
                proven = self.on_rung(&rung, config, &commands).await?;
            }
            if proven.is_some() {
                return Ok(proven);
            }
        }
        Ok(None)
    }

    async fn on_rung(&mut self, rung: &Rung, config: &Config, commands: &Commands) -> Climb {
        let (plan, source_id) = (self.builder.plan, self.source.id().to_owned());
        let trees = [self.bundle.base.tree, self.bundle.outcome.tree];
        let split = match &*plan
            .run(Divide {
                source_id: source_id.clone(),
                trees,
                commands: commands.clone(),
                needs_tests: self.needs_tests,
            })
            .await?
        {
            Ok(split) => Arc::new(split.clone()),
            // A later rung may bring a command that finds tests where this one finds none.
            Err(why) => {
                self.unsplit = Some(why.clone());
                return Ok(None);
            }
        };
        self.needs_tests.then(|| prompt_of(self.source)).transpose()?;
        let needs = match config.detect_dependencies {
            true => plan.run(Detect { source_id, split: split.clone() }).await?,
            false => Arc::default(),
        };
        for dependencies in [AsItStands, OfTheirDay, Newest] {
            let mut trial = Trial::new(rung.origin, dependencies);
            // With no tests to fail, nothing would show that dependencies are missing.
            let is_blind = !self.needs_tests && split.project.framework.is_none() && needs.pinning != Pinning::Nothing;
            if !self.is_worth_trying(&trial, &needs, config) || is_blind && dependencies == AsItStands {
                continue;
            }
            let package = Some(&*split.project.folder).filter(|it| !it.is_empty()).unwrap_or("the root");
            let runner =
                if self.needs_tests || split.project.framework.is_some() { split.project.runner() } else { "no" };
            trial.reasons.push(format!("{runner} tests in {package}"));
            trial.reasons.extend(rung.file.iter().map(|file| format!("commands from {file}")));
            let is_relevant = |reason: &&String| match reason.split(' ').next() {
                Some("toolchain") => config.image.is_none(),
                Some("versions") => dependencies == OfTheirDay,
                _ => dependencies != AsItStands,
            };
            trial.reasons.extend(needs.reasons.iter().filter(is_relevant).cloned());

            let outcome = self.attempt(&mut trial, config, &split, &needs).await;
            let is_about_environment = |code| matches!(code, Code::EnvironmentUnavailable | Code::OracleDoesNotPass);
            if let Err(Stop::Rejected(why)) = &outcome {
                trial.failure =
                    Some(why.clone()).filter(|it| is_about_environment(it.code) || it.code == Code::HarnessError);
            }
            self.trials.push(trial);
            match outcome {
                Err(Stop::Rejected(why)) if is_about_environment(why.code) => {}
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }

    /// Going by names alone, since the program that could say more is costly.
    fn changes_tests(&self) -> bool {
        let [base, outcome] =
            [&self.bundle.base, &self.bundle.outcome].map(|it| it.tree.load(self.builder.plan.store()));
        let changes = base.ok().zip(outcome.ok()).map(|(base, outcome)| base.changes_to(&outcome));
        !self.needs_tests
            || !self.trials.is_empty()
            || changes.is_none_or(|it| it.paths().any(|path| is_test(path) || path.ends_with(".rs")))
    }

    fn is_worth_trying(&self, trial: &Trial, needs: &Needs, config: &Config) -> bool {
        let last = self.trials.last();
        // A test that merely fails is no reason to ask for a network.
        let may_install = !self.builder.access.network.allowed.is_empty()
            || last.and_then(|it| it.failure.as_ref()).is_none_or(|why| why.code != Code::OracleDoesNotPass);
        match trial.dependencies {
            AsItStands => trial.source != Origin::BaseImage || !config.detect_dependencies,
            _ if !may_install || needs.pinning == Pinning::Nothing => false,
            OfTheirDay => true,
            Newest => needs.pinning == Pinning::Open && last.is_some_and(|it| it.refused_hosts.is_empty()),
        }
    }

    async fn attempt(
        &self,
        trial: &mut Trial,
        config: &Config,
        split: &Arc<Split>,
        needs: &Needs,
    ) -> Result<Proven, Stop> {
        let Builder { plan, engine, options, .. } = *self.builder;
        let mut image = match (&config.build, config.image.as_ref().or(needs.toolchain.as_ref())) {
            (Some(build), _) => {
                let dockerfile = ProjectImage::of(plan.store(), self.bundle.base.tree, build)??;
                self.make(trial, Work::Dockerfile(dockerfile)).await?.image
            }
            (None, Some(name)) => self.builder.pin(name, trial.source).await?,
            (None, None) => return Err(Code::EnvironmentUnavailable.because("no image is known for it").into()),
        };
        trial.base_image = Some(image.id.clone());
        let language = &*split.project.language;
        for action in [Action::Custom(config.install.clone()), Action::WarmUp] {
            image = self.step(trial, language, action, Layer::bare(image)).await?.image;
        }
        if trial.dependencies != AsItStands {
            image = self.install(trial, language, image, needs).await?;
        }
        trial.image = Some(image.id.clone());

        let probe = Probe::new(&split.project, config, image, options.limits);
        let environment = Verdict::clone(&*plan.run(Search { engine: engine.clone(), probe }).await?)?;
        let (engine, source_id) = (engine.clone(), self.source.id().into());
        let (is_private, split) = (self.source.is_from_session(), split.clone());
        let job = Validate { engine, source_id, is_private, split: split.clone(), environment: environment.clone() };
        let scorer = match self.needs_tests {
            true => Some(Verdict::clone(&*plan.run(job).await?)?),
            false => Verdict::clone(&*plan.run(CheckFitness(job)).await?).map(|()| None)?,
        };
        let excludes = config.workspace_excludes.iter().map(|name| name.trim_matches('/').to_owned());
        Ok(Proven {
            by_products: split.by_products.iter().cloned().chain(excludes).collect(),
            split,
            environment,
            scorer,
        })
    }

    async fn install(&self, trial: &mut Trial, language: &str, image: Image, needs: &Needs) -> Result<Image, Stop> {
        let image = match self.step(trial, language, Action::Tools, Layer::bare(image.clone())).await {
            Ok(layer) => layer.image,
            // The mirror does not have them, and the image's own installer will do.
            Err(Stop::Rejected(why)) if why.code != Code::HarnessError && trial.refused_hosts.is_empty() => image,
            Err(stop) => return Err(stop),
        };
        trial.log = None;
        let mut layer = Layer { image, files: needs.files.clone() };
        if needs.pinning != Pinning::Pinned {
            let is_dated = needs.pinning == Pinning::Open && trial.dependencies == OfTheirDay;
            layer = self
                .step(trial, language, Action::Resolve { as_of: is_dated.then_some(self.source.ended_at) }, layer)
                .await?;
        }
        Ok(self.step(trial, language, Action::Install, layer).await?.image)
    }

    async fn step(&self, trial: &mut Trial, language: &str, action: Action, onto: Layer) -> Result<Layer, Stop> {
        match Install::new(language, action, onto.clone()) {
            Some(install) => self.make(trial, Work::Install(install)).await,
            None => Ok(onto),
        }
    }

    async fn make(&self, trial: &mut Trial, work: Work) -> Result<Layer, Stop> {
        let Builder { plan, engine, options, access, made_images, .. } = self.builder;
        let job =
            Make { engine: (*engine).clone(), access: access.clone(), limits: options.limits, work, generation: 0 };
        let layer = made(plan, job).await?.map_err(|setback| trial.suffer(setback))?;
        made_images
            .borrow_mut()
            .extend(Some(layer.image.id.clone()).filter(|id| trial.base_image.as_ref() != Some(id)));
        Ok(layer)
    }
}
