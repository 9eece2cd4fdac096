//! What a narrator hands in.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Stage;

#[derive(Clone, Serialize, Deserialize)]
pub struct Narrative {
    pub smoothness: Smoothness,
    pub intent: String,
    pub outcome: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub learnings: Vec<Learning>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub friction_points: Vec<Friction>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_items: Vec<OpenItem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Smoothness {
    Effortless,
    Smooth,
    Bumpy,
    Struggled,
    Failed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Learning {
    category: String,
    text: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Friction {
    kind: String,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage_id: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OpenItem {
    kind: String,
    description: String,
}

const RATINGS: [&str; 5] = ["effortless", "smooth", "bumpy", "struggled", "failed"];
const LEARNINGS: [&str; 4] = ["repo", "code", "workflow", "tool"];
const FRICTIONS: [&str; 5] = ["retry", "timeout", "wrong_approach", "tool_failure", "ambiguity"];
const OPEN_ITEMS: [&str; 4] = ["tech_debt", "follow_up", "investigation", "test_gap"];

impl Narrative {
    /// In the subset that every provider's structured output takes.
    pub(super) fn schema() -> Value {
        let (text, one_of) = (json!({"type": "string"}), |names: &[&str]| json!({"type": "string", "enum": names}));
        let object = |properties: Value| {
            let required = Vec::from_iter(properties.as_object().into_iter().flat_map(|it| it.keys().cloned()));
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
        };
        let list = |properties| json!({"type": "array", "items": object(properties)});
        let stage =
            json!({"type": "string", "description": "The id of the stage where it happened, or an empty string"});
        object(json!({
            "smoothness": one_of(&RATINGS),
            "intent": text,
            "outcome": text,
            "learnings": list(json!({"category": one_of(&LEARNINGS), "text": text})),
            "friction_points": list(json!({"kind": one_of(&FRICTIONS), "description": text, "stage_id": stage})),
            "open_items": list(json!({"kind": one_of(&OPEN_ITEMS), "description": text})),
        }))
    }

    /// The error is for the model.
    pub(super) fn check(submitted: Value, stages: &[Stage]) -> Result<Self, String> {
        let mut narrative: Self = serde_json::from_value(submitted).map_err(|error| error.to_string())?;
        if narrative.intent.trim().is_empty() || narrative.outcome.trim().is_empty() {
            return Err("intent and outcome must say something".into());
        }
        let among = |name: &str, known: &[&str]| match known.contains(&name) {
            true => Ok(()),
            false => Err(format!("{name:?} is not one of {}", known[..known.len().min(100)].join(", "))),
        };
        narrative.learnings.iter().try_for_each(|it| among(&it.category, &LEARNINGS))?;
        narrative.open_items.iter().try_for_each(|it| among(&it.kind, &OPEN_ITEMS))?;
        let ids = Vec::from_iter(stages.iter().map(|stage| &*stage.stage_id));
        for friction in &mut narrative.friction_points {
            among(&friction.kind, &FRICTIONS)?;
            friction.stage_id.take_if(|id| id.is_empty());
            friction.stage_id.iter().try_for_each(|id| among(id, &ids).map_err(|why| format!("the stage {why}")))?;
        }
        Ok(narrative)
    }

    /// It reads as plain text too.
    pub fn markdown(&self) -> String {
        let Self { smoothness, intent, outcome, .. } = self;
        let place = |stage: &Option<String>| stage.as_ref().map(|id| format!(", in {id}")).unwrap_or_default();
        let lists = [
            ("Learnings", Vec::from_iter(self.learnings.iter().map(|it| format!("{}: {}", it.category, it.text)))),
            (
                "Friction",
                self.friction_points
                    .iter()
                    .map(|it| format!("{}{}: {}", it.kind, place(&it.stage_id), it.description))
                    .collect(),
            ),
            ("Open items", self.open_items.iter().map(|it| format!("{}: {}", it.kind, it.description)).collect()),
        ];
        let lists = lists.iter().filter(|(_, items)| !items.is_empty());
        let lists: String = lists.map(|(heading, items)| format!("\n\n{heading}:\n- {}", items.join("\n- "))).collect();
        format!("Smoothness: {}\nIntent: {intent}\nOutcome: {outcome}{lists}", RATINGS[*smoothness as usize])
    }
}
