//! `taskset run`, `report`, `compare` and `attempt`.

use anyhow::{Result, bail};
use jiff::Timestamp;
use retro_agents::Agent;
use retro_benchmark::{
    self as benchmark, Budgets, Build, Dimension, Gate, Halt, Lineup, Record, Results, RunOptions, Taskset, Teaching,
    Terms,
};
use retro_reports::benchmark::{html, junit, markdown};

use super::benchmark::Context;
use crate::cli::{Attempts, Compare, Evaluate, Format, GateFlags, Inspect, Presentation, Run};
use crate::{Exit, output, settings, views};

const USUAL_COVERAGE: f64 = 0.9;

impl Context<'_> {
    pub async fn evaluate(&self, command: Evaluate) -> Result<Exit> {
        match command {
            Evaluate::Run(command) => self.run(command).await,
            Evaluate::Compare(command) => self.compare(command).await,
            Evaluate::Report { taskset, eval, presentation } => {
                let taskset = Taskset::existing(&self.store, &taskset.name)?;
                self.present(
                    &benchmark::report(&taskset, &eval, &presentation.budgets())?,
                    &presentation,
                    views::results,
                )
            }
            Evaluate::Attempt(Inspect { taskset, task, agent, seed, eval }) => {
                let taskset = Taskset::existing(&self.store, &taskset.name)?;
                let inspection = benchmark::inspect(&taskset, eval.as_deref(), &task, &agent, seed)?;
                self.print(&inspection, || views::inspection(&inspection)).map(|()| Exit::Done)
            }
        }
    }

    async fn run(&self, Run { taskset, agents, dry_run, attempts, lessons, gate, presentation }: Run) -> Result<Exit> {
        let taskset = Taskset::existing(&self.store, &taskset.name)?;
        let options = RunOptions {
            budgets: presentation.budgets(),
            ..self.run_options(&agents, gate.baseline.as_deref(), self.teaching(lessons)?, attempts)?
        };
        if dry_run {
            let (build, slots) = (Build::active(&taskset)?, self.settings.jobs);
            let forecast = self
                .session()?
                .unnarrated()
                .run(async |plan, engine| benchmark::forecast(plan, engine, &taskset, &build, &options, slots).await)
                .await?;
            return self.print(&forecast, || views::forecast(&forecast)).map(|()| Exit::Done);
        }
        let mut results = self.make_attempts(&taskset, &options).await?;
        if let Some(baseline) = options.lineup.baseline() {
            results.judge(baseline, options.lineup.ids(), &gate.gate());
        }
        let (gated, completed) =
            (self.present(&results, &presentation, views::results)?, self.conclude_run(&taskset, &results, &options));
        // A gate has its own rule for missing scores.
        Ok(if gate.baseline.is_some() { gated } else { completed })
    }

    async fn compare(
        &self,
        Compare { taskset, first, second, eval, max_cost, ghostlab, gate, presentation }: Compare,
    ) -> Result<Exit> {
        let taskset = Taskset::existing(&self.store, &taskset.name)?;
        let (mut baseline, candidate) = match (gate.baseline.clone(), second) {
            (Some(baseline), None) => (baseline, first),
            (Some(baseline), Some(second)) if baseline == second => (second, first),
            (baseline, Some(second)) if baseline.as_ref().is_none_or(|it| *it == first) => (first, second),
            _ => bail!("--baseline names a third agent\nhint: name one of the two, or leave one of them out"),
        };
        let (host, eval) = (settings::host(), eval.as_deref());
        if gate.baseline.is_some() && Agent::is_named_by(&baseline) {
            let lineup = Lineup::to_match(&taskset, eval, &candidate, &baseline, &host)?;
            let options = RunOptions {
                lineup,
                supplies: self.supplies(max_cost, ghostlab)?,
                resample: None,
                budgets: Budgets::new(),
            };
            let results = self.make_attempts(&taskset, &options).await?;
            self.conclude_run(&taskset, &results, &options);
            baseline = format!("{}/{}", results.eval_id, options.lineup.baseline().unwrap_or_default());
        }
        let gate = gate.is_asked_for().then(|| gate.gate());
        let results =
            benchmark::compare(&taskset, eval, [&baseline, &candidate], &presentation.budgets(), gate.as_ref())?;
        self.present(&results, &presentation, views::comparison)
    }

    pub fn run_options(
        &self,
        agents: &[String],
        baseline: Option<&str>,
        teaching: Option<Teaching>,
        attempts: Attempts,
    ) -> Result<RunOptions> {
        let Attempts { seeds, timeout, max_cost, max_attempt_cost, resample, ghostlab } = attempts;
        let (terms, host) = (Terms { timeout_seconds: timeout.map(u64::from), max_attempt_cost }, settings::host());
        let mut lineup = Lineup::new(agents, seeds.into_iter().collect(), terms, &self.store, &host)?;
        if let Some(teaching) = teaching {
            lineup = lineup.taught(&[teaching]);
        }
        if let Some(baseline) = baseline {
            lineup = lineup.with_baseline(baseline, &self.store, &host)?;
        }
        let (supplies, resample) = (self.supplies(max_cost, ghostlab)?, resample.then(Timestamp::now));
        Ok(RunOptions { lineup, supplies, resample, budgets: Budgets::new() })
    }

    async fn make_attempts(&self, taskset: &Taskset, options: &RunOptions) -> Result<Results> {
        let build = Build::active(taskset)?;
        self.session()?.run(async |plan, engine| benchmark::run(plan, engine, taskset, &build, options).await).await
    }

    fn present(&self, results: &Results, presentation: &Presentation, text: fn(&Results) -> String) -> Result<Exit> {
        let format = presentation.format.unwrap_or(if self.global.json { Format::Json } else { Format::Text });
        match format {
            Format::Text => output::print(text(results)),
            Format::Json => output::print_json(&results.versioned()),
            _ => output::print(renderer(format)(results)?),
        }?;
        // Such output goes to a file, and the log must still say why the step failed.
        results.rulings().filter(|_| !matches!(format, Format::Text)).for_each(|ruling| output::note(&ruling.reason));
        Ok(if results.rulings().all(|ruling| ruling.is_met) { Exit::Done } else { Exit::GateNotMet })
    }

    /// An evaluation can hold agents of earlier commands. Only those that were `asked` for count here.
    pub fn conclude_run(&self, taskset: &Taskset, results: &Results, asked: &RunOptions) -> Exit {
        self.conclude(taskset, results, |agent| asked.lineup.ids().any(|id| id == agent))
    }

    pub fn conclude(&self, taskset: &Taskset, results: &Results, was_asked_for: impl Fn(&str) -> bool) -> Exit {
        let agents = || results.agents.iter().filter(|agent| was_asked_for(&agent.agent_id));
        for agent in agents() {
            agent.errors.keys().for_each(|cause| output::note(format!("error: {}: {cause}", agent.agent_id)));
        }
        match results.halt {
            Some(Halt::Paused { .. }) => output::note("The evaluation is paused. The same command resumes it."),
            Some(Halt::Capped { .. }) => {
                output::note("The evaluation reached its cap. A higher --max-cost continues it.")
            }
            None => {}
        }
        let failed = agents().filter(|agent| agent.agent_id != "noop").find_map(|agent| {
            let task =
                agent.tasks.iter().find(|task| task.attempts.iter().any(|attempt| attempt.passed != Some(true)))?;
            Some(["--task", &task.task_id[..8], "--agent", &agent.agent_id])
        });
        failed.iter().for_each(|flags| self.suggest("attempt", taskset, flags));
        Exit::done_if(
            agents().all(|agent| agent.errors.is_empty()) && !matches!(results.halt, Some(Halt::Paused { .. })),
        )
    }
}

