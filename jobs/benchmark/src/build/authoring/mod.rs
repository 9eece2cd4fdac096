//! Has agents make tasks of a source.
//!
//! ```text
//! define ─ lint ─┬─ build-scorer ─ accept ─ measure (cases) ─ audit ─ measure (mutants) ─ a task
//!                └─────────── sent back, with the evidence ──────────┘
//! ```
//!
//! All that they write is published in `authoring/SOURCE`, whatever comes of it.

mod jobs;
mod rounds;
mod workspace;

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;
use retro_agents::{Agent, ROLES, Toolbox};
use retro_containers::{Blueprint, Engine};
use retro_orchestrator::{Failure, Job, Plan};
use retro_store::{Digest, Entry, Folder, Kind, Tree};
pub use retro_tasksets::authored::Limits as TaskLimits;
use retro_tasksets::authored::{Definitions, Sides, Subject, Workbench};
use retro_tasksets::mining::Source;
use retro_tasksets::{Code, Task, Verdict, some_of};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Stop;
use super::ladder::Proven;
use crate::bundle::Bundle;
use crate::launching::{Governor, Grounds, Halt, Hired, Means};
use crate::taskset::Record;
use crate::{Supplies, Taskset};
pub use jobs::PAID_KINDS;
use jobs::{BUILDER, DEFINER, Lint, Play};

const FOLDER: &str = "authoring";

/// The builder agents, and their terms.
pub struct Crew {
    /// In the order of [`ROLES`].
    pub agents: [Agent; 3],
    pub supplies: Supplies,
    pub limits: TaskLimits,
    /// How many tries an agent gets at one thing.
    pub rounds: u32,
    /// The model that scorers may use, with its provider.
    pub judge: Option<String>,
}

pub(super) struct Studio<'a> {
    plan: &'a Plan,
    taskset: &'a Taskset,
    crew: &'a Crew,
    grounds: Grounds,
    governor: Arc<Governor>,
    judge: Option<String>,
}

/// The last one that was set up, so that a build with no key does not take a judge away.
#[derive(Serialize, Deserialize)]
struct Judge {
    model: String,
}

impl Record for Judge {
    const SCHEMA: &str = "retro-build-judge-v1";
}

/// The work on one source.
struct Sitting<'a> {
    studio: &'a Studio<'a>,
    source: &'a Source,
    bundle: &'a Bundle,
    proven: &'a Proven,
    /// With the variables that make the project resolve to the workspace.
    project: Blueprint,
    /// The source, as agents see it.
    material: Tree,
    record: RefCell<Tree>,
}

impl<'a> Studio<'a> {
    pub async fn open(plan: &'a Plan, engine: &Engine, taskset: &'a Taskset, crew: &'a Crew) -> Result<Self> {
        let journal = taskset.path(FOLDER).join(Governor::JOURNAL);
        let governor = Governor::open(plan, Play::<BUILDER>::KIND, &journal, &crew.supplies)?.into();
        let file = format!("{FOLDER}/{}", workspace::JUDGE);
        crew.judge.iter().try_for_each(|model| taskset.write(&file, &Judge { model: model.clone() }))?;
        let judge = taskset.read(&file)?.map(|Judge { model }| model);
        Ok(Self { plan, taskset, crew, grounds: crew.supplies.grounds(plan, engine).await?, governor, judge })
    }

    /// The tasks come first.
    pub async fn author(&self, source: &Source, bundle: &Bundle, proven: &Proven) -> Result<Vec<Verdict<Task>>, Stop> {
        let mut project = proven.environment.blueprint.clone();
        project.env.extend(proven.split.env.clone());
        let material = workspace::of_source(self.plan.store(), source, bundle, proven, self.crew.limits)?;
        let sitting = Sitting { studio: self, source, bundle, proven, project, material, record: RefCell::default() };
        let mut verdicts = sitting.tasks().await.or_else(|stop| stop.into_verdict().map(|it| vec![it]))?;
        verdicts.sort_by_key(Verdict::is_err);

        // A link could lead whoever reads the folder anywhere.
        let record = sitting.record.take();
        let record = record.filtered(|path| record.get(path).is_some_and(|entry| entry.kind != Kind::Symlink));
        let stage = json!({
            "schema_version": "retro-build-stage-v1",
            "source_id": source.id(),
            "task_ids": Vec::from_iter(verdicts.iter().flatten().map(|task| &task.task_id)),
            "rejections": Vec::from_iter(verdicts.iter().filter_map(|verdict| verdict.as_ref().err())),
            "files_sha256": Digest::of_json(&record),
        });
        let folder = record.iter().fold(Folder::default(), |folder, (path, entry)| folder.entry(path, entry));
        self.taskset.publish(&format!("{FOLDER}/{}", source.id()), folder.json("stage.json", &stage))?;
        Ok(verdicts)
    }
}

