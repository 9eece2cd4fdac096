//! Variants of an agent that are given lessons, and differ in nothing else.
//!
//! No lesson may know the answer: a task sees only what was learned from sessions that ended before its work began.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use retro_archive::Layout;
use retro_archive::catalog::{self, Record, Repository};
use retro_learning::Project;
use retro_learning::memory::{Memories, Query, Reward, weave};
use retro_learning::playbook::{self, TracedRule};
use retro_store::{Changes, Digest, read_json};
use retro_tasksets::Task;
use retro_tasksets::git::earliest_date;
use retro_tasksets::mining::Source;

use crate::bundle::{Bundle, folder_of};
use crate::{AgentResults, Build, Taskset};

const MEMORIES_FOR_A_TASK: usize = 6;

/// Finds the project whose playbook holds in a repository.
pub type Shelf = Arc<dyn Fn(&Path) -> Result<Project>>;

#[derive(Clone, Default)]
pub struct Teaching {
    pub playbook: Option<Shelf>,
    pub memory: bool,
    /// Each with its text. They have no date, so every task sees them.
    pub files: Vec<(PathBuf, String)>,
    pub role: Role,
}

#[derive(Clone, Default)]
pub enum Role {
    #[default]
    Taught,
    /// It is given nothing, on the tasks where it would be given something.
    Control,
    /// It is given all but this section, on the tasks that would see the section.
    Without(String),
}

/// What one task is given.
#[derive(Default)]
pub(crate) struct Lesson {
    pub text: String,
    memories: Vec<String>,
    /// Takes out the rules that were committed at its base, which both sides of a comparison would otherwise have.
    pub unlearned: Changes,
}

impl Lesson {
    /// `None` if it leaves the agent as it is.
    pub fn digest(&self) -> Option<Digest> {
        (!self.text.is_empty() || !self.unlearned.0.is_empty()).then(|| Digest::of_json(&(&self.text, &self.unlearned)))
    }
}

/// By task. One that would see no lesson is not in it.
pub(crate) type Lessons = BTreeMap<String, Lesson>;

impl Teaching {
    /// What follows the agent's id.
    pub fn suffix(&self) -> String {
        let files = self.files.iter().map(|(path, _)| path.file_name().unwrap_or_default().to_string_lossy().into());
        let named = [(self.playbook.is_some(), "playbook"), (self.memory, "memory")];
        let parts = named.into_iter().filter(|(is_given, _)| *is_given).map(|(_, name)| name.to_owned()).chain(files);
        let suffix: String = parts.map(|part: String| format!("+{part}")).collect();
        match &self.role {
            Role::Taught => suffix,
            Role::Control => String::new(),
            Role::Without(section) => format!("{suffix}-{section}"),
        }
    }

    /// The sections that some task would see.
    pub fn sections(&self, taskset: &Taskset, build: &Build) -> Result<Vec<String>> {
        let mut sections = Vec::new();
        for rule in self.circumstances(taskset, build)?.into_iter().flat_map(|it| it.rules) {
            sections.extend(Some(rule.section).filter(|section| !sections.contains(section)));
        }
        Ok(sections)
    }

    pub(crate) fn lessons(&self, taskset: &Taskset, build: &Build) -> Result<Lessons> {
        let (memories, mut lessons) = (Memories::of(&taskset.store), Lessons::new());
        for (task, Circumstances { repository, began_at, rules }) in
            build.tasks.iter().zip(self.circumstances(taskset, build)?)
        {
            let query = Query {
                text: task.assignment.prompt.clone(),
                repository: Some(Repository::of(&repository)),
                limit: MEMORIES_FOR_A_TASK,
                is_accepted_only: false,
                as_of: Some(began_at),
            };
            let recalled = if self.memory { memories.retrieve(&query)? } else { Vec::new() };
            let is_given =
                |rule: &&TracedRule| !matches!(&self.role, Role::Without(section) if *section == rule.section);
            let parts = [playbook::as_instructions(rules.iter().filter(is_given)), weave(&recalled)].into_iter();
            let parts = parts.chain(self.files.iter().map(|(_, text)| text.clone())).filter(|part| !part.is_empty());
            let text = Vec::from_iter(parts).join("\n");
            let unlearned = match self.playbook {
                Some(_) => playbook::without_blocks(&taskset.store, &task.assignment.base.tree.load(&taskset.store)?)?,
                None => Changes::default(),
            };
            let lesson = match self.role {
                Role::Without(_) if rules.iter().all(|rule| is_given(&rule)) => continue,
                Role::Taught | Role::Control if text.is_empty() => continue,
                Role::Control => Lesson { unlearned, ..Lesson::default() },
                _ => Lesson { text, memories: recalled.into_iter().map(|it| it.memory.id).collect(), unlearned },
            };
            lessons.insert(task.task_id.clone(), lesson);
        }
        Ok(lessons)
    }

