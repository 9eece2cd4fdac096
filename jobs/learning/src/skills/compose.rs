//! Writes skills from notes. One never grants a tool: that is for a person to add.

use std::time::Duration;

use anyhow::Result;
use retro_agents::llm::Conversation;
use retro_archive::answer::Adviser;
use retro_orchestrator::{Event, Plan};
use retro_tasksets::count;
use serde::Deserialize;
use serde_json::json;

use super::notes::{ExtensionPoint, Notes};
use crate::front_matter::entry;
use crate::screen::suspicion;
use crate::text::{brief, list_schema, object_schema, text_schema, words};

const TIME: Duration = Duration::from_hours(1);
const MOST_SKILLS: usize = 12;

#[derive(Deserialize)]
pub(super) struct Draft {
    pub name: String,
    description: String,
    body: String,
}

#[derive(Deserialize)]
struct Answer {
    skills: Vec<Draft>,
}

impl Draft {
    pub fn render(&self) -> String {
        // Claude Code runs a command that is written as !`command` when it loads a skill.
        let body = self.body.trim().replace("!`", "! `").replace("```!", "```");
        format!("---\nname: {}\n{}---\n\n{body}\n", self.name, entry("description", brief(&self.description, 1000)))
    }
}

/// Lower-case words with dashes between them, from any text.
fn name_from(text: &str) -> String {
    let mut spaced = String::new();
    for c in text.chars().filter(char::is_ascii) {
        spaced.extend((c.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' ').into_iter().chain([c]));
    }
    Vec::from_iter(words(&spaced)).join("-").chars().take(64).collect()
}

pub(super) async fn by_model(plan: &Plan, adviser: &Adviser, notes: &Notes) -> Result<Vec<Draft>> {
    let asker = adviser.asker(plan, "skills".into(), TIME)?;
    let skill = object_schema(json!({"name": text_schema(), "description": text_schema(), "body": text_schema()}));
    let schema = object_schema(json!({"skills": list_schema(skill)}));
    let mut conversation = Conversation::new(&asker.llm, include_str!("writer.md")).with_schema("skills", &schema);
    conversation.say(&asker.llm.redactor().json(notes).to_string());
    let mut drafts = Vec::<Draft>::new();
    for draft in asker.ask_for::<Answer>(plan, conversation).await?.skills.into_iter().take(MOST_SKILLS) {
        let name = name_from(&draft.name);
        let is_taken = name.is_empty() || drafts.iter().any(|other| other.name == name);
        match suspicion(&draft.body)
            .or(suspicion(&draft.description))
            .or(is_taken.then_some("it has no name of its own"))
        {
            Some(why) => plan.report(Event::Warning { text: format!("the skill {name:?} is left out, since {why}") }),
            None => drafts.push(Draft { name, ..draft }),
        }
    }
    Ok(drafts)
}

/// Nothing if it has no items.
fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let list: String = items.into_iter().map(|item| format!("- {item}\n")).collect();
    if list.is_empty() { list } else { format!("## {heading}\n\n{list}\n") }
}

pub(super) fn by_rule(notes: &Notes) -> Vec<Draft> {
    let Notes { project, folders, top_files, extension_points, checks, workarounds, often_edited, rules } = notes;
    let counted = |all: &[(String, usize)], noun| {
        Vec::from_iter(all.iter().map(|(it, n)| format!("`{it}` ({})", count(*n, noun))))
    };
    let skill = |name: &str, description: String, body: String| {
        let body = (!body.is_empty()).then(|| format!("# {description}\n\n{body}"))?;
        Some(Draft { name: name_from(name), description, body })
    };
    let guide = [
        section("Folders", counted(folders, "file")),
        section("Files at the top", top_files.iter().map(|path| format!("`{path}`"))),
        section("Where work is usually done", counted(often_edited, "session")),
        section("Rules", rules.clone()),
    ];
    let pitfalls = workarounds.iter().map(|((failed, worked), _)| format!("`{failed}` fails here; use `{worked}`"));
    let verifying = section("Commands that have passed", counted(checks, "session")) + &section("Pitfalls", pitfalls);
    let extending = |ExtensionPoint { name, path, implementations }: &ExtensionPoint| {
        let steps = [
            format!("Read `{name}` in `{path}`"),
            "Follow the nearest example, and register yours where that one is".into(),
        ];
        let steps = steps.into_iter().chain(checks.first().map(|(check, _)| format!("Run `{check}`")));
        let examples = implementations.iter().map(|(name, path)| format!("`{name}` in `{path}`"));
        skill(
            &format!("add {name}"),
            format!("Add a new {name} to {project}"),
            section("Steps", steps) + &section("Examples", examples),
        )
    };
    let general = [
        skill("codebase-guide", format!("Find your way around {project}"), guide.concat()),
        skill("verify-changes", format!("Test, build and lint {project}"), verifying),
    ];
    general.into_iter().chain(extension_points.iter().map(extending)).flatten().collect()
}
