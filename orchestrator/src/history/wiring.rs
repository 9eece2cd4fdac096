//! Which job of a run fed which.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use retro_store::Digest;

use super::History;
use crate::{Entry, Event};

impl History {
    /// From each job to those that declare it as an input, or were given a digest that it made.
    pub fn wiring(&self, entries: &[Entry]) -> Result<BTreeSet<(Arc<str>, Arc<str>)>> {
        let (mut edges, mut makers) = (BTreeSet::new(), HashMap::<Digest, Vec<&Arc<str>>>::new());
        let mut seen = HashSet::new();
        for Entry { event, .. } in entries {
            if let Event::Started { job, needs, .. }
            | Event::Cached { job, needs, .. }
            | Event::Blocked { job, needs } = event
            {
                edges.extend(needs.iter().map(|need| (need.clone(), job.clone())));
            }
            let (Event::Finished { job, key: Some(key), .. } | Event::Cached { job, key, .. }) = event else {
                continue;
            };
            let Some(recorded) = self.recorded(*key)?.filter(|_| seen.insert(job)) else { continue };
            let given = HashSet::<Digest>::from_iter(Digest::all_in(recorded.manifest.as_bytes()));
            for makers in given.iter().filter_map(|digest| makers.get(digest)) {
                // Commits share files and trees, so several jobs can make one digest.
                let kin = makers.iter().find(|maker| maker.split('/').nth(1) == job.split('/').nth(1));
                edges.extend(kin.or(makers.first()).map(|maker| ((*maker).clone(), job.clone())));
            }
            for made in Digest::all_in(recorded.output.as_bytes()).filter(|digest| !given.contains(digest)) {
                makers.entry(made).or_default().push(job);
            }
        }
        Ok(edges)
    }
}
