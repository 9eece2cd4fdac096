//! Sharing hypotheses through a repository on GitHub. Only predicates and counts go there, and only text comes back.

mod forge;
mod formats;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use retro_orchestrator::Plan;
use retro_store::Digest;
use serde::{Deserialize, Serialize};

pub use self::forge::{Community, Forge};
use self::formats::Shared;
use super::{Finding, Subject, Test, Verdict, judge, load, report, tally};
use crate::{Project, Study};

const RESULTS: &str = "community_results.json";
const LONGEST_BRANCH: usize = 72;

/// An entry of `community_results.json`.
#[derive(Serialize, Deserialize)]
pub struct Verification {
    schema_version: u32,
    pub hypothesis_id: String,
    pub description: String,
    /// Of rejection, from the community's counts.
    pub community_or: Option<f64>,
    /// `None` if it exists only as code, which is never run.
    #[serde(flatten)]
    pub test: Option<Test>,
    /// It is beyond noise here, and in the community's direction.
    pub replicates: bool,
}

/// All that a pull request would make public.
#[derive(Serialize)]
pub struct Parcel {
    pub repository: String,
    pub author: String,
    pub branch: String,
    pub title: String,
    pub body: String,
    pub files: BTreeMap<String, String>,
}

/// Tests the community's hypotheses on the project's sessions.
pub async fn pull(plan: &Plan, study: &Study, forge: &Forge) -> Result<Vec<Verification>> {
    let fetch = async |(id, blob): (String, String)| {
        anyhow::Ok(Shared::read(id.clone(), &forge.hypothesis(plan, id, blob).await?))
    };
    let shared = try_join_all(forge.hypotheses().await?.into_iter().map(fetch)).await?;
    let subjects = Subject::all(plan, &study.sessions(plan).await?.0);
    let checkable = Arc::from_iter(shared.iter().filter_map(Shared::hypothesis));
    let findings = judge(&checkable, &subjects, &tally(plan, &subjects, &checkable).await?, |_| false);
    let verify = |it: Shared| {
        let test = findings.iter().find(|finding| finding.hypothesis.id == it.id).map(|finding| finding.test.clone());
        let expected = if it.predicts_rejection() { Verdict::MoreRejection } else { Verdict::LessRejection };
        let replicates = test.as_ref().is_some_and(|test| test.verdict == expected);
        Verification {
            schema_version: 1,
            hypothesis_id: it.id,
            description: it.description,
            community_or: it.odds_ratio,
            test,
            replicates,
        }
    };
    let verifications = Vec::from_iter(shared.into_iter().map(verify));
    study.project.write_json(&report::path(&study.project, RESULTS), &verifications).map(|_| verifications)
}

/// The findings that are beyond noise, and that the community lacks.
pub async fn submittable(project: &Project, forge: &Forge) -> Result<Vec<Finding>> {
    let mut findings = load(project)?;
    ensure!(
        !findings.is_empty(),
        "{} has no results\nhint: run `retro hypotheses generate` first",
        project.folder.display()
    );
    let known = forge.hypotheses().await?;
    findings.retain(|finding| finding.test.significant && !known.contains_key(&finding.hypothesis.id));
    Ok(findings)
}

/// The verifications that had enough rounds, whatever they found.
pub fn contributable(project: &Project) -> Result<Vec<Verification>> {
    let path = report::path(project, RESULTS);
    let missing = || format!("there is no {}\nhint: run `retro hypotheses pull` first", path.display());
    let mut all: Vec<Verification> = project.read_json(&path)?.with_context(missing)?;
    all.retain(|it| {
        super::propose::is_id(&it.hypothesis_id) && it.test.as_ref().is_some_and(|it| it.verdict != Verdict::TooFew)
    });
    Ok(all)
}

impl Parcel {
    pub async fn of_findings(forge: &Forge, findings: &[Finding]) -> Result<Self> {
        let (author, ids) = (forge.login().await?, Vec::from_iter(findings.iter().map(|it| &*it.hypothesis.id)));
        let files = BTreeMap::from_iter(findings.iter().flat_map(formats::hypothesis_files));
        let stem = format!("hypo-{author}-{}", ids.join("-"));
        Ok(Self {
            branch: format!(
                "{}-{}",
                &stem[..stem.floor_char_boundary(LONGEST_BRANCH - 7)],
                Digest::of_json(&files).prefix(6)
            ),
            title: format!("Add hypothesis: {}", ids.join(", ")),
            body: "Each file has its counts. The odds are of rejection.".into(),
            repository: forge.repository().into(),
            author,
            files,
        })
    }

    pub async fn of_verifications(forge: &Forge, verifications: &[Verification]) -> Result<Self> {
        let (author, today) = (forge.login().await?, TimeZone::system().to_datetime(Timestamp::now()).date());
        let anonym = Digest::of(format!("{author}-{today}")).prefix(8);
        let file = |it: &Verification| {
            let content = formats::verification(&it.hypothesis_id, it.test.as_ref()?, today);
            Some((format!("verifications/{}/{anonym}.json", it.hypothesis_id), content))
        };
        Ok(Self {
            branch: format!("verify-{anonym}"),
            title: format!("Add {}", retro_tasksets::count(verifications.len(), "verification")),
            body: "Counts only. The odds are of rejection.".into(),
            repository: forge.repository().into(),
            author,
            files: verifications.iter().filter_map(file).collect(),
        })
    }
}
