//! Whose fault an error from the provider is.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    /// The request was at fault: too long, malformed, or against the provider's rules.
    Agent,
    /// The key, the credit or the model's name. Trying again will not help.
    Account,
    /// A rate limit or an outage.
    Provider,
}

/// Anthropic reports spent credit as a bad request. An agent's text can reach the middle of a message only.
const SPENT: [&str; 2] = ["Your credit balance is too low", "You have reached your specified"];

/// `status` is 200 for an error in mid-stream. `has_worked` says whether this model has answered before.
pub(crate) fn blame(status: u16, error: &Value, has_worked: bool) -> Blame {
    let message = message(error);
    let is =
        |names: &[&str]| ["type", "code"].iter().any(|key| error[key].as_str().is_some_and(|it| names.contains(&it)));
    match status {
        _ if SPENT.iter().any(|start| message.starts_with(start)) => Blame::Account,
        _ if is(&["authentication_error", "billing_error", "insufficient_quota", "model_not_found"]) => Blame::Account,
        429 if message.starts_with("Request too large") => Blame::Agent,
        401..=403 | 300..400 => Blame::Account,
        404 if !has_worked => Blame::Account,
        407 | 408 | 429 | 500.. => Blame::Provider,
        400.. => Blame::Agent,
        _ if is(&["context_length_exceeded", "invalid_prompt", "invalid_request_error", "request_too_large"]) => {
            Blame::Agent
        }
        _ => Blame::Provider,
    }
}

pub(crate) fn message(error: &Value) -> &str {
    error["message"].as_str().or(error.as_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_status_alone_does_not_settle_it() {
        for (status, error, expected) in [
            (400, json!({"message": "Your credit balance is too low to access the API"}), Blame::Account),
            (400, json!({"message": "Unknown field: Your credit balance is too low"}), Blame::Agent),
            (429, json!({"code": "insufficient_quota"}), Blame::Account),
            (429, json!({"message": "Request too large for this model"}), Blame::Agent),
            (200, json!({"type": "overloaded_error"}), Blame::Provider),
            (200, json!({"code": "context_length_exceeded"}), Blame::Agent),
            (404, json!({}), Blame::Agent),
        ] {
            assert_eq!(blame(status, &error, true), expected, "{status} {error}");
        }
    }
}
