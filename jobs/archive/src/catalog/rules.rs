//! Rules that tag sessions, and the rest of the user's policy.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fancy_regex::Regex;
use globset::{GlobBuilder, GlobSet};
use retro_agents::sessions::{agent_named, host_named};
use serde::{Deserialize, Deserializer, Serialize};

use super::Record;
use super::projects::ProjectSettings;
use crate::{Preferences, parse_time};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub exclude_tags: BTreeSet<String>,
    pub disabled_rules: BTreeSet<String>,
    pub rules: Vec<Rule>,
    pub projects: ProjectSettings,
}

impl Default for Policy {
    fn default() -> Self {
        let exclude_tags = ["ignore".into()].into();
        Self { exclude_tags, disabled_rules: BTreeSet::new(), rules: Vec::new(), projects: ProjectSettings::default() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub tags: Vec<String>,
    #[serde(default, rename = "match")]
    pub conditions: BTreeMap<String, Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default = "yes")]
    pub enabled: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Condition(serde_json::Value);

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        // TOML hands over a bare date as a table of one string.
        let date = value.get("$__toml_private_datetime").cloned();
        Ok(Self(date.unwrap_or(value)))
    }
}

pub(super) type Test = Box<dyn Fn(&Record) -> bool + Send + Sync>;

const KEYS: &str = "host, agent, client, project, remote, branch, model, cwd, interactive, is_subagent, title, prompt, \
    session_id, min_user_messages, max_user_messages, started_after, started_before";
const BUILT_IN: [(&str, &[&str], &str); 4] = [
    ("builtin.temp-dir", &["scratch", "ignore"], "It ran in a temporary folder"),
    ("builtin.empty", &["empty", "ignore"], "It has no prompt, or the agent did nothing"),
    ("builtin.automated", &["automated"], "Nobody was at the keyboard"),
    ("builtin.subagent", &["subagent"], "Another session started it"),
];

impl Policy {
    /// The built-in ones first.
    pub fn all_rules(&self) -> Vec<Rule> {
        let built_in = BUILT_IN.map(|(id, tags, description)| Rule {
            id: id.into(),
            tags: tags.iter().map(|tag| (*tag).into()).collect(),
            conditions: BTreeMap::new(),
            description: Some(description.into()),
            enabled: true,
        });
        let all = built_in.into_iter().chain(self.rules.clone());
        all.map(|rule| Rule { enabled: rule.enabled && !self.disabled_rules.contains(&rule.id), ..rule }).collect()
    }

    pub fn check(&self) -> Result<()> {
        for (index, rule) in self.rules.iter().enumerate() {
            rule.check()?;
            ensure!(self.rules[..index].iter().all(|it| it.id != rule.id), "there are two rules {:?}", rule.id);
        }
        self.projects.check()
    }

    pub fn add_rule(&mut self, rule: Rule) -> Result<()> {
        let id = &rule.id;
        ensure!(self.rules.iter().all(|it| it.id != *id), "there is already a rule {id:?}\nhint: remove it first");
        self.rules.push(rule);
        Ok(())
    }

    pub fn remove_rule(&mut self, id: &str) -> Result<()> {
        self.set_enabled(id, true)?;
        ensure!(!id.starts_with("builtin."), "{id} is built in\nhint: run `retro rules disable {id}`");
        self.rules.retain(|rule| rule.id != id);
        Ok(())
    }

    pub fn set_enabled(&mut self, id: &str, enabled: bool) -> Result<()> {
        ensure!(
            self.all_rules().iter().any(|it| it.id == id),
            "there is no rule {id:?}\nhint: `retro rules list` has them"
        );
        if enabled {
            self.disabled_rules.remove(id);
            self.rules.iter_mut().filter(|rule| rule.id == id).for_each(|rule| rule.enabled = true);
        } else {
            self.disabled_rules.insert(id.into());
        }
        Ok(())
    }
}

impl Rule {
    pub fn check(&self) -> Result<()> {
        let id = &self.id;
        ensure!(is_name(id, 128, "._-"), "the rule id {id:?} must be up to 128 letters, digits and . _ -");
        ensure!(!id.starts_with("builtin."), "the rule id {id:?} must not begin with builtin.");
        ensure!(!self.tags.is_empty(), "the rule {id:?} has no tags");
        self.tags.iter().try_for_each(|tag| check_tag(tag))?;
        self.own_test(Path::new("/")).map(drop)
    }

    pub fn test(&self, preferences: &Preferences) -> Result<Test> {
        let temp_folder = preferences.temp_folder.clone();
        Ok(match &*self.id {
            "builtin.temp-dir" => Box::new(move |it| it.cwds().any(|cwd| is_temporary(cwd, temp_folder.as_deref()))),
            "builtin.empty" => {
                Box::new(|it| it.first_prompt.is_none() || it.counts.assistant_messages + it.counts.tool_calls == 0)
            }
            "builtin.automated" => Box::new(|it| it.interactive == Some(false)),
            "builtin.subagent" => Box::new(|it| it.is_subagent),
            _ => self.own_test(&preferences.home)?,
        })
    }

