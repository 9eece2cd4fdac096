//! The curator, and the checks on what it asks for.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use retro_agents::llm::Conversation;
use retro_archive::answer::Asker;
use retro_orchestrator::Plan;
use serde::Deserialize;
use serde_json::json;

use super::friction::Reflection;
use super::sources::Sources;
use super::text::Playbook;
use super::{Change, Origin};
use crate::Project;
use crate::screen::suspicion;
use crate::text::{list_schema, object_schema, one_line, text_schema, words};

/// More sessions than this take several calls, the eldest first.
const MOST_AT_ONCE: usize = 60;
/// In characters.
const LONGEST_RULE: usize = 500;

#[derive(Deserialize)]
struct Answer {
    operations: Vec<Operation>,
}

#[derive(Deserialize)]
struct Operation {
    #[serde(rename = "type")]
    verb: String,
    section: Option<String>,
    id: Option<String>,
    content: Option<String>,
    sessions: Option<Vec<String>>,
}

/// Something that the curator was shown: a session's insights, or a rule.
struct Shown {
    label: String,
    words: BTreeSet<String>,
    origins: Vec<Origin>,
}

/// The changes that the reflections lead to, and those that were refused.
pub(super) async fn changes(
    plan: &Plan,
    asker: &Asker,
    project: &Project,
    (before, mut sources): (Playbook, Sources),
    reflections: &[Reflection],
) -> Result<(Vec<Change>, Vec<String>)> {
    let (settings, mut after, mut refused) = (&project.settings.playbook, before.clone(), Vec::new());
    let telling = Vec::from_iter(reflections.iter().filter(|it| !it.insights.is_empty()));
    for reflections in telling.chunks(MOST_AT_ONCE) {
        let sections = Vec::from_iter(settings.sections.keys().cloned());
        let (count, limit) = (after.rules().count(), settings.max_bullets);
        let mut prompt = format!(
            "Sections: {}\nRules: {count}, of at most {limit}\n\nPlaybook:\n{}\n",
            sections.join(", "),
            after.text()
        );
        let mut shown = Vec::new();
        for (Reflection { origin, insights }, number) in reflections.iter().zip(1..) {
            let (label, text) = (format!("S{number}"), insights.join("\n- "));
            prompt += &format!("\nSession {label}:\n- {text}\n");
            shown.push(Shown { label, words: words(&text).collect(), origins: vec![origin.clone()] });
        }
        let rules = after.rules().filter_map(|rule| Some((rule, sources.of(rule)?.to_vec())));
        shown.extend(rules.map(|(it, origins)| Shown {
            label: it.id.into(),
            words: words(it.text).collect(),
            origins,
        }));

        let operation = object_schema(json!({
            "type": {"type": "string", "enum": ["ADD", "MODIFY", "DELETE"]},
            "section": text_schema(), "id": text_schema(), "content": text_schema(), "sessions": list_schema(text_schema()),
        }));
        let schema = object_schema(json!({"reasoning": text_schema(), "operations": list_schema(operation)}));
        let mut conversation =
            Conversation::new(&asker.llm, include_str!("curator.md")).with_schema("curation", &schema);
        conversation.say(&prompt);
        let Answer { mut operations } = asker.ask_for(plan, conversation).await?;
        // What makes room comes first.
        operations.sort_by_key(|operation| operation.verb.eq_ignore_ascii_case("add"));
        for operation in operations {
            let change = operation.checked(&after, &shown, reflections.len());
            refused.extend(change.and_then(|change| after.make(&change, settings, &mut sources)).err());
        }
    }
    Ok((difference(&before, &after, &sources), refused))
}

impl Operation {
    /// The first `sessions` of `shown` are sessions.
    fn checked(self, playbook: &Playbook, shown: &[Shown], sessions: usize) -> Result<Change, String> {
        let (content, id) = (one_line(&self.content.unwrap_or_default()), self.id.unwrap_or_default());
        let id = playbook.rule(&id).map_or(id, |rule| rule.id.into());
        let (verb, mut cited) = (self.verb.to_uppercase(), self.sessions.unwrap_or_default());
        if verb == "DELETE" {
            return Ok(Change::Delete { id, content });
        } else if let Some(why) = suspicion(&content) {
            return Err(format!("a rule was left out, since {why}"));
        } else if !(1..=LONGEST_RULE).contains(&content.chars().count()) {
            return Err(format!("a rule was left out, since it is empty or has over {LONGEST_RULE} characters"));
        }
        cited.extend((verb == "MODIFY").then(|| id.clone()));
        let sources = origins(&content, &cited, shown, sessions);
        match &*verb {
            "ADD" => Ok(Change::Add { section: self.section.unwrap_or_default(), content, sources }),
            "MODIFY" => Ok(Change::Modify { id, content, sources }),
            _ => Err(format!("there is no operation {verb}")),
        }
    }
}

/// The sessions behind a rule. The curator saw later ones too, and may have used one without saying so. So a word that
/// those that it cites lack, and that another has, makes that one a source as well.
fn origins(rule: &str, cited: &[String], shown: &[Shown], sessions: usize) -> Vec<Origin> {
    let ours = BTreeSet::from_iter(words(rule));
    let is_cited = |it: &&Shown| cited.iter().any(|label| label.trim().eq_ignore_ascii_case(&it.label));
    let mut behind = Vec::from_iter(shown.iter().filter(is_cited));
    if !shown[..sessions].iter().any(|it| is_cited(&it)) {
        let shared = |it: &Shown| it.words.intersection(&ours).count();
        let most = shown[..sessions].iter().map(shared).max();
        behind.extend(shown[..sessions].iter().filter(|it| Some(shared(it)) == most));
    }
    let end = |it: &&Shown| it.origins.iter().map(|origin| origin.ended_at.unwrap_or(Timestamp::MAX)).max();
    for word in &ours {
        if !behind.iter().any(|it| it.words.contains(word)) {
            behind.extend(shown.iter().filter(|it| it.words.contains(word)).min_by_key(end));
        }
    }
    let mut origins = Vec::from_iter(behind.into_iter().flat_map(|it| it.origins.clone()));
    origins.sort_by(|a, b| (&a.session, b.ended_at).cmp(&(&b.session, a.ended_at)));
    origins.dedup_by(|a, b| a.session == b.session);
    origins
}

fn difference(before: &Playbook, after: &Playbook, sources: &Sources) -> Vec<Change> {
    let gone = before.rules().filter(|rule| after.rule(rule.id).is_none());
    let mut changes = Vec::from_iter(gone.map(|rule| Change::Delete { id: rule.id.into(), content: rule.text.into() }));
    let mut rules = Vec::from_iter(after.rules());
    rules.sort_by_key(|rule| super::text::number(rule.id));
    for rule in rules.into_iter().filter(|rule| !before.rules().any(|old| (old.id, old.text) == (rule.id, rule.text))) {
        let (content, sources) = (rule.text.into(), sources.of(rule).unwrap_or_default().into());
        changes.push(match before.rule(rule.id) {
            Some(_) => Change::Modify { id: rule.id.into(), content, sources },
            None => Change::Add { section: rule.section.into(), content, sources },
        });
    }
    changes
}
