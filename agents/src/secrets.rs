//! Strings that are shaped like credentials, or labelled as such.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Serialize;
use serde_json::Value;

/// Kinds and their patterns. A pattern's group, if it has one, is the secret, and the rest only says where to look.
type Kinds = &'static [(&'static str, &'static str)];

const SHAPES: Kinds = &[
    (
        "private_key",
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[^-]|-[^-])*-----END [A-Z ]*-----|(?:(?:\s|\\n)*[\w+/=]{16,})+)",
    ),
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
    ("url_password", r#"://[^\s:/@]*:(\d*[^\s\d/@$<{"'][^\s"']*|\d+)@"#),
];

macro_rules! assignment {
    ($names:literal) => {
        concat!("(?i:", $names, r#")(?:["']?[ \t]*[:=][ \t]*| is )(?:"([^"\n]{6,})"|'([^'\n]{6,})'|([^\s"']{6,}))"#)
    };
}

/// These are searched apart from the shapes, since a label's match may begin before a shape's and end inside it.
const LABELS: Kinds = &[
    (
        "authorization",
        r"(?i:authorization: *(?:basic|token|bearer)) +([\w.~+/-]{6,}=*)|\b(?i:bearer) +([\w.~+/-]{16,}=*)",
    ),
    (PASSWORD, r#"--(?:password|passwd) +["']?([^\s"']{6,})|\bcurl .*(?:-u|--user) +["']?[^\s:]+:([^\s"']{4,})"#),
    (PASSWORD, assignment!("password|passwd|passphrase|_pass|_pwd")),
    (ASSIGNED, r#"--(?:token|api-key|secret) +["']?([^\s"']{6,})"#),
    (ASSIGNED, assignment!("secret|token|(?:api|access|secret|private)[_-]?key")),
];
const PASSWORD: &str = "password";
const ASSIGNED: &str = "assigned_secret";

pub struct Secret {
    pub kind: &'static str,
    /// A password of only letters may be a variable's name. It is redacted, but is no evidence of exposure.
    pub is_sure: bool,
    place: Range<usize>,
}

struct Finder {
    kinds: Kinds,
    any: Regex,
    /// Most runs need none of them.
    each: OnceLock<Vec<Regex>>,
}

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("it is valid")
}

impl Finder {
    fn new(kinds: Kinds) -> Self {
        let any = compile(&Vec::from_iter(kinds.iter().map(|(_, pattern)| *pattern)).join("|"));
        Self { kinds, any, each: OnceLock::new() }
    }

    fn find(&self, text: &str) -> impl Iterator<Item = Secret> {
        self.any.find_iter(text.as_bytes()).filter_map(move |hit| {
            let anchored = || self.kinds.iter().map(|(_, pattern)| compile(&format!("^(?:{pattern})"))).collect();
            let mut each = self.kinds.iter().zip(self.each.get_or_init(anchored));
            let (kind, groups) = each.find_map(|((kind, _), it)| Some((*kind, it.captures(hit.as_bytes())?)))?;
            let value = groups.iter().flatten().last()?;
            let (start, end) = (hit.start() + value.start(), hit.start() + value.end());
            let place = text.floor_char_boundary(start)..text.ceil_char_boundary(end);
            let is_sure =
                !matches!(kind, PASSWORD | ASSIGNED) || judge(kind, &text[..place.start], &text[place.clone()])?;
            Some(Secret { kind, is_sure, place })
        })
    }
}

/// Code assigns to such names too. `None` if `value` is no secret, and otherwise whether that is sure.
fn judge(kind: &str, before: &str, value: &str) -> Option<bool> {
    let is_quoted = before.ends_with(['"', '\'']);
    let is_variable =
        before.trim_end_matches(['"', '\'']).strip_suffix('=').is_some_and(|it| it.ends_with(char::is_uppercase));
    let after_name = value.trim_start_matches(|c: char| c.is_alphanumeric() || "_.:".contains(c));
    let is_code = !is_quoted && after_name.starts_with(['(', '[', '<']);
    let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    match kind {
        _ if is_code || value.starts_with(['$', '<', '{', '%']) => None,
        _ if is_variable || is_mixed && value.len() >= 8 && !value.contains(' ') => Some(true),
        PASSWORD => Some(is_quoted),
        _ => (value.len() >= 20 && !value.contains([' ', '.'])).then_some(false),
    }
}

/// In order. Where two overlap, they are one.
pub fn find(text: &str) -> Vec<Secret> {
    static FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| [SHAPES, LABELS].map(Finder::new));
    let mut found = Vec::from_iter(FINDERS.iter().flat_map(|finder| finder.find(text)));
    found.sort_by_key(|secret| secret.place.start);
    found.dedup_by(|next, last| {
        let overlaps = next.place.start < last.place.end;
        if overlaps {
            (last.place.end, last.is_sure) = (last.place.end.max(next.place.end), last.is_sure || next.is_sure);
        }
        overlaps
    });
    found
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let (mut redacted, mut done) = (String::new(), 0);
    for Secret { kind, place, .. } in find(text) {
        redacted.extend([&text[done..place.start], "[REDACTED:", kind, "]"]);
        done = place.end;
    }
    if done == 0 { text.into() } else { (redacted + &text[done..]).into() }
}

/// Also knows the secrets in the environment, whatever their shape.
#[derive(Clone)]
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn of(host: &crate::Host) -> Self {
        const SHORTEST: usize = 8;
        const TELLING: [&str; 4] = ["KEY", "PASSWORD", "SECRET", "TOKEN"];
        let is_secret = |name: &str| TELLING.iter().any(|part| name.to_uppercase().contains(part));
        let values = host
            .0
            .iter()
            .filter(|(name, _)| is_secret(name))
            .flat_map(|(_, value)| value.lines())
            .map(|line| line.trim().to_owned());
        Self(values.filter(|value| value.len() >= SHORTEST).collect())
    }

    pub fn text(&self, text: &str) -> String {
        self.without_values(&redact(text))
    }

    pub fn knows_values(&self) -> bool {
        !self.0.is_empty()
    }

    /// Only the environment's secrets.
    pub fn without_values(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[REDACTED:environment]"))
    }

    /// Each string by itself, since escapes would hide a secret's shape.
    pub fn json(&self, value: &impl Serialize) -> Value {
        let mut value = serde_json::to_value(value).expect("our types have string keys");
        let mut pending = vec![&mut value];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = self.text(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_whole() {
        let filler = "a1B2".repeat(10);
        let key = format!("-----BEGIN PRIVATE {0}-----\n{filler}\n-----END PRIVATE {0}-----", "KEY");
        for (before, secret, after) in [
            ("use ", &*format!("sk-ant-{filler}"), " now"),
            ("access_key: ", &format!("AKIA{}", "X".repeat(16)), ""),
            ("private_key: ", &key, "\nmore"),
            ("{\"private_key\": \"", &key.replace('\n', "\\n"), "\"}"),
            ("token: ", &format!("eyJ{filler}.eyJ{filler}.{filler}"), ""),
            ("postgres://me:", "p@s/s", "@db.example/x"),
            ("DB_PASS=", "hunter", " go"),
            ("PASSWORD=\"", "correct horse battery", "\""),
            ("password:\t", "correcthorse", ""),
            ("SECRET_KEY = '", "django-ab1(x$k9q)z", "'"),
            ("x --api-key ", "a1b2.c3d4", " y"),
            ("curl -u me:", "hunter2", " x"),
            ("Authorization: Basic ", "dTpwYXNz", ""),
        ] {
            let text = [before, secret, after].concat();
            assert_eq!(Vec::from_iter(find(&text).into_iter().map(|it| &text[it.place])), [secret]);
        }
    }

    #[test]
    fn code_and_prose_stay() {
        let header = format!("it starts with -----BEGIN PRIVATE {}----- and fails", "KEY");
        for text in
            ["token = sha256.digest(x)", "TOKEN=$CI_TOKEN", "password: Optional[str]", "http://h:80/a@b", &header]
        {
            assert_eq!(redact(text), text);
        }
    }
}
