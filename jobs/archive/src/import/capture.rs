//! The job that copies one session into the archive.

use std::sync::Arc;

use anyhow::Result;
use retro_agents::sessions::{Log, Source, Stamp};
use retro_orchestrator::{Job, Spec, blocking};
use retro_store::Store;
use serde::{Deserialize, Serialize};

use super::raw::{Change, RawFolder};
use super::{Listed, Origin};
use crate::{Key, Layout};

pub(super) struct Capture {
    pub store: Store,
    pub session: Arc<Listed>,
    pub force: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Captured {
    pub is_synthetic: bool,
    /// Of the file that shows the session to be in the archive.
    stamp: Option<Stamp>,
    /// A cached output changed nothing.
    #[serde(skip)]
    pub change: Change,
}

impl Capture {
    fn stamp(&self) -> Option<Stamp> {
        let (layout, key) = (Layout(self.store.root()), &self.session.key);
        Stamp::of(&match &self.session.origin {
            Origin::BuiltIn(_, log) => layout.raw(key).join(&log.main.name),
            Origin::Extension(..) => layout.normalized(key),
        })
    }
}

impl Job for Capture {
    type Output = Captured;
    const KIND: &str = "capture";
    const VERSION: u32 = 1;

    fn subject(&self) -> String {
        self.session.key.to_string()
    }

    fn describe(&self, spec: &mut Spec) {
        match &self.session.origin {
            Origin::BuiltIn(_, log) => {
                let files = Vec::from_iter(log.files().map(|file| file.stamp));
                spec.param("source", &(&self.session.key, files, &log.hints.title, &log.hints.cwd))
            }
            Origin::Extension(extension, offer) => spec.param("source", &(&self.session.key, extension.stamp, offer)),
        };
    }

    async fn run(&self, store: &Store) -> Result<Captured> {
        let (store, session) = (store.clone(), self.session.clone());
        let change = match &self.session.origin {
            Origin::Extension(extension, offer) => Some(extension.import(store, session.key.clone(), offer).await?),
            Origin::BuiltIn(source, log) => {
                let (source, log) = (*source, log.clone());
                blocking(move || copy(&store, &session.key, source, &log)).await?
            }
        };
        Ok(Captured { is_synthetic: change.is_none(), stamp: self.stamp(), change: change.unwrap_or_default() })
    }

    fn still_holds(&self, captured: &Captured) -> bool {
        !self.force && captured.stamp == self.stamp()
    }
}

/// `None` if the session is not one for the archive.
fn copy(store: &Store, key: &Key, source: &Source, log: &Log) -> Result<Option<Change>> {
    if source.is_synthetic(log) {
        return Ok(None);
    }
    let folder = RawFolder::lock(store, key)?;
    let mut change = folder.take(&log.main)?;
    let mut failure = None;
    for file in &log.sidecars {
        match folder.take(file) {
            Ok(its) => change = change.max(its.min(Change::Grew)),
            Err(error) => failure = Some(error),
        }
    }
    folder.describe(&log.main.path, log.hints.clone(), change)?;
    failure.map_or(Ok(Some(change)), Err)
}
