//! The page of memories, playbook rules and hypotheses.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use retro_archive::Layout;
use retro_archive::catalog::read_text;
use retro_benchmark::Shelf;
use retro_learning::memory::Memories;
use retro_learning::{Project, hypotheses, playbook};
use serde_json::{Value, json};

use super::benchmarks::Effect;
use super::publish::Publisher;

/// The most used, and then the surest.
const MOST_MEMORIES: usize = 200;

pub(super) fn publish(publisher: &mut Publisher, shelf: &Shelf, effects: &[Effect]) -> Result<()> {
    let (memories, mut projects) = (Memories::of(publisher.plan.store()), Vec::new());
    for folder in folders(Layout(publisher.plan.store().root()))?.iter().map(Path::new).filter(|it| it.is_dir()) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        // One project's mistake does not keep the others off the page.
        let lessons = shelf(folder).and_then(|project| of_project(&project, effects));
        let lessons = lessons.unwrap_or_else(|error| Some(json!({"error": format!("{error:#}")})));
        projects.extend(
            lessons.map(|lessons| json!({"name": name, "folder": folder.to_string_lossy(), "lessons": lessons})),
        );
    }
    let content = json!({"projects": projects, "effects": effects});
    publisher.add("lessons".into(), &(memories.state(), content.to_string()), move |press, _| {
        let (mut all, mut content) = (memories.all()?, content.clone());
        content["memory_count"] = all.len().into();
        all.sort_by(|a, b| {
            b.hits.cmp(&a.hits).then(b.priority.cmp(&a.priority)).then(b.confidence.total_cmp(&a.confidence))
        });
        content["memories"] = json!(all[..all.len().min(MOST_MEMORIES)]);
        Ok(vec![press.page("lessons.html", "site/lessons.html", "lessons", &content)?])
    });
    Ok(())
}

/// Those that sessions ran in, and their repositories'.
fn folders(layout: Layout) -> Result<BTreeSet<String>> {
    let state: Value = serde_json::from_str(&read_text(&layout.0.join("catalog/state.json"))?).unwrap_or_default();
    let places = state["places"].as_object().into_iter().flatten();
    Ok(places
        .flat_map(|(_, place)| ["root", "worktree", "resolved"].map(|key| place[key].as_str().map(String::from)))
        .flatten()
        .collect())
}

fn of_project(project: &Project, effects: &[Effect]) -> Result<Option<Value>> {
    if !project.own("").is_dir() {
        return Ok(None);
    }
    let rule = |rule: &playbook::TracedRule| {
        let had_it = || effects.iter().filter(|effect| effect.given.contains(&format!("[{}] {}", rule.id, rule.text)));
        let effect =
            had_it().find(|it| it.section.as_ref() == Some(&rule.section)).or(had_it().find(|it| it.section.is_none()));
        json!({"rule": rule, "effect": effect})
    };
    let (rules, mut findings) =
        (Vec::from_iter(playbook::rules(project)?.iter().map(rule)), hypotheses::load(project)?);
    let tested = findings.len();
    findings.retain(|finding| finding.test.verdict != hypotheses::Verdict::TooFew);
    Ok((!rules.is_empty() || tested > 0)
        .then(|| json!({"rules": rules, "too_few": tested - findings.len(), "hypotheses": findings})))
}
