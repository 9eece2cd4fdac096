//! Reads a batch file. Every complaint names its line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use jiff::Timestamp;
use retro_reports::runs::RETRO_STAGE;
use toml::de::{DeTable, DeValue};

use crate::command::Command;
use crate::files::{Pattern, tidy};
use crate::{nearest, order, parse_deadline, parse_duration};

const LARGEST_FILE: u64 = 64 << 20;
const USUAL_PATIENCE: Duration = Duration::from_hours(2);
const TOP_KEYS: [&str; 5] = ["_version", "deadline", "max_cost", "patience", "steps"];
const COMMAND_KEYS: [&str; 9] =
    ["always", "command", "env", "inputs", "needs", "outputs", "pass_env", "share", "timeout"];

pub struct Batch {
    /// As the user gave it.
    pub(crate) shown: String,
    /// With no links in it. The file's paths start at its folder.
    pub path: PathBuf,
    pub max_cost: Option<f64>,
    pub deadline: Option<Timestamp>,
    /// How long an outage is waited for.
    pub patience: Duration,
    /// In the file's order.
    pub steps: Vec<Step>,
}

pub struct Step {
    pub name: String,
    pub(crate) line: usize,
    pub action: Action,
    /// Its `needs`, and their line.
    pub(crate) named_needs: (Vec<String>, usize),
    /// Those too whose files or taskset it uses, by their place in the batch.
    pub needs: Vec<usize>,
    /// The inputs and files that it names, and that another step makes.
    pub(crate) made_inputs: Vec<String>,
}

pub enum Action {
    Command(Command),
    BuiltIn(BuiltIn),
}

/// One of `retro`'s own commands.
pub struct BuiltIn {
    pub verb: Verb,
    /// Empty for a verb that has none.
    pub taskset: String,
    /// The file that a report is written to.
    pub output: Option<String>,
    /// The command's flags.
    pub settings: Vec<Setting>,
}

/// In the order in which they follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Sync,
    Mine,
    Reindex,
    Playbook,
    Hypotheses,
    Skills,
    Select,
    Bundle,
    Build,
    Run,
    Evaluate,
    Report,
    Dashboard,
}

const VERBS: [(&str, Verb); 13] = [
    ("sync", Verb::Sync),
    ("mine", Verb::Mine),
    ("reindex", Verb::Reindex),
    ("playbook", Verb::Playbook),
    ("hypotheses", Verb::Hypotheses),
    ("skills", Verb::Skills),
    ("select", Verb::Select),
    ("bundle", Verb::Bundle),
    ("build", Verb::Build),
    ("run", Verb::Run),
    ("evaluate", Verb::Evaluate),
    ("report", Verb::Report),
    ("dashboard", Verb::Dashboard),
];

pub struct Setting {
    pub key: String,
    pub line: usize,
    pub values: Vec<String>,
}

/// A key of the file, with its value.
struct Field<'a> {
    source: &'a Source<'a>,
    key: &'a str,
    line: usize,
    value: &'a DeValue<'a>,
}

struct Source<'a> {
    shown: &'a str,
    line_ends: Vec<usize>,
}

impl Verb {
    pub fn name(self) -> &'static str {
        VERBS[self as usize].0
    }

    /// The words that follow `retro` to do the same.
    pub fn command(self) -> String {
        match self {
            Self::Sync | Self::Mine => self.name().into(),
            Self::Dashboard => "dashboard build".into(),
            Self::Reindex => "memory reindex".into(),
            Self::Playbook => "playbook update".into(),
            Self::Evaluate => "playbook evaluate".into(),
            Self::Hypotheses => "hypotheses generate".into(),
            Self::Skills => "skills export".into(),
            _ => format!("benchmark taskset {}", self.name()),
        }
    }

    pub fn has_taskset(self) -> bool {
        (Self::Select..=Self::Report).contains(&self)
    }
}

