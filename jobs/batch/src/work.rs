//! `retro`'s own steps. Each does what its command does.

use anyhow::{Result, bail};
use retro_agents::Host;
use retro_archive::import::{self, Discovery};
use retro_archive::{Preferences, Problem, Refresh, Rendering};
use retro_benchmark::{
    self as benchmark, Budgets, Build, BuildOptions, Gate, Halt, Results, RunOptions, SelectOptions, Selection, Taskset,
};
use retro_containers::Engine;
use retro_learning::hypotheses::Inquiry;
use retro_learning::memory::Memories;
use retro_learning::mining::Mining;
use retro_learning::playbook::{self, Learner};
use retro_learning::skills::Export;
use retro_orchestrator::history::History;
use retro_orchestrator::{Plan, RunId};
use retro_reports::dashboard::Dashboard;
use retro_reports::figures::{dollars, or_unknown, score};
use retro_store::Digest;
use retro_tasksets::{count, some_of};

use crate::Trial;
use crate::files::{self, Form};

pub enum Work {
    Sync(Host, Preferences),
    Mine(Mining),
    Reindex(Preferences),
    Playbook(Learner),
    Hypotheses(Inquiry),
    Skills(Export),
    Evaluate(Trial),
    Dashboard(Dashboard),
    Select(Taskset, Box<SelectOptions>),
    Bundle { taskset: Taskset, trees: bool },
    Build(Taskset, Box<BuildOptions>),
    Run(Taskset, RunOptions, Gate),
    Report { taskset: Taskset, eval: String, budgets: Budgets, file: Option<(String, Render)> },
}

type Render = fn(&Results) -> Result<String>;

/// What a step did.
pub(crate) struct Done {
    pub detail: String,
    /// Changes when what it made does.
    pub fingerprint: Digest,
    /// What went wrong in a part of it.
    pub flaw: Option<String>,
    /// What the provider said, if it had an outage.
    pub outage: Option<String>,
    pub results: Option<Results>,
}

impl Done {
    pub fn new(detail: String, fingerprint: Digest) -> Self {
        Self { detail, fingerprint, flaw: None, outage: None, results: None }
    }

    /// With what went wrong for the agents that the step has run.
    fn with_attempts(mut self, results: Results, is_ours: impl Fn(&str) -> bool) -> Self {
        let mut ours = results.agents.iter().filter(|agent| is_ours(&agent.agent_id));
        let mut flaw = ours.find_map(|agent| Some(format!("{}: {}", agent.agent_id, agent.errors.keys().next()?)));
        match &results.halt {
            Some(Halt::Capped { max_cost, .. }) => {
                self.detail += &format!("; stopped at the cap of {}", dollars(*max_cost))
            }
            Some(Halt::Paused { cause }) => flaw = Some(cause.clone()),
            None => {}
        }
        let outage = results.outage.clone().filter(|_| flaw.is_some());
        let flaw = flaw.or(results.rulings().find(|ruling| !ruling.is_met).map(|ruling| ruling.reason.clone()));
        Self { flaw, outage, results: Some(results), ..self }
    }
}

impl Work {
    /// `first_run` is the one that this one resumes, or else this one.
    pub(crate) async fn perform(self, plan: &Plan, engine: &Engine, first_run: RunId) -> Result<Done> {
        match self {
            Self::Sync(host, preferences) => sync(plan, &host, &preferences).await,
            Self::Mine(mining) => {
                let harvest = mining.run(plan).await?;
                Ok(Done { flaw: flaw_of(&harvest.failures), ..Done::new(harvest.summary(), Digest::of_json(&harvest)) })
            }
            Self::Reindex(preferences) => {
                let census = Memories::of(plan.store()).reindex(plan, &preferences).await?;
                Ok(Done::new(format!("{} in the index", census.memories), Digest::of_json(&census)))
            }
            Self::Playbook(learner) => {
                let project = &learner.study.project;
                let update = learner.propose(plan, 0).await?.apply(project, true)?;
                let done = Done::new(update.summary(), Digest::of_json(&playbook::rules(project)?));
                Ok(Done { flaw: flaw_of(&update.failures), ..done })
            }
            Self::Hypotheses(inquiry) => {
                inquiry.run(plan).await.map(|it| Done::new(it.summary(), Digest::of_json(&it)))
            }
            Self::Skills(export) => {
                export.run(plan).await.map(|it| Done::new(count(it.written.len(), "skill"), Digest::of_json(&it)))
            }
            Self::Dashboard(dashboard) => {
                dashboard.build(plan).await.map(|it| Done::new(it.index.display().to_string(), Digest::of_json(&it)))
            }
            Self::Evaluate(mut trial) => {
                sample_once(plan, &mut trial.options, first_run)?;
                let effects = trial.run(plan, engine).await?;
                let done = Done::new(effects.verdict(), Digest::of_json(&effects));
                Ok(match effects.results {
                    Some(results) => done.with_attempts(results, |_| true),
                    None => done,
                })
            }
            Self::Select(taskset, options) => {
                let selected = benchmark::select(plan, engine, &taskset, &options).await?.selected;
                Ok(Done::new(count(selected.len(), "source"), Digest::of_json(&selected)))
            }
            Self::Bundle { taskset, trees } => {
                let bundles = benchmark::bundle(plan, &taskset, &Selection::load(&taskset)?, trees).await?;
                Ok(Done::new(count(bundles.bundles.len(), "bundle"), Digest::of_json(&bundles)))
            }
            Self::Build(taskset, options) => build(plan, engine, &taskset, &options).await,
            Self::Run(taskset, mut options, gate) => {
                sample_once(plan, &mut options, first_run)?;
                run(plan, engine, &taskset, &options, &gate).await
            }
            Self::Report { taskset, eval, budgets, file } => {
                let results = benchmark::report(&taskset, &eval, &budgets)?;
                if let Some((path, render)) = &file {
                    files::put(path, Form::File, 0o666, format!("{}\n", render(&results)?).as_bytes())?;
                }
                let detail = file.map_or(results.eval_id.clone(), |(path, _)| format!("{} in {path}", results.eval_id));
                let done = Done::new(detail, Digest::of_json(&results));
                Ok(Done { results: Some(results), ..done })
            }
        }
    }
}

