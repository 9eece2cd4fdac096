//! A built-in step's keys are its command's flags, so they are read by the same parser and mean the same.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::{Arg, Args, Command, FromArgMatches, Subcommand};
use retro_agents::Account;
use retro_batch::{Batch, BuiltIn, Setting, Verb, Work, nearest};
use retro_benchmark::{BuildOptions, RunOptions, Selection, Taskset};
use retro_learning::playbook::Learner;
use retro_learning::skills::Export;
use retro_store::Store;

use crate::cli::learning::LearningStep;
use crate::cli::reports::Site;
use crate::cli::{Evaluate, Format, Global, Stage};
use crate::commands::benchmark::Context;
use crate::commands::evaluation::renderer;
use crate::commands::selection::select_options;
use crate::commands::{environment, learning};
use crate::settings::{self, Settings};

#[derive(Subcommand)]
enum Parsed {
    Sync,
    Dashboard(Site),
    #[command(flatten)]
    Learning(Box<LearningStep>),
    #[command(flatten)]
    Stage(Box<Stage>),
}

/// What is wrong, and on which line if that is known.
type Complaint = (Option<usize>, String);

pub fn check_flags(batch: &Batch) -> Result<()> {
    for (step, built_in) in batch.steps.iter().filter_map(|step| Some((step, step.built_in()?))) {
        parse(built_in).map_err(|(line, cause)| batch.fault(line.unwrap_or(step.line()), cause))?;
    }
    Ok(())
}

pub fn resolve(global: &Global, store: &Store, account: &Arc<Account>, step: &BuiltIn) -> Result<Work> {
    let here = Context::new(global, store.clone(), Settings::load(global, Path::new("."))?);
    let stage = match parse(step).map_err(|(_, cause)| anyhow::anyhow!(cause))? {
        Parsed::Sync => return Ok(Work::Sync(settings::host(), here.settings.preferences()?)),
        Parsed::Dashboard(site) => return Ok(Work::Dashboard(learning::Context::of_user(global)?.dashboard(site)?)),
        Parsed::Learning(step) => return learn(&here, account, *step),
        Parsed::Stage(stage) => *stage,
    };
    let taskset = Taskset::named(store, &step.taskset)?;
    Ok(match stage {
        Stage::Select { origins, environment, commits, .. } => {
            Work::Select(taskset, select_options(&here.settings, origins, commits, environment)?.into())
        }
        Stage::Bundle { trees, .. } => Work::Bundle { taskset, trees },
        Stage::Build { environment, builders, ghostlab, .. } => {
            let (sources, chosen) =
                Selection::load(&taskset).map(|it| (it.selected, it.environment)).unwrap_or_default();
            let mut repos = sources.iter().map(|source| &*source.repo_root);
            let environment = environment::options(environment, repos.clone())?.or(chosen);
            // The tasks of one repository follow its project's file.
            let project = repos.next().filter(|first| repos.all(|other| other == *first)).unwrap_or(Path::new("."));
            let options =
                Context::new(global, store.clone(), Settings::load(global, project)?).build_options(environment)?;
            let mut crew = here.crew(builders, ghostlab)?;
            crew.iter_mut().for_each(|crew| crew.supplies.outer_account = Some(account.clone()));
            Work::Build(taskset, BuildOptions { crew, ..options }.into())
        }
        Stage::Evaluate(Evaluate::Run(run)) => {
            let mut options =
                here.run_options(&run.agents, run.gate.baseline.as_deref(), here.teaching(run.lessons)?, run.attempts)?;
            options.supplies.outer_account = Some(account.clone());
            Work::Run(taskset, RunOptions { budgets: run.presentation.budgets(), ..options }, run.gate.gate())
        }
        Stage::Evaluate(Evaluate::Report { eval, presentation, .. }) => {
            let format = |path: &str| presentation.format.unwrap_or_else(|| Format::of_file(path));
            let file =
                step.output.clone().map(|path| (renderer(format(&path)), path)).map(|(render, path)| (path, render));
            Work::Report { taskset, eval, budgets: presentation.budgets(), file }
        }
        _ => bail!("a batch cannot {}", step.verb.name()),
    })
}

