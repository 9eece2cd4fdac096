//! A predicate as Python, for the community's files. `retro` only writes it.

use serde_json::json;

use super::{Condition, Predicate, Quantity, Steps, Term};

impl Predicate {
    /// What every such function needs.
    pub const PYTHON_HELPERS: &str = include_str!("helpers.py");

    pub fn as_python(&self, id: &str) -> String {
        let body = self.condition.python();
        format!("def feat_{id}(msgs: list) -> bool:\n    it = Round(msgs)\n    return {body}\n")
    }
}

impl Condition {
    fn python(&self) -> String {
        let joined = |parts: &[Self], word| match parts {
            [one] => one.python(),
            _ => format!("({})", Vec::from_iter(parts.iter().map(Self::python)).join(word)),
        };
        match self {
            Self::Or(parts) => joined(parts, " or "),
            Self::And(parts) => joined(parts, " and "),
            Self::Not(part) => format!("not {}", part.python()),
            Self::Compare(left, (sign, _), right) => format!("{} {sign} {}", left.python(), right.python()),
        }
    }
}

impl Quantity {
    fn python(&self) -> String {
        let term = match &self.term {
            Term::One => return self.factor.to_string(),
            Term::Measure((name, _)) => format!("it.{name}"),
            Term::Call((name, _), of) => {
                format!("it.{name}({})", Vec::from_iter(of.iter().map(Steps::python)).join(", "))
            }
        };
        if self.factor == 1 { term } else { format!("{} * {term}", self.factor) }
    }
}

impl Steps {
    fn python(&self) -> String {
        let kinds = Vec::from_iter(self.kinds.iter().map(|(name, _)| name));
        let marks =
            self.marks.iter().map(|((name, _), wanted)| if *wanted { (*name).into() } else { format!("not_{name}") });
        format!("Steps({}, {}, {})", json!(kinds), json!(Vec::<String>::from_iter(marks)), json!(self.mention))
    }
}
