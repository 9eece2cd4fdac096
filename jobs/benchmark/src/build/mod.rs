//! `taskset build`: takes every selected source to a task or a rejection.

mod authoring;
mod jobs;
mod ladder;
mod layers;
mod stop;
mod task_folder;
mod trial;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures_util::future::{OptionFuture, try_join_all};
use retro_agents::Host;
use retro_containers::{AllowedHost, Engine, Image, Limits, Network};
use retro_orchestrator::{Failure, Handle, Plan};
use retro_store::{Digest, Store, read_json};
use retro_tasksets::environment::{Access, Mirrors};
use retro_tasksets::fairness::prompt_of;
use retro_tasksets::mining::{Rejected, Source};
use retro_tasksets::{Code, Task, TaskKind, Verdict};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::bundle::{self, Bundle, Bundles, Listed};
use crate::taskset::{Record, names_in};
use crate::{Selection, Taskset, image, sessions, vault};
pub(crate) use authoring::PAID_KINDS;
use authoring::Studio;
pub use authoring::{Crew, TaskLimits};
use jobs::WritePrompt;
use ladder::{Ladder, Proven};
use stop::Stop;
use trial::Origin;
pub use trial::{EnvironmentOptions, Trial, Trials};

const ACTIVE: &str = "active-tasks.json";
const TRIALS: &str = "environments.json";

pub struct BuildOptions {
    pub environment: EnvironmentOptions,
    pub mirrors: Mirrors,
    /// The machine's own `http_proxy`, `https_proxy` and `no_proxy`.
    pub upstream: [String; 3],
    pub limits: Limits,
    pub keep_images: bool,
    /// With none, every task is built by execution.
    pub crew: Option<Crew>,
}

#[derive(Serialize, Deserialize)]
pub struct Build {
    /// Covers the tasks alone, so a commit that makes none leaves an evaluation going.
    pub build_id: String,
    /// Newest first.
    pub tasks: Vec<Task>,
    /// The selection's too.
    pub rejections: Vec<Rejected>,
    /// The hosts that installs asked for in vain.
    pub refused_hosts: BTreeSet<AllowedHost>,
}

#[derive(Serialize, Deserialize)]
struct Active {
    build_id: String,
    task_ids: Vec<String>,
}

/// All that were made on the way to the tasks. A clean-up keeps them, since each is in the key of the next.
#[derive(Serialize)]
struct Images {
    image_ids: BTreeSet<String>,
}

impl Record for Images {
    const SCHEMA: &str = "retro-build-images-v1";
}

impl Record for Build {
    const SCHEMA: &str = "retro-taskset-build-v1";
}

impl Record for Active {
    const SCHEMA: &str = "retro-active-tasks-v1";
}

impl Trials {
    pub(crate) fn load(taskset: &Taskset) -> Result<Self> {
        taskset.require(TRIALS, "build")
    }
}

impl Build {
    pub(crate) fn load(taskset: &Taskset, build_id: &str) -> Result<Self> {
        taskset.require(&format!("builds/{build_id}/build.json"), "build")
    }

    pub fn active(taskset: &Taskset) -> Result<Self> {
        let active: Active = taskset.read(ACTIVE)?.ok_or_else(|| taskset.lacks("build", "build"))?;
        Self::load(taskset, &active.build_id)
    }

    /// Of every build that is published.
    pub fn all(store: &Store) -> Result<Vec<(Taskset, Self)>> {
        let mut builds = Vec::new();
        for taskset in Taskset::all(store) {
            for id in names_in(&taskset.path("builds")) {
                builds.extend(taskset.read(&format!("builds/{id}/build.json"))?.map(|build| (taskset.clone(), build)));
            }
        }
        Ok(builds)
    }

    /// The sources that an outage kept from being judged.
    pub fn unchecked(&self) -> impl Iterator<Item = &Rejected> {
        self.rejections.iter().filter(|it| it.why.code == Code::HarnessError)
    }

