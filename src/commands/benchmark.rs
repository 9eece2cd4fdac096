//! `retro benchmark`.

use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp, TimestampRound, Unit};
use retro_benchmark::{self as benchmark, Build, BuildOptions, Record, RunOptions, SelectOptions, Selection, Taskset};
use retro_store::Store;
use retro_tasksets::git::Repo;
use retro_tasksets::mining::{self, Gates, Sampling};
use retro_tasksets::{DEFAULT_IMAGE, count};
use serde::Serialize;
use serde_json::json;

use crate::cli::{Benchmark, Commits, Global, Named, Stage, Strategy};
use crate::session::Session;
use crate::settings::Settings;
use crate::views::{self, Funnel};
use crate::{Exit, output};

pub struct Context<'a> {
    pub global: &'a Global,
    pub settings: Settings,
    pub store: Store,
}

pub async fn run(global: &Global, command: Benchmark) -> Result<Exit> {
    match command {
        Benchmark::Taskset(stage) => Context::open(global, Path::new("."))?.stage(stage).await,
        Benchmark::Repo { path, name, image, agents, attempts, mut commits } => {
            let repo = Repo::discover(&path)?;
            let context = Context::open(global, &repo.root)?;
            let taskset = Taskset::named(&context.store, &name.unwrap_or_else(|| repo.folder_name()))?;
            let run = (!agents.is_empty()).then(|| context.run_options(&agents, None, attempts)).transpose()?;
            // The one repository may fill the limit.
            commits.max_per_repo = commits.max_per_repo.or(commits.limit);
            let select = select_options(vec![repo], commits, None)?;
            context.repo(&taskset, &select, &context.build_options(image.base_image), run.as_ref()).await
        }
    }
}

impl<'a> Context<'a> {
    fn open(global: &'a Global, project: &Path) -> Result<Self> {
        let settings = Settings::load(global, project)?;
        Ok(Self { global, store: Store::open(&settings.root)?, settings })
    }

    async fn repo(
        &self,
        taskset: &Taskset,
        select: &SelectOptions,
        build: &BuildOptions,
        run: Option<&RunOptions>,
    ) -> Result<Exit> {
        let (build, results) = self
            .session()?
            .run(async |plan, engine| {
                let selection = benchmark::select(plan, engine, taskset, select).await?;
                let build = benchmark::build(plan, engine, taskset, &selection, build).await?;
                let results = match run.filter(|_| !build.tasks.is_empty()) {
                    Some(run) => Some(benchmark::run(plan, engine, taskset, &build, run).await?),
                    None => None,
                };
                Ok((build, results))
            })
            .await?;
        let funnel = Funnel::of_build(&build);
        if self.global.json {
            let results = results.as_ref().map(Record::versioned);
            output::print_json(&json!({"taskset": benchmark::show(taskset, &build)?, "results": results}))?;
        } else {
            output::print(&funnel)?;
            results.iter().try_for_each(|results| output::print(format!("\n{}", views::results(results))))?;
        }
        let built = self.conclude_build(taskset, &build, results.is_none());
        let scored =
            results.zip(run).is_none_or(|(results, run)| self.conclude_run(taskset, &results, run) == Exit::Done);
        Ok(Exit::done_if(built == Exit::Done && scored))
    }

    async fn stage(&self, stage: Stage) -> Result<Exit> {
        let existing = |Named { name }| Taskset::existing(&self.store, &name);
        match stage {
            Stage::Select { taskset, sources: _, repos, image, commits } => {
                let taskset = Taskset::named(&self.store, &taskset.name)?;
                let repos = repos.iter().map(|path| Repo::discover(path)).collect::<Result<_>>()?;
                let options = select_options(repos, commits, image.base_image)?;
                let selection = self
                    .session()?
                    .run(async |plan, engine| benchmark::select(plan, engine, &taskset, &options).await)
                    .await?;
                let funnel = Funnel::of_selection(&selection);
                self.print(&selection.versioned(), || funnel.to_string())?;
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
            Stage::Build { taskset, image } => {
                let taskset = existing(taskset)?;
                let selection = Selection::load(&taskset)?;
                let options = self.build_options(image.base_image.or(selection.environment.clone().map(|it| it.id)));
                let build = self
                    .session()?
                    .run(async |plan, engine| benchmark::build(plan, engine, &taskset, &selection, &options).await)
                    .await?;
                if self.global.json {
                    output::print_json(&benchmark::show(&taskset, &build)?)?;
                } else {
                    output::print(Funnel::of_build(&build))?;
                }
                Ok(self.conclude_build(&taskset, &build, true))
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

    fn build_options(&self, base_image: Option<String>) -> BuildOptions {
        let base_image = base_image.or(self.settings.base_image.clone()).unwrap_or(DEFAULT_IMAGE.into());
        BuildOptions { base_image, limits: self.settings.limits }
    }

    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.global.json { output::print_json(value) } else { output::print(text()) }
    }

    fn conclude_build(&self, taskset: &Taskset, build: &Build, is_last_stage: bool) -> Exit {
        Funnel::of_build(build).advice().iter().for_each(output::note);
        let unchecked = build.unchecked().count();
        if let Some(first) = build.unchecked().next() {
            output::note(format!("error: {} could not be checked: {}", count(unchecked, "commit"), first.why.detail));
        }
        if build.tasks.is_empty() {
            output::note("error: no commit made a task");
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

fn select_options(repos: Vec<Repo>, commits: Commits, base_image: Option<String>) -> Result<SelectOptions> {
    // Whole hours, so that a scan stays cached between runs.
    let this_hour = Timestamp::now().round(TimestampRound::new().smallest(Unit::Hour).mode(jiff::RoundMode::Floor))?;
    let days_ago = |days| this_hour.checked_sub(SignedDuration::from_hours(24 * i64::from(days))).ok();
    let gates = Gates {
        scan: commits.commit_scan.get(),
        since: commits.commit_window_days.and_then(days_ago),
        max_files: commits.commit_max_files,
        max_lines: commits.commit_max_lines,
        include_merges: commits.commit_include_merges,
    };
    let sampling = Sampling {
        strategy: match commits.strategy {
            Strategy::Stratified => mining::Strategy::Stratified,
            Strategy::Lexicographic => mining::Strategy::Lexicographic,
        },
        seed: commits.seed,
        limit: commits.limit.map(usize::from),
        max_per_repo: commits.max_per_repo.map(usize::from),
    };
    Ok(SelectOptions { repos, gates, sampling, base_image })
}