impl Sitting<'_> {
    async fn tasks(&self) -> Result<Vec<Verdict<Task>>, Stop> {
        let (source, limits) = (self.source, self.studio.crew.limits);
        let events = self.material.get(workspace::EVENTS).map_or(Digest::of(""), |entry| entry.digest);
        let private = vec![
            format!("{:.7}", source.outcome.sha),
            source.outcome.tree.clone(),
            source.repo_root.display().to_string(),
        ];
        let subject = Subject { source_id: source.id().into(), sides: self.sides(), events, private, limits };
        let lint = async |output| {
            let linted = Verdict::clone(&*self.studio.plan.run(Lint { output, subject: subject.clone() }).await?);
            Ok(linted.and_then(Definitions::unless_all_slips))
        };
        let Definitions { tasks, rejections } = self.play_until::<DEFINER, _>("definer", &self.material, lint).await?;

        let built = tasks.iter().map(async |task| match self.task(task).await {
            Ok(task) => Ok(Ok(task)),
            Err(stop) => stop.into_verdict().map(|verdict| verdict.map_err(|why| why.about(&task.candidate_id))),
        });
        let mut verdicts = try_join_all(built).await?;
        verdicts.extend(rejections.into_iter().map(Err));
        if verdicts.is_empty() {
            verdicts.push(Err(Code::NoStableGoal.because("the definer found no goal to replay")));
        }
        Ok(verdicts)
    }

    fn sides(&self) -> Sides {
        Sides { base: self.bundle.base.tree, outcome: self.bundle.outcome.tree }
    }

    /// Sends malformed work back, as often as the crew allows.
    async fn play_until<const ROLE: usize, T>(
        &self,
        folder: &str,
        given: &Tree,
        check: impl AsyncFn(Tree) -> Result<Verdict<T>, Stop>,
    ) -> Result<T, Stop> {
        let (mut number, mut workspace, mut place) = (1, given.clone(), folder.to_owned());
        loop {
            let output = self.play::<ROLE>(&place, workspace).await?;
            let why = match output.clone() {
                Ok(output) => match check(output).await? {
                    Ok(checked) => return Ok(checked),
                    Err(why) => why,
                },
                Err(why) => why,
            };
            if number >= self.studio.crew.rounds {
                return Err(why.into());
            }
            workspace =
                workspace::sent_back(self.studio.plan.store(), number, &why, Value::Null, &output.unwrap_or_default())?;
            workspace.extend(given.iter());
            (number, place) = (number + 1, format!("{folder}-{}", number + 1));
        }
    }

    /// Returns what the agent wrote, which is also put on record in `folder`. A cached run needs no key or engine.
    async fn play<const ROLE: usize>(&self, folder: &str, workspace: Tree) -> Result<Verdict<Tree>, Stop> {
        let Studio { plan, crew: Crew { agents, supplies, .. }, grounds, governor, .. } = self.studio;
        let blueprint = Workbench::blueprint_for(&self.project);
        let dockerfile =
            if let Toolbox::Dockerfile(dockerfile) = &agents[ROLE].toolbox { Some(dockerfile.digest()) } else { None };
        let agent = Digest::of_json(&(&agents[ROLE].kind, dockerfile, grounds.ghostlab.is_some()));
        let (name, by_products) = (format!("{}/{folder}", self.source.id()), self.proven.by_products.clone());
        let mut job = Play::<ROLE> {
            name,
            agent,
            blueprint,
            workspace,
            by_products,
            is_private: self.source.is_from_session(),
            means: None,
        };
        if plan.is_repairing() || plan.peek(&job).await?.is_none() {
            // No one is paid while a later role lacks its key.
            let mut endpoints =
                agents[ROLE..].iter().map(|agent| supplies.endpoint(agent, None)).collect::<Result<Vec<_>>>()?;
            let hire = async {
                let hired =
                    Hired::pin(plan, grounds, &agents[ROLE], &[&job.blueprint.image], None, &supplies.host).await?;
                anyhow::Ok((hired.equip(plan, &grounds.engine, &job.blueprint).await?, hired))
            };
            let (equipped, hired) = hire.await.map_err(|error| match error.downcast_ref() {
                Some(Failure::Stopped) => Stop::Fatal(error),
                _ => Code::HarnessError.because(format!("{error:#}")).into(),
            })?;
            let means =
                Means { grounds: grounds.clone(), governor: governor.clone(), equipped, endpoint: endpoints.remove(0) };
            job.means = Some((hired.into(), means));
        }
        let work = plan.run(job).await.map_err(|failure| match (failure, governor.halt()) {
            (Failure::Deferred, Some(Halt::Paused { cause })) => Code::HarnessError.because(cause).into(),
            (Failure::Deferred, _) => {
                Code::HarnessError.because("the builders reached the cap\nhint: a higher --max-cost continues").into()
            }
            (failure, _) => Stop::from(failure),
        })?;

        let mut record = self.record.borrow_mut();
        record.add_below(&format!("{folder}/output"), &work.output);
        record.extend(
            [("stdout", work.stdout), ("stderr", work.stderr)]
                .map(|(name, it)| (format!("{folder}/{name}.txt"), Entry::file(it))),
        );
        let meddled =
            || format!("the {} changed its working folder: {}", ROLES[ROLE].name, some_of(work.changes.paths()));
        Ok(if work.changes.0.is_empty() {
            Ok(work.output.clone())
        } else {
            Err(Code::BuilderContractError.because(meddled()))
        })
    }
}
