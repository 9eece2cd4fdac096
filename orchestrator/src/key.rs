//! What a job's key is made from.

use std::fmt::Write;
use std::sync::Arc;

use retro_store::Digest;

use crate::{Failure, Spec};

/// The version of the text that is hashed into a key.
const KEY_FORMAT: u32 = 1;

#[derive(Clone)]
pub(crate) struct Manifest {
    pub key: Digest,
    /// Canonical JSON.
    pub text: Arc<str>,
}

impl Manifest {
    /// Or the failure of an input. All inputs must be settled.
    pub fn new((kind, version): (&str, u32), spec: &Spec) -> Result<Self, Failure> {
        let mut text = format!(r#"{{"format":{KEY_FORMAT},"inputs":{{"#);
        let comma = |index| if index == 0 { "" } else { "," };
        for (index, (name, input)) in spec.inputs.iter().enumerate() {
            let outcome = input.outcome.get().expect("a ready job's inputs are settled");
            let _ = write!(text, r#"{}"{name}":"{}""#, comma(index), outcome.as_ref().map_err(Failure::clone)?.digest);
        }
        text.extend([r#"},"kind":""#, kind, r#"","params":{"#]);
        for (index, (name, json)) in spec.params.iter().enumerate() {
            text.extend([comma(index), "\"", name, "\":", json]);
        }
        let _ = write!(text, r#"}},"version":{version}}}"#);
        Ok(Self { key: Digest::of(&text), text: text.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Paid results are found by it.
    #[test]
    fn the_text_of_a_key_stays_as_it_is() {
        let mut spec = Spec::default();
        spec.param("b", &serde_json::json!({"z": 1.5, "a": [null]})).param("a", &"é");
        let expected = r#"{"format":1,"inputs":{},"kind":"k","params":{"a":"é","b":{"a":[null],"z":1.5}},"version":2}"#;
        assert_eq!(&*Manifest::new(("k", 2), &spec).unwrap().text, expected);
    }
}
