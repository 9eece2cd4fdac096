//! All that can be known of a batch's steps before one has run.

use anyhow::Result;
use retro_benchmark::{Build, Selection};

use crate::files::Listing;
use crate::{Action, Batch, BuiltIn, Means, Step, Trial, Verb, Work};

impl Batch {
    /// Returns warnings.
    pub fn check(&self, means: &Means) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for step in &self.steps {
            let checked = match &step.action {
                Action::Command(command) => {
                    let mut given = command.inputs.iter().filter(|input| !step.made_inputs.contains(&input.text));
                    given.try_for_each(|input| input.list(&mut Listing::new()))
                }
                Action::BuiltIn(built_in) if step.made_inputs.is_empty() => {
                    self.check_built_in(step, built_in, means, &mut warnings)
                }
                Action::BuiltIn(_) => Ok(()),
            };
            match checked {
                Err(error) if self.earlier(step).any(|earlier| may_make_anything(earlier, step)) => {
                    warnings.push(format!("the step {} fails unless an earlier one mends this: {error:#}", step.name));
                }
                checked => checked.map_err(|error| self.fault(step.line, format!("{}: {error:#}", step.name)))?,
            }
        }
        Ok(warnings)
    }

    fn check_built_in(&self, step: &Step, built_in: &BuiltIn, means: &Means, warnings: &mut Vec<String>) -> Result<()> {
        let follows = |verb| {
            self.earlier(step).filter_map(Step::built_in).any(|it| it.verb == verb && it.taskset == built_in.taskset)
        };
        match (means.resolve)(built_in)? {
            Work::Bundle { taskset, .. } | Work::Build(taskset, _) if !follows(Verb::Select) => {
                Selection::load(&taskset).map(drop)
            }
            Work::Run(taskset, options, _) | Work::Evaluate(Trial { taskset, options, .. }) => {
                warnings.extend(options.obstacles().map(|error| format!("the step {} may fail: {error:#}", step.name)));
                if follows(Verb::Build) { Ok(()) } else { Build::active(&taskset).map(drop) }
            }
            Work::Report { taskset, eval, budgets, .. } if !follows(Verb::Run) && !follows(Verb::Evaluate) => {
                retro_benchmark::report(&taskset, &eval, &budgets).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn earlier(&self, step: &Step) -> impl Iterator<Item = &Step> {
        self.with_all_needs(step.needs.clone()).into_iter().map(|place| &self.steps[place])
    }
}

/// A command that declares no outputs may make any file, and a later command may read those of the archive.
fn may_make_anything(earlier: &Step, later: &Step) -> bool {
    match &earlier.action {
        Action::Command(command) => command.outputs.0.is_empty(),
        Action::BuiltIn(_) => later.built_in().is_none(),
    }
}