async fn sync(plan: &Plan, host: &Host, preferences: &Preferences) -> Result<Done> {
    let discovery = Discovery::of(host, None).await?;
    let report = import::capture(plan, &discovery.sessions, false).await?;
    let refresh = Refresh { rendering: Rendering::Always, with_excluded: Some(false), ..Refresh::default() };
    let survey = refresh.run(plan, preferences).await?;
    let report = report.finish(&discovery, &discovery.sessions, &survey);
    report.save(plan.store())?;
    let detail =
        format!("{} new, {} updated, {} unchanged", report.imported.len(), report.updated.len(), report.unchanged);
    Ok(Done { flaw: flaw_of(&report.failures), ..Done::new(detail, survey.sessions.digest()) })
}

fn flaw_of(failures: &[Problem]) -> Option<String> {
    failures.first().map(|first| format!("{} failed; {}: {}", failures.len(), first.subject, first.error))
}

/// One fresh sample, however often the batch is planned again.
fn sample_once(plan: &Plan, options: &mut RunOptions, first_run: RunId) -> Result<()> {
    if let Some(fresh_at) = &mut options.resample {
        *fresh_at = History::open(plan.store().root())?.find(first_run)?.map_or(*fresh_at, |run| run.started_at);
    }
    Ok(())
}

async fn build(plan: &Plan, engine: &Engine, taskset: &Taskset, options: &BuildOptions) -> Result<Done> {
    let build = benchmark::build(plan, engine, taskset, &Selection::load(taskset)?, options).await?;
    let refused =
        (!build.refused_hosts.is_empty()).then(|| some_of(build.refused_hosts.iter().map(ToString::to_string)));
    let refused = refused
        .map(|hosts| format!("; installs asked for {hosts}, which build_network_allowlist lacks"))
        .unwrap_or_default();
    if build.tasks.is_empty() {
        bail!(
            "no commit made a task{refused}\nhint: `retro benchmark taskset show --name {}` says why",
            taskset.name()
        );
    }
    let unchecked = count(build.unchecked().count(), "commit");
    let flaw = build.unchecked().next().map(|first| format!("{unchecked} could not be checked: {}", first.why.detail));
    Ok(Done { flaw, ..Done::new(count(build.tasks.len(), "task") + &refused, Digest::of(&build.build_id)) })
}

async fn run(plan: &Plan, engine: &Engine, taskset: &Taskset, options: &RunOptions, gate: &Gate) -> Result<Done> {
    let mut results = benchmark::run(plan, engine, taskset, &Build::active(taskset)?, options).await?;
    if let Some(baseline) = options.lineup.baseline() {
        results.judge(baseline, options.lineup.ids(), gate);
    }
    let is_ours = |agent: &str| options.lineup.ids().any(|id| id == agent);
    let ours = Vec::from_iter(results.agents.iter().filter(|agent| is_ours(&agent.agent_id)));
    let scores = ours.iter().map(|agent| format!("{} {}", agent.agent_id, or_unknown(agent.benchmark_score, score)));
    Ok(Done::new(Vec::from_iter(scores).join(", "), Digest::of_json(&ours)).with_attempts(results, is_ours))
}
