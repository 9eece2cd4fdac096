//! Our entries among the user's own hooks.

use anyhow::Result;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::json;
use serde_json::Value;

use super::edit::{Settings, refusal};
use super::{Edit, Hooks, Moment, Shape};
use crate::Host;

pub(super) struct Entry {
    pub handler: CstNode,
    group: Option<CstObject>,
    /// Of the group, and of the handler in it.
    pub position: (usize, usize),
}

impl Hooks {
    /// `command` gives the shell command for each event.
    pub fn install(&self, machine: &Host, command: impl Fn(Moment) -> String) -> Result<Edit> {
        let settings = Settings::read(&self.file(machine))?;
        let misshapen = |key: &str, shape: &str| refusal(&settings.path, format!("its {key:?} is not {shape}"));
        let root = settings.root.object_value_or_set();
        if self.shape == Shape::Flat && root.get("version").is_none() {
            root.append("version", json!(1));
        }
        let events = root.object_value_or_create("hooks").ok_or_else(|| misshapen("hooks", "an object"))?;
        for moment in Moment::BOTH {
            let (event, command) = (self.events[moment as usize], command(moment));
            let list = events.array_value_or_create(event).ok_or_else(|| misshapen(event, "a list"))?;
            let timeout = self.timeouts[moment as usize];
            let mut ours = self.ours(&settings.root, moment).into_iter();
            match ours.next().and_then(|entry| entry.handler.as_object()) {
                // In place, and only if it differs: Codex trusts a hook by its position and content.
                Some(handler) => self.fields(command, timeout).into_iter().for_each(|it| set(&handler, it)),
                None => {
                    let fields = [("type", "command".into())].into_iter().chain(self.fields(command, timeout));
                    let handler = CstInputValue::Object(fields.map(|(key, it)| (key.into(), input(it))).collect());
                    let group = |handler| CstInputValue::Object(vec![("hooks".into(), vec![handler].into())]);
                    list.append(if self.shape == Shape::Flat { handler } else { group(handler) });
                }
            }
            ours.for_each(Entry::remove);
        }
        Ok(settings.edited())
    }

    pub fn uninstall(&self, machine: &Host) -> Result<Edit> {
        let settings = Settings::read(&self.file(machine))?;
        let all_ours =
            |settings: &Settings| Moment::BOTH.into_iter().flat_map(|it| self.ours(&settings.root, it)).collect();
        let ours: Vec<_> = all_ours(&settings);
        if ours.is_empty() {
            return Ok(settings.unchanged());
        }
        ours.into_iter().for_each(Entry::remove);

        // An empty key is ours unless the file had it before.
        let original = settings.backups().find(|backup| all_ours(backup).is_empty());
        let had = original.as_ref().and_then(|it| it.root.to_serde_value()).unwrap_or_default();
        let root = settings.root.object_value_or_set();
        let events = root.object_value_or_set("hooks");
        for event in self.events.into_iter().filter(|event| had["hooks"][event].is_null()) {
            let is_empty = events.array_value(event).is_some_and(|list| list.elements().is_empty());
            events.get(event).filter(|_| is_empty).into_iter().for_each(|key| key.remove());
        }
        if events.properties().is_empty() && had["hooks"].is_null() {
            let added = if self.shape == Shape::Flat { &["hooks", "version"][..] } else { &["hooks"] };
            added.iter().filter(|key| had[key].is_null()).filter_map(|key| root.get(key)).for_each(|key| key.remove());
        }
        let is_as_before = match &original {
            Some(_) => settings.root.to_serde_value() == Some(had),
            None => root.properties().is_empty() && !settings.path.is_symlink(),
        };
        Ok(if is_as_before { settings.replaced_by(original) } else { settings.edited() })
    }

    fn fields(&self, command: String, timeout: u32) -> [(&'static str, Value); 2] {
        match self.shape {
            Shape::Grouped => [("command", command.into()), ("timeout", timeout.into())],
            Shape::Flat => [("bash", command.into()), ("timeoutSec", timeout.into())],
        }
    }

    pub(super) fn ours(&self, root: &CstRootNode, moment: Moment) -> Vec<Entry> {
        let elements = |list: Option<CstArray>| list.map(|list| list.elements()).unwrap_or_default().into_iter();
        let list = || root.object_value()?.object_value("hooks")?.array_value(self.events[moment as usize]);
        let mut entries = Vec::new();
        for (outer, element) in elements(list()).enumerate() {
            let group = element.as_object().filter(|_| self.shape == Shape::Grouped);
            let handlers = group.as_ref().map_or(vec![element].into_iter(), |it| elements(it.array_value("hooks")));
            let ours = handlers.enumerate().filter(|(_, handler)| runs_capture(handler) == Some(true));
            entries.extend(ours.map(|(inner, handler)| Entry {
                handler,
                group: group.clone(),
                position: (outer, inner),
            }));
        }
        entries
    }
}

impl Entry {
    fn remove(self) {
        self.handler.remove();
        let is_empty = |group: &CstObject| group.array_value("hooks").is_some_and(|it| it.elements().is_empty());
        self.group.filter(is_empty).into_iter().for_each(CstObject::remove);
    }
}

/// A command that does more than that is the user's.
fn runs_capture(handler: &CstNode) -> Option<bool> {
    let handler = handler.to_serde_value()?;
    let command = handler["command"].as_str().or(handler["bash"].as_str())?;
    let is_compound = command.split(['\'', '"']).step_by(2).any(|unquoted| unquoted.contains([';', '&', '|', '\n']));
    let words = shlex::split(command)?;
    let calls = |[program, verb, noun]: &[String; 3]| program.contains("retro") && verb == "capture" && noun == "hook";
    Some(!is_compound && words.array_windows().any(calls))
}

fn set(object: &CstObject, (key, value): (&str, Value)) {
    match object.get(key) {
        Some(field) if field.to_serde_value().as_ref() == Some(&value) => {}
        Some(field) => field.set_value(input(value)),
        None => drop(object.append(key, input(value))),
    }
}

fn input(value: Value) -> CstInputValue {
    if let Value::String(text) = value { CstInputValue::String(text) } else { CstInputValue::Number(value.to_string()) }
}
