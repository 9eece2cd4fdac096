//! The pages of tasksets, evaluations and tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use retro_benchmark::{self as benchmark, Attempt, AttemptDetail, Build, Comparison, Results, Taskset};
use retro_store::{Digest, Store};
use retro_tasksets::code::CodeMap;
use retro_tasksets::git::{self, Changed};
use retro_tasksets::{Task, tally};
use serde::Serialize;
use serde_json::{Value, json};

use super::publish::Publisher;
use crate::benchmark::{Funnel, Page, abridged, outcome};
use crate::blast::{Impact, Rating, StoredMaps};

const MOST_LISTED: usize = 200;
const MOST_TURNS: usize = 150;

/// What some lessons did for an agent.
#[derive(Serialize)]
pub(super) struct Effect {
    pub page: String,
    /// `None` for all that the variant was given.
    pub section: Option<String>,
    pub comparison: Comparison,
    /// The lines of the lessons that the candidate was given.
    #[serde(skip)]
    pub given: BTreeSet<String>,
}

/// Returns the measured effects, of each taskset the newest first.
pub(super) fn publish(publisher: &mut Publisher) -> Result<Vec<Effect>> {
    let (maps, mut listed, mut effects) = (Arc::new(StoredMaps::default()), Vec::new(), Vec::new());
    for taskset in Taskset::all(publisher.plan.store()) {
        let Ok(build) = Build::active(&taskset) else { continue };
        let (folder, mut evaluations) = (format!("benchmarks/{}", taskset.name()), Vec::new());
        for (build, results) in benchmark::evaluations(&taskset)? {
            let path = format!("{folder}/{}.html", results.eval_id);
            effects.extend(Effect::all_in(&results, &path)?);
            let score = |it: &benchmark::AgentResults| json!({"agent": it.agent_id, "score": it.benchmark_score, "interval": it.interval});
            let at = results
                .agents
                .iter()
                .flat_map(|it| &it.tasks)
                .flat_map(|it| &it.attempts)
                .map(|it| it.created_at)
                .max();
            let (points, tried) = (
                Value::from_iter(results.agents.iter().map(score)),
                Vec::from_iter(results.tasks.iter().map(|it| &it.task_id)),
            );
            evaluations.push(json!({"id": results.eval_id, "at": at, "points": points, "tasks": tried}));
            publisher.page(path, "benchmark.html", "benchmarks", &Page::with_links(&results));
            publish_tasks(publisher, &folder, (build, results), &maps);
        }
        let (overview, funnel) = (benchmark::show(&taskset, &build)?, Funnel::of_build(&build));
        let mut rejections = BTreeMap::<_, Vec<_>>::new();
        for it in &build.rejections {
            let shown = rejections.entry(it.why.code.name()).or_default();
            shown.extend((shown.len() < MOST_LISTED).then(
                || json!({"source": it.name.source_id, "subject": it.evidence.first(), "detail": it.why.detail}),
            ));
        }
        let task = |it: &benchmark::TaskOverview| json!({"task_id": it.task_id, "commit": it.outcome_sha, "prompt": it.prompt, "flags": it.evidence.flags, "tests": it.fail_to_pass.len()});
        let (tasks, agents) = (
            Value::from_iter(overview.tasks.iter().map(task)),
            tally(
                evaluations
                    .iter()
                    .flat_map(|it| it["points"].as_array().into_iter().flatten())
                    .map(|it| it["agent"].as_str()),
            ),
        );
        let content = json!({
            "name": taskset.name(), "funnel": funnel.steps(), "rejections": rejections, "tasks": tasks,
            "agents": Vec::from_iter(agents.into_keys()), "evaluations": evaluations,
        });
        publisher.page(format!("{folder}/index.html"), "site/taskset.html", "benchmarks", &content);
        listed.push(json!({"name": taskset.name(), "tasks": build.tasks.len(), "evaluations": evaluations.len(), "latest": evaluations.first()}));
    }
    publisher.page("benchmarks.html".into(), "site/benchmarks.html", "benchmarks", &json!({"tasksets": listed}));
    Ok(effects)
}

