//! Work with no tests, and agents that make tasks of it.

use serde_json::{Value, json};

use crate::{CALC, FIXED, IMAGE, Ran, World, list, text};

pub const CREW: &str = include_str!("crew.py");

impl World {
    /// With one commit selected, which mends `add` and has no test.
    pub fn with_untested_fix() -> Self {
        let world = Self::with_bug();
        world.commit("Make add return the sum", &[(CALC, FIXED)]);
        world.select();
        world
    }

    pub fn select(&self) {
        self.retro(&format!("benchmark taskset select --name calc --commit-repo calc --base-image {}", *IMAGE)).ok();
    }

    /// Builds with the `quirks` of `crew.py`, each for the roles that heed it.
    pub fn author(&self, [definer, builder, auditor]: [&str; 3], flags: &str) -> Ran {
        for (role, quirks) in [("task-definer", definer), ("scorer-builder", builder), ("scorer-auditor", auditor)] {
            let command = Vec::from_iter(["python3", "-c", CREW].into_iter().chain(quirks.split_whitespace()));
            self.define(&format!("agents/{role}"), &json!({"runner": {"kind": "process", "command": command}}));
        }
        self.retro(&format!(
            "benchmark taskset build --name calc --task-definer-agent agents/task-definer.json \
             --scorer-builder-agent agents/scorer-builder.json --scorer-auditor-agent agents/scorer-auditor.json {flags}"
        ))
    }

    /// By agent and then by task, in the latest evaluation.
    pub fn scores(&self) -> Value {
        let of = |agent: &Value| {
            (
                text(&agent["agent_id"]).to_owned(),
                list(&agent["tasks"]).iter().map(|it| it["mean_score"].clone()).collect::<Value>(),
            )
        };
        list(&self.report()["agents"]).iter().map(of).collect()
    }
}