impl Batch {
    pub fn load(path: &Path) -> Result<Self> {
        let shown = path.display().to_string();
        let unreadable = |cause: &dyn Display| {
            anyhow!("cannot read {shown}: {}\nhint: correct that file", cause.to_string().trim_end())
        };
        let read =
            || io::Result::Ok((io::read_to_string(File::open(path)?.take(LARGEST_FILE + 1))?, path.canonicalize()?));
        let (text, path) = read().map_err(|error| {
            anyhow!("cannot read {shown}: {error}\nhint: check that path, and that it is text in UTF-8")
        })?;
        ensure!(text.len() as u64 <= LARGEST_FILE, "{shown} is over {} MiB\nhint: split it", LARGEST_FILE >> 20);
        // A shell would take the `\r` in a command of several lines for part of a word.
        let text = text.replace("\r\n", "\n");
        let table = DeTable::parse(&text).map_err(|error| unreadable(&error))?;
        let source = Source { shown: &shown, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };

        let (max_cost, deadline, steps) = Default::default();
        let mut batch = Self { shown: shown.clone(), path, max_cost, deadline, patience: USUAL_PATIENCE, steps };
        for field in source.fields(table.get_ref()) {
            match field.key {
                "_version" if field.text()? == "1" => {}
                "_version" => return Err(field.fault("this retro reads version 1", "upgrade retro")),
                "deadline" => batch.deadline = Some(field.parsed(parse_deadline)?),
                "max_cost" => batch.max_cost = Some(field.parsed(amount)?),
                "patience" => batch.patience = field.parsed(parse_duration)?,
                "steps" => batch.steps = field.table()?.iter().map(step).collect::<Result<_>>()?,
                _ => return Err(field.unknown(&TOP_KEYS)),
            }
        }
        ensure!(
            !batch.steps.is_empty(),
            "{shown} has no steps\nhint: add a table such as [steps.hello], with command = \"echo hello\""
        );
        order::connect(&mut batch).map(|()| batch)
    }

    /// Its file's name, without `.toml`.
    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn fault(&self, line: usize, cause: impl Display) -> Error {
        anyhow!("{}:{line}: {cause}", self.shown)
    }
}

impl Step {
    pub fn label(&self) -> String {
        match &self.action {
            Action::Command(command) => command.line.clone(),
            Action::BuiltIn(BuiltIn { verb, taskset, .. }) => format!("{} {taskset}", verb.name()).trim_end().into(),
        }
    }

    pub fn line(&self) -> usize {
        self.line
    }
}

fn amount(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_start_matches('$').parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
    amount.ok_or("it takes dollars above 0, such as 2.50".into())
}

fn step(field: &Field) -> Result<Step> {
    let (name, fields) = (field.key, field.table()?);
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) && !name.starts_with(['.', '-']);
    if !is_plain || !(1..=100).contains(&name.len()) || name == RETRO_STAGE {
        let hint = format!("use letters, digits, dots, dashes and underscores, and any name but {RETRO_STAGE}");
        return Err(field.fault("a step cannot have this name", hint));
    }
    let find = |key| fields.iter().find(|field| field.key == key);
    let action = match (find("do"), find("command")) {
        (Some(verb), None) => Action::BuiltIn(built_in(field, verb, &fields)?),
        (None, Some(_)) => Action::Command(command(&fields)?),
        _ => {
            let mistyped =
                fields.iter().find(|it| it.key != "command" && strsim::damerau_levenshtein(it.key, "command") < 3);
            let hint = "give it either do = \"VERB\" or command = \"LINE\"";
            return Err(
                mistyped.map_or(field.fault("this step must do one thing", hint), |it| it.unknown(&COMMAND_KEYS))
            );
        }
    };
    let named_needs =
        find("needs").map(|needs| anyhow::Ok((needs.texts()?, needs.line))).transpose()?.unwrap_or_default();
    Ok(Step { name: name.into(), line: field.line, action, named_needs, needs: Vec::new(), made_inputs: Vec::new() })
}

fn built_in(step: &Field, verb: &Field, fields: &[Field]) -> Result<BuiltIn> {
    let (word, names) = (verb.text()?.trim().to_lowercase(), VERBS.map(|(name, _)| name));
    let Some(&(_, verb)) = VERBS.iter().find(|(name, _)| *name == word) else {
        return Err(verb.fault(
            format!("{word} is not one of {}", names.join(", ")),
            format!("did you mean {}?", nearest(&word, names)),
        ));
    };
    let mut built_in = BuiltIn { verb, taskset: String::new(), output: None, settings: Vec::new() };
    for field in fields {
        match field.key {
            "do" | "needs" => {}
            "taskset" if verb.has_taskset() => built_in.taskset = field.text()?,
            "output" if verb == Verb::Report => built_in.output = Some(tidy(&field.text()?)),
            "output" if verb == Verb::Skills => {
                built_in.output = Some(tidy(&field.text()?));
                built_in.settings.push(Setting { key: field.key.into(), line: field.line, values: field.texts()? });
            }
            _ if verb.has_taskset() && strsim::damerau_levenshtein(field.key, "taskset") < 3 => {
                return Err(field.unknown(&["taskset"]));
            }
            "deadline" | "patience" => return Err(field.unknown(&[])),
            key => built_in.settings.push(Setting { key: key.into(), line: field.line, values: field.texts()? }),
        }
    }
    if verb.has_taskset() && built_in.taskset.is_empty() {
        return Err(step.fault("this step names no taskset", "add taskset = \"NAME\""));
    }
    Ok(built_in)
}