fn learn(here: &Context, account: &Arc<Account>, step: LearningStep) -> Result<Work> {
    use learning::Context as Learning;
    Ok(match step {
        LearningStep::Mine { host, how } => {
            Work::Mine(Learning::of_user(here.global)?.charging(account).mining(&host, "*", how)?)
        }
        LearningStep::Reindex => Work::Reindex(here.settings.preferences()?),
        LearningStep::Playbook(files) => {
            let (context, study) = Learning::with_files(here.global, &files)?;
            Work::Playbook(Learner { study, adviser: context.charging(account).adviser() })
        }
        LearningStep::Hypotheses(flags) => {
            let (context, study) = Learning::of_sample(here.global, &flags.sample)?;
            Work::Hypotheses(context.charging(account).inquiry(study, &flags))
        }
        LearningStep::Skills(flags) => {
            let (context, study) = Learning::with_files(here.global, &flags.files)?;
            Work::Skills(Export {
                study,
                adviser: context.charging(account).adviser_unless(flags.no_llm),
                bundle: flags.output,
            })
        }
        LearningStep::Evaluate(flags) => {
            let mut trial = here.trial(flags)?;
            trial.options.supplies.outer_account = Some(account.clone());
            Work::Evaluate(trial)
        }
    })
}

fn parse(step: &BuiltIn) -> Result<Parsed, Complaint> {
    let (parser, verb) = (
        Parsed::augment_subcommands(Global::augment_args(Command::new("taskset").no_binary_name(true))),
        step.verb.name(),
    );
    let is_a_key = |flag: &&Arg| match flag.get_id().as_str() {
        "name" | "dry_run" => false,
        "format" => step.verb == Verb::Report,
        _ => true,
    };
    let flags =
        Vec::from_iter(parser.find_subcommand(verb).into_iter().flat_map(Command::get_arguments).filter(is_a_key));
    let names = |flag: &Arg| [flag.get_id().to_string(), flag.get_long().unwrap_or_default().replace('-', "_")];
    let (mut words, mut lines) = (vec![verb.to_owned()], Vec::new());
    words.extend(step.verb.has_taskset().then(|| format!("--name={}", step.taskset)));
    for Setting { key, line, values } in &step.settings {
        let Some(flag) = flags.iter().find(|flag| names(flag).contains(key)) else {
            let own =
                ["do", "needs"].into_iter().chain((step.verb == Verb::Report).then_some("output")).map(String::from);
            let known = Vec::from_iter(flags.iter().flat_map(|flag| names(flag)).chain(own));
            return Err((
                Some(*line),
                format!("{key}: unknown key\nhint: did you mean {}?", nearest(key, known.iter().map(|it| &**it))),
            ));
        };
        let long = format!("--{}", flag.get_long().unwrap_or_default());
        match (flag.get_action().takes_values(), &values[..]) {
            (true, _) if values.len() > 1 && !matches!(flag.get_action(), clap::ArgAction::Append) => {
                return Err((Some(*line), format!("{key}: it takes one value\nhint: write a step for each")));
            }
            (true, _) => words.extend(values.iter().map(|value| format!("{long}={}", from_home(value)))),
            (false, [set]) if set == "true" => words.push(long.clone()),
            (false, [set]) if set == "false" => {}
            (false, _) => {
                return Err((Some(*line), format!("{key}: it takes true or false\nhint: write one of those")));
            }
        }
        lines.push((long, *line));
    }
    let parsed = parser.clone().try_get_matches_from(words).and_then(|matches| Parsed::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let message = error.to_string();
        let cause =
            Vec::from_iter(message.split("\n\n").next().unwrap_or_default().split_whitespace().skip(1)).join(" ");
        let line = lines.iter().find(|(long, _)| cause.contains(&format!("{long} "))).map(|(_, line)| *line);
        (line, format!("{cause}\nhint: the keys are the flags of `retro {} --help`", step.verb.command()))
    })
}

/// As a shell would have done for a flag.
fn from_home(value: &str) -> String {
    value.strip_prefix("~/").map_or(value.into(), |rest| settings::host().home().join(rest).display().to_string())
}