impl Effect {
    /// A variant is held against its plain agent, and against each variant that lacks one of its sections.
    fn all_in(results: &Results, page: &str) -> Result<Vec<Self>> {
        let (mut effects, ids) = (Vec::new(), || results.agents.iter().map(|agent| &*agent.agent_id));
        for agent in results
            .agents
            .iter()
            .filter(|agent| !ids().any(|id| id.contains('+') && agent.agent_id.starts_with(&format!("{id}-"))))
        {
            let plain = ids().filter(|id| agent.agent_id.starts_with(&format!("{id}+"))).min_by_key(|id| id.len());
            let Some(plain) = plain else { continue };
            let lessons = agent
                .tasks
                .iter()
                .filter_map(|task| task.attempts.first())
                .map(Attempt::lesson)
                .collect::<Result<Vec<_>>>()?;
            let given = BTreeSet::from_iter(lessons.iter().flat_map(|lesson| lesson.lines()).map(String::from));
            let ablated = ids()
                .filter_map(|id| Some((Some(id.strip_prefix(&agent.agent_id)?.strip_prefix('-')?.to_owned()), id)));
            for (section, baseline) in [(None, plain)].into_iter().chain(ablated) {
                let comparison = results.comparison(baseline, &agent.agent_id);
                effects.extend(comparison.map(|comparison| Self {
                    page: page.into(),
                    section,
                    comparison,
                    given: given.clone(),
                }));
            }
        }
        Ok(effects)
    }
}

fn publish_tasks(
    publisher: &mut Publisher,
    folder: &str,
    (build, mut results): (Build, Results),
    maps: &Arc<StoredMaps>,
) {
    for (place, task) in build.tasks.into_iter().enumerate() {
        let attempts =
            Vec::from_iter(results.agents.iter_mut().flat_map(|it| std::mem::take(&mut it.tasks[place].attempts)));
        let (path, maps) = (format!("{folder}/{}/{}.html", results.eval_id, task.task_id), maps.clone());
        let about = json!({"taskset": results.name, "eval_id": results.eval_id, "task": results.tasks[place]});
        publisher.add(path.clone(), &Digest::of_json(&(&attempts, &about, &task)), move |press, store| {
            let mut content = about.clone();
            (content["prompt"], content["panels"]) =
                (json!(task.assignment.prompt), panels(store, &task, &attempts, &maps)?.into());
            Ok(vec![press.page(&*path, "site/task.html", "benchmarks", &content)?])
        });
    }
}

/// One for each attempt, and last the reference solution's.
fn panels(store: &Store, task: &Task, attempts: &[Attempt], maps: &StoredMaps) -> Result<Vec<Value>> {
    let map = maps.of_tree(store, task.assignment.base.tree)?;
    let solution = String::from_utf8_lossy(&git::patch(store, &task.assignment.base, &task.solution)?).into_owned();
    let (reference, theirs) = radius(&map, &solution);
    let mut panels = Vec::new();
    for attempt in attempts {
        let AttemptDetail { failing_tests, transcript, diff, .. } = AttemptDetail::of(attempt.clone())?;
        let (mut radius, ours) = radius(&map, &diff);
        (radius["only_here"], radius["only_reference"]) = (json!(&ours - &theirs), json!(&theirs - &ours));
        let turns = transcript.iter().take(MOST_TURNS).map(|turn| json!([turn.kind, abridged(&turn.text)]));
        panels.push(json!({
            "id": format!("{}/{}", attempt.agent_id, attempt.seed), "attempt": attempt, "outcome": outcome(attempt),
            "failing_tests": failing_tests, "turns": Value::from_iter(turns), "diff": abridged(&diff), "radius": radius, "reference": reference,
        }));
    }
    panels.push(json!({"id": "reference", "diff": abridged(&solution), "radius": reference}));
    Ok(panels)
}

/// Its figures, and all the files that the diff changes or reaches. They are of the task's base.
fn radius(map: &CodeMap, diff: &str) -> (Value, BTreeSet<String>) {
    let changes =
        Vec::from_iter(git::paths_in(diff).into_iter().map(|path| Changed { path, lines: None, removed: None }));
    let impact = Impact::of(map, &changes, |path| Rating::of(map, path, 0));
    let reached = changes.iter().map(|it| it.path.clone()).chain(impact.dependents.iter().map(|it| it.path.clone()));
    let figures = json!({
        "risk": impact.risk, "changed": changes.len(), "dependents": impact.dependents.len(), "tests": impact.tests.len(),
        "entry_points": impact.entry_points.len(), "not_analysed": impact.not_analysed,
    });
    (figures, reached.collect())
}
