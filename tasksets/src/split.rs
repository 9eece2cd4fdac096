//! Divides a commit into hidden tests and a reference solution.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retro_store::{Changes, Store, TreeId};
use serde::{Deserialize, Serialize};

use crate::runners::{FRAMEWORKS, Role};
use crate::{Code, Project, Verdict};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub project: Project,
    pub base: TreeId,
    pub reference: TreeId,
    /// The tests, fixtures and test configuration that the commit changed.
    pub hidden: BTreeSet<String>,
    pub solution: Changes,
    /// Lets an agent run the project from its workspace.
    pub env: BTreeMap<String, String>,
    /// Names of new folders that are not part of an agent's work.
    pub by_products: Vec<String>,
}

impl Split {
    pub fn of(store: &Store, base: TreeId, reference: TreeId) -> Result<Verdict<Self>> {
        let outcome = reference.load(store)?;
        for framework in &FRAMEWORKS {
            let Some(runner) = (framework.detect)(store, &outcome)? else { continue };
            let changes = base.load(store)?.changes_to(&outcome).0.into_iter();
            let (solution, hidden): (BTreeMap<_, _>, _) =
                changes.partition(|(path, _)| runner.role(path) == Role::Source);
            if hidden.keys().all(|path| runner.role(path) == Role::Runner) {
                return Ok(Err(Code::NoTestChange.because("it changes no test or fixture")));
            }
            if solution.is_empty() {
                return Ok(Err(Code::CommitNoSourceChange.because("it changes only tests and their configuration")));
            }
            return Ok(Ok(Self {
                project: Project { runner: framework.name.into(), modules: runner.modules() },
                base,
                reference,
                hidden: hidden.into_keys().collect(),
                solution: Changes(solution),
                env: runner.env(),
                by_products: framework.by_products.iter().map(|name| (*name).to_owned()).collect(),
            }));
        }
        let known = FRAMEWORKS.map(|framework| framework.name).join(" or ");
        Ok(Err(Code::NoTestChange.because(format!("the repository has no {known} tests at this commit"))))
    }
}
