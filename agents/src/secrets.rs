//! Strings that are shaped like credentials.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// A pattern's first group that matches, if it has any, is the secret, and the rest only says where to look.
const KINDS: [(&str, &str); 16] = [
    ("private_key", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^-]*(?:-[^-]+)*(?:-----END [A-Z ]*-----)?"),
    ("anthropic_key", r"\bsk-ant-[\w-]{16,}"),
    ("openai_key", r"\bsk-(?:(?:proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})"),
    ("github_token", r"\b(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,})"),
    ("gitlab_token", r"\bglpat-[\w-]{16,}"),
    ("aws_key", r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
    ("google_key", r"\b(?:AIza[\w-]{30,}|ya29\.[\w-]{20,})"),
    ("slack_token", r"\bxox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/([\w/]{20,})"),
    ("stripe_key", r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    ("registry_token", r"\b(?:(?:npm|hf)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,})"),
    ("jwt", r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),
    ("url_password", r#"://[^\s:/@]*:([^\s/@$<{"'][^\s/"']*)@"#),
    ("authorization", r"\b(?i:bearer|authorization: *(?:basic|token)) +([\w.~+/-]{16,}=*)"),
    (
        "environment_secret",
        r#"(?:PASSWORD|PASSWD|SECRET|TOKEN|API_KEY|ACCESS_KEY|PRIVATE_KEY|SECRET_KEY)=["']?([^\s"'$<{][^\s"']{5,})"#,
    ),
    ("quoted_password", r#"(?i:password|passwd)["']? *[:=] *["']([^\s"'$<{][^"'\n]{5,})["']"#),
    (
        ASSIGNED,
        r#"(?i:password|passwd|secret|token|(?:api|access|secret|private)[_-]?key)["']?(?: *[:=] *| is )["']?([\w/+=!@#%^&*-]{8,})"#,
    ),
];
/// Code assigns to such names too, so its value must mix letters and digits.
const ASSIGNED: &str = "assigned_secret";

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("it is valid")
}

/// The kind and the place of each secret in `text`, in order.
pub fn find(text: &str) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    static ANY: LazyLock<Regex> = LazyLock::new(|| compile(&KINDS.map(|(_, it)| format!("(?:{it})")).join("|")));
    static EACH: LazyLock<[Regex; KINDS.len()]> = LazyLock::new(|| KINDS.map(|(_, it)| compile(&format!("^(?:{it})"))));
    ANY.find_iter(text.as_bytes()).filter_map(|hit| {
        let (kind, groups) =
            KINDS.iter().zip(&*EACH).find_map(|(it, each)| Some((it.0, each.captures(hit.as_bytes())?)))?;
        let secret = groups.get(1).or(groups.get(0))?;
        let has = |class: fn(&u8) -> bool| secret.as_bytes().iter().any(class);
        let place =
            text.floor_char_boundary(hit.start() + secret.start())..text.ceil_char_boundary(hit.start() + secret.end());
        (kind != ASSIGNED || has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)).then_some((kind, place))
    })
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let (mut redacted, mut done) = (String::new(), 0);
    for (kind, secret) in find(text) {
        redacted.extend([&text[done..secret.start.max(done)], "[REDACTED:", kind, "]"]);
        done = secret.end;
    }
    if done == 0 { text.into() } else { (redacted + &text[done..]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_code_stays() {
        let filler = "a1B2".repeat(10);
        for (text, expected) in [
            (format!("use sk-ant-{filler} now"), "use [REDACTED:anthropic_key] now"),
            (format!("ghp_{filler},AKIA{}", "X".repeat(16)), "[REDACTED:github_token],[REDACTED:aws_key]"),
            ("postgres://me:p@ss@db.example/x".into(), "postgres://me:[REDACTED:url_password]@db.example/x"),
            ("DB_PASSWORD=hunter2! go".into(), "DB_PASSWORD=[REDACTED:environment_secret] go"),
            (format!("\"api_key\": \"{filler}\""), "\"api_key\": \"[REDACTED:assigned_secret]\""),
            (
                format!("a\n-----BEGIN RSA PRIVATE {0}-----\n{filler}\n-----END RSA PRIVATE {0}-----\nb", "KEY"),
                "a\n[REDACTED:private_key]\nb",
            ),
        ] {
            assert_eq!(redact(&text), expected);
        }
        for code in ["token = tokenizer.next()", "TOKEN=$CI_TOKEN", "task-runner-configuration-file", "http://h:80/a@b"]
        {
            assert_eq!(redact(code), code);
        }
    }
}
