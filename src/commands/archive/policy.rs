//! `retro rules` and `retro projects`.

use std::fs;

use anyhow::{Result, anyhow, ensure};
use retro_archive::Refresh;
use retro_archive::catalog::{self, Filter, Policy, Rule, find_project, projects};
use serde_json::json;

use super::Context;
use super::catalog::newest_first;
use crate::Exit;
use crate::cli::catalog::{Projects, RuleId, Rules};
use crate::settings::Settings;
use crate::views::{archive::fields, catalog as views};

const LATEST_SESSIONS: usize = 10;

impl Context<'_> {
    pub(super) async fn rules(self, command: Rules) -> Result<Exit> {
        match command {
            Rules::List => self.global.print(&self.settings.policy.all_rules(), |rules| views::rules(rules)),
            Rules::Test { rule, samples } => self.test_rules(rule.as_deref(), samples),
            Rules::Add { rule } => {
                let rule = read_rule(&rule)?;
                self.change(format!("Added the rule {}.", rule.id), |policy| policy.add_rule(rule)).await
            }
            Rules::Remove(RuleId { id }) => {
                self.change(format!("Removed the rule {id}."), |it| it.remove_rule(&id)).await
            }
            Rules::Enable(RuleId { id }) => self.change(format!("{id} is on."), |it| it.set_enabled(&id, true)).await,
            Rules::Disable(RuleId { id }) => {
                self.change(format!("{id} is off."), |it| it.set_enabled(&id, false)).await
            }
        }
    }

    fn test_rules(&self, given: Option<&str>, samples: usize) -> Result<Exit> {
        let preferences = self.settings.preferences()?;
        let rules =
            given.map_or(Ok(preferences.policy.all_rules()), |given| read_rule(given).map(|rule| vec![rule]))?;
        let records = newest_first(catalog::read(self.layout())?, &Filter::default());
        let mut trials = Vec::new();
        for rule in &rules {
            let test = rule.test(&preferences)?;
            let matches = Vec::from_iter(records.iter().filter(|record| test(record)));
            let sample = |it: &&catalog::Record| views::Sample { key: it.key.clone(), title: it.title.clone() };
            let samples = matches.iter().take(samples).map(sample).collect();
            trials.push(views::Trial { rule, matched: matches.len(), total: records.len(), samples });
        }
        self.global.print(&trials, |trials| views::trials(trials))
    }

    pub(super) async fn projects(self, command: Projects) -> Result<Exit> {
        let records = self.records().await?;
        let all = projects(&records, &self.settings.policy.projects);
        match command {
            Projects::List => self.global.print(&all, |all| views::projects(all)),
            Projects::Show { project } => {
                let project = find_project(&all, &project)?;
                let mut members = newest_first(records, &Filter::default());
                members.retain(|record| record.project.id == project.id);
                let mut shown = json!(project);
                let text = [fields(&shown), views::sessions(&members[..members.len().min(LATEST_SESSIONS)])];
                shown["session_keys"] = members.iter().map(|record| record.key.to_string()).collect();
                self.global.print(&shown, |_| text.join("\n\n"))
            }
            Projects::Merge { source, target } => {
                let (source, target) = (&find_project(&all, &source)?.id, &find_project(&all, &target)?.id);
                ensure!(
                    source != target,
                    "both are {target}, and an alias of itself would be a cycle\nhint: name two projects"
                );
                let merge = |policy: &mut Policy| {
                    policy.projects.aliases.insert(source.clone(), target.clone());
                    Ok(())
                };
                self.change(format!("{source} now counts as {target}."), merge).await
            }
            Projects::Rename { project, name } => {
                let (id, name) = (&find_project(&all, &project)?.id, name.trim());
                ensure!(!name.is_empty(), "the name is empty\nhint: give one");
                let rename = |policy: &mut Policy| {
                    policy.projects.names.insert(id.clone(), name.into());
                    Ok(())
                };
                self.change(format!("{id} is now shown as {name}."), rename).await
            }
        }
    }

    async fn change(mut self, done: String, change: impl FnOnce(&mut Policy) -> Result<()>) -> Result<Exit> {
        self.settings.user_file.change_policy(change)?;
        self.settings = Settings::of_user(self.global)?;
        let survey = self.refresh(Refresh::default()).await?;
        let (excluded, sessions) = (survey.excluded, survey.sessions.count());
        let result = json!({"message": done, "sessions": sessions, "excluded": excluded});
        self.global.print(&result, |_| format!("{done} Excluded sessions: {excluded} of {sessions}."))
    }
}

fn read_rule(given: &str) -> Result<Rule> {
    let is_inline = given.trim_start().starts_with(['{', '[']);
    let read = || -> Result<Rule> {
        let text = if is_inline { given.into() } else { fs::read_to_string(given)? };
        let rule: Rule = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        rule.check().map(|()| rule)
    };
    let source = if is_inline { "that rule" } else { given };
    read().map_err(|error| anyhow!("cannot use {source}: {error:#}\nhint: `retro rules add --help` has an example"))
}