fn command(fields: &[Field]) -> Result<Command> {
    let mut command = Command::default();
    for field in fields {
        match field.key {
            "always" => command.is_always_run = field.flag()?,
            "command" => command.line = field.text()?,
            "env" => {
                let variables = field.table()?.into_iter().map(|variable| Ok((variable.key.into(), variable.text()?)));
                command.env = variables.collect::<Result<BTreeMap<_, _>>>()?;
            }
            "inputs" => {
                let pattern = |text: &String| Pattern::new(text).map_err(|why| field.fault(why, "correct the pattern"));
                command.inputs = field.texts()?.iter().map(pattern).collect::<Result<_>>()?;
            }
            "needs" => {}
            "outputs" => command.outputs.0 = field.texts()?.iter().map(|path| tidy(path)).collect(),
            "pass_env" => command.pass_env = field.texts()?,
            "share" => command.is_shared = field.flag()?,
            "timeout" => command.timeout = Some(field.parsed(parse_duration)?),
            _ => return Err(field.unknown(&COMMAND_KEYS)),
        }
        if field.key == "outputs" && command.outputs.0.iter().any(|path| path == "." || path.contains('*')) {
            return Err(field.fault("an output is a file or a folder of its own", "name it without wildcards"));
        }
    }
    Ok(command)
}

impl<'a> Source<'a> {
    /// In the file's order.
    fn fields(&'a self, table: &'a DeTable<'a>) -> Vec<Field<'a>> {
        let mut entries = Vec::from_iter(table);
        entries.sort_by_key(|(key, _)| key.span().start);
        let line = |at: usize| self.line_ends.partition_point(|end| *end < at) + 1;
        entries
            .into_iter()
            .map(|(key, value)| Field {
                source: self,
                key: key.get_ref(),
                line: line(key.span().start),
                value: value.get_ref(),
            })
            .collect()
    }
}

impl<'a> Field<'a> {
    fn fault(&self, cause: impl Display, hint: impl Display) -> Error {
        anyhow!("{}:{}: {}: {cause}\nhint: {hint}", self.source.shown, self.line, self.key)
    }

    fn unknown(&self, known: &[&str]) -> Error {
        if TOP_KEYS.contains(&self.key) {
            return self.fault("this step has no such key", "move it to the top of the file, above the first step");
        }
        self.fault("unknown key", format!("did you mean {}?", nearest(self.key, known.iter().copied())))
    }

    fn table(&self) -> Result<Vec<Field<'a>>> {
        let table = self.value.as_table().ok_or_else(|| {
            self.fault(
                "it takes a table",
                "write each step as [steps.NAME], and variables as env = { NAME = \"value\" }",
            )
        })?;
        Ok(self.source.fields(table))
    }

    fn flag(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.fault("it takes true or false", "write one of those, without quotes"))
    }

    fn text(&self) -> Result<String> {
        scalar(self.value).ok_or_else(|| self.fault("it takes one value", "write it as a string"))
    }

    /// One value stands for a list of one.
    fn texts(&self) -> Result<Vec<String>> {
        let texts = match self.value.as_array() {
            Some(items) => items.iter().map(|item| scalar(item.get_ref())).collect(),
            None => scalar(self.value).map(|text| vec![text]),
        };
        texts.ok_or_else(|| self.fault("it takes a value or a list of values", "write it like [\"a\", \"b\"]"))
    }

    fn parsed<T>(&self, parse: fn(&str) -> Result<T, String>) -> Result<T> {
        parse(&self.text()?).map_err(|why| self.fault(why, "correct that value"))
    }
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix()).ok().map(|it| it.to_string()),
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