pub fn renderer(format: Format) -> fn(&Results) -> Result<String> {
    match format {
        Format::Text => |results| Ok(output::inert(&views::results(results))),
        Format::Json => |results| Ok(serde_json::to_string_pretty(&results.versioned())?),
        Format::Markdown => |results| Ok(output::inert(&markdown(results)?)),
        Format::Junit => |results| Ok(output::inert(&junit(results)?)),
        Format::Html => |results| Ok(output::inert(&html(results)?)),
    }
}

impl GateFlags {
    fn is_asked_for(&self) -> bool {
        self.baseline.is_some() || self.max_regression.or(self.min_coverage).is_some() || self.strict
    }

    pub fn gate(&self) -> Gate {
        Gate {
            max_regression: self.max_regression.unwrap_or(0.0),
            min_coverage: self.min_coverage.unwrap_or(USUAL_COVERAGE),
            strict: self.strict,
        }
    }
}

impl Presentation {
    pub fn budgets(&self) -> Budgets {
        let costs = self.cost_budget.iter().map(|dollars| (Dimension::CostUsd, *dollars));
        let tokens = self.token_budget.iter().map(|tokens| (Dimension::Tokens, *tokens));
        costs
            .chain(tokens)
            .chain(self.time_budget.iter().map(|seconds| (Dimension::WallTimeMs, seconds * 1000.0)))
            .collect()
    }
}