    /// Whether the published files of the tasks that agents built are as they were, and their judges can be reached.
    pub(crate) fn recheck(&self, taskset: &Taskset, host: &Host) -> Result<()> {
        self.tasks
            .iter()
            .filter(|task| task.authorship.is_some())
            .try_for_each(|task| task_folder::recheck(taskset, task, host))
    }

    /// Puts back the stored objects of the tasks, as far as their repositories are still there.
    pub(crate) async fn repair(&self, plan: &Plan, taskset: &Taskset) -> Result<()> {
        let mut sources: Vec<Source> = Vec::new();
        for task in &self.tasks {
            task_folder::restore_scorer(taskset, task)?;
            sources.extend(read_json(&taskset.path(&bundle::folder_of(&task.source_id)).join("selection.json"))?);
        }
        for bundle in bundle::add_jobs(plan, &sources) {
            let _ = bundle.output().await;
        }
        Ok(())
    }
}

pub async fn build(
    plan: &Plan,
    engine: &Engine,
    taskset: &Taskset,
    selection: &Selection,
    options: &BuildOptions,
) -> Result<Build> {
    let excluded = sessions::excluded_among(plan.store(), &selection.selected)?;
    let (excluded, mut sources): (Vec<_>, Vec<_>) =
        selection.selected.iter().cloned().partition(|it| excluded.contains(it.id()));
    sources.sort_by_key(|source| (Reverse(source.ended_at), source.id().to_owned()));
    let access = Arc::new(Access {
        network: Network { allowed: options.environment.allowlist.clone(), upstream: options.upstream.clone() },
        mirrors: options.mirrors.clone(),
        network_name: options.environment.network_name.clone(),
    });
    let (images, made_images, bundles, trials) = Default::default();
    let studio = OptionFuture::from(options.crew.as_ref().map(|crew| Studio::open(plan, engine, taskset, crew)))
        .await
        .transpose()?;
    let builder = Builder { plan, engine, taskset, options, studio, access, images, made_images, bundles, trials };
    let pending = sources.iter().zip(bundle::add_jobs(plan, &sources)).map(|(it, bundle)| builder.judge(it, bundle));

    let (mut tasks, mut rejections) = (Vec::new(), selection.rejections.clone());
    let why = Code::ExcludedByCatalog.because("excluded by catalog");
    rejections.extend(excluded.into_iter().map(|it| Rejected {
        name: it.name,
        why: why.clone(),
        evidence: Vec::new(),
    }));
    for (source, verdicts) in sources.iter().zip(try_join_all(pending).await?) {
        for verdict in verdicts {
            match verdict {
                Ok(task) => tasks.push(task),
                Err(why) => rejections.push(source.rejected(why)),
            }
        }
    }
    let mut bundles = builder.bundles.take();
    bundles.sort_by(|a, b| a.source_id.cmp(&b.source_id));
    Bundles { bundles }.published(taskset)?;
    let trials = builder.trials.take();
    taskset.write(TRIALS, &trials)?;

    let refused_hosts =
        trials.sources.values().filter_map(|it| it.last()).flat_map(|it| it.refused_hosts.clone()).collect();
    let build = Build { build_id: Digest::of_json(&tasks).prefix(12), tasks, rejections, refused_hosts };
    if let Some(outage) = build.unchecked().next().filter(|_| build.tasks.is_empty()) {
        // An outage is no reason to replace an earlier build with an empty one.
        return Err(anyhow!("{}", outage.why.detail));
    }
    let images = Images { image_ids: builder.made_images.take() };
    if options.keep_images {
        vault::keep(plan, engine, &images.image_ids).await?;
    }
    taskset.write(&format!("builds/{}/images.json", build.build_id), &images)?;
    taskset.write(&format!("builds/{}/build.json", build.build_id), &build)?;
    let task_ids = build.tasks.iter().map(|task| task.task_id.clone()).collect();
    taskset.write(ACTIVE, &Active { build_id: build.build_id.clone(), task_ids })?;
    Ok(build)
}

