//! `retro benchmark`.

use std::path::Path;

use anyhow::Result;
use retro_benchmark::{
    self as benchmark, Build, BuildOptions, Crew, Record, RunOptions, SelectOptions, Selection, Taskset,
};
use retro_containers::Engine;
use retro_orchestrator::Plan;
use retro_reports::benchmark::Funnel;
use retro_store::{Lease, Store};
use retro_tasksets::count;
use retro_tasksets::git::Repo;
use serde::Serialize;
use serde_json::json;

use super::environment;
use super::selection::select_options;
use crate::cli::{Benchmark, EnvironmentFlags, Global, Named, Origins, Stage};
use crate::session::Session;
use crate::settings::Settings;
use crate::{Exit, output, views};

pub struct Context<'a> {
    pub global: &'a Global,
    pub settings: Settings,
    pub store: Store,
    /// An agent's files are stored before its run begins.
    _lease: Option<Lease>,
}

pub async fn run(global: &Global, command: Benchmark) -> Result<Exit> {
    match command {
        Benchmark::Taskset(stage) => Context::open(global, Path::new("."))?.stage(stage).await,
        Benchmark::Repo { path, name, environment, agents, attempts, mut commits } => {
            let repo = Repo::discover(&path)?;
            let context = Context::open(global, &repo.root)?;
            let taskset = Taskset::named(&context.store, &name.unwrap_or_else(|| repo.folder_name()))?;
            let run = (!agents.is_empty()).then(|| context.run_options(&agents, None, None, attempts)).transpose()?;
            // The one repository may fill the limit.
            commits.max_per_repo = commits.max_per_repo.or(commits.limit);
            let select = select_options(
                &context.settings,
                Origins { repos: vec![path], ..Origins::default() },
                commits,
                environment,
            )?;
            context.repo(&taskset, &select, context.build_options(select.environment.clone())?, run.as_ref()).await
        }
    }
}

impl<'a> Context<'a> {
    pub fn open(global: &'a Global, project: &Path) -> Result<Self> {
        let settings = Settings::load(global, project)?;
        let store = Store::open(&settings.root)?;
        Ok(Self { _lease: Some(store.lease()?), ..Self::new(global, store, settings) })
    }

    pub fn new(global: &'a Global, store: Store, settings: Settings) -> Self {
        Self { global, settings, store, _lease: None }
    }

    async fn repo(
        &self,
        taskset: &Taskset,
        select: &SelectOptions,
        mut options: BuildOptions,
        run: Option<&RunOptions>,
    ) -> Result<Exit> {
        let mut may_ask = environment::can_ask();
        let (build, results) = loop {
            let planner = async |plan: &Plan, engine: &Engine| {
                let selection = benchmark::select(plan, engine, taskset, select).await?;
                let build = benchmark::build(plan, engine, taskset, &selection, &options).await?;
                // More tasks would start another evaluation, so the question comes before any attempt.
                let has_question = may_ask && !build.refused_hosts.is_empty();
                let results = match run.filter(|_| !build.tasks.is_empty() && !has_question) {
                    Some(run) => Some(benchmark::run(plan, engine, taskset, &build, run).await?),
                    None => None,
                };
                Ok((build, results, has_question))
            };
            match self.session()?.run(planner).await? {
                (build, _, true) => may_ask = self.offer_hosts(&build, &mut options)?,
                (build, results, false) => break (build, results),
            }
        };
        let funnel = Funnel::of_build(&build);
        if self.global.json {
            let results = results.as_ref().map(Record::versioned);
            output::print_json(&json!({"taskset": benchmark::show(taskset, &build)?, "results": results}))?;
        } else {
            output::print(output::table(&funnel.table()))?;
            results.iter().try_for_each(|results| output::print(format!("\n{}", views::results(results))))?;
        }
        let built = self.conclude_build(taskset, &build, &options, results.is_none()).await;
        let scored =
            results.zip(run).is_none_or(|(results, run)| self.conclude_run(taskset, &results, run) == Exit::Done);
        Ok(Exit::done_if(built == Exit::Done && scored))
    }

