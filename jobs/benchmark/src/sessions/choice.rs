//! Which sessions are asked for.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use retro_agents::sessions::host_named;
use retro_archive::catalog::{Record, find};
use retro_tasksets::Code;
use retro_tasksets::mining::{Rejected, SourceName};

#[derive(Default)]
pub struct SessionChoice {
    /// With none, those of every host.
    pub hosts: Vec<String>,
    /// Each as `host/id` or an id. `None` asks for all.
    pub listed: Option<Vec<String>>,
}

impl SessionChoice {
    /// One on each line. `#` starts a comment.
    pub fn read_list(path: &Path) -> Result<Vec<String>> {
        let text = fs::read_to_string(path).map_err(|error| {
            anyhow!("cannot read {}: {error}\nhint: name a UTF-8 file with one session on each line", path.display())
        })?;
        let lines = text
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .map(|line| line.split('#').next().unwrap_or_default().trim());
        let listed = Vec::from_iter(lines.filter(|line| !line.is_empty()).map(Into::into));
        ensure!(!listed.is_empty(), "{} names no session\nhint: `retro sessions list` has their ids", path.display());
        Ok(listed)
    }

    /// A mistyped host must not replace a selection with an empty one.
    pub(crate) fn check(&self, records: &[Record]) -> Result<()> {
        let known = Vec::from_iter(BTreeSet::from_iter(records.iter().map(|record| &*record.host)));
        let Some(host) = self.hosts.iter().find(|_| !self.hosts.iter().any(|host| known.contains(&host.as_str())))
        else {
            return Ok(());
        };
        let others = if known.is_empty() { String::new() } else { format!(", or name one of {}", known.join(", ")) };
        bail!("the archive has no session of {host}\nhint: run `retro sync`{others}")
    }

    /// And a rejection for each that is listed and not in the archive. A subagent's work is its parent's.
    pub(super) fn among<'a>(&self, records: &'a [Record]) -> (Vec<&'a Record>, Vec<Rejected>) {
        let of_hosts = records.iter().filter(|it| self.hosts.is_empty() || self.hosts.contains(&it.host));
        let Some(listed) = &self.listed else { return (of_hosts.filter(|it| !it.is_subagent).collect(), Vec::new()) };
        let (mut chosen, mut missing) = (Vec::new(), Vec::new());
        for wanted in listed {
            match find(of_hosts.clone(), |record| &record.key, wanted, "") {
                Ok(record) => chosen.push(record),
                Err(error) => {
                    let (host, id) =
                        wanted.split_once('/').unwrap_or((self.hosts.first().map_or("unknown", |it| it), wanted));
                    let why = Code::NoNormalizedRollout.because(
                        match find(records.iter(), |record| &record.key, wanted, "") {
                            Ok(other) => format!("it is a session of {}, which --host leaves out", other.host),
                            Err(_) => error.to_string().lines().next().unwrap_or_default().into(),
                        },
                    );
                    missing.push(Rejected {
                        name: SourceName::of_session(&host_named(host), id),
                        why,
                        evidence: Vec::new(),
                    });
                }
            }
        }
        chosen.sort_by_key(|record| &record.key);
        chosen.dedup_by_key(|record| &record.key);
        (chosen, missing)
    }
}
