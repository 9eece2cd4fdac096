//! `retro-project-environment-v1`: environments that were validated elsewhere, one for each base.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Config;
use super::config::{ensure_pinned, read_json};

/// The keys of a record that a [`Config`] does not have.
const OWN_KEYS: [&str; 8] = [
    "schema_version",
    "environment_id",
    "source",
    "base_sha",
    "validated",
    "network_during_build",
    "network_during_run",
    "network_allowlist",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contracts(BTreeMap<String, Config>);

impl Contracts {
    pub fn load(path: &Path) -> Result<Self> {
        read_json(path).and_then(Self::of).map_err(|error| {
            anyhow!(
                "cannot use the environment file {}: {error:#}\nhint: correct it, or use --environment-config to have one validated",
                path.display()
            )
        })
    }

    pub fn for_base(&self, sha: &str) -> Option<&Config> {
        self.0.get(sha)
    }

    fn of(file: Value) -> Result<Self> {
        let records =
            file.as_array().or(file["environments"].as_array()).cloned().unwrap_or_else(|| vec![file.clone()]);
        let mut by_base = BTreeMap::new();
        for (index, record) in records.into_iter().enumerate() {
            let (base, config) = parse(record).with_context(|| format!("record {}", index + 1))?;
            ensure!(by_base.insert(base.clone(), config).is_none(), "it has two records for the base {base}");
        }
        Ok(Self(by_base))
    }
}

fn parse(mut record: Value) -> Result<(String, Config)> {
    let base = record["base_sha"].as_str().context("it has no `base_sha`")?.to_ascii_lowercase();
    let validated = &record["validated"];
    ensure!(
        validated["base"] == true && validated["outcome"] == true && validated["runs"].as_u64() >= Some(2),
        "it was not validated twice on both base and outcome"
    );
    ensure!(record["network_during_run"].as_str().is_none_or(|it| it == "disabled"), "its tests may have no network");
    ensure_pinned(record["image"].as_str().context("it has no `image`")?)?;
    record.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| !OWN_KEYS.contains(&key.as_str())));
    let config = serde_json::from_value::<Config>(record)?.checked()?;
    // Its smoke commands have been run already.
    Ok((base, Config { test: config.commands().test, smoke: Vec::new(), ..config }))
}