struct Builder<'a> {
    plan: &'a Plan,
    engine: &'a Engine,
    taskset: &'a Taskset,
    options: &'a BuildOptions,
    studio: Option<Studio<'a>>,
    access: Arc<Access>,
    /// By name. Each is pinned for the first source that needs it, so a repository with no tests needs no engine.
    images: RefCell<HashMap<String, Rc<OnceCell<Image>>>>,
    made_images: RefCell<BTreeSet<String>>,
    trials: RefCell<Trials>,
    bundles: RefCell<Vec<Listed>>,
}

impl Builder<'_> {
    async fn judge(&self, source: &Source, bundle: Handle<Verdict<Bundle>>) -> Result<Vec<Verdict<Task>>> {
        let verdicts = self.tasks(source, bundle).await.or_else(|stop| stop.into_verdict().map(|it| vec![it]))?;
        verdicts.iter().flatten().try_for_each(|task| task_folder::publish(self.taskset, task))?;
        Ok(verdicts)
    }

    /// Agents get the work that comes from a conversation, and that which its own tests or message cannot make a task.
    async fn tasks(&self, source: &Source, bundle: Handle<Verdict<Bundle>>) -> Result<Vec<Verdict<Task>>, Stop> {
        const MENDABLE: [Code; 3] = [Code::NoTestChange, Code::NoStableGoal, Code::BaseAlreadyPasses];
        let bundle = bundle.output().await?;
        let bundle = Result::as_ref(&bundle)?;
        self.bundles.borrow_mut().push(bundle::publish(self.taskset, source, bundle, false)?);
        let Some(studio) = &self.studio else { return Ok(vec![Ok(self.by_execution(source, bundle).await?)]) };
        if !source.is_from_session() {
            match self.by_execution(source, bundle).await {
                Err(Stop::Rejected(why)) if MENDABLE.contains(&why.code) => {}
                task => return Ok(vec![Ok(task?)]),
            }
        }
        studio.author(source, bundle, &self.climb(source, bundle, false).await?).await
    }

    async fn climb(&self, source: &Source, bundle: &Bundle, needs_tests: bool) -> Result<Proven, Stop> {
        let mut ladder = Ladder { builder: self, source, bundle, needs_tests, trials: Vec::new(), unsplit: None };
        let proven = ladder.climb().await;
        if !ladder.trials.is_empty() {
            self.trials.borrow_mut().sources.insert(source.id().into(), ladder.trials);
        }
        proven
    }

    async fn by_execution(&self, source: &Source, bundle: &Bundle) -> Result<Task, Stop> {
        let proven = self.climb(source, bundle, true).await?;
        let (source_id, scorer) =
            (source.id().to_owned(), proven.scorer.ok_or_else(|| anyhow!("a task has no tests"))?);
        let (message, is_private, split) = (prompt_of(source)?, source.is_from_session(), proven.split.clone());
        let review = self
            .plan
            .run(WritePrompt { source_id: source_id.clone(), split, scorer, message, is_verbatim: is_private })
            .await?;
        let assignment = proven.assignment(&review.prompt, bundle);
        Ok(Task {
            task_id: assignment.task_id(&source_id, TaskKind::Replay),
            scorer,
            source_id,
            repo_id: source.repo_id.clone(),
            assignment,
            outcome_sha: source.outcome.sha.clone(),
            solution: proven.split.solution.clone(),
            evidence: review.evidence.clone(),
            is_private,
            authorship: None,
        })
    }

    /// An image that the user named must be there. One that only some commits name need not be.
    async fn pin(&self, name: &str, origin: Origin) -> Result<Image, Stop> {
        let cell = self.images.borrow_mut().entry(name.to_owned()).or_default().clone();
        let pinned = cell.get_or_try_init(|| image::pin(self.plan, self.engine, name)).await;
        pinned.cloned().map_err(|error| match (origin, error.downcast_ref()) {
            (Origin::Detected, Some(Failure::Error { cause, .. })) => {
                let cause = cause.lines().next().unwrap_or_default();
                Code::HarnessError.because(format!("{cause}\nhint: pull it, or name another with --base-image")).into()
            }
            (Origin::ProjectContainer | Origin::Repolaunch, Some(Failure::Error { cause, .. })) => {
                Code::EnvironmentUnavailable.because(&**cause).into()
            }
            _ => Stop::Fatal(error),
        })
    }
}