    fn own_test(&self, home: &Path) -> Result<Test> {
        let compile = |(key, condition): (&String, &Condition)| {
            condition.test(key, home).map_err(|cause| anyhow!("the rule {:?} has a wrong {key:?}: {cause:#}", self.id))
        };
        let tests = self.conditions.iter().map(compile).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |record| tests.iter().all(|test| test(record))))
    }
}

impl Condition {
    fn test(&self, key: &str, home: &Path) -> Result<Test> {
        let text = || self.0.as_str().context("it must be a string");
        let flag = || self.0.as_bool().context("it must be true or false");
        let number = || self.0.as_u64().context("it must be a whole number");
        let time = || parse_time(text()?).map_err(anyhow::Error::msg);
        let list = || match &self.0 {
            serde_json::Value::String(one) => Ok(vec![one.clone()]),
            other => Vec::<String>::deserialize(other).context("it must be a list of strings"),
        };
        let one_of = |values: fn(&Record) -> Vec<&str>, spell: fn(&str) -> String| -> Result<Test> {
            let wanted = Vec::from_iter(list()?.iter().map(|it| spell(it)));
            Ok(Box::new(move |it| wanted.is_empty() || values(it).iter().any(|it| wanted.contains(&it.to_lowercase()))))
        };
        let searched = |value: fn(&Record) -> Option<&str>| -> Result<Test> {
            let pattern = Regex::new(text()?)?;
            Ok(Box::new(move |it| value(it).is_some_and(|text| pattern.is_match(text).unwrap_or(false))))
        };
        fn against<T: Send + Sync + 'static>(limit: T, holds: fn(&Record, &T) -> bool) -> Result<Test> {
            Ok(Box::new(move |record| holds(record, &limit)))
        }
        match key {
            "host" => one_of(|it| vec![&it.host], host_named),
            "agent" => one_of(|it| vec![&it.agent], agent_named),
            "client" => one_of(|it| Vec::from_iter(it.client.as_deref()), str::to_lowercase),
            "project" => one_of(|it| vec![&it.project.id, &it.project.name], str::to_lowercase),
            "remote" => one_of(|it| Vec::from_iter(it.git.remote.as_deref()), super::places::remote_id),
            "branch" => one_of(|it| Vec::from_iter(it.git.branch.as_deref()), str::to_lowercase),
            "model" => one_of(|it| it.models.iter().map(String::as_str).collect(), str::to_lowercase),
            "cwd" => {
                against(globs(&list()?, home)?, |it, set| set.is_empty() || it.cwds().any(|cwd| set.is_match(cwd)))
            }
            "interactive" => against(flag()?, |it, wanted| it.interactive == Some(*wanted)),
            "is_subagent" => against(flag()?, |it, wanted| it.is_subagent == *wanted),
            "title" => searched(|it| it.title.as_deref()),
            "prompt" => searched(|it| it.first_prompt.as_deref()),
            "session_id" => searched(|it| Some(&it.session_id)),
            "min_user_messages" => against(number()?, |it, least| it.counts.user_messages >= *least),
            "max_user_messages" => against(number()?, |it, most| it.counts.user_messages <= *most),
            "started_after" => against(time()?, |it, time| it.started_at.is_some_and(|at| at >= *time)),
            "started_before" => against(time()?, |it, time| it.started_at.is_some_and(|at| at < *time)),
            _ => bail!("the keys are {KEYS}"),
        }
    }
}

/// `folder/**` also matches the folder itself.
pub(super) fn globs(patterns: &[String], home: &Path) -> Result<GlobSet> {
    let mut set = GlobSet::builder();
    for pattern in patterns {
        let home = globset::escape(&home.to_string_lossy());
        let pattern = pattern.strip_prefix('~').map_or(pattern.clone(), |rest| format!("{home}{rest}"));
        for pattern in [pattern.trim_end_matches('/'), pattern.trim_end_matches("/**")] {
            set.add(GlobBuilder::new(pattern).literal_separator(true).build()?);
        }
    }
    Ok(set.build()?)
}

pub(super) fn is_temporary(cwd: &str, temp_folder: Option<&Path>) -> bool {
    let parts = Vec::from_iter(cwd.trim_start_matches("/private").split(['/', '\\']));
    matches!(parts[..], ["", "tmp", ..] | ["", "var", "tmp", ..] | ["", "var", "folders", _, _, "T", ..])
        || parts.array_windows().any(|it| *it == ["AppData", "Local", "Temp"])
        || temp_folder.is_some_and(|folder| folder.parent().is_some() && Path::new(cwd).starts_with(folder))
}

fn is_name(name: &str, longest: usize, marks: &str) -> bool {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    name.len() <= longest && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_fit)
}

pub(super) fn is_tag(tag: &str) -> bool {
    is_name(tag, 64, "._/-")
}

pub(super) fn check_tag(tag: &str) -> Result<()> {
    ensure!(is_tag(tag), "the tag {tag:?} must be up to 64 letters, digits and . _ / -");
    Ok(())
}