    fn circumstances(&self, taskset: &Taskset, build: &Build) -> Result<Vec<Circumstances>> {
        let (sessions, mut playbooks) = (catalog::read(Layout(taskset.store.root()))?, HashMap::new());
        let mut of_task = |task: &Task| {
            let (source, bundle) = origin(taskset, task)?;
            let began_at = began_at(taskset, &source, &bundle, &sessions)?;
            if let Some(shelf) = self.playbook.as_ref().filter(|_| !playbooks.contains_key(&source.repo_root)) {
                playbooks.insert(source.repo_root.clone(), playbook::rules(&shelf(&source.repo_root)?)?);
            }
            let rules = playbooks.get(&source.repo_root).into_iter().flatten();
            let rules = rules.filter(|rule| rule.known_at.is_some_and(|at| at < began_at)).cloned().collect();
            Ok(Circumstances { repository: source.repo_root, began_at, rules })
        };
        let all = build.tasks.iter().map(&mut of_task).collect::<Result<_>>()?;
        ensure!(
            self.playbook.is_none() || playbooks.values().any(|rules| !rules.is_empty()),
            "there is no playbook with rules for these tasks\nhint: run `retro playbook update` in their repository, or name its folder with --dir"
        );
        Ok(all)
    }
}

struct Circumstances {
    repository: PathBuf,
    began_at: Timestamp,
    /// Those that were known by then.
    rules: Vec<TracedRule>,
}

fn origin(taskset: &Taskset, task: &Task) -> Result<(Source, Bundle)> {
    #[derive(serde::Deserialize)]
    struct Manifest {
        stored: Bundle,
    }
    let folder = taskset.path(&folder_of(&task.source_id));
    let (source, manifest) =
        (read_json(&folder.join("selection.json"))?, read_json::<Manifest>(&folder.join("manifest.json"))?);
    let found = source.zip(manifest.map(|manifest| manifest.stored));
    found.with_context(|| taskset.lacks(&format!("record of the source {}", task.source_id), "build"))
}

/// With its linked session, else at its parent's date. A rebase makes that later, so its own counts too.
fn began_at(taskset: &Taskset, source: &Source, bundle: &Bundle, sessions: &[Record]) -> Result<Timestamp> {
    let linked = source.provenance.prompt_provenance.session_key.as_ref();
    let session = linked.and_then(|key| sessions.iter().find(|session| session.key.to_string() == *key)?.started_at);
    let date = |commit: Digest| anyhow::Ok(earliest_date(&taskset.store.get(commit)?).unwrap_or(Timestamp::MIN));
    Ok(match session {
        _ if source.is_from_session() => source.started_at,
        Some(started_at) => started_at,
        None => date(bundle.base.commit)?.min(date(bundle.outcome.commit)?),
    })
}

/// Each scored attempt rewards the memories that it was given. Doing so again changes nothing.
pub(super) fn reward_memories(taskset: &Taskset, lessons: &Lessons, results: &AgentResults) -> Result<()> {
    let mut rewards = Vec::new();
    for (task, lesson) in results.tasks.iter().filter_map(|task| Some((task, lessons.get(&task.task_id)?))) {
        for (attempt, score) in task.attempts.iter().filter_map(|attempt| Some((attempt, attempt.score?))) {
            let reason = format!("{} on the task {} of {}", results.agent_id, task.task_id, taskset.name());
            let reward = |id: &String| {
                Reward::new(id.clone(), score, None, Some(reason.clone())).for_attempt(&attempt.attempt_id)
            };
            rewards.extend(lesson.memories.iter().map(reward));
        }
    }
    if rewards.is_empty() { Ok(()) } else { Memories::of(&taskset.store).reward_all(rewards).map(drop) }
}
