//! The user's own settings for package mirrors and certificates. They reach an install's memory, and never its image.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use retro_containers::{Command, Files, HOME};
use retro_store::Digest;

use super::config::SECRET_NAME;
use super::pattern;
use crate::languages::{LANGUAGES, Language};

/// Each names a bundle of certificates to some installer.
const CERTIFICATE_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "npm_config_cafile",
];
const SYSTEM_CERTIFICATES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
/// The rest of Cargo's file is about the user's own machine.
const CARGO_TABLES: [&str; 2] = ["registries", "source"];
/// A shorter secret could be in any package by chance.
const SHORTEST_TELLING: usize = 12;

static CERTIFICATE_SETTING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^\s*(?:cert|cafile|cainfo)\s*=\s*"?([^"\r\n]+)"#));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{(\w+)"));
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"://((?:[^/@\s:]*:)?([^/@\s]+)@)|(?i:token|password|_auth|AuthIdent)["']?\s*[=:]\s*["']?([^\s"'$]+)"#)
});

/// Reads a file of the user's. A path may start with `~/`.
pub type Reader = dyn Fn(&str) -> Option<String>;

#[derive(Clone, Default)]
pub struct Mirrors {
    by_language: BTreeMap<&'static str, Settings>,
    certificates: String,
}

#[derive(Clone, Default)]
struct Settings {
    variables: BTreeMap<String, String>,
    /// By their place in the home folder.
    files: BTreeMap<&'static str, String>,
}

impl Mirrors {
    pub fn gather(variables: &BTreeMap<String, String>, read: &Reader) -> Self {
        let mut bundles: BTreeSet<_> =
            CERTIFICATE_VARIABLES.iter().filter_map(|it| variables.get(*it).cloned()).collect();
        let mut by_language = BTreeMap::new();
        for language in LANGUAGES {
            let mut settings = Settings::default();
            for (path, place) in language.mirror_files {
                let Some(text) = expanded(path, variables).and_then(|path| read(&path)) else { continue };
                bundles.extend(CERTIFICATE_SETTING.captures_iter(&text).map(|it| it[1].trim().to_owned()));
                settings.files.insert(place, if place.starts_with(".cargo") { only_tables(&text) } else { text });
            }
            let texts = settings.files.values();
            let referred: BTreeSet<_> =
                texts.flat_map(|it| REFERENCE.captures_iter(it)).map(|it| it[1].to_owned()).collect();
            let is_ours = |name: &String| {
                referred.contains(name)
                    || language.mirror_variables.iter().any(|it| name.to_uppercase().starts_with(it))
            };
            settings.variables = variables.clone().into_iter().filter(|(name, _)| is_ours(name)).collect();
            by_language.insert(language.name, settings);
        }
        let texts =
            bundles.iter().filter_map(|path| read(path)).chain(SYSTEM_CERTIFICATES.iter().find_map(|it| read(it)));
        Self { by_language, certificates: Vec::from_iter(BTreeSet::from_iter(texts)).join("\n") }
    }

    /// Gives an install those of its language.
    pub(super) fn hand_to(&self, language: &Language, files: &mut Files, command: &mut Command) {
        let settings = self.by_language.get(language.name).cloned().unwrap_or_default();
        settings.files.into_iter().for_each(|(place, text)| files.add_bytes(format!("{HOME}/{place}"), text.into()));
        command.env.extend(settings.variables);
        if !self.certificates.is_empty() {
            let bundle = format!("{HOME}/.certificates.pem");
            command.env.extend(CERTIFICATE_VARIABLES.map(|name| (name.into(), bundle.clone())));
            files.add_bytes(bundle, self.certificates.clone().into());
        }
        let telling = self.secrets().into_iter().filter(|it| it.len() >= SHORTEST_TELLING || it.contains(':'));
        files.add_bytes(format!("{HOME}/.secrets"), String::from_iter(telling.map(|it| format!("{it}\n"))).into());
    }

    pub(super) fn redacted(&self, text: &str) -> String {
        let mut secrets = Vec::from_iter(self.secrets());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
            .iter()
            .fold(text.to_owned(), |text, it| text.replace(it, if it.ends_with('@') { "***@" } else { "***" }))
    }

    /// Covers no secret.
    pub(super) fn digest(&self) -> Digest {
        let all = self.by_language.values().map(|it| (&it.variables, &it.files));
        Digest::of(self.redacted(&serde_json::json!(Vec::from_iter(all)).to_string()))
    }

    fn secrets(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for Settings { variables, files } in self.by_language.values() {
            let within = variables.values().chain(files.values()).flat_map(|text| SECRET.captures_iter(text));
            found.extend(
                within.flat_map(|it| Vec::from_iter(it.iter().skip(1).flatten().map(|it| it.as_str().to_owned()))),
            );
            found.extend(variables.iter().filter(|(name, _)| SECRET_NAME.is_match(name)).map(|(_, it)| it.clone()));
        }
        found.retain(|secret| secret.len() > 3 && secret != "git@");
        found
    }
}

/// `None` if it starts with a variable that is not set.
fn expanded(path: &str, variables: &BTreeMap<String, String>) -> Option<String> {
    let Some(path) = path.strip_prefix('$') else { return Some(path.into()) };
    let (name, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    Some(format!("{}{rest}", variables.get(name)?))
}

fn only_tables(text: &str) -> String {
    let mut table: toml::Table = text.parse().unwrap_or_default();
    table.retain(|name, _| CARGO_TABLES.contains(&name));
    table.to_string()
}
