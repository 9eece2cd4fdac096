//! Which sessions are asked for.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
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
            anyhow!("cannot read {}: {error}\nhint: list one session on each line, in UTF-8", path.display())
        })?;
        let lines = text
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .map(|line| line.split('#').next().unwrap_or_default().trim());
        Ok(lines.filter(|line| !line.is_empty()).map(Into::into).collect())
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
                    let why = Code::NoNormalizedRollout.because(error.to_string().lines().next().unwrap_or_default());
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