    async fn stage(&self, stage: Stage) -> Result<Exit> {
        let existing = |Named { name }| Taskset::existing(&self.store, &name);
        match stage {
            Stage::Select { taskset, origins, environment, commits } => {
                let taskset = Taskset::named(&self.store, &taskset.name)?;
                let options = select_options(&self.settings, origins, commits, environment)?;
                let selection = self
                    .session()?
                    .run(async |plan, engine| benchmark::select(plan, engine, &taskset, &options).await)
                    .await?;
                let funnel = Funnel::of_selection(&selection);
                self.print(&selection.versioned(), || output::table(&funnel.table()))?;
                funnel.advice().iter().for_each(output::note);
                if !selection.selected.is_empty() {
                    self.suggest("build", &taskset, &[]);
                }
                Ok(Exit::Done)
            }
            Stage::Bundle { taskset, selected_only: _, trees } => {
                let taskset = existing(taskset)?;
                let selection = Selection::load(&taskset)?;
                let bundles = self
                    .session()?
                    .run(async |plan, _| benchmark::bundle(plan, &taskset, &selection, trees).await)
                    .await?;
                let summary =
                    || format!("{} in {}", count(bundles.bundles.len(), "bundle"), taskset.path("sources").display());
                self.print(&bundles.versioned(), summary)?;
                self.suggest("build", &taskset, &[]);
                Ok(Exit::Done)
            }
            Stage::Build { taskset, environment, builders, ghostlab } => {
                self.build(&existing(taskset)?, environment, self.crew(builders, ghostlab)?).await
            }
            Stage::Env { taskset, commit, write } => {
                self.show_environments(&existing(taskset)?, commit.as_deref(), write.as_deref())
            }
            Stage::Check { taskset } => {
                let taskset = existing(taskset)?;
                let (build, supplies) = (Build::active(&taskset)?, self.supplies(None, Default::default())?);
                let checks = self
                    .session()?
                    .run(async |plan, engine| benchmark::check(plan, engine, &taskset, &build, &supplies).await)
                    .await?;
                self.print(&checks.versioned(), || views::checks(&build, &checks))?;
                Ok(Exit::done_if(checks.tasks.values().all(|it| it.is_sound() && it.errors.is_empty())))
            }
            Stage::Evaluate(command) => self.evaluate(command).await,
            Stage::Show { taskset } => {
                let taskset = existing(taskset)?;
                let overview = benchmark::show(&taskset, &Build::active(&taskset)?)?;
                self.print(&overview, || views::overview(&overview)).map(|()| Exit::Done)
            }
        }
    }

    pub fn session(&self) -> Result<Session> {
        Session::open(&self.store, &self.settings)
    }

    async fn build(&self, taskset: &Taskset, flags: EnvironmentFlags, crew: Option<Crew>) -> Result<Exit> {
        let selection = Selection::load(taskset)?;
        let authored =
            Build::active(taskset).map_or(0, |it| it.tasks.iter().filter(|task| task.authorship.is_some()).count());
        if crew.is_none() && authored > 0 {
            let tasks = count(authored, "task");
            output::note(format!(
                "warning: this leaves out {tasks} that agents built; the same builders bring them back at no cost"
            ));
        }
        let named = environment::options(flags, selection.selected.iter().map(|source| &*source.repo_root))?;
        let mut options = BuildOptions { crew, ..self.build_options(named.or(selection.environment.clone()))? };
        let build = loop {
            let planner = async |plan: &Plan, engine: &Engine| {
                benchmark::build(plan, engine, taskset, &selection, &options).await
            };
            let build = self.session()?.run(planner).await?;
            if build.refused_hosts.is_empty() || !environment::can_ask() || !self.offer_hosts(&build, &mut options)? {
                break build;
            }
        };
        if self.global.json {
            output::print_json(&benchmark::show(taskset, &build)?)?;
        } else {
            output::print(output::table(&Funnel::of_build(&build).table()))?;
        }
        Ok(self.conclude_build(taskset, &build, &options, true).await)
    }

    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        self.global.print(value, |_| text()).map(drop)
    }

    async fn conclude_build(
        &self,
        taskset: &Taskset,
        build: &Build,
        options: &BuildOptions,
        is_last_stage: bool,
    ) -> Exit {
        let funnel = Funnel::of_build(build);
        funnel.advice().iter().for_each(output::note);
        environment::allowlist_hint(&options.environment.allowlist, &build.refused_hosts).iter().for_each(output::note);
        environment::emulation_warnings(build).await.iter().for_each(output::note);
        if options.crew.is_some() {
            output::note(format!("What the builder agents wrote is in {}", taskset.path("authoring").display()));
        }
        let unchecked = build.unchecked().count();
        if let Some(first) = build.unchecked().next() {
            output::note(format!(
                "error: {} could not be checked: {}",
                count(unchecked, funnel.noun),
                first.why.detail
            ));
        }
        if build.tasks.is_empty() {
            output::note(format!("error: no {} made a task", funnel.noun));
            self.suggest("show", taskset, &[]);
        } else if is_last_stage {
            self.suggest("run", taskset, &["--agent", "oracle", "--agent", "noop"]);
        }
        Exit::done_if(unchecked == 0 && !build.tasks.is_empty())
    }

    pub fn suggest(&self, stage: &str, taskset: &Taskset, more: &[&str]) {
        let root = self.global.root.as_deref().and_then(Path::to_str).map(|root| ["--root", root]);
        let words = ["benchmark", "taskset", stage, "--name", taskset.name()];
        output::note(format!("Next: {}", output::command_line(words.iter().chain(root.iter().flatten()).chain(more))));
    }
}
