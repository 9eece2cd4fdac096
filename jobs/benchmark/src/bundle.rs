//! `taskset bundle`: copies each source out of its repository.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use retro_archive::{Archived, Key, Layout, Rollout};
use retro_orchestrator::{Handle, Job, Plan, Spec, blocking};
use retro_store::{Digest, Folder, Object, Store};
use retro_tasksets::Verdict;
use retro_tasksets::authored::Limits;
use retro_tasksets::git::{self, Snapshot, Snapshots};
use retro_tasksets::mining::Source;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::taskset::Record;
use crate::{Selection, Taskset, sessions};

/// A source's two states, in the store.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub base: Snapshot,
    pub outcome: Snapshot,
    pub patch: Digest,
}

/// `bundles.json`.
#[derive(Serialize)]
pub struct Bundles {
    pub bundles: Vec<Listed>,
}

#[derive(Serialize)]
pub struct Listed {
    pub(crate) source_id: String,
    path: String,
    content_sha256: Digest,
}

impl Record for Bundles {
    const SCHEMA: &str = "retro-source-bundles-v1";
}

/// With `lay_out_trees`, each bundle also gets its base and outcome as folders.
pub async fn bundle(plan: &Plan, taskset: &Taskset, selection: &Selection, lay_out_trees: bool) -> Result<Bundles> {
    let (mut bundles, excluded) = (Vec::new(), sessions::excluded_among(plan.store(), &selection.selected)?);
    for (source, bundle) in selection.selected.iter().zip(add_jobs(plan, &selection.selected)) {
        // The build records why a source has none.
        if let Ok(bundle) = &*bundle.output().await?
            && !excluded.contains(source.id())
        {
            bundles.push(publish(taskset, source, bundle, lay_out_trees)?);
        }
    }
    Bundles { bundles }.published(taskset)
}

impl Bundles {
    pub(crate) fn published(self, taskset: &Taskset) -> Result<Self> {
        taskset.write("bundles.json", &self).map(|()| self)
    }
}

pub(crate) fn add_jobs(plan: &Plan, sources: &[Source]) -> Vec<Handle<Verdict<Bundle>>> {
    let snapshots = Arc::<Snapshots>::default();
    let job = |source: &Source| Copy {
        source_id: source.id().into(),
        root: source.repo_root.clone(),
        commits: [source.base.sha.clone(), source.outcome.sha.clone()],
        snapshots: snapshots.clone(),
    };
    sources.iter().map(|source| plan.add(job(source))).collect()
}

pub(crate) fn folder_of(source_id: &str) -> String {
    format!("sources/{source_id}")
}

/// A commit's is its message, as one turn.
pub(crate) fn rollout(store: &Store, source: &Source) -> Result<Rollout> {
    let (provenance, layout) = (&source.provenance.prompt_provenance, Layout(store.root()));
    if let Some((host, id)) =
        provenance.session_key.as_ref().and_then(|key| key.split_once('/')).filter(|_| source.is_from_session())
    {
        let gone =
            || format!("the session {host}/{id} is not in the archive any more\nhint: run `taskset select` again");
        return Archived::find(layout, Key::new(host, id)?)
            .with_context(gone)?
            .rollout(layout, source.provenance.rollout_until);
    }
    let event = json!({
        "event_id": provenance.event_id,
        "session_id": source.name.session_id,
        "host": source.name.host,
        "sequence": 0,
        "actor": "user",
        "event_type": "message",
        "summary": source.subject(),
        "raw_ref": {"path": format!("git:{}", source.outcome.sha), "line": 1},
        "timestamp": source.ended_at,
        "parent_event_id": null,
        "payload": {"text": source.message()},
    });
    Ok(Rollout { events: format!("{event}\n"), transcript: format!("## User\n\n{}\n", source.message()) })
}

pub(crate) fn publish(taskset: &Taskset, source: &Source, bundle: &Bundle, lay_out_trees: bool) -> Result<Listed> {
    let Rollout { events, transcript } = rollout(&taskset.store, source)?;
    let log =
        json!({"sha": source.outcome.sha, "committed_at": source.ended_at, "subject": source.outcome.evidence.first()});
    let content_sha256 = Digest::of_json(&(source, bundle));
    let manifest = json!({
        "schema_version": "retro-source-bundle-v1",
        "source_id": source.id(),
        "host": source.name.host,
        "session_id": source.name.session_id,
        "source_kind": source.source_kind,
        "started_at": source.started_at,
        "ended_at": source.ended_at,
        "rollout_events_sha256": Digest::of(&events),
        "repo": {
            "root_at_capture": source.repo_root,
            "repo_id": source.repo_id,
            "base_sha": source.base.sha,
            "base_tree": source.base.tree,
            "outcome_sha": source.outcome.sha,
            "outcome_tree": source.outcome.tree,
            "base_resolution": source.base.resolution,
            "outcome_resolution": source.outcome.resolution,
            "state_confidence": source.base.state_confidence,
            "subdir": "",
            "environment_id": null,
        },
        "task_limits": Limits::MOST,
        "provenance": source.provenance,
        "outcome_labels": source.outcome_labels,
        "stored": bundle,
        "content_sha256": content_sha256,
    });
    let mut folder = Folder::default()
        .json("manifest.json", &manifest)
        .json("selection.json", source)
        .json("context/source-provenance.json", &source.provenance)
        .text("rollout/events.jsonl", events)
        .text("rollout/transcript.md", transcript)
        .text("repo/git-log.jsonl", format!("{log}\n"))
        .blob("repo/change.patch", bundle.patch);
    if lay_out_trees {
        folder = folder.tree("repo/base", &bundle.base.tree.load(&taskset.store)?);
        folder = folder.tree("repo/outcome", &bundle.outcome.tree.load(&taskset.store)?);
    }
    let path = folder_of(source.id());
    taskset.publish(&path, folder)?;
    Ok(Listed { source_id: source.id().into(), path, content_sha256 })
}

#[derive(Clone)]
struct Copy {
    source_id: String,
    root: PathBuf,
    commits: [String; 2],
    snapshots: Arc<Snapshots>,
}

impl Job for Copy {
    type Output = Verdict<Bundle>;
    const KIND: &str = "bundle";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.source_id.clone()
    }

    /// A commit is the same in every clone.
    fn describe(&self, spec: &mut Spec) {
        spec.param("commits", &self.commits);
    }

    async fn run(&self, store: &Store) -> Result<Self::Output> {
        let (Self { root, commits, snapshots, .. }, store) = (self.clone(), store.clone());
        blocking(move || {
            let (base, outcome) = match commits.map(|sha| snapshots.take(&store, &root, &sha)) {
                [Ok(Err(why)), _] | [_, Ok(Err(why))] => return Ok(Err(why)),
                [Err(error), _] | [_, Err(error)] => return Err(error),
                [Ok(Ok(base)), Ok(Ok(outcome))] => (base, outcome),
            };
            let changes = base.tree.load(&store)?.changes_to(&outcome.tree.load(&store)?);
            Ok(Ok(Bundle { patch: store.put(&git::patch(&store, &base, &changes)?)?, base, outcome }))
        })
        .await
    }

    fn objects(bundle: &Self::Output) -> Vec<Object> {
        let Ok(bundle) = bundle else { return Vec::new() };
        [&bundle.base.objects()[..], &bundle.outcome.objects(), &[Object::Blob(bundle.patch)]].concat()
    }

    /// What the clone lacked may have been fetched since.
    fn still_holds(&self, bundle: &Self::Output) -> bool {
        bundle.is_ok()
    }
}
