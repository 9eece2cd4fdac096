//! A source, as the builder agents get it. It is in their keys, so it holds nothing that a new selection could change.

use anyhow::Result;
use retro_archive::Rollout;
use retro_store::{Entry, Store, Tree};
use retro_tasksets::Rejection;
use retro_tasksets::authored::{Limits, stored, stored_json};
use retro_tasksets::mining::Source;
use serde_json::{Value, json};

use crate::build::ladder::Proven;
use crate::bundle::{self, Bundle};

pub const EVENTS: &str = "rollout/events.jsonl";
pub const FEEDBACK: &str = "feedback.json";
pub const JUDGE: &str = "judge.json";
pub const VALIDATION: &str = "scorer-validation.json";

pub fn of_source(store: &Store, source: &Source, bundle: &Bundle, proven: &Proven, limits: Limits) -> Result<Tree> {
    let (Rollout { events, transcript }, provenance) = (bundle::rollout(store, source)?, &source.provenance);
    let asking = if source.is_from_session() {
        &provenance.user_event_ids[..]
    } else {
        std::slice::from_ref(&provenance.prompt_provenance.event_id)
    };
    let manifest = json!({
        "schema_version": "retro-source-bundle-v1",
        "source_id": source.id(),
        "source_kind": source.source_kind,
        "repo": {"base_sha": source.base.sha, "outcome_sha": source.outcome.sha},
        "task_limits": limits,
        "provenance": {"user_event_ids": asking},
    });
    let (project, blueprint) = (&proven.split.project, &proven.environment.blueprint);
    let environment = json!({
        "image": blueprint.image.id,
        "language": project.language,
        "package_folder": project.folder,
        "test_framework": project.framework,
        "test_commands": project.commands.test,
    });
    let mut tree = Tree::from_iter([
        ("manifest.json", stored_json(store, &manifest)?),
        ("context/environment.json", stored_json(store, &environment)?),
        (EVENTS, stored(store, events)?),
        ("rollout/transcript.md", stored(store, transcript)?),
        ("repo/change.patch", Entry::file(bundle.patch)),
    ]);
    tree.add_below("repo/base", &bundle.base.tree.load(store)?);
    tree.add_below("repo/outcome", &bundle.outcome.tree.load(store)?);
    Ok(tree)
}

/// What an agent gets besides, after its try `number` was refused.
pub fn sent_back(store: &Store, number: u32, why: &Rejection, evidence: Value, output: &Tree) -> Result<Tree> {
    let feedback = stored_json(store, &json!({"code": why.code, "detail": why.detail, "evidence": evidence}))?;
    let mut tree = Tree::from_iter([(FEEDBACK, feedback), ("previous/.round", stored(store, number.to_string())?)]);
    tree.add_below("previous", output);
    Ok(tree)
}
