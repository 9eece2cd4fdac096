//! Trees whose scores are known beforehand.

use anyhow::Result;
use retro_store::{Changes, Store, Tree, TreeId};
use serde::{Deserialize, Serialize};

use super::{Manifest, breach, read, require};
use crate::package::join;
use crate::{TaskKind, git};

/// Each costs three runs of the scorer.
pub(super) const MOST_CASES: usize = 20;

/// The two states of a source.
#[derive(Clone, Copy, Serialize)]
pub struct Sides {
    pub base: TreeId,
    pub outcome: TreeId,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    pub id: String,
    pub kind: CaseKind,
    pub component: Option<String>,
    /// To the base.
    pub changes: Changes,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaseKind {
    Base,
    Oracle,
    NoOp,
    ConstructChanging,
    ConstructPreserving,
    Regression,
    /// An auditor's.
    WrongMutant,
    RightMutant,
}

#[derive(Deserialize)]
struct File {
    cases: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    kind: CaseKind,
    id: Option<String>,
    component: Option<String>,
    #[serde(flatten)]
    recipe: Recipe,
}

/// How an agent describes a tree. Its paths are in the agent's output.
#[derive(Deserialize)]
pub(super) struct Recipe {
    candidate: Option<String>,
    base_state: Option<State>,
    patch: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Base,
    Outcome,
}

impl Sides {
    pub fn changes(&self, store: &Store) -> Result<Changes> {
        Ok(self.base.load(store)?.changes_to(&self.outcome.load(store)?))
    }
}

impl Case {
    pub(super) fn all_in(
        store: &Store,
        output: &Tree,
        sides: &Sides,
        task: TaskKind,
        manifest: &Manifest,
    ) -> Result<Vec<Self>> {
        use CaseKind::*;
        let File { cases: declared } = read(store, output, "validation-cases.json")?;
        require(declared.len() <= MOST_CASES, format!("it has more than {MOST_CASES} cases"))?;
        for kind in [Base, Oracle, NoOp, ConstructChanging, ConstructPreserving, Regression] {
            require(
                declared.iter().any(|case| case.kind == kind),
                format!("it has no case of the kind {}", crate::stored_name(kind)),
            )?;
        }
        let case = |(number, Declared { kind, id, component, recipe }): (usize, Declared)| {
            let id = id.unwrap_or_else(|| format!("{}-{number}", crate::stored_name(kind)));
            let component = component.or(manifest.gates().next().map(Into::into));
            require(
                manifest.components.iter().any(|it| Some(&it.id) == component.as_ref()),
                format!("{id} names no component"),
            )?;
            // The base and the real outcome are not the builder's to choose.
            let changes = match (kind, task) {
                (Base, _) => Changes::default(),
                (Oracle, TaskKind::Replay) => sides.changes(store)?,
                (Oracle, TaskKind::Adjacent) => recipe.changes(store, output, sides, State::Outcome)?,
                _ => recipe.changes(store, output, sides, State::Base)?,
            };
            Ok(Self { id, kind, component, changes })
        };
        (1..).zip(declared).map(case).collect()
    }
}

impl Recipe {
    pub fn changes(&self, store: &Store, output: &Tree, sides: &Sides, usual: State) -> Result<Changes> {
        let (base, inside) =
            (sides.base.load(store)?, |path: &str| join("", path.trim_start_matches("/sandbox/output/")));
        let state = match self.base_state.unwrap_or(usual) {
            State::Base => base.clone(),
            State::Outcome => sides.outcome.load(store)?,
        };
        let tree = match (self.candidate.as_deref().map(inside), self.patch.as_deref().map(inside)) {
            (Some(_), Some(patch)) => return Err(breach(format!("the case of {patch} has a `candidate` too")).into()),
            (Some(folder), None) => Some(output.inside(&folder))
                .filter(|it| !it.is_empty())
                .ok_or_else(|| breach(format!("it wrote no folder {folder}")))?,
            (None, Some(name)) => {
                let patch =
                    store.get(output.get(&name).ok_or_else(|| breach(format!("it wrote no {name}")))?.digest)?;
                git::apply(store, state, &patch)?
                    .map_err(|cause| breach(format!("{name} does not apply as a `git diff`: {cause}")))?
            }
            (None, None) => state,
        };
        Ok(base.changes_to(&tree))
    }
}
